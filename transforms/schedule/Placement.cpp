#include "transforms/schedule/Primitives.h"
#include "transforms/schedule/Rebase.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

/// The guards under which all `readers` skip a whole iteration of their
/// outermost `depth` loops.
static std::vector<Index> sharedGuards(ArrayRef<Site> readers, size_t depth) {
  std::vector<Index> guards = readers.front().block->guards;
  for (const Site &reader : readers) {
    VarSet inner = reader.varsFrom(depth);
    std::erase_if(guards, [&](const Index &guard) {
      return guard.usesAny(inner) ||
             !llvm::is_contained(reader.block->guards, guard);
    });
  }
  return guards;
}

/// The largest `value` that `guard` allows while the loops `inner` run. A
/// stride and a window are followed only for a guard that limits every tile
/// alike, since the ends of the axes clip the others.
static std::optional<Index> limitUnder(const Index &guard, const Index &value,
                                       const Visit &visit,
                                       const VarSet &inner) {
  if (!guard.usesAny(inner) || value.dependsOnData())
    return std::nullopt;
  if (!(guard + value).usesAny(inner))
    return guard + value;
  Index moving = guard.partUsing(inner), limit = guard - moving;
  if (limit.isConstant() || limit.usesAny(visit.site->varsFrom(0)))
    return std::nullopt;
  Index stride = exactDiv(value.partUsing(moving.vars()), -moving).value_or(0);
  if (stride.asConstant().value_or(0) <= 0)
    return std::nullopt;
  return visit.facts.upperBound(value + guard * stride, inner);
}

/// The guards on a producer's axes that those of its readers amount to,
/// where all `visits` agree. They clip a tile that a split has cut short.
static std::vector<Index> clippingGuards(ArrayRef<Visit> visits, size_t depth) {
  std::vector<Index> shared;
  for (const Visit &visit : visits) {
    VarSet inner = visit.site->varsFrom(depth);
    std::vector<Index> own;
    for (const Index &guard : visit.site->block->guards)
      for (const auto &[axis, value] : visit.point)
        if (std::optional<Index> limit = limitUnder(guard, value, visit, inner))
          own.push_back(*limit - Index::var(axis));
    if (&visit == visits.begin())
      shared = own;
    std::erase_if(shared, [&](const Index &guard) {
      return !llvm::is_contained(own, guard);
    });
  }
  return shared;
}

/// Computes, in each iteration of a loop, just the tile of a block that its
/// readers need there. The allocation moves along and shrinks to the tile.
///
///   alloc P[n + 2]                   for io in ceilDiv(n, 8):
///   for p in n + 2:                    alloc P[10]
///     P[p] = f(p)              =>      for p in 10:
///   for io, ii in 8, k in 3:             P[p] = f(io * 8 + p)  where in range
///     ... P[io * 8 + ii + k]           for ii in 8, k in 3:  ... P[ii + k]
Body computeAt(Request &request) {
  const Kernel &kernel = request.kernel;
  Site site = request.block(0);
  Path path = request.loop(1);
  const std::string &name = site.block->name, &var = path.back()->var;
  requirePrivateTargets(kernel, site);
  std::vector<Site> readers = readersOf(kernel, site);
  if (readers.empty())
    refuse("no block reads what block '{0}' writes; name a producer", name);
  for (const Site &reader : readers)
    if (!startsWith(reader.loops, path))
      refuse("block '{0}' reads the result of block '{1}' outside loop '{2}'; "
             "choose a loop around all of its readers",
             reader.block->name, name, var);
  Path scope = scopeOf(kernel, site);
  if (path.size() < scope.size())
    refuse("block '{0}' is already placed in loop '{1}'; choose that loop or "
           "one inside it",
           name, scope.back()->var);
  requireOwnLoops(kernel, site);
  requireInputsReady(kernel, site, site);

  Detached producer(site, scope.size(), request.facts);
  std::vector<Visit> visits = visitsOf(producer, readers, request.facts);
  Tile tile = boundingTile(producer.block, visits, path, request.facts);
  llvm::append_range(producer.block.guards,
                     clippingGuards(visits, path.size()));
  llvm::append_range(producer.block.guards, sharedGuards(readers, path.size()));
  Edits edits;
  Body placed = rebase(producer, tile, readers, kernel, edits);
  placed.push_back(
      producer.attach(wholeTile(producer.block), namesInScope(kernel, path)));
  return edits.erase(site.block)
      .insertBefore({readers.front(), path.size()}, placed)
      .applyTo(kernel.body);
}

