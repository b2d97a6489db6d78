#include "transforms/loop/WholeVectors.h"

#include "transforms/schedule/Tree.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::lowering {

using namespace schedule;

/// The allocations that could live in registers, and whether a reduction writes
/// each.
static llvm::StringMap<bool> findTiles(const Body &body, const Target &target) {
  llvm::StringMap<bool> tiles;
  walk(body, [&](const Stmt &stmt) {
    const Alloc *alloc = stmt.as<Alloc>();
    if (alloc && fitsRegisters(alloc->buffer, target))
      tiles[alloc->buffer.name] = false;
    if (const Block *block = stmt.as<Block>(); block && block->reducer)
      for (const Access &access : block->targets)
        if (tiles.contains(access.buffer))
          tiles[access.buffer] = true;
  });
  return tiles;
}

/// Whether the steps of `loop` should be unrolled, so that they index a tile by
/// constants.
static bool indexesTile(const For &loop, const llvm::StringMap<bool> &tiles,
                        const Target &target) {
  bool isTile = false, isAccumulator = false, hasOnlyBlocks = true;
  auto note = [&](const Access &access) {
    auto tile = tiles.find(access.buffer);
    if (tile == tiles.end() || llvm::none_of(access.indices, [&](auto &index) {
          return index.uses(loop.var);
        }))
      return;
    isTile = true;
    isAccumulator |= tile->second;
  };
  forEachLoad(loop.body, note);
  forEachTarget(loop.body, note);
  walk(loop.body,
       [&](const Stmt &stmt) { hasOnlyBlocks &= !isSequential(stmt); });
  int64_t registerLanes = target.vectorRegisters * lanesOf(loop, target);
  return isTile && hasOnlyBlocks &&
         (isShortVector(loop, target) ||
          (isAccumulator && loop.extent.constantTerm() <= registerLanes));
}

/// Cuts the vectorized loops over tiles into unrolled steps of one vector.
static Body cutTileLoops(const Kernel &kernel, const Target &target) {
  llvm::StringMap<bool> tiles = findTiles(kernel.body, target);
  NameSet names = kernel.names();
  return rewrite(kernel.body, [&](const Stmt &stmt) -> Body {
    const For *loop = stmt.as<For>();
    if (!loop || loop->kind != LoopKind::Vectorized ||
        !loop->extent.isConstant())
      return {stmt};
    int64_t lanes = lanesOf(*loop, target);
    if (loop->extent == lanes || !indexesTile(*loop, tiles, target))
      return {stmt};
    std::string step = names.fresh(loop->var + "_step");
    Index position = Index::var(step) * lanes + Index::var(loop->var);
    Body body = substitute(loop->body, {{loop->var, position}});
    if (loop->extent % lanes != 0)
      body = guardBlocks(body, guardLess(position, loop->extent));
    Stmt vector = stmt.with(For{loop->var, lanes, loop->kind, body});
    return {stmt.with(
        For{step, ceilDiv(loop->extent, lanes), LoopKind::Unrolled, {vector}})};
  });
}

/// Whether `access` gives each iteration of the spatial loops from `depth`
/// inward an element of its own, where `guards` hold.
static bool staysOneToOne(const Site &site, const Access &access, size_t depth,
                          std::vector<Index> guards, const Facts &base) {
  std::vector<Range> loops = site.rangesFrom(depth);
  for (const Range &loop : loops)
    if (site.isReduceLoop(loop.var))
      std::erase_if(guards, [&](auto &guard) { return guard.uses(loop.var); });
  std::erase_if(loops, [&](auto &loop) { return site.isReduceLoop(loop.var); });
  Facts outer = site.factsAt(depth, base);
  return isOneToOne(access.indices, loops, {}, outer) ||
         isOneToOne(access.indices, loops, guards, outer);
}

/// Grows `shape` until it holds `access` under `facts`, if constants can.
static bool growToHold(Shape &shape, const Access &access, const Facts &facts) {
  for (auto [dim, index] : llvm::zip(shape, access.indices)) {
    if (facts.provesWithin(index, dim))
      continue;
    std::optional<int64_t> last = facts.range(index).high;
    if (!last || !dim.isConstant() || !facts.proves(index))
      return false;
    dim = max(dim, *last + 1);
  }
  return true;
}

/// Keeps the lanes where `condition` is false from failing, and from loading
/// outside a buffer.
static void protectLoads(Block &block, const Expr &condition,
                         const Kernel &kernel, const Facts &facts) {
  std::vector<Access> unsafe;
  for (const Read &read : readsOf(block.values)) {
    Facts here = read.under(facts);
    const Shape &shape = kernel.findBuffer(read.access.buffer)->type.shape;
    for (auto [index, dim] : llvm::zip(read.access.indices, shape))
      if (index.dependsOnData() || !here.provesWithin(index, dim))
        unsafe.push_back(read.access);
  }
  for (Expr &value : block.values) {
    bool mayFail = llvm::any_of(unsafe, std::mem_fn(&Access::dependsOnData));
    value.walk(
        [&](const Expr &node) { mayFail |= node.kind() == Expr::Kind::Fail; });
    auto protect = [&](const Expr &part) {
      return select(condition, part, Expr::constant(part.dtype(), 0));
    };
    value = mayFail ? protect(value) : value.rewrite([&](const Expr &node) {
      const Access *load = node.asLoad();
      return load && llvm::is_contained(unsafe, *load) ? protect(node) : node;
    });
  }
}

/// Replaces the guards that end the vectorized loop of `site` by their value in
/// the first lane, if the block alone writes its targets and those can grow.
static void unmask(const Site &site, Kernel &kernel, const Target &target) {
  auto lane = llvm::find_if(site.loops, [](const For *loop) {
    return loop->kind == LoopKind::Vectorized;
  });
  if (lane == site.loops.end() || (*lane)->extent != lanesOf(**lane, target) ||
      llvm::any_of(site.loops, [](const For *loop) {
        return loop->extent.dependsOnData();
      }))
    return;
  Block block = *site.block;
  std::vector<Index> masks;
  for (Index &guard : block.guards)
    if (slopeOf(guard, (*lane)->var) < 0) {
      masks.push_back(guard);
      guard = guard.substitute({{(*lane)->var, 0}});
    }
  if (masks.empty())
    return;

  Facts base = factsOf(kernel);
  Facts facts = site.factsAt(site.loops.size(), base);
  for (const Index &guard : block.guards)
    facts.assume(guard);
  Edits edits;
  for (const Access &access : block.targets) {
    size_t writes = 0;
    forEachTarget(kernel.body, [&](const Access &other) {
      writes += other.buffer == access.buffer;
    });
    auto [old, scope] = declarationOf(kernel, access.buffer);
    if (!old || writes > 1 ||
        !staysOneToOne(site, access, scope.size(), block.guards, base))
      return;
    Alloc alloc = *old->as<Alloc>();
    if (!growToHold(alloc.buffer.type.shape, access, facts))
      return;
    edits.replace(old, alloc);
  }
  protectLoads(block, holds(masks), kernel, facts);
  kernel.body = edits.replace(site.block, block).applyTo(kernel.body);
}

Body writeWholeVectors(Kernel kernel, const Target &target) {
  kernel.body = cutTileLoops(kernel, target);
  for (size_t i = 0, count = sitesOf(kernel.body).size(); i < count; ++i)
    unmask(sitesOf(kernel.body)[i], kernel, target);
  return kernel.body;
}

} // namespace plait::lowering
