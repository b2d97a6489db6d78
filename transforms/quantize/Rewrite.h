#pragma once

#include "ir/Recipe.h"
#include "ir/graph/Builder.h"
#include "transforms/quantize/Layers.h"

namespace plait::quantizer {

/// A builder whose nodes follow the definition of `value`.
Builder builderAfter(Module &module, const Value &value);

/// Spells out a recipe in the operators that the importer uses for it.
class Rewrite {
public:
  explicit Rewrite(Module &module) : module(module) {}

  /// Has all users of `value` read it rounded.
  void round(Value *value, Grid grid);
  /// Builds the quantized layer next to the one in float, and gives its result.
  /// Layers come in order, after the values.
  Value *build(const Layer &layer, const LayerRecipe &recipe);

private:
  Value *rounded(Builder &builder, Value *value, Grid grid);
  Value *dequantized(Builder &builder, const IntegerWeights &weights,
                     StringRef name);

  Module &module;
  std::map<std::tuple<const Region *, const Value *, Grid>, Value *> known;
  std::map<const void *, Value *> constants;
};

} // namespace plait::quantizer
