#pragma once

#include "frontend/NodeView.h"

// Branches and loops for converters. Values may be sequences and optionals.

namespace plait::frontend {

using ValList = std::vector<Val>;

/// What `build` gives for the truth of the `bool[]` `condition`. If that is
/// known, only one branch is built.
ValList branch(NodeView &node, Val condition,
               function_ref<ValList(bool truth)> build);

/// Gives the next carried values, and then any number to emit. It may be called
/// several times, while the types of the carried values are worked out.
using LoopBody =
    function_ref<ValList(const Index &step, const ValList &carried)>;

/// The part of `source` along `axis` that a step of a loop over that axis
/// takes.
Val rowAt(Val source, size_t axis, const Index &step, bool isBackward);

/// Runs `body` up to `count` times and, with `hasCondition`, while the first
/// carried value holds. Gives the last carried values, and then a stack of each
/// emitted one.
ValList repeat(NodeView &node, const std::optional<Index> &count,
               const ValList &starts, LoopBody body, bool hasCondition = false);

} // namespace plait::frontend
