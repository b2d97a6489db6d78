#pragma once

#include "transforms/defaults/Nest.h"

namespace plait::defaults {

/// What one tile of the last of some nests needs of the others and of memory.
struct Footprint {
  /// For each nest, the tile that it must compute.
  std::vector<Extents> tiles;
  /// For each buffer, the bytes that are touched.
  llvm::StringMap<double> bytes;
  /// For each buffer, the elements of the box around those.
  llvm::StringMap<double> boxes;
};

/// `nests` come producers first, and `tile` belongs to the last.
Footprint footprintOf(ArrayRef<const Nest *> nests, Extents tile,
                      const Scenario &scenario,
                      std::optional<size_t> batched = std::nullopt);

/// The last producer with a batch. What only it needs is made for one item of
/// the batch at a time.
std::optional<size_t> findBatched(ArrayRef<const Nest *> nests);

double pointsOf(const Extents &extents);

} // namespace plait::defaults
