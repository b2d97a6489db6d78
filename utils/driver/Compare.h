#pragma once

#include "ir/Tensor.h"

namespace plait {

struct Comparison {
  bool agrees;
  /// The largest difference and where it is, in words.
  std::string detail;
};

/// Floats may differ by `tolerance` times the largest finite magnitude in
/// `expected`, or by a few roundings of their type if that is more. All else
/// must be equal: types, integers, infinities and the places of NaNs.
Comparison compare(const Tensor &found, const Tensor &expected,
                   double tolerance);

/// The indices of the first NaN, as in `[0, 3]`.
std::optional<std::string> findNan(const Tensor &tensor);

} // namespace plait
