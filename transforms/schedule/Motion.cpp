#include "transforms/schedule/Motion.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

/// Ends the name of each axis of a detached block.
constexpr char detachedMark = '\'';

std::vector<Site> readersOf(const Kernel &kernel, const Site &site) {
  std::vector<Site> sites = sitesOf(kernel.body);
  std::erase_if(sites, [&](const Site &other) {
    return other.block == site.block ||
           llvm::none_of(site.block->targets, [&](const Access &target) {
             return other.readsBuffer(target.buffer);
           });
  });
  return sites;
}

std::vector<Site> writersOf(const Kernel &kernel, StringRef buffer) {
  std::vector<Site> sites = sitesOf(kernel.body);
  std::erase_if(sites,
                [&](const Site &site) { return !site.writesBuffer(buffer); });
  return sites;
}

std::optional<Site> lastProducerOf(const Kernel &kernel, const Site &consumer,
                                   const Path &path) {
  std::vector<Site> sites = sitesOf(kernel.body);
  for (const Site &site : llvm::reverse(sites))
    for (const Access &target : site.block->targets)
      if (startsWith(site.loops, path) && consumer.readsBuffer(target.buffer))
        return site;
  return std::nullopt;
}

Path scopeOf(const Kernel &kernel, const Site &site) {
  const std::vector<Access> &targets = site.block->targets;
  Path scope = declarationOf(kernel, targets.front().buffer).loops;
  for (const Access &target : llvm::drop_begin(targets))
    if (declarationOf(kernel, target.buffer).loops != scope)
      refuse("'{0}' and '{1}', which block '{2}' writes, are allocated in "
             "different loops; allocate them side by side",
             targets.front().buffer, target.buffer, site.block->name);
  return scope;
}

bool isUsedSequentially(const Kernel &kernel, StringRef buffer) {
  bool found = false;
  walk(kernel.body, [&](const Stmt &stmt) {
    if (isSequential(stmt))
      mapAccesses({stmt}, [&](const Access &access) {
        found |= access.buffer == buffer;
        return access;
      });
  });
  return found;
}

static void requireSoleWriter(const Kernel &kernel, const Site &site) {
  const std::string &name = site.block->name;
  for (const Access &target : site.block->targets) {
    if (isUsedSequentially(kernel, target.buffer))
      refuse("plain stores or control flow use '{0}', which block '{1}' "
             "writes; only a block whose result blocks alone use can move",
             target.buffer, name);
    for (const Site &other : writersOf(kernel, target.buffer))
      if (other.block != site.block)
        refuse("blocks '{0}' and '{1}' both write '{2}'; give '{0}' a buffer "
               "of its own with cache_write",
               name, other.block->name, target.buffer);
  }
}

void requirePrivateTargets(const Kernel &kernel, const Site &site) {
  for (const Access &target : site.block->targets)
    if (kernel.isOutput(target.buffer))
      refuse("block '{0}' writes the output '{1}', all of which must be "
             "stored; apply cache_write({0}) first",
             site.block->name, target.buffer);
  requireSoleWriter(kernel, site);
}

void requireOwnLoops(const Kernel &kernel, const Site &site) {
  size_t depth = scopeOf(kernel, site).size();
  for (const Read &read : readsOf(site.block->values)) {
    Path loops = declarationOf(kernel, read.access.buffer).loops;
    if (loops.size() > depth)
      refuse("block '{0}' reads '{1}', which lives in its loop '{2}'; move "
             "consumers before placing their producers",
             site.block->name, read.access.buffer, loops.back()->var);
  }
}

void requireInputsReady(const Kernel &kernel, const Site &site,
                        const Site &point) {
  bool isPast = false;
  walkWithLoops(kernel.body, [&](const Stmt &stmt, const Path &loops) {
    ArrayRef<Access> targets;
    if (const Block *block = stmt.as<Block>(); block && isPast)
      targets = block->targets;
    // A plain store in a shared loop runs again in the next iteration.
    bool repeats = !loops.empty() && llvm::is_contained(point.loops, loops[0]);
    if (const Store *store = stmt.as<Store>(); store && (isPast || repeats))
      targets = store->target;
    for (const Access &target : targets)
      if (site.readsBuffer(target.buffer))
        refuse("block '{0}' reads '{1}', which is still written after block "
               "'{2}'; it can only move where its inputs are final",
               site.block->name, target.buffer, point.block->name);
    isPast |= stmt.as<Block>() == point.block;
  });
}

void prepareMoveUp(const Kernel &kernel, const Site &site, const Site &producer,
                   Edits &edits) {
  requireSoleWriter(kernel, site);
  requireSoleWriter(kernel, producer);
  requireOwnLoops(kernel, site);
  requireInputsReady(kernel, site, producer);
  Path scope = scopeOf(kernel, site);
  if (scope != scopeOf(kernel, producer))
    refuse("compute_at has placed block '{0}' apart from its producer '{1}'; "
           "take this step first",
           site.block->name, producer.block->name);
  for (const Access &target : site.block->targets)
    if (const Stmt *alloc = declarationOf(kernel, target.buffer).alloc)
      edits.erase(alloc).insertBefore({producer, scope.size()}, {*alloc});
}

