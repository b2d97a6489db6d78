#pragma once

#include "transforms/loop/Lowering.h"

namespace plait::lowering {

/// Puts the targets and values of each block in terms of the loops, and renames
/// its axes so that they hide none.
Body resolveAxes(const Body &body);

/// Turns blocks with resolved axes into stores. A reduction first stores its
/// identity, ahead of its outermost reduce loop. A guard moves out as far as it
/// can, and there becomes a branch or the bound of a loop.
Body eraseBlocks(const Kernel &kernel, const Target &target);

} // namespace plait::lowering
