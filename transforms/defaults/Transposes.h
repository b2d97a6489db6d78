#pragma once

#include "transforms/defaults/Nest.h"

/// A map whose lanes read across the rows of an operand loads square tiles of
/// that operand instead, and turns them in registers.
namespace plait::defaults {

/// The dimension along which `operand` is dense, if it can be read in squares.
std::optional<size_t> squareDimOf(const Nest &nest, const Operand &operand);

/// The first such dimension of any operand.
std::optional<size_t> squareDimOf(const Nest &nest);

/// Copies those operands into squares, in each iteration of the nest's `loop`.
void loadSquares(Editor &editor, const Nest &nest, StringRef loop);

} // namespace plait::defaults
