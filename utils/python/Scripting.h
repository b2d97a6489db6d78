#pragma once

#include "utils/python/Arrays.h"

namespace plait::python {

/// Defines what `plait.Module` and `plait.Schedule` call.
void bindScripting(nb::module_ &module);

} // namespace plait::python
