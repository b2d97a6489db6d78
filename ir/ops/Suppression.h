#pragma once

#include "ir/ops/OpDef.h"

namespace plait {

std::vector<OpDef> suppressionOps();

} // namespace plait
