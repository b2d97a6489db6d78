#pragma once

#include "ir/arith/Facts.h"
#include "ir/graph/Graph.h"

namespace plait::frontend {

/// The integer parts of a small float tensor, as expressions of symbols, if it
/// comes from sizes by steps in which no rounding matters. Exporters write
/// `int(h / 3)` and `floor(w * 1.5)` so. Sizes are taken to be below 2^16.
std::optional<std::vector<Index>> integerPartsOf(const Value *value,
                                                 const Facts &facts);

} // namespace plait::frontend
