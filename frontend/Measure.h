#pragma once

#include "frontend/NodeView.h"

// Sizes that depend on data. Each of these gives the elements of an integer
// tensor as expressions, and binds new symbols to those that only the running
// program knows. The number of elements must be a constant.

namespace plait::frontend {

/// The running program refuses a negative element.
Shape measureSizes(NodeView &node, Val sizes);
/// The same for an input of one element.
inline Index measureInput(NodeView &node, size_t position) {
  return measureSizes(node, node.scalarInput(position))[0];
}
/// Elements may be negative. Huge ones are clamped.
Shape measureOffsets(NodeView &node, Val offsets);
/// The target of a Reshape of `x`. Only a constant in it can be -1, or a 0 that
/// copies a dimension.
Shape measureTarget(NodeView &node, Val x, Val target, bool allowsZero);

/// A new symbol for a size, so that later types do not repeat its formula.
Index abbreviate(NodeView &node, const Index &size);

/// The `i64` positions at which a `bool` list holds.
Val positionsWhere(NodeView &node, Val mask);

} // namespace plait::frontend
