#include "transforms/schedule/Motion.h"
#include "transforms/schedule/Primitives.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

/// The most nodes that inlining may give one value.
constexpr int64_t maxValueSize = 1 << 14;

static void requireNoReduction(const Block &block, StringRef advice) {
  if (block.reducer)
    refuse("block '{0}' reduces with '{1}'; {2}", block.name,
           block.reducer->name, advice);
}

static void requireModestSize(const Block &block) {
  for (const Expr &value : block.values)
    if (value.size() > maxValueSize)
      refuse("a value of block '{0}' would have {1} nodes, and the limit is "
             "{2}; use compute_at instead",
             block.name, value.size(), maxValueSize);
}

/// The variables that the targets and values of `block` use.
static VarSet varsInside(const Block &block) {
  VarSet vars;
  for (const Access &target : block.targets)
    for (const Index &index : target.indices)
      index.collectVars(vars);
  for (const Expr &value : block.values)
    value.collectVars(vars);
  return vars;
}

static void eraseAllocs(const Kernel &kernel, const Block &block,
                        Edits &edits) {
  for (const Access &target : block.targets)
    edits.erase(declarationOf(kernel, target.buffer).alloc);
}

/// Replaces each read of a block's result by the block's value.
///
///   P[p] = f(X[p])
///   Y[i] = P[i] + P[i + 1]    =>    Y[i] = f(X[i]) + f(X[i + 1])
Body inlineBlock(Request &request) {
  const Kernel &kernel = request.kernel;
  Site site = request.block(0);
  requireNoReduction(*site.block, "place it with compute_at instead");
  requirePrivateTargets(kernel, site);
  requireOwnLoops(kernel, site);
  requireInputsReady(kernel, site, site);

  Detached producer(site, scopeOf(kernel, site).size(), request.facts);
  const Block &block = producer.block;
  llvm::StringMap<std::pair<Inverse, const Expr *>> stores;
  for (auto [target, value] : llvm::zip(block.targets, block.values))
    stores[target.buffer] = {
        producer.inverseOfStore(target.buffer, request.facts), &value};

  Edits edits;
  for (const Site &reader : readersOf(kernel, site)) {
    Block merged = exposeLoops(*reader.block, varsInside(block), kernel);
    merged = mapLoads(std::move(merged), [&](const Expr &load) {
      const Access &access = *load.asLoad();
      auto found = stores.find(access.buffer);
      if (found == stores.end())
        return load;
      if (access.dependsOnData())
        refuse("block '{0}' reads {1} at an index that depends on data; place "
               "block '{2}' with compute_at instead",
               reader.block->name, access, block.name);
      auto &[inverse, value] = found->second;
      return value->substitute(inverse.box.preimage(access.indices));
    });
    requireModestSize(merged);
    edits.replace(reader.block, std::move(merged));
  }
  eraseAllocs(kernel, block, edits);
  return edits.erase(site.block).applyTo(kernel.body);
}

/// The point at which `consumer` reads what `producer` stores to `target`, if
/// it reads all of that buffer once and at one index.
static std::optional<Substitution> pointReading(const Block &consumer,
                                                const Access &target,
                                                const Request &request) {
  std::optional<Access> only;
  for (const Read &read : readsOf(consumer.values)) {
    if (read.access.buffer != target.buffer)
      continue;
    if (read.access.dependsOnData() || (only && *only != read.access))
      return std::nullopt;
    only = read.access;
  }
  if (!only)
    return std::nullopt;
  std::optional<Cover> cover =
      findCover(only->indices, spatialRanges(consumer), {}, request.facts);
  if (!cover)
    return std::nullopt;
  const Shape &shape = request.kernel.findBuffer(target.buffer)->type.shape;
  for (auto [begin, end, extent] : llvm::zip(cover->begin, cover->end, shape))
    if (!request.facts.provesEqual(begin, 0) ||
        !request.facts.provesEqual(end, extent))
      return std::nullopt;
  return cover->preimage(target.indices);
}

/// Folds a block into the last of its producers, which keeps its name, axes and
/// loops.
///
///   P[i, j] = f(X[i, j])
///   Y[r, c] = g(P[c, r])    =>    Y[j, i] = g(f(X[i, j]))
Body reverseInline(Request &request) {
  const Kernel &kernel = request.kernel;
  Site site = request.block(0);
  const std::string &name = site.block->name;
  std::optional<Site> last = lastProducerOf(kernel, site);
  if (!last)
    refuse("block '{0}' reads the result of no block; name a consumer", name);
  const Site &source = *last;
  requireNoReduction(*site.block, "inline its producer instead");
  requireNoReduction(*source.block,
                     format("place '{0}' with reverse_compute_at", name));
  requirePrivateTargets(kernel, source);
  for (const Site &reader : readersOf(kernel, source))
    if (reader.block != site.block)
      refuse("block '{0}' also reads the result of block '{1}'; inline '{1}' "
             "into both instead",
             reader.block->name, source.block->name);
  Edits edits;
  prepareMoveUp(kernel, site, source, edits);

  Block consumer =
      Detached(site, scopeOf(kernel, site).size(), request.facts).block;
  Block merged = exposeLoops(*source.block, varsInside(consumer), kernel);
  std::optional<Substitution> point;
  for (const Access &target : merged.targets) {
    std::optional<Substitution> own = pointReading(consumer, target, request);
    if (!own || (point && *point != *own))
      refuse("block '{0}' does not read each element of '{1}' exactly once, at "
             "one index; inline block '{2}' instead",
             name, target.buffer, merged.name);
    point = std::move(own);
  }
  for (const Index &guard : consumer.guards)
    merged.guards.push_back(
        guard.substitute(*point).substitute(merged.bindings()));
  consumer =
      mapLoads(substituteInside(consumer, *point), [&](const Expr &load) {
        for (auto [target, value] : llvm::zip(merged.targets, merged.values))
          if (target.buffer == load.asLoad()->buffer)
            return value;
        return load;
      });
  merged.targets = consumer.targets;
  merged.values = consumer.values;
  requireModestSize(merged);
  eraseAllocs(kernel, *source.block, edits);
  return edits.erase(site.block)
      .replace(source.block, merged)
      .applyTo(kernel.body);
}

} // namespace plait::schedule
