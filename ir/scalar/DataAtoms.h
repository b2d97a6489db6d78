#pragma once

#include "ir/scalar/Expr.h"

namespace plait {

/// Visits the expression of each `Data` atom in `index`.
void forEachData(const Index &index, function_ref<void(const Expr &)> visit);

/// Replaces the expression of each `Data` atom in `index`.
Index mapData(const Index &index, function_ref<Expr(const Expr &)> replace);

} // namespace plait
