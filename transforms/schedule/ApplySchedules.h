#pragma once

#include "ir/Module.h"

namespace plait {

/// Whether `apply-schedules` would run `script` on `kernel`.
bool appliesTo(const Script &script, const Kernel &kernel);

} // namespace plait
