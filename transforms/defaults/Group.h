#pragma once

#include "transforms/defaults/Nest.h"

namespace plait::defaults {

/// Takes the last of `nests` as a root, and with it the producers that are
/// best computed inside its tasks. It schedules those and removes them.
void scheduleGroup(Editor &editor, std::vector<Nest> &nests,
                   const Scenarios &scenarios);

} // namespace plait::defaults
