#pragma once

#include "transforms/schedule/Motion.h"

namespace plait::schedule {

/// The points of `producer` that `readers` need, one visit for each load.
std::vector<Visit> visitsOf(const Detached &producer, ArrayRef<Site> readers,
                            const Facts &base);

/// Shrinks the axes and the buffers of `producer` to `tile`, and edits
/// `readers` to match. The axes then count from the tile's base, which the
/// values and guards add back. Returns the new allocations, and erases the old.
Body rebase(Detached &producer, const Tile &tile, ArrayRef<Site> readers,
            const Kernel &kernel, Edits &edits);

} // namespace plait::schedule
