#pragma once

#include "transforms/loop/Lowering.h"

namespace plait::lowering {

/// Cuts a vectorized loop wherever its loads change their source or their
/// direction, so that each piece loads plain vectors. Some pieces may be
/// scalar.
///
///   vectorized for j in 90:             vectorized for j in 40:  Y[j] = A[j]
///     Y[j] = select(j < 40,       =>    vectorized for j in 50:
///              A[j], B[j - 40])           Y[j + 40] = B[j]
Body partition(const Stmt &stmt, const Facts &facts, const Target &target);

} // namespace plait::lowering
