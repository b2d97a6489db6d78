#pragma once

#include "transforms/Pass.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/FusionTraits.h"

namespace plait {

/// Nodes that become one kernel, in their order of execution. Only the results
/// of the last one are used outside, so the kernel can run in its place.
using FusionGroup = std::vector<Node *>;

/// Divides `nodes`, which have no unused ones among them, into groups, in the
/// order of their last nodes. `traits` has an entry for each node. Fixed nodes,
/// and views at the edge of a group, are in none.
///
/// A group has at most one anchor. Its epilogue works on each element of the
/// anchor's result, and its prologue is the maps that nothing else uses.
std::vector<FusionGroup> formFusionGroups(ArrayRef<Node *> nodes,
                                          ArrayRef<FusionTraits> traits,
                                          const Constness &constness,
                                          const PassContext &context);

} // namespace plait
