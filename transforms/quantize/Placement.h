#pragma once

#include "transforms/quantize/Layers.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace plait::quantizer {

/// Which tensors are rounded, and which of them share a grid.
struct Placement {
  /// For each grid, the tensors whose elements it has to hold.
  std::vector<std::vector<Value *>> groups;
  /// The group of each input of a layer, and of each of `stored`.
  llvm::DenseMap<const Value *, size_t> groupOf;
  /// The tensors that all of their users read rounded.
  std::vector<Value *> stored;
  /// The nodes, other than layers, that read one of those.
  llvm::DenseSet<const Node *> readers;
};

struct PlacementLimits {
  function_ref<bool(const Node &)> staysInFloat;
  /// Whether a recipe can refer to the value.
  function_ref<bool(const Value &)> hasName;
  /// Whether the value can have a grid of its own.
  function_ref<bool(const Value &)> hasRange;
};

/// Rounds the inputs of `layers` as early as costs little accuracy: before the
/// data movement and pooling that lead to them, where nothing else needs the
/// floats. No result is rounded for its own sake, so a layer's bias, activation
/// and residual sum all come before the next rounding, and fuse with it.
Placement place(const Module &module, ArrayRef<const Layer *> layers,
                const PlacementLimits &limits);

/// Whether rounding the data before `node` equals rounding its result.
bool movesData(const Node &node);
/// Whether the source of `node` only takes means of its input.
bool averagesData(const Node &node);

} // namespace plait::quantizer