/// The loops of `domain` in terms of `axes`, if each is just one of those.
static std::optional<Substitution> matchLoops(ArrayRef<Range> domain,
                                              ArrayRef<Axis> axes) {
  Substitution loops;
  for (const Range &range : domain)
    for (const Axis &axis : axes)
      if (axis.binding == Index::var(range.var) && axis.extent == range.extent)
        loops[range.var] = Index::var(axis.name);
  if (loops.size() != domain.size() || loops.size() != axes.size())
    return std::nullopt;
  return loops;
}

Detached::Detached(const Site &site, size_t depth, const Facts &base)
    : block(*site.block), location(site.stmt->location()) {
  Substitution marked;
  std::vector<Index> bindings, vars;
  for (Axis &axis : block.axes) {
    vars.push_back(Index::var(axis.name + detachedMark));
    marked[axis.name] = vars.back();
    bindings.push_back(axis.binding);
    axis.name += detachedMark;
  }
  block = substituteInside(std::move(block), marked);

  std::vector<Range> domain = site.rangesFrom(depth);
  std::optional<Substitution> loops = matchLoops(domain, block.axes);
  if (!loops) {
    VarSet inner = site.varsFrom(depth);
    std::erase_if(block.guards,
                  [&](const Index &guard) { return guard.usesAny(inner); });
    Facts outer = site.factsAt(depth, base);
    for (const Index &guard : block.guards)
      outer.assume(guard);
    std::optional<Cover> cover =
        findCover(bindings, domain, site.block->guards, outer);
    if (!cover)
      refuse("the points that block '{0}' visits{1} do not form a box; take "
             "this step before fusing its loops, or at another loop",
             block.name,
             depth ? format(" in one iteration of loop '{0}'",
                            site.loops[depth - 1]->var)
                   : "");
    for (auto [var, begin, end] : llvm::zip(vars, cover->begin, cover->end))
      llvm::append_values(block.guards, var - begin, guardLess(var, end));
    loops = cover->preimage(vars);
  }
  loopValues = std::move(*loops);
  for (Index &guard : block.guards)
    guard = guard.substitute(loopValues);
  block = substituteInside(std::move(block), loopValues);
}

Index Detached::addAxis(StringRef name, Axis::Kind kind, const Index &extent) {
  std::string marked = name.str() + detachedMark;
  while (llvm::any_of(block.axes,
                      [&](const Axis &axis) { return axis.name == marked; }))
    marked += detachedMark;
  block.axes.push_back({marked, kind, extent, 0});
  return Index::var(marked);
}

void Detached::dropReduction() {
  for (const Axis &axis : block.axes)
    if (axis.isReduce())
      std::erase_if(block.guards,
                    [&](const Index &guard) { return guard.uses(axis.name); });
  std::erase_if(block.axes, std::mem_fn(&Axis::isReduce));
}

std::vector<Index> Detached::spatialVars() const {
  std::vector<Index> vars;
  for (const Range &range : spatialRanges(block))
    vars.push_back(Index::var(range.var));
  return vars;
}

Inverse Detached::inverseOfStore(StringRef buffer, const Facts &facts) const {
  const Access &target = *llvm::find_if(
      block.targets, [&](const Access &each) { return each.buffer == buffer; });
  std::optional<Inverse> inverse =
      invert(target.indices, spatialRanges(block), facts);
  if (!inverse)
    refuse("the store of block '{0}' to '{1}' leaves gaps and cannot be "
           "inverted; apply cache_write({0}) first",
           block.name, buffer);
  return std::move(*inverse);
}

Stmt Detached::attach(const Tile &tile, NameSet taken) const {
  // Axes whose names are free keep them, whatever the others are renamed to.
  std::vector<std::string> names;
  std::vector<bool> isKept;
  for (const Axis &axis : block.axes) {
    names.push_back(StringRef(axis.name).rtrim(detachedMark).str());
    isKept.push_back(taken.reserve(names.back()));
  }
  Block result = block;
  Substitution renamed, bound;
  for (auto [i, axis] : llvm::enumerate(result.axes)) {
    std::string name = isKept[i] ? names[i] : taken.fresh(names[i]);
    renamed[axis.name] = Index::var(name);
    bound[axis.name] = axis.binding = tile[i].base + Index::var(name);
    if (tile[i] != Span{0, axis.extent})
      llvm::append_values(result.guards, Index::var(axis.name),
                          guardLess(Index::var(axis.name), axis.extent));
    axis.name = name;
  }
  for (Index &guard : result.guards)
    guard = guard.substitute(bound);

  Stmt nest(substituteInside(result, renamed), location);
  for (size_t i = tile.size(); i-- > 0;)
    nest = nest.with(
        For{result.axes[i].name, tile[i].extent, LoopKind::Serial, {nest}});
  return nest;
}

} // namespace plait::schedule
