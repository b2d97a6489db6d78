#pragma once

#include "utils/python/Arrays.h"

namespace plait::python {

/// Defines what `plait.quantize` calls.
void bindQuantize(nb::module_ &module);

} // namespace plait::python
