#pragma once

#include "transforms/schedule/Request.h"
#include "transforms/schedule/Tile.h"

/// What the primitives that move blocks share: when a block may move, and how
/// it leaves its loops and enters new ones.
namespace plait::schedule {

/// The other blocks that read what the block at `site` writes.
std::vector<Site> readersOf(const Kernel &kernel, const Site &site);
std::vector<Site> writersOf(const Kernel &kernel, StringRef buffer);
/// The last block inside the loops `path` that writes what `consumer` reads.
std::optional<Site> lastProducerOf(const Kernel &kernel, const Site &consumer,
                                   const Path &path = {});

/// The loops around the declaration of the block's targets. The block visits
/// its points once in each of their iterations.
Path scopeOf(const Kernel &kernel, const Site &site);

/// Whether a statement that `isSequential` uses `buffer`.
bool isUsedSequentially(const Kernel &kernel, StringRef buffer);

/// Refuses unless the block alone writes its targets, which are allocations
/// that only blocks read.
void requirePrivateTargets(const Kernel &kernel, const Site &site);

/// Refuses a block that reads a tile placed within its own loops.
void requireOwnLoops(const Kernel &kernel, const Site &site);

/// Refuses to let the block at `site` run where `point` stands, or later, if a
/// statement after `point` writes what it reads.
void requireInputsReady(const Kernel &kernel, const Site &site,
                        const Site &point);

/// Refuses to run the block at `site` just after `producer` unless its inputs
/// are ready there, and moves the allocations of its targets up to there.
void prepareMoveUp(const Kernel &kernel, const Site &site, const Site &producer,
                   Edits &edits);

/// A block that is free of its loops from some depth inward. Its axes have
/// names that no loop can have, its guards are in terms of those, and its
/// bindings mean nothing.
struct Detached {
  Block block;
  Location location;
  /// The loops that it has left, in terms of its axes.
  Substitution loopValues;

  /// Detaches the points that `site` visits within its outermost `depth` loops.
  Detached(const Site &site, size_t depth, const Facts &base);
  /// A block without axes, guards or stores.
  explicit Detached(std::string name) : block{.name = std::move(name)} {}

  /// Returns the variable of the new axis.
  Index addAxis(StringRef name, Axis::Kind kind, const Index &extent);
  /// Removes the reduce axes and their guards.
  void dropReduction();
  std::vector<Index> spatialVars() const;

  /// The inverse of the block's store to `buffer`, from indices to spatial
  /// axes.
  Inverse inverseOfStore(StringRef buffer, const Facts &facts) const;

  /// Wraps the block in one serial loop for each axis, which runs over its span
  /// of `tile`. Axis and loop share a name that is not in `taken`.
  Stmt attach(const Tile &tile, NameSet taken) const;
};

} // namespace plait::schedule
