#pragma once

#include "frontend/Converter.h"

namespace plait::frontend {

/// The core operator `op` of the only input.
inline Convert unary(StringRef op) {
  return [op](NodeView &node) { node.yield(node.input(0).op(op)); };
}

/// A function of floats. Those of 16 bits are rounded once, at the end.
inline Convert formula(Val (*compute)(NodeView &, Val)) {
  return [compute](NodeView &node) {
    Val x = node.floatInput(0);
    node.yield(compute(node, x.widen()).cast(x.dtype()));
  };
}

/// `log(1 + x)`, without the loss of precision near zero. The quotient undoes
/// the rounding of the sum.
inline Val logOnePlus(Val x) {
  Val sum = x + 1, added = sum - 1;
  Val correction = select(equals(added, x), 1, x / added);
  return select(equals(sum, 1), x, sum.op("log") * correction);
}

} // namespace plait::frontend
