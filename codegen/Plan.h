#pragma once

#include "codegen/Description.h"
#include "ir/graph/Control.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace plait {

/// Where the elements of a value are while the entry function runs.
struct Storage {
  enum class Kind : uint8_t {
    Input,
    Weight,
    /// A part of the arena, whose layout follows from the inputs' shapes.
    Slot,
    /// Memory of its own, for sizes that are known or needed only later.
    Buffer,
    Output,
    /// Wherever a carried value started, or the last step left it.
    Carried,
    /// The buffer at `position` or the next, which a loop's steps use in turn.
    Next,
    /// The place in a stack for what a step emits.
    Row,
    /// An output that feeds an input, and stays in the buffer where it grew.
    State,
  };

  Kind kind;
  size_t position;
  auto operator<=>(const Storage &) const = default;
};

/// What the running program verifies at one point.
struct Checks {
  /// Dimensions and sizes, none of which may overflow.
  std::vector<Index> sizes;
  /// Conditions on the symbols, with messages that say where.
  std::vector<Requirement> requirements;
};

struct PlannedKernel {
  const Kernel *kernel;
  std::string symbol;
  /// The parameters that share their memory with another in some call.
  VarSet overlapping;
  /// In the kernel's own symbols.
  Index flops;
};

struct PlannedCall {
  const Node *node;
  /// A position in `Plan::kernels`.
  size_t kernel;
  CallBinding binding;
  /// How messages name the call.
  std::string place;
};

/// All that is decided about an entry function before any code is emitted. It
/// points into the module.
struct Plan {
  const Func *func;
  Description description;
  /// The parameters and the results, in the order of the description.
  std::vector<Value *> inputs, outputs;
  /// Those that the inputs bind.
  std::vector<std::string> symbols;
  std::vector<PlannedKernel> kernels;
  /// In the order of `Region::nestedNodes`.
  std::vector<PlannedCall> calls;

  llvm::DenseMap<const Value *, Storage> storage;
  /// The results of `append` that may start where their first operand does.
  llvm::DenseSet<const Value *> growing;
  /// For a loop, the next node if that is a loop which may run at the same
  /// time.
  llvm::DenseMap<const Node *, const Node *> partners;
  std::vector<Tensor> weights;
  /// For each slot, the distinct sizes in bytes of its values.
  std::vector<std::vector<Index>> slots;

  /// Where each result of a region goes. A call writes it there if it can, and
  /// else it is copied.
  llvm::DenseMap<const Region *, std::vector<Storage>> destinations;

  /// Those that come before any work, and those that come before a node.
  Checks checks;
  llvm::DenseMap<const Node *, Checks> checksBefore;

  /// Whether the inputs' shapes alone decide it.
  bool isKnownAtEntry(const VarSet &used) const;
  bool isKnownAtEntry(const Type &type) const;
};

/// Whether `value` is a stack whose size is not known when its loop starts.
bool isGrowingStack(const Value &value);

/// How messages name a node.
std::string placeOf(const Node &node);

/// Throws unless the entry function holds only views, control nodes and calls
/// of lowered kernels.
Plan planEntry(const Module &module, const StateFeeds &state = {});

/// The arithmetic operations on floats in one run of a lowered kernel. Partial
/// tiles may count as whole, and a `while` counts once.
Index countFlops(const Kernel &kernel);

} // namespace plait
