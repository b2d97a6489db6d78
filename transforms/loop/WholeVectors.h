#pragma once

#include "transforms/loop/Lowering.h"

namespace plait::lowering {

/// Lets blocks write local buffers in whole vectors, so that a tile needs no
/// mask and can stay in registers. The extra lanes land in elements that no
/// result depends on. No axis may hide a loop or appear in a target or value.
///
///   alloc T[10]                    alloc T[16]
///   vectorized for l in 10:   =>   vectorized for l in 16:
///     T[l] = sum(X[k, l])            T[l] = sum(select(l < 10, X[k, l], 0))
Body writeWholeVectors(Kernel kernel, const Target &target);

} // namespace plait::lowering
