#pragma once

#include "ir/loop/Kernel.h"

namespace plait {

/// Drops the dimensions and axes of size 1 from a block list, and merges those
/// that are everywhere adjacent. Each parameter keeps its elements and their
/// order, so the caller passes reshaped views.
///
///     Y[n, h, w, k] = sum(X[n, h, w, c] * W[k, c, 0, 0])
///     Y[n, k] = sum(X[n, c] * W[k, c])
Kernel collapseDimensions(Kernel kernel);

} // namespace plait
