#pragma once

#include "ir/Module.h"

namespace plait {

/// Each throws an `Error` that names the first broken rule and what breaks it.
/// What cannot be proved is refused.
void verify(const Module &module);
void verify(const Kernel &kernel);
void verify(const Reducer &reducer);

} // namespace plait
