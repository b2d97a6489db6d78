#include "transforms/loop/EraseBlocks.h"

#include "transforms/schedule/Tree.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::lowering {

/// A loop of at most this many steps may run on when its work is done.
constexpr int64_t maxIdleSteps = 16;

Body resolveAxes(const Body &body) {
  return rewrite(body, [](const Stmt &stmt) -> Body {
    const Block *old = stmt.as<Block>();
    if (!old)
      return {stmt};
    Block block = schedule::substituteInside(*old, old->bindings());
    for (auto [position, axis] : llvm::enumerate(block.axes))
      axis.name = format("axis#{0}", position);
    return {stmt.with(std::move(block))};
  });
}

/// The nest that stores the identity of the reduction at `site`. It has the
/// spatial loops from `depth` inward.
static Stmt initializerOf(const Site &site, size_t depth) {
  Block block = {.guards = site.block->guards, .targets = site.block->targets};
  for (const Scalar &identity : site.block->reducer->identity)
    block.values.push_back(Expr::constant(identity));
  for (const For *loop : site.loops)
    if (site.isReduceLoop(loop->var))
      std::erase_if(block.guards,
                    [&](const Index &guard) { return guard.uses(loop->var); });
  Stmt nest = site.stmt->with(std::move(block));
  for (const For *loop : llvm::reverse(ArrayRef(site.loops).drop_front(depth)))
    if (!site.isReduceLoop(loop->var))
      nest = nest.with(For{loop->var, loop->extent, loop->kind, {nest}});
  return nest;
}

/// Makes one guard of two that cut the same loops of `tile` short, such as the
/// end of a task and the end of the axis. Each count of rows then needs one
/// body.
static void joinTileGuards(std::vector<Index> &guards, const VarSet &tile) {
  for (size_t second = guards.size(); second-- > 0;) {
    for (Index &first : llvm::MutableArrayRef(guards).take_front(second)) {
      const Index &other = guards[second];
      if (!first.usesAny(tile) || (first - other).usesAny(tile))
        continue;
      Index shared = 0;
      for (const Term &term : first.terms())
        if (llvm::is_contained(other.terms(), term))
          shared = shared + Index(term);
      first = shared + min(first - shared, other - shared);
      guards.erase(guards.begin() + second);
      break;
    }
  }
}

namespace {

/// Statements that run where the guards hold.
struct Guarded {
  std::vector<Index> guards;
  Body body;
  /// The body does nothing unless these hold too, but tests them itself.
  std::vector<Index> implied;

  Body branch() const {
    if (guards.empty() || body.empty())
      return body;
    return {body.front().with(If{holds(guards), body, {}})};
  }
};

class Eraser {
public:
  Eraser(const Kernel &kernel, const Target &target);

  Guarded erase(const Body &body, const Facts &facts);

private:
  Guarded erase(const Stmt &stmt, const Facts &facts);
  Guarded eraseLoop(const Stmt &stmt, const Facts &facts);
  Body storesOf(const Stmt &stmt);

  const Target &target;
  NameSet names;
  /// What must run just before a loop or a block.
  llvm::DenseMap<const void *, Body> initializers;
  /// The variable of the enclosing vectorized loop.
  VarSet lanes;
  /// Those of the enclosing unrolled loops.
  VarSet unrolled;
};

} // namespace

Eraser::Eraser(const Kernel &kernel, const Target &target)
    : target(target), names(kernel.names()) {
  for (const Site &site : sitesOf(kernel.body)) {
    if (!site.block->reducer)
      continue;
    auto first = llvm::find_if(site.loops, [&](const For *loop) {
      return site.isReduceLoop(loop->var);
    });
    const void *start = site.block;
    if (first != site.loops.end())
      start = *first;
    initializers[start].push_back(
        initializerOf(site, first - site.loops.begin()));
  }
}

Guarded Eraser::erase(const Body &body, const Facts &facts) {
  std::vector<Guarded> parts;
  // A guard may skip a declaration or a hint along with the work beside it.
  std::optional<std::vector<Index>> shared, implied;
  auto intersect = [](auto &sofar, const std::vector<Index> &guards) {
    if (!sofar)
      sofar = guards;
    std::erase_if(*sofar, [&](const Index &guard) {
      return !llvm::is_contained(guards, guard);
    });
  };
  auto add = [&](const Stmt &stmt) {
    const Guarded &part = parts.emplace_back(erase(stmt, facts));
    if (stmt.as<Alloc>() || stmt.as<Prefetch>())
      return;
    intersect(shared, part.guards);
    intersect(implied, part.implied);
  };
  for (const Stmt &stmt : body) {
    const void *loop = stmt.as<For>();
    llvm::for_each(initializers.lookup(loop ? loop : stmt.as<Block>()), add);
    add(stmt);
  }

  Guarded result = {shared.value_or(std::vector<Index>()),
                    {},
                    implied.value_or(std::vector<Index>())};
  for (Guarded &part : parts) {
    std::erase_if(part.guards, [&](const Index &guard) {
      return llvm::is_contained(result.guards, guard);
    });
    llvm::append_range(result.body, part.branch());
  }
  return result;
}

