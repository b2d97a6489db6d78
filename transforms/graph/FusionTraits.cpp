#include "transforms/graph/FusionTraits.h"

#include "transforms/graph/BlockList.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {
namespace {

using Reading = FusionTraits::Reading;
using Role = FusionTraits::Role;

/// The index and the size of each dimension that is not 1.
std::vector<std::pair<Index, Index>> wideDims(const Access &access,
                                              const Type &type) {
  std::vector<std::pair<Index, Index>> dims;
  for (auto [index, size] : llvm::zip(access.indices, type.shape))
    if (size != 1)
      dims.emplace_back(index, size);
  return dims;
}

/// How the only block of `kernel` reads `input` through `loads`.
Reading compareWithTarget(const Kernel &kernel, const Block &block,
                          const Buffer &input, ArrayRef<Access> loads) {
  if (loads.empty() || !llvm::all_equal(loads))
    return Reading::Other;
  auto from = wideDims(loads.front(), input.type);
  auto to = wideDims(block.targets.front(), kernel.outputs.front().type);
  if (from == to)
    return Reading::Elementwise;
  if (!std::is_permutation(from.begin(), from.end(), to.begin(), to.end()))
    return Reading::Other;
  constexpr double longDimension = 16;
  bool turns = from.back() != to.back() &&
               typicalSize(from.back().second) > longDimension &&
               typicalSize(to.back().second) >= longDimension;
  return turns ? Reading::Turned : Reading::Moved;
}

/// A split gives a sum of axes, and a merge gives quotients and remainders of
/// one axis. A reshape that does both to one dimension divides a sum.
bool onlySplitsAndMerges(const Block &block) {
  const Access *source = block.values.front().asLoad();
  return source && llvm::all_of(source->indices, [&](const Index &index) {
           bool divides = false;
           index.forEachAtom([&](const Atom &atom) {
             divides |= llvm::count_if(block.axes, [&](const Axis &axis) {
                          return atom.uses(axis.name);
                        }) > 1;
           });
           return !divides;
         });
}

void describeReduction(const Block &block, FusionTraits &traits) {
  VarSet reduced;
  for (const Axis &axis : block.axes)
    if (axis.isReduce())
      reduced.insert(axis.name);
  for (const Access &access : accessesOf(block)) {
    for (const Axis &axis : block.axes) {
      if (reduced.empty() || axis.isReduce() || axis.extent == 1)
        continue;
      auto index = llvm::find_if(access.indices, [&](const Index &each) {
        return each.uses(axis.name);
      });
      if (index == access.indices.end())
        traits.isContraction = true;
      else
        traits.hasWindow |= index->usesAny(reduced);
    }
  }
}

} // namespace

FusionTraits classifyForFusion(const Node &node, const Kernel &kernel) {
  if (kernel.outputs.size() != 1 || !isBlockList(kernel))
    return {Role::Alone};
  std::vector<const Block *> blocks;
  llvm::StringMap<std::vector<Access>> accesses;
  for (const Stmt &stmt : kernel.body)
    if (const Block *block = soleBlock(stmt)) {
      blocks.push_back(block);
      for (Access &access : accessesOf(*block))
        accesses[access.buffer].push_back(std::move(access));
    }

  if (isView(node))
    return onlySplitsAndMerges(*blocks.front())
               ? FusionTraits{Role::View, {Reading::Moved}}
               : FusionTraits{Role::Fixed};

  bool isMap = blocks.size() == 1 && blocks.front()->targets.size() == 1 &&
               llvm::none_of(blocks.front()->axes,
                             [](const Axis &axis) { return axis.isReduce(); });
  FusionTraits traits{isMap ? Role::Map : Role::Anchor};
  for (const Block *block : blocks)
    describeReduction(*block, traits);
  for (const Buffer &input : kernel.inputs) {
    const std::vector<Access> &loads = accesses[input.name];
    if (llvm::any_of(loads, std::mem_fn(&Access::dependsOnData)))
      traits.operands.push_back(Reading::Table);
    else if (isMap)
      traits.operands.push_back(
          compareWithTarget(kernel, *blocks.front(), input, loads));
    else
      traits.operands.push_back(Reading::Other);
  }
  return traits;
}

} // namespace plait
