#pragma once

#include "transforms/schedule/Tree.h"

namespace plait::schedule {

/// The values from `base` to below `base + extent`. The base may use loops; the
/// extent uses only symbols.
struct Span {
  Index base, extent;
  bool operator==(const Span &) const = default;
};

/// One span for each axis of a block.
using Tile = std::vector<Span>;

/// The tile that holds every point of `block`.
Tile wholeTile(const Block &block);

/// Points of some block's axes, which the block at `site` makes or needs.
struct Visit {
  const Site *site;
  /// The values of axes in terms of the site's loops.
  Substitution point;
  /// What holds at the visit.
  Facts facts;
};

/// A tile of `block` that holds all `visits` during one iteration of the loops
/// `outer`. An axis stays whole unless a smaller span is proved.
Tile boundingTile(const Block &block, ArrayRef<Visit> visits, const Path &outer,
                  const Facts &base);

/// A tile that holds the points of the block at `site` during one iteration of
/// its outermost `depth` loops.
Tile tileWithin(const Site &site, size_t depth, const Facts &base);

/// An index map run backward.
struct Inverse {
  /// The box that holds the map's image, padded to whole tiles. Its `inverse`
  /// is meaningful where `guards` hold.
  Cover box;
  std::vector<Index> guards;

  /// The guards under which `point` is an image and not padding.
  std::vector<Index> guardsAt(ArrayRef<Index> point) const;
};

/// Inverts a one-to-one map that permutes, splits and merges its variables.
std::optional<Inverse> invert(std::vector<Index> coordinates,
                              ArrayRef<Range> domain, const Facts &facts);

std::vector<Range> spatialRanges(const Block &block);

} // namespace plait::schedule
