#pragma once

#include "ir/Tensor.h"

// The decisions of the quantizer as plain data. They apply alike to a module
// and to the ONNX model that it was imported from.

namespace plait {

/// The 256 numbers `(byte - zero) * scale`.
struct Grid {
  float scale = 1;
  uint8_t zero = 0;

  auto operator<=>(const Grid &) const = default;
};

/// Weights that equal `integers * scales`.
struct IntegerWeights {
  /// `i8`, in the shape of the weights.
  Tensor integers;
  /// `f32`: one in all if there is no `axis`, and else one for each position of
  /// that axis or, given a `block`, for each run of so many elements along it.
  Tensor scales;
  std::optional<size_t> axis;
  int64_t block = 0;
  int bits = 8;
};

/// A convolution or matrix product on integers. It computes in `f32`, and its
/// result is cast to `dtype`.
struct LayerRecipe {
  std::string node;
  DType dtype = DType::F32;
  /// Which of the first two inputs holds the weights.
  int side = 1;
  /// Absent if the activations stay in float.
  std::optional<Grid> input;
  IntegerWeights weights;
  /// An `f32` for each output channel, which is added to the result.
  std::optional<Tensor> bias;
  /// Whether that takes the place of the node's own bias.
  bool replacesBias = false;
};

/// A tensor that all of its users read rounded, so that it is stored as bytes.
struct ValueRecipe {
  /// The node is empty for an input of the model.
  std::string node, name;
  Grid grid;
};

struct Recipe {
  std::vector<LayerRecipe> layers;
  std::vector<ValueRecipe> values;
};

} // namespace plait
