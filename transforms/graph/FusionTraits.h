#pragma once

#include "ir/graph/Graph.h"
#include "ir/loop/Kernel.h"

namespace plait {

/// What fusion knows of a node. All of it comes from the structure of the
/// node's kernel, so users' kernels fuse as operators do.
struct FusionTraits {
  enum class Role : uint8_t {
    /// It stays as it is, outside every group.
    Fixed,
    /// A group of its own: it has several results, or loops of its own making.
    Alone,
    /// It has a reduction or several blocks.
    Anchor,
    /// It has one block and no reduction.
    Map,
    /// A view that only splits and merges dimensions. It may stand between
    /// other members of a group.
    View,
  };

  /// How the node reads an operand.
  enum class Reading : uint8_t {
    /// Each element once, at the position of the result that it goes to.
    Elementwise,
    /// Each element once, for another position.
    Moved,
    /// The same, with a long innermost dimension of another axis. That wants
    /// blocks of its own, which a register tile is too short for.
    Turned,
    /// At positions that depend on data.
    Table,
    Other,
  };

  Role role = Role::Fixed;
  std::vector<Reading> operands;
  /// A reduction uses some element for several results.
  bool isContraction = false;
  /// A reduction slides along an axis, so neighbouring results share elements.
  bool hasWindow = false;
};

/// `kernel` is `kernelOf(node)`.
FusionTraits classifyForFusion(const Node &node, const Kernel &kernel);

} // namespace plait
