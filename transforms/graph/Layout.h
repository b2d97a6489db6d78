#pragma once

#include "ir/graph/Builder.h"

namespace plait {

/// How a tensor lies in the memory of another value: any chain of transposes
/// and reshapes that has not been carried out.
class Layout {
public:
  /// The tensor that `storage` holds, as it is.
  explicit Layout(Value *storage);

  Layout transposed(ArrayRef<int64_t> permutation) const;
  /// Nothing if the new dimensions cut across those of the memory.
  std::optional<Layout> reshaped(const Shape &target) const;

  /// The tensor, transposed by `permutation`, as a value. It takes at most one
  /// `transpose`.
  Value *materialize(Builder &builder, ArrayRef<int64_t> permutation) const;
  /// Whether `materialize` needs no `transpose`.
  bool isFree(ArrayRef<int64_t> permutation) const;

  /// The order of the dimensions in memory. One that is scattered counts where
  /// its outermost part lies; but with `keepInnermost`, the one that has the
  /// innermost part comes last.
  std::vector<int64_t> memoryOrder(bool keepInnermost) const;
  /// Whether the innermost part is the largest of its dimension. It is so for
  /// channels, and not for the small factor of a pixel shuffle.
  bool innermostDominates() const;

private:
  std::vector<int64_t> partsInOrder(ArrayRef<int64_t> permutation) const;
  /// The dimension that has the innermost part longer than 1, and that part.
  std::optional<std::pair<int64_t, int64_t>> innermost() const;

  Value *storage;
  /// The lengths of the parts, a shape of which `storage` is a reshape.
  Shape lengths;
  /// For each dimension of the tensor, its parts, the slowest first.
  std::vector<std::vector<int64_t>> dims;
};

} // namespace plait
