#include "transforms/Passes.h"
#include "transforms/schedule/Rebase.h"
#include "transforms/schedule/Tidy.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

using namespace schedule;

/// How many of its loops the block at `site` shares with all its readers, short
/// of a vectorized loop and of one in which it is still reducing.
static size_t sinkableDepth(const Site &site, ArrayRef<Site> readers) {
  size_t shared = readers.empty() ? 0 : site.loops.size();
  for (const Site &reader : readers)
    shared = std::min(shared, site.sharedDepth(reader));
  for (size_t depth = 0; depth < shared; ++depth)
    if (site.loops[depth]->kind == LoopKind::Vectorized ||
        site.isReduceLoop(site.loops[depth]->var))
      return depth;
  return shared;
}

/// Whether `readers` need no point that `producer` made in an earlier
/// iteration.
static bool readsOnlyOwnTile(Detached producer, ArrayRef<Site> readers,
                             const Facts &facts) {
  producer.dropReduction();
  for (const Visit &visit : visitsOf(producer, readers, facts))
    for (const Index &guard : producer.block.guards)
      if (!visit.facts.proves(guard.substitute(visit.point)))
        return false;
  return true;
}

/// Puts the rebased `producer` back into the loops of `site`.
static Block rebind(const Detached &producer, const Tile &tile,
                    const Site &site, const Kernel &kernel) {
  VarSet baseVars;
  for (const Span &span : tile)
    span.base.collectVars(baseVars);
  for (const Expr &value : producer.block.values)
    value.collectVars(baseVars);
  Block block = renameAxes(*site.block, baseVars, kernel);
  Substitution names;
  for (auto [axis, detached, span] :
       llvm::zip(block.axes, producer.block.axes, tile)) {
    names[detached.name] = Index::var(axis.name);
    axis.binding = axis.binding - span.base;
    axis.extent = span.extent;
  }
  Block inside = substituteInside(producer.block, names);
  block.targets = inside.targets;
  block.values = inside.values;
  return block;
}

/// The body with the targets of `site` allocated inside `depth` loops, or
/// nothing if they are not proved to be dead between iterations.
static std::optional<Body> sinkTo(size_t depth, const Site &site,
                                  ArrayRef<Site> readers,
                                  const Kernel &kernel) try {
  Facts facts = factsOf(kernel);
  requirePrivateTargets(kernel, site);
  Detached producer(site, depth, facts);
  if (!readsOnlyOwnTile(producer, readers, facts))
    return std::nullopt;
  Tile tile = tileWithin(site, depth, facts);
  Edits edits;
  Body allocs = rebase(producer, tile, readers, kernel, edits);
  return edits.insertBefore({site, depth}, allocs)
      .replace(site.block, rebind(producer, tile, site, kernel))
      .applyTo(kernel.body);
} catch (const Error &) {
  // What a primitive would refuse stays where it is.
  return std::nullopt;
}

static void compactTargets(const Site &site, Kernel &kernel) {
  Declaration declaration =
      declarationOf(kernel, site.block->targets.front().buffer);
  if (!declaration.alloc || declaration.alloc->as<Alloc>()->isRolling)
    return;
  std::vector<Site> readers = readersOf(kernel, site);
  for (size_t depth = sinkableDepth(site, readers);
       depth > declaration.loops.size(); --depth)
    if (std::optional<Body> body = sinkTo(depth, site, readers, kernel)) {
      kernel.body = tidy(*body, kernel);
      return;
    }
}

void compactBuffers(Module &module, const PassContext &) {
  for (Kernel &kernel : module.kernels()) {
    if (kernel.stage != Kernel::Stage::Scheduled)
      continue;
    for (size_t i = sitesOf(kernel.body).size(); i-- > 0;)
      compactTargets(sitesOf(kernel.body)[i], kernel);
  }
}

} // namespace plait
