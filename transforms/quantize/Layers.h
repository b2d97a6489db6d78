#pragma once

#include "transforms/Pass.h"

namespace plait::quantizer {

/// The nodes that one convolution or matrix product of the source became.
struct Layer {
  std::string name, type;
  std::vector<Node *> nodes;
  /// Why it cannot be quantized. The rest is valid only if this is empty.
  std::string obstacle;

  const Node *product = nullptr;
  /// Which of its operands holds the weights.
  int side = 1;
  /// The node that takes the activations from outside.
  const Node *reader = nullptr;
  /// In the shape that the source gives them.
  Value *weights = nullptr;
  /// A constant for each output channel, if the last node adds one.
  Value *bias = nullptr;
  /// Where the output channels are, if they have an axis to themselves.
  std::optional<size_t> weightAxis, outputAxis;

  /// The operand by which a node of the layer can take the activations.
  size_t inputOf(const Node &node) const {
    return &node == product ? 1 - side : 0;
  }
  Value *input() const { return reader->operand(inputOf(*reader)); }
  Value *output() const { return nodes.back()->result(); }
  int64_t channels() const {
    return outputAxis ? output()->type.shape[*outputAxis].constantTerm() : 1;
  }
};

/// One for each source node of the entry function that multiplies, in an order
/// that a copy of the module shares.
std::vector<Layer> findLayers(const Module &module);

/// The parameters and the results of nodes in the entry function, in an order
/// that a copy of the module shares.
std::vector<Value *> allValues(const Module &module);

/// The operator of the source node behind `node`, or else its own.
StringRef sourceType(const Node &node);
bool haveOneSource(const Node &lhs, const Node &rhs);

/// The elements, as `f32`, of values that depend only on constants.
std::vector<Tensor> evaluate(const Module &module, ArrayRef<Value *> values,
                             const PassContext &context);

} // namespace plait::quantizer
