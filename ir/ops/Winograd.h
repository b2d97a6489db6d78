#pragma once

#include "ir/ops/OpDef.h"

namespace plait {

/// Winograd's algorithm along one axis: `tile` results of a strided correlation
/// are `output * ((weights * w) . (input * x))`, where `.` multiplies elements.
struct WinogradTransform {
  using Matrix = std::vector<std::vector<double>>;
  Matrix input, weights, output;

  /// How many products it takes.
  int64_t points() const { return std::ssize(input); }

  /// Absent where no set of interpolation points is accurate enough for `f32`.
  static std::optional<WinogradTransform> get(int64_t tile, int64_t window,
                                              int64_t stride);
};

/// `winograd(x, u)` is a channels-last 2-D convolution whose weights are
/// transformed already, into `u[points, points, channels, filters]`.
std::vector<OpDef> winogradOps();

} // namespace plait
