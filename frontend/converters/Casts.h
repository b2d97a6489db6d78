#pragma once

#include "frontend/Converter.h"

namespace plait::frontend {

/// The stored bits of the mantissa of a float of 16 bits or more.
int mantissaBitsOf(DType dtype);

/// The numbers that `x` stands for, in a type of the IR.
Val decode(Val x);

/// The floats `x`, rounded to a narrow float as the node's attributes say.
Val encodeFloats(NodeView &node, Val x, const NarrowType &type);

} // namespace plait::frontend
