#pragma once

#include "transforms/defaults/TileModel.h"

namespace plait::defaults {

/// A loop, named with a block inside it.
struct Place {
  std::string block, loop;
};

/// Where a nest stands before it is tiled.
struct Placement {
  /// For each spatial dimension the loop that runs over it. An empty name
  /// stands for a dimension that an outer loop has taken.
  Names loops;
  /// The innermost loop around those.
  std::optional<Place> outer;
  /// Whether the weights are in the cache, from an earlier task or call.
  bool keepsWeights = false;
  /// Prefetching must keep up at the small sizes.
  const Scenarios *scenarios = nullptr;
};

/// The loops of a tiled nest that producers may go into.
struct Anchors {
  /// It steps from one product of a batch to the next.
  std::optional<Place> item;
  /// It steps from one panel of a contraction to the next.
  std::optional<Place> panel;
  /// It runs one register tile.
  std::optional<Place> tile;
};

/// Stores each constant term of the nest in panels of the tile's width, in the
/// order in which the reduction reads them. This comes before any placement.
void packWeights(Editor &editor, Nest &nest, const RegisterTile &tile);

/// Cuts the nest into register tiles, and unrolls and vectorizes those.
Anchors tileRegisters(Editor &editor, const Nest &nest,
                      const RegisterTile &tile, Placement placement);

} // namespace plait::defaults
