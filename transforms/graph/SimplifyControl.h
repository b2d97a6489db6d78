#pragma once

#include "ir/Module.h"

namespace plait {

/// Replaces each `if` that is decided by its branch, and drops the results and
/// carried values that nothing needs or changes. Returns whether it did any.
bool simplifyControl(Module &module);

} // namespace plait