Guarded Eraser::erase(const Stmt &stmt, const Facts &facts) {
  if (stmt.as<For>())
    return eraseLoop(stmt, facts);
  const Block *block = stmt.as<Block>();
  if (!block)
    return {{}, {mapBodies(stmt, [&](const Body &inner) {
              return erase(inner, facts).branch();
            })}};
  Guarded result = {{}, storesOf(stmt)};
  for (const Index &written : block->guards) {
    Index guard = facts.simplify(written);
    if (!facts.proves(guard) && !llvm::is_contained(result.guards, guard))
      result.guards.push_back(guard);
  }
  result.implied = result.guards;
  joinTileGuards(result.guards, unrolled);
  return result;
}

Guarded Eraser::eraseLoop(const Stmt &stmt, const Facts &facts) {
  For loop = *stmt.as<For>();
  if (loop.kind == LoopKind::Vectorized)
    lanes.insert(loop.var);
  if (loop.kind == LoopKind::Unrolled)
    unrolled.insert(loop.var);
  Guarded inner = erase(stmt.as<For>()->body, inside(loop, facts));
  lanes.erase(loop.var);
  unrolled.erase(loop.var);

  // A tile keeps its constant extent, and `peel` sees to its guards.
  bool canShrink = loop.kind != LoopKind::Unrolled &&
                   !isShortVector(loop, target) && !loop.extent.dependsOnData();
  Guarded outer;
  Index begin = 0, end = loop.extent;
  std::erase_if(inner.guards, [&](const Index &guard) {
    int64_t slope = slopeOf(guard, loop.var);
    if (!guard.uses(loop.var) && !loop.extent.dependsOnData())
      outer.guards.push_back(guard);
    else if (!canShrink || slope == 0 || guard.usesAny(lanes))
      return false;
    else if (slope < 0)
      end = min(end, endOf(guard, loop.var));
    else
      begin = max(begin, endOf(guardLess(guard, 0), loop.var));
    return true;
  });
  // Guards that end the lanes of one part and the rows of another still end a
  // long loop around both.
  bool isUncut = canShrink && loop.kind == LoopKind::Serial &&
                 end == loop.extent &&
                 end.asConstant().value_or(0) > maxIdleSteps;
  for (const Index &guard : inner.implied) {
    bool ends = slopeOf(guard, loop.var) < 0;
    if (ends && isUncut && !guard.usesAny(lanes) &&
        !inside(loop, facts).proves(guard))
      end = min(end, endOf(guard, loop.var));
    if (!loop.extent.dependsOnData() && (ends || !guard.uses(loop.var)))
      outer.implied.push_back(guard.substitute({{loop.var, 0}}));
  }
  // A tile without rows is skipped whole, together with its hints.
  for (const Index &guard : inner.guards) {
    if (loop.kind != LoopKind::Unrolled || slopeOf(guard, loop.var) >= 0 ||
        guard.usesAny(lanes))
      continue;
    Index first = guard.substitute({{loop.var, 0}});
    if (!first.usesAny(unrolled) && !facts.proves(first))
      outer.guards.push_back(first);
  }
  loop.body = inner.branch();
  if (begin != 0)
    loop.body = substitute(
        loop.body, {{loop.var, Index::var(loop.var) + facts.simplify(begin)}});
  if (end - begin != loop.extent)
    loop.extent =
        loop.kind == LoopKind::Parallel ? max(end - begin, 0) : end - begin;
  outer.body = {stmt.with(std::move(loop))};
  return outer;
}

Body Eraser::storesOf(const Stmt &stmt) {
  const Block &block = *stmt.as<Block>();
  std::vector<Expr> values = block.values;
  Body body;
  if (block.reducer) {
    std::vector<Expr> sofar;
    for (auto [access, value] : llvm::zip(block.targets, values))
      sofar.push_back(Expr::load(value.dtype(), access));
    values = block.reducer->combine(sofar, values);
    // The components that are stored later wait in temporaries, since each may
    // depend on all the old ones.
    for (size_t i = 1; i < values.size(); ++i) {
      Access next = {names.fresh(block.targets[i].buffer + "_next"), {}};
      DType dtype = values[i].dtype();
      body.push_back(stmt.with(Alloc{{next.buffer, {dtype, {}}}}));
      body.push_back(stmt.with(Store{next, values[i]}));
      values[i] = Expr::load(dtype, next);
    }
  }
  for (auto [access, value] : llvm::zip(block.targets, values))
    body.push_back(stmt.with(Store{access, value}));
  return body;
}

Body eraseBlocks(const Kernel &kernel, const Target &target) {
  return Eraser(kernel, target).erase(kernel.body, factsOf(kernel)).branch();
}

} // namespace plait::lowering
