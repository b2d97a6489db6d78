#include "transforms/schedule/Motion.h"
#include "transforms/schedule/Primitives.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

/// How many loops the block at `site` shares with its scope or with other
/// users of its targets. A block that finishes its work must stand inside
/// those.
static size_t handoverDepth(const Kernel &kernel, const Site &site) {
  size_t depth = scopeOf(kernel, site).size();
  for (const Access &target : site.block->targets)
    if (isUsedSequentially(kernel, target.buffer) && depth < site.loops.size())
      walk(site.loops[depth]->body, [&](const Stmt &stmt) {
        if (isSequential(stmt))
          refuse("block '{0}' shares loop '{1}' with plain stores or control "
                 "flow; give it loops of its own",
                 site.block->name, site.loops[depth]->var);
      });
  std::vector<Site> others = readersOf(kernel, site);
  for (const Access &target : site.block->targets)
    llvm::append_range(others, writersOf(kernel, target.buffer));
  for (const Site &other : others)
    if (other.block != site.block)
      depth = std::max(depth, site.sharedDepth(other));
  return depth;
}

/// Replaces the block at `site` by `first`, which stores to new buffers that
/// its spatial axes index. A second block then takes those to the old targets:
/// it copies them or, if `first` has a spatial axis more, reduces over that.
static Body stageResults(const Request &request, const Site &site, Block first,
                         StringRef secondName, StringRef suffix) {
  const Kernel &kernel = request.kernel;
  size_t scope = scopeOf(kernel, site).size();
  size_t depth = handoverDepth(kernel, site);
  Detached second(site, depth, request.facts);
  Tile spans = depth == scope ? wholeTile(*site.block)
                              : tileWithin(site, depth, request.facts);
  Tile tile;
  for (auto [axis, span] : llvm::zip(site.block->axes, spans))
    if (!axis.isReduce())
      tile.push_back(span);
  second.dropReduction();
  second.block.name = secondName;

  std::vector<Range> ranges = spatialRanges(first);
  std::vector<Index> loaded = second.spatialVars(), stored;
  if (ranges.size() == tile.size()) {
    second.block.reducer = nullptr;
  } else {
    const auto &[var, extent] = ranges.back();
    loaded.push_back(second.addAxis(var, Axis::Kind::Reduce, extent));
    tile.push_back({0, extent});
  }
  Shape shape;
  for (const Range &range : ranges) {
    stored.push_back(Index::var(range.var));
    shape.push_back(range.extent);
  }

  NameSet taken = kernel.names();
  for (const Axis &axis : first.axes)
    taken.reserve(axis.name);
  Body allocs;
  for (auto [target, value] : llvm::zip(first.targets, second.block.values)) {
    DType dtype = kernel.findBuffer(target.buffer)->type.dtype;
    target = {taken.fresh(target.buffer + suffix.str()), stored};
    value = Expr::load(dtype, {target.buffer, loaded});
    allocs.push_back(site.stmt->with(Alloc{{target.buffer, {dtype, shape}}}));
  }
  return Edits()
      .insertBefore({site, scope}, allocs)
      .replace(site.block, first)
      .insertAfter({site, depth}, {second.attach(tile, taken)})
      .applyTo(kernel.body);
}

/// Makes a block write a new buffer, which its spatial axes index in order and
/// which a new block copies to the old target.
///
///   Y[j, i] = sum(...)    =>    Y_local[i, j] = sum(...)
///                               Y[j, i] = Y_local[i, j]
Body cacheWrite(Request &request) {
  Site site = request.block(0);
  std::string copy = request.nameBlock(site.block->name + "_copy");
  return stageResults(request, site, *site.block, copy, "_local");
}

static Site reductionFedBy(const Path &path, const Kernel &kernel) {
  const std::string &var = path.back()->var;
  std::vector<Site> sites = sitesOf(kernel.body);
  std::erase_if(sites, [&](const Site &site) {
    return !startsWith(site.loops, path) || !site.isReduceLoop(var);
  });
  if (sites.empty())
    refuse("loop '{0}' feeds no reduce axis; name a loop of a reduction", var);
  if (sites.size() > 1)
    refuse("loop '{0}' feeds reduce axes of blocks '{1}' and '{2}'; name a "
           "loop of one reduction",
           var, sites[0].block->name, sites[1].block->name);
  return sites.front();
}

/// The loop `var`, and those that reduce axes tie to it.
static VarSet loopsTiedTo(StringRef var, const Site &site) {
  VarSet tied = {var.str()};
  for (size_t size = 0; size != tied.size();) {
    size = tied.size();
    for (const Axis &axis : site.block->axes) {
      if (!axis.binding.usesAny(tied))
        continue;
      if (!axis.isReduce())
        refuse("loop '{0}' shares a binding with the spatial axis '{1}'; bind "
               "spatial and reduce axes to separate loops",
               var, axis.name);
      for (const For *loop : site.loops)
        if (axis.binding.uses(loop->var))
          tied.insert(loop->var);
    }
  }
  return tied;
}

/// Gives each loop that is tied to `lane` an axis of its own, a spatial one for
/// `lane`. Where a guard of those loops fails, the value is the identity.
static Block partialReduction(const Site &site, const For &lane,
                              const Kernel &kernel) {
  VarSet tied = loopsTiedTo(lane.var, site), loops = tied;
  std::vector<Index> tail;
  for (const Index &guard : site.block->guards)
    if (guard.usesAny(tied)) {
      tail.push_back(guard);
      guard.collectVars(loops);
    }
  Block block = exposeLoops(*site.block, loops, kernel);
  std::erase_if(block.guards,
                [&](const Index &guard) { return guard.usesAny(tied); });
  Substitution dissolved;
  for (const Axis &axis : block.axes)
    if (axis.binding.usesAny(tied))
      dissolved[axis.name] = axis.binding;
  std::erase_if(block.axes, [&](const Axis &axis) {
    return dissolved.contains(axis.name);
  });
  for (auto [value, identity] :
       llvm::zip(block.values, block.reducer->identity))
    value = select(holds(tail), value.substitute(dissolved),
                   Expr::constant(identity));

  auto addAxis = [&](const For &loop, Axis::Kind kind) {
    if (loop.extent.usesAny(site.varsFrom(0)))
      refuse("the extent {0} of loop '{1}' depends on a loop; partial results "
             "need extents of constants and symbols",
             loop.extent, loop.var);
    block.axes.push_back({loop.var, kind, loop.extent, Index::var(loop.var)});
  };
  addAxis(lane, Axis::Kind::Spatial);
  for (const For *loop : site.loops)
    if (loop != &lane && tied.contains(loop->var))
      addAxis(*loop, Axis::Kind::Reduce);
  return block;
}

/// Gives each iteration of a reduce loop a partial result of its own, so that
/// the loop may run in parallel or in vector lanes. The new block keeps the
/// loops, and one with the old name combines its results.
///
///   for ko, lane in 8:                  for ko, lane in 8:
///     S[] = sum(X[ko * 8 + lane])  =>     T[lane] = sum(X[ko * 8 + lane])
///                                       for l in 8:  S[] = sum(T[l])
Body rfactor(Request &request) {
  Path path = request.loop(0);
  Site site = reductionFedBy(path, request.kernel);
  Block partial = partialReduction(site, *path.back(), request.kernel);
  partial.name = request.nameBlock(site.block->name + "_partial");
  return stageResults(request, site, partial, site.block->name, "_partial");
}

} // namespace plait::schedule
