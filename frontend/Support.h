#pragma once

#include "frontend/Model.h"

namespace plait::frontend {

/// Throws if an operator set is unknown or an operator is not in its set, and
/// otherwise lists every operator that has no converter.
void checkOperators(const OnnxModel &model);

} // namespace plait::frontend
