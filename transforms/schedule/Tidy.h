#pragma once

#include "ir/loop/Kernel.h"

namespace plait::schedule {

/// Cleans up `body`, a rewrite of that of `old`. It simplifies what differs
/// from `old`, and drops guards that always hold, loops left without work and
/// prefetches of buffers out of scope. Affine bindings and targets stay as they
/// are, so that a loop or axis of extent 1 keeps its role.
Body tidy(const Body &body, const Kernel &old);

} // namespace plait::schedule
