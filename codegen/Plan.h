#pragma once

#include "codegen/Description.h"
#include "ir/ops/OpDef.h"

#include "llvm/ADT/DenseMap.h"

namespace plait {

/// Where the elements of a value are while the entry function runs.
struct Storage {
  enum class Kind : uint8_t { Input, Weight, Slot, Output };

  Kind kind;
  size_t position;
  bool operator==(const Storage &) const = default;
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
  /// Those that the inputs bind.
  std::vector<std::string> symbols;
  std::vector<PlannedKernel> kernels;
  std::vector<PlannedCall> calls;

  llvm::DenseMap<const Value *, Storage> storage;
  std::vector<Tensor> weights;
  /// For each slot, the distinct sizes in bytes of its values.
  std::vector<std::vector<Index>> slots;

  /// The distinct conditions on the symbols, with messages that say where.
  std::vector<Requirement> requirements;
  /// The distinct symbolic dimensions and sizes, none of which may overflow.
  std::vector<Index> sizes;
};

/// Throws unless the entry function holds only views and calls of lowered
/// kernels.
Plan planEntry(const Module &module);

/// The arithmetic operations on floats in one run of a lowered kernel. Partial
/// tiles may count as whole, and a `while` counts once.
Index countFlops(const Kernel &kernel);

} // namespace plait
