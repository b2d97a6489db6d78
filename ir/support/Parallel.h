#pragma once

#include "ir/support/Error.h"

namespace plait {

/// Calls `task(0)` to `task(count - 1)` on all allowed cores. If tasks throw,
/// the exception of the lowest index is rethrown once all have ended.
void parallelFor(size_t count, function_ref<void(size_t)> task);

} // namespace plait
