#pragma once

#include "transforms/defaults/Footprint.h"

namespace plait::defaults {

/// How a root's points are cut into tasks. One thread runs a task, with all
/// that it needs of the producers in its own cache.
struct TaskTile {
  /// For each dimension of the root, the size of a task, or 0 for all of it.
  Extents sizes;
  /// How many share the tasks.
  int64_t threads = 1;
  /// The estimate for the busiest thread.
  double cycles = 0;

  /// A dimension of symbolic extent, whose size is only a limit. Each call cuts
  /// it evenly, into a count that suits `threads`.
  std::optional<size_t> balanced;
  /// If set, a call takes a thread only for each so many points.
  int64_t grain = 0;

  /// What the count of tasks along `balanced` is a multiple of.
  Index parts(ArrayRef<Index> whole) const;
  /// The sizes with `whole` filled in.
  Extents within(Extents whole) const;
  double count(const Extents &whole) const;
};

/// The good tiles, the fastest first. `nests` come producers first, and the
/// root last.
std::vector<TaskTile> taskTiles(ArrayRef<const Nest *> nests,
                                const Target &target,
                                const Scenarios &scenarios);

/// Whether the width of the register tile must divide the vector's extent,
/// because that is one piece of a longer run of packed weights.
bool widthMustDivide(const Nest &nest, const Extents &tile,
                     const Scenario &scenario);

} // namespace plait::defaults
