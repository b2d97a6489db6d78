#pragma once

#include "frontend/Model.h"

namespace plait::frontend {

/// Throws if an operator set is unknown or an operator is not in its set, and
/// otherwise lists every operator that has neither a converter nor a body.
void checkOperators(const OnnxModel &model);

/// The same for the body that the standard gives an operator.
void checkOperators(const OnnxFunction &body, int64_t opset);

} // namespace plait::frontend
