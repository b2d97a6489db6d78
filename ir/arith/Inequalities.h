#pragma once

#include "ir/arith/Index.h"

namespace plait {

/// Whether Fourier-Motzkin elimination shows that no integers make all `guards`
/// at least zero. Each distinct monomial counts as an unknown of its own.
bool areContradictory(ArrayRef<Index> guards);

} // namespace plait
