#pragma once

#include "utils/python/Options.h"

namespace plait::python {

void bindTuning(nb::module_ &module);

} // namespace plait::python
