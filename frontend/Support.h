#pragma once

#include "frontend/Model.h"

namespace plait::frontend {

/// Throws if an operator set is unknown or an operator is not in its set, and
/// otherwise lists every operator that has no converter and is not `custom`.
void checkOperators(const OnnxModel &model, const VarSet &custom);

} // namespace plait::frontend
