#pragma once

#include "ir/Target.h"
#include "ir/graph/Builder.h"
#include "ir/ops/Bilinear.h"

namespace plait {

/// One way to compute a convolution or a product with constant weights.
struct Algorithm {
  /// Schedule files store these numbers.
  enum Kind : uint8_t {
    Direct = 0,
    Strassen = 1,
    TapByTap = 2,
    /// Winograd's algorithm on the image as it is, or on its phases.
    Winograd = 3,
    PhasesAsChannels = 4,
    PhasesAsBatch = 5,
  };

  /// The kind. For Winograd's, its parts are the tile, whether the weights are
  /// transformed in registers, and the kind.
  int64_t answer;
  /// Summed over all cores.
  double cycles;
  /// Null for the direct algorithm. The result may yet need a reshape.
  std::function<Value *(Builder)> build;
};

/// What an algorithm does for one call.
struct Work {
  /// In vectors: the multiply-adds, the sums that they make, and the weights.
  double products, sums, weights;
  /// The vectors that are combined before and after the products.
  double inputs = 0, outputs = 0;

  double cycles(const Target &target) const;
};

/// The value of a dimension at which costs are estimated.
double typicalExtent(const Index &dim);

/// The constant `f32` matrix that applies `outer` and `inner` to two adjacent
/// dimensions at once.
Value *kronecker(Builder builder, const Matrix &outer, const Matrix &inner);

/// The ways to compute a channels-last 1-D or 2-D convolution of one group.
std::vector<Algorithm> convolutionAlgorithms(const Node &node,
                                             const Target &target);

/// The same for a matrix product or a pointwise convolution. The first `batch`
/// dimensions of the result stay apart.
std::vector<Algorithm> productAlgorithms(const Node &node, size_t batch,
                                         const Target &target);

} // namespace plait
