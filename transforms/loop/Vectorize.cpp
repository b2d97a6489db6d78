#include "transforms/Passes.h"
#include "transforms/loop/Partition.h"
#include "transforms/loop/Simplify.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

namespace plait {

using namespace lowering;

/// Up to this many steps are copies rather than a loop.
constexpr int64_t maxCopiedSteps = 2;

/// Moves the conditions that hold for all lanes or none out of `loop`, where
/// they enclose its whole body. Returns them.
static std::vector<Expr> takeUniformConditions(For &loop) {
  std::vector<Expr> uniform, varying;
  while (loop.body.size() == 1) {
    Stmt only = loop.body.front();
    const If *branch = only.as<If>();
    if (!branch || !branch->elseBody.empty() || touchesData(branch->condition))
      break;
    for (const Expr &part : conjuncts(branch->condition))
      (part.uses(loop.var) ? varying : uniform).push_back(part);
    loop.body = branch->thenBody;
  }
  if (!varying.empty() && !loop.body.empty())
    loop.body = {loop.body.front().with(If{allOf(varying), loop.body, {}})};
  return uniform;
}

/// Takes the allocations out of `loop`, and gives each a last dimension for the
/// lanes.
static Body takeAllocations(For &loop) {
  Body allocs;
  VarSet taken;
  loop.body = rewrite(loop.body, [&](const Stmt &stmt) -> Body {
    if (!stmt.as<Alloc>())
      return {stmt};
    Alloc alloc = *stmt.as<Alloc>();
    alloc.buffer.type.shape.push_back(loop.extent);
    if (taken.insert(alloc.buffer.name).second)
      allocs.push_back(stmt.with(alloc));
    return {};
  });
  if (!taken.empty())
    loop.body = mapAccesses(loop.body, [&](Access access) {
      if (taken.contains(access.buffer))
        access.indices.push_back(Index::var(loop.var));
      return access;
    });
  return allocs;
}

/// One vector of `lanes` for the `count` iterations of `loop` from `first`.
static Body vectorStep(const Stmt &stmt, For loop, const Index &first,
                       const Index &count, int64_t lanes) {
  Index lane = Index::var(loop.var);
  loop.extent = lanes;
  if (first != 0)
    loop.body = substitute(loop.body, {{loop.var, first + lane}});
  if (count != lanes)
    loop.body = {stmt.with(If{isLess(lane, count), loop.body, {}})};
  Body result = takeAllocations(loop);
  result.push_back(stmt.with(std::move(loop)));
  return result;
}

static Body cut(const Stmt &stmt, const NameSet &names, const Facts &facts,
                const Target &target) {
  For loop = *stmt.as<For>();
  int64_t lanes = lanesOf(loop, target);
  std::vector<Expr> uniform = takeUniformConditions(loop);
  Index extent = facts.simplify(max(loop.extent, 0));
  Index steps = facts.simplify(extent / lanes);
  Index rest = facts.simplify(extent % lanes);

  Body body;
  if (steps == 1) {
    body = vectorStep(stmt, loop, 0, lanes, lanes);
  } else if (steps != 0) {
    std::string step = NameSet(names).fresh(loop.var + "_step");
    bool isFew = steps.asConstant().value_or(INT64_MAX) <= maxCopiedSteps;
    body = {stmt.with(
        For{step, steps, isFew ? LoopKind::Unrolled : LoopKind::Serial,
            vectorStep(stmt, loop, Index::var(step) * lanes, lanes, lanes)})};
  }
  if (rest != 0) {
    int64_t width = rest.isConstant()
                        ? std::bit_ceil(uint64_t(rest.constantTerm()))
                        : lanes;
    body.push_back(
        stmt.with(If{isLess(0, rest),
                     vectorStep(stmt, loop, steps * lanes, rest, width),
                     {}}));
  }
  if (!uniform.empty())
    body = {stmt.with(If{allOf(uniform), body, {}})};
  return loop.extent == lanes && uniform.empty()
             ? body
             : simplify(body, facts, Unrolling::Expand);
}

static Body vectorize(const Body &body, const NameSet &names,
                      const Facts &facts, const Target &target) {
  Body result;
  for (const Stmt &stmt : body) {
    const For *loop = stmt.as<For>();
    if (loop && loop->kind == LoopKind::Vectorized) {
      for (const Stmt &piece : partition(stmt, facts, target)) {
        const For *part = piece.as<For>();
        bool isVector = part && part->kind == LoopKind::Vectorized;
        llvm::append_range(result, isVector ? cut(piece, names, facts, target)
                                            : Body{piece});
      }
      continue;
    }
    result.push_back(mapBodies(stmt, [&](const Body &inner) {
      return vectorize(inner, names, loop ? inside(*loop, facts) : facts,
                       target);
    }));
  }
  return result;
}

void vectorizeLoops(Module &module, const PassContext &context) {
  forEachKernel(module, [&](Kernel &kernel) {
    if (kernel.stage == Kernel::Stage::Lowered)
      kernel.body = vectorize(kernel.body, kernel.names(), factsOf(kernel),
                              context.target);
  });
}

} // namespace plait
