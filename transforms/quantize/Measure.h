#pragma once

#include "transforms/quantize/Grids.h"
#include "transforms/quantize/Layers.h"

// Each function compiles a copy of the module that also takes statistics, of a
// fixed size, and streams the samples through it.

namespace plait::quantizer {

/// Recipes, by the position of their layer in `findLayers`.
using LayerRecipes = std::map<size_t, LayerRecipe>;

/// The distributions of the values at these positions of `allValues`.
std::vector<Distribution> observe(const Module &module,
                                  ArrayRef<size_t> positions, bool wantsCounts,
                                  const Calibration &calibration);

/// How the result of a quantized layer differs from that in float, when both
/// get the same inputs.
struct LayerError {
  /// For each channel, the sum of the differences.
  std::vector<double> sums;
  /// The sums of the squares of the differences, and of the results in float.
  double noise = 0, signal = 0;
  double elements = 0;
};
std::map<size_t, LayerError> compareLayers(const Module &module,
                                           const LayerRecipes &recipes,
                                           const Calibration &calibration);

/// For each layer, the error of the outputs if it alone is quantized, summed
/// over the first few samples.
std::map<size_t, double> measureEffects(const Module &module,
                                        const LayerRecipes &recipes,
                                        const Calibration &calibration);

} // namespace plait::quantizer
