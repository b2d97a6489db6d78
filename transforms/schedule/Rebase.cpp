#include "transforms/schedule/Rebase.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

std::vector<Visit> visitsOf(const Detached &producer, ArrayRef<Site> readers,
                            const Facts &base) {
  std::vector<Visit> visits;
  for (const Access &target : producer.block.targets) {
    Inverse inverse = producer.inverseOfStore(target.buffer, base);
    for (const Site &reader : readers) {
      Facts facts = reader.factsInside(base);
      for (const Read &read : reader.reads())
        if (read.access.buffer == target.buffer)
          visits.push_back({&reader, inverse.box.preimage(read.access.indices),
                            read.under(facts)});
    }
  }
  return visits;
}

/// Fits `target` to the shrunk axes of `block`, and returns the buffer's shape.
/// The tile keeps the layout, unless that would leave gaps.
static Shape fitTarget(Access &target, const Detached &producer,
                       const Facts &facts) {
  std::vector<Range> ranges = spatialRanges(producer.block);
  std::optional<Inverse> kept = invert(target.indices, ranges, facts);
  if (kept && llvm::all_of(kept->box.begin,
                           [](const Index &begin) { return begin == 0; }))
    return kept->box.end;
  target.indices = producer.spatialVars();
  Shape shape;
  for (const Range &range : ranges)
    shape.push_back(range.extent);
  return shape;
}

Body rebase(Detached &producer, const Tile &tile, ArrayRef<Site> readers,
            const Kernel &kernel, Edits &edits) {
  Facts facts = factsOf(kernel);
  Block &block = producer.block;
  llvm::StringMap<Inverse> inverses;
  for (const Access &target : block.targets)
    inverses[target.buffer] = producer.inverseOfStore(target.buffer, facts);

  Substitution shifted;
  VarSet baseVars;
  for (auto [axis, span] : llvm::zip(block.axes, tile)) {
    if (span == Span{0, axis.extent})
      continue;
    Index var = Index::var(axis.name);
    llvm::append_values(block.guards, var, guardLess(var, axis.extent));
    shifted[axis.name] = span.base + var;
    span.base.collectVars(baseVars);
    axis.extent = span.extent;
  }
  for (Index &guard : block.guards)
    guard = guard.substitute(shifted);
  for (Expr &value : block.values)
    value = value.substitute(shifted);

  Body allocs;
  llvm::StringMap<Access> layouts;
  for (Access &target : block.targets) {
    const Stmt *old = declarationOf(kernel, target.buffer).alloc;
    Alloc alloc = *old->as<Alloc>();
    alloc.buffer.type.shape = fitTarget(target, producer, facts);
    allocs.push_back(old->with(alloc));
    edits.erase(old);
    layouts[target.buffer] = target;
  }

  auto intoTile = [&](const Access &access) {
    auto found = inverses.find(access.buffer);
    if (found == inverses.end())
      return access;
    Substitution point = found->second.box.preimage(access.indices);
    for (auto [axis, span] : llvm::zip(block.axes, tile))
      if (shifted.contains(axis.name))
        point[axis.name] = span.extent == 1 && !access.dependsOnData()
                               ? Index(0)
                               : point[axis.name] - span.base;
    return substitute(layouts[access.buffer], point);
  };
  for (const Site &reader : readers) {
    Body exposed = {exposeLoops(*reader.block, baseVars, kernel)};
    edits.replace(reader.block, mapAccesses(exposed, intoTile).front().node());
  }
  // A tile that was just written is in the cache.
  walk(kernel.body, [&](const Stmt &stmt) {
    const Prefetch *hint = stmt.as<Prefetch>();
    if (hint && inverses.contains(hint->address.buffer))
      edits.erase(&stmt);
  });
  return allocs;
}

} // namespace plait::schedule