/// Narrows `tile` and the guards of `consumer` to the points that read what
/// `producer` makes in `made`, which changes with the loops `moving`.
static void followProducer(Detached &consumer, Tile &tile,
                           const Detached &producer, const Tile &made,
                           VarSet moving, const Facts &facts) {
  std::vector<Substitution> points;
  for (const Access &target : producer.block.targets) {
    Inverse inverse = producer.inverseOfStore(target.buffer, facts);
    for (const Read &read : readsOf(consumer.block.values))
      if (read.access.buffer == target.buffer)
        points.push_back(inverse.box.preimage(read.access.indices));
  }
  Substitution followed;
  VarSet whole;
  for (auto [axis, span] : llvm::zip(producer.block.axes, made)) {
    if (span == Span{0, axis.extent}) {
      whole.insert(axis.name);
      continue;
    }
    Index index = facts.simplify(points.front()[axis.name]);
    auto own = llvm::find_if(consumer.block.axes, [&](const Axis &candidate) {
      return Index::var(candidate.name) == index;
    });
    bool agree = true;
    for (Substitution &point : points)
      agree &= facts.simplify(point[axis.name]) == index;
    if (own == consumer.block.axes.end() || !agree)
      refuse("block '{0}' does not read the tiles of block '{1}' element by "
             "element; tile '{0}' and use compute_at({1}, ...) instead",
             consumer.block.name, producer.block.name);
    tile[own - consumer.block.axes.begin()] = span;
    followed[axis.name] = index;
    moving.insert(axis.name);
  }
  // An axis that the tile spans whole may still be cut short by a guard.
  for (const std::string &axis : whole)
    followed[axis] = points.front()[axis];
  for (const Index &guard : producer.block.guards)
    if (guard.usesAny(moving))
      consumer.block.guards.push_back(guard.substitute(followed));
}

/// Moves a block into a loop of its producer, where it consumes each tile as
/// soon as that is complete. Buffer compaction later shrinks the allocation.
///
///   for io, ii in 8:                 for io:
///     P[io * 8 + ii] = ...             for ii in 8:  P[io * 8 + ii] = ...
///   for r in n:                =>      for r in 8:
///     Y[r] = g(P[r])                     Y[io * 8 + r] = g(P[io * 8 + r])
Body reverseComputeAt(Request &request) {
  const Kernel &kernel = request.kernel;
  Site site = request.block(0);
  Path path = request.loop(1);
  std::optional<Site> last = lastProducerOf(kernel, site, path);
  if (!last)
    refuse("block '{0}' reads nothing that is written in loop '{1}'; choose a "
           "loop of its producer",
           site.block->name, path.back()->var);
  const Site &source = *last;
  for (const For *loop : path)
    if (source.isReduceLoop(loop->var) && loop->extent != 1)
      refuse("block '{0}' is still reducing in loop '{1}'; choose a loop "
             "outside that one",
             source.block->name, loop->var);
  Edits edits;
  prepareMoveUp(kernel, site, source, edits);
  Path scope = scopeOf(kernel, site);
  if (path.size() <= scope.size())
    refuse("block '{0}' is already placed in loop '{1}'; choose a loop of "
           "block '{2}' inside that one",
           site.block->name, scope.back()->var, source.block->name);

  Detached consumer(site, scope.size(), request.facts);
  Detached producer(source, path.size(), request.facts);
  Tile made = tileWithin(source, path.size(), request.facts);
  for (size_t i = made.size(); i-- > 0;)
    if (producer.block.axes[i].isReduce())
      made.erase(made.begin() + i);
  producer.dropReduction();
  Tile tile = wholeTile(consumer.block);
  followProducer(consumer, tile, producer, made,
                 varsOf(ArrayRef(path).drop_front(scope.size())),
                 request.facts);
  return edits.erase(site.block)
      .insertAfter({source, path.size()},
                   {consumer.attach(tile, namesInScope(kernel, path))})
      .applyTo(kernel.body);
}

} // namespace plait::schedule
