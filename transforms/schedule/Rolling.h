#pragma once

#include "ir/loop/Kernel.h"

namespace plait::schedule {

/// Refuses a rolling allocation that `rollBuffers` could not act on.
void checkRolling(const Kernel &kernel);

/// Hoists each rolling allocation out of its loop, indexes it as a ring, and
/// guards its producer so that it skips what the last iteration left there. The
/// result overwrites elements, so its blocks are fit only to be lowered.
Body rollBuffers(const Kernel &kernel);

} // namespace plait::schedule
