#include "transforms/Passes.h"
#include "transforms/loop/EraseBlocks.h"
#include "transforms/loop/Safety.h"
#include "transforms/loop/Simplify.h"
#include "transforms/loop/WholeVectors.h"
#include "transforms/schedule/Annotations.h"
#include "transforms/schedule/Rolling.h"
#include "transforms/schedule/Tree.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

using namespace lowering;

/// Rows that lie a multiple of this apart crowd into a few sets of the cache.
constexpr int64_t crowdedStrideBytes = 1 << 10;
/// A buffer up to this size spreads over all the sets.
constexpr int64_t uncrowdedBytes = 1 << 12;

/// Whether the iterations of `loop` can run in step, as the lanes of vectors.
static bool runsInLanes(const For &loop) {
  bool result = !loop.extent.dependsOnData();
  walk(loop.body, [&](const Stmt &stmt) {
    if (const For *inner = stmt.as<For>())
      result &= inner->kind != LoopKind::Vectorized &&
                !inner->extent.uses(loop.var) && !inner->extent.dependsOnData();
    result &= !stmt.as<While>();
  });
  return result;
}

/// Makes serial the loops whose annotation cannot be honoured where they stand.
static Body honourableLoops(const Body &body, bool allowsThreads,
                            int64_t copiesLeft) {
  Body result;
  for (const Stmt &stmt : body) {
    if (!stmt.as<For>()) {
      result.push_back(mapBodies(stmt, [&](const Body &inner) {
        return honourableLoops(inner, allowsThreads, copiesLeft);
      }));
      continue;
    }
    For loop = *stmt.as<For>();
    int64_t copies = loop.extent.asConstant().value_or(INT64_MAX);
    if ((loop.kind == LoopKind::Parallel && !allowsThreads) ||
        (loop.kind == LoopKind::Vectorized && !runsInLanes(loop)) ||
        (loop.kind == LoopKind::Unrolled && copies > copiesLeft))
      loop.kind = LoopKind::Serial;
    bool isUnrolled = loop.kind == LoopKind::Unrolled;
    loop.body = honourableLoops(
        loop.body,
        allowsThreads && (isUnrolled || loop.kind == LoopKind::Serial),
        isUnrolled && copies > 0 ? copiesLeft / copies : copiesLeft);
    result.push_back(stmt.with(std::move(loop)));
  }
  return result;
}

/// Renames each allocation that hides one of `outer` or of an enclosing body,
/// so that bodies can be merged into their parents.
static Body withoutHiding(Body body, const VarSet &outer, NameSet &names) {
  VarSet visible = outer;
  for (size_t i = 0; i < body.size(); ++i) {
    const Alloc *alloc = body[i].as<Alloc>();
    if (alloc && outer.contains(alloc->buffer.name)) {
      std::string old = alloc->buffer.name;
      llvm::copy(schedule::renameBuffer(ArrayRef(body).drop_front(i), old,
                                        names.fresh(old)),
                 body.begin() + i);
    }
    if (alloc)
      visible.insert(body[i].as<Alloc>()->buffer.name);
    body[i] = mapBodies(body[i], [&](const Body &inner) {
      return withoutHiding(inner, visible, names);
    });
  }
  return body;
}

/// The strides of `type`, in elements, with a cache line added to each crowded
/// one, and last its size. It is empty if none is crowded.
static std::vector<Index> paddedStrides(const Type &type,
                                        const Target &target) {
  int64_t bytes = bytesOf(type.dtype);
  if (type.bytes().asConstant().value_or(INT64_MAX) <= uncrowdedBytes)
    return {};
  std::vector<Index> strides(type.rank());
  Index stride = 1;
  for (size_t dim = type.rank(); dim-- > 0;) {
    // Rows of several vectors start at one, so that no load straddles lines.
    int64_t lanes = target.vectorBytes / bytes;
    if (dim + 2 == type.rank() && stride.asConstant().value_or(0) > 2 * lanes)
      stride = ceilDiv(stride, lanes) * lanes;
    if (type.shape[dim] != 1 && stride * bytes % crowdedStrideBytes == 0)
      stride = stride + target.cacheLineBytes / bytes;
    strides[dim] = stride;
    stride = stride * type.shape[dim];
  }
  if (stride == type.elements())
    return {};
  strides.push_back(stride);
  return strides;
}

/// Flattens the allocations that have a crowded stride, with padding.
static Body padStrides(const Body &body, const Target &target) {
  llvm::StringMap<std::vector<Index>> padded;
  Body declared = rewrite(body, [&](const Stmt &stmt) -> Body {
    const Alloc *alloc = stmt.as<Alloc>();
    if (!alloc)
      return {stmt};
    const auto &[name, type] = alloc->buffer;
    std::vector<Index> strides = paddedStrides(type, target);
    if (strides.empty())
      return {stmt};
    padded[name] = strides;
    return {stmt.with(Alloc{{name, {type.dtype, {strides.back()}}}})};
  });
  if (padded.empty())
    return body;
  return mapAccesses(declared, [&](const Access &access) {
    auto strides = padded.find(access.buffer);
    if (strides == padded.end())
      return access;
    Index position = 0;
    for (auto [index, stride] : llvm::zip(access.indices, strides->second))
      position = position + index * stride;
    return Access{access.buffer, {position}};
  });
}

void lowerBlocks(Module &module, const PassContext &context) {
  const Target &target = context.target;
  forEachKernel(module, [&](Kernel &kernel) {
    bool isFresh = kernel.stage != Kernel::Stage::Lowered;
    NameSet names = kernel.names();
    kernel.body = isFresh ? schedule::rollBuffers(kernel)
                          : withoutHiding(kernel.body, {}, names);
    kernel.body = resolveAxes(honourableLoops(
        kernel.body, /*allowsThreads=*/true, schedule::maxCopies));
    if (isFresh) {
      kernel.body = fillWithZeros(kernel);
      kernel.body = writeWholeVectors(kernel, target);
    }
    kernel.body = eraseBlocks(kernel, target);
    if (isFresh)
      kernel.body = padStrides(checkAccesses(kernel), target);
    kernel.body = simplify(kernel.body, factsOf(kernel));
    kernel.stage = Kernel::Stage::Lowered;
  });
}

} // namespace plait
