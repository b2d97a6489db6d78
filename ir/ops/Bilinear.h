#pragma once

#include "ir/ops/OpDef.h"

/// Algorithms that save multiplications: they combine the inputs linearly,
/// multiply the combinations by combined weights, and combine the products.
namespace plait {

using Row = std::vector<double>;
using Matrix = std::vector<Row>;

/// The results are `output * ((weights * w) . (input * x))`, where `.`
/// multiplies elements.
struct Bilinear {
  Matrix input, weights, output;

  /// How many products it takes.
  int64_t points() const { return std::ssize(input); }
};

/// Winograd's algorithm for `tile` results of a strided correlation. It is
/// absent where no set of interpolation points is accurate enough for `f32`.
std::optional<Bilinear> winogradFor(int64_t tile, int64_t window,
                                    int64_t stride);

/// Strassen's algorithm for matrices of 2 by 2, each listed row by row.
const Bilinear &strassen();

using Elements = function_ref<Expr(int64_t)>;

/// Row `which` of `matrix` times the elements, as a choice that unrolling makes
/// vanish. Each shares the sums that such rows tend to have in common.
Expr combineInputs(const Matrix &matrix, const Index &which, Elements element);
Expr combineProducts(const Matrix &matrix, const Index &which,
                     Elements element);

/// `winograd(x, u)` is a channels-last 2-D convolution whose weights are
/// transformed already, into `u[points, points, channels, filters]`.
/// `winograd(x, w, g)` transforms `w[height, width, channels, filters]` as it
/// goes, which reads fewer bytes; `g` is the vertical matrix of the weights.
std::vector<OpDef> winogradOps();

/// `strassen(a, u)` multiplies `a[batch, rows, depth]` by a matrix whose
/// quarters are combined already, into `u[7, depth / 2, columns / 2]`.
std::vector<OpDef> strassenOps();

} // namespace plait
