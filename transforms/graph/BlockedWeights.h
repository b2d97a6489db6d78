#pragma once

#include "transforms/graph/Constness.h"
#include "transforms/graph/Quantized.h"

#include <array>

namespace plait {

/// A matrix that equals `(integers - zero) * scale`.
struct BlockedWeights {
  /// A matrix of which each element serves a block of the weights. A dimension
  /// of 1 serves all of that dimension.
  struct Parameter {
    Value *values = nullptr;
    std::array<int64_t, 2> block = {1, 1};
  };

  /// `u8` or `i8`.
  Value *integers = nullptr;
  Parameter zero, scale;
  /// They bound the integers, and the zero points unless those are floats.
  Extremes extremes;

  BlockedWeights transposed(Builder &builder) const;
};

/// Recognises a matrix of dequantized constants, also behind transposes and
/// casts to narrower floats. What it builds may stay unused.
std::optional<BlockedWeights> matchWeights(Value *value, Builder &builder,
                                           const Constness &constness);

} // namespace plait
