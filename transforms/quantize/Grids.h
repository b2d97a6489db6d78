#pragma once

#include "transforms/quantize/Quantize.h"

namespace plait::quantizer {

/// What the samples show of a tensor.
struct Distribution {
  static constexpr int64_t bins = 4096;

  /// They bound the elements and 0. A NaN among the elements makes them NaN.
  double low = 0, high = 0;
  double elements = 0;
  /// The elements in equal parts of the range, but for zeros, which every grid
  /// holds. It is empty where only the bounds are needed.
  std::vector<double> counts;

  bool isFinite() const;
};

/// One grid for all of `tensors`.
Grid chooseGrid(ArrayRef<const Distribution *> tensors,
                const QuantizeOptions &options);

/// Rounds finite `f32` weights to `bits`, with positive scales as
/// `IntegerWeights` describes them.
IntegerWeights roundWeights(const Tensor &weights, std::optional<size_t> axis,
                            int64_t block, int bits);

inline ArrayRef<float> floatsOf(const Tensor &tensor) {
  return {static_cast<const float *>(tensor.data()),
          static_cast<size_t>(tensor.elements())};
}

} // namespace plait::quantizer
