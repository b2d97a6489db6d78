#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Rewriter.h"

#include <cmath>

namespace plait {
namespace {

size_t channelAxisOfConv(const Node &conv) {
  return conv.attribute<std::string>("layout") == "channels_last"
             ? conv.result()->type.rank() - 1
             : 1;
}

/// A convolution or matrix product with constant weights, and its bias.
struct Layer {
  const Node *product;
  Value *bias = nullptr;

  Value *weights() const { return product->operand(1); }
  const Type &type() const { return product->result()->type; }
  size_t channelAxis() const {
    return product->is("conv") ? channelAxisOfConv(*product)
                               : type().rank() - 1;
  }

  /// Whether `value` broadcasts to the result and varies only by channel.
  bool isPerChannel(const Value *value) const {
    if (value->type.rank() > type().rank())
      return false;
    Shape shape = alignedTo(type().rank(), value->type.shape);
    for (size_t dim = 0; dim < shape.size(); ++dim)
      if (shape[dim] != 1 &&
          (dim != channelAxis() || shape[dim] != type().shape[dim]))
        return false;
    return true;
  }

  /// The shape in which a per-channel value broadcasts to the weights.
  Shape weightShapeOf(const Value *value) const {
    Shape shape(weights()->type.rank(), 1);
    (product->is("conv") ? shape.front() : shape.back()) =
        value->type.elements();
    return shape;
  }
};

/// The node that computes `value` for a single user in its region, or null.
const Node *privateProducer(const Value *value) {
  ArrayRef<Node *> users = value->users();
  return users.size() == 1 && users[0]->parent() == value->region()
             ? value->producer()
             : nullptr;
}

std::optional<Layer> matchProduct(const Value *value,
                                  const Rewriter &rewriter) {
  const Node *node = privateProducer(value);
  // Narrower weights would lose too much by a second rounding.
  if (!node || (!node->is("conv") && !node->is("matmul")) ||
      (value->type.dtype != DType::F32 && value->type.dtype != DType::F64) ||
      node->operand(1)->type.rank() < 2 ||
      !rewriter.isConstant(node->operand(1)))
    return std::nullopt;
  return Layer{node};
}

std::optional<Layer> matchLayer(const Value *value, const Rewriter &rewriter) {
  const Node *add = privateProducer(value);
  if (!add || !add->is("add"))
    return matchProduct(value, rewriter);
  for (size_t side : {0, 1}) {
    Value *bias = add->operand(1 - side);
    std::optional<Layer> layer = matchProduct(add->operand(side), rewriter);
    if (layer && rewriter.isConstant(bias) && layer->isPerChannel(bias))
      return Layer{layer->product, bias};
  }
  return std::nullopt;
}

/// An infinite factor does not distribute over a sum of mixed signs.
bool isKnownToBeInfinite(const Value *scale, bool divides) {
  return scale->constant && !allElements(scale, [&](Scalar element) {
           return std::isfinite(divides ? 1 / element.toDouble()
                                        : element.toDouble());
         });
}

/// Applies the operator of `node` and its operand `constant` to `layer`.
Value *absorbConstant(const Node &node, const Layer &layer, Value *constant,
                      Rewriter &rewriter) {
  StringRef op = node.op->name;
  const Node &product = *layer.product;
  Value *result = product.result();
  if (op == "mul" || op == "div") {
    if (isKnownToBeInfinite(constant, op == "div"))
      return nullptr;
    Value *scale = rewriter.reshape(constant, layer.weightShapeOf(constant));
    Value *weights = rewriter.op(op, {layer.weights(), scale});
    result = rewriter.op(product.op->name, {product.operand(0), weights},
                         product.attributes);
    if (!layer.bias)
      return result;
  } else if (!layer.bias) {
    return op == "add"
               ? nullptr
               : rewriter.op("add", {result, rewriter.op("neg", {constant})});
  }
  return rewriter.op("add", {result, rewriter.op(op, {layer.bias, constant})});
}

Value *absorbScaleOrBias(const Node &node, Rewriter &rewriter) {
  bool commutes = node.is("add") || node.is("mul");
  for (size_t side = 0; side < (commutes ? 2 : 1); ++side) {
    Value *constant = node.operand(1 - side);
    if (!rewriter.isConstant(constant))
      continue;
    std::optional<Layer> layer = matchLayer(node.operand(side), rewriter);
    if (layer && layer->isPerChannel(constant))
      return absorbConstant(node, *layer, constant, rewriter);
  }
  return nullptr;
}

Value *absorbPadding(const Node &conv, Rewriter &rewriter) {
  const Node *pad = producedBy(conv.operand(0), "pad");
  if (!pad || pad->attribute<std::string>("mode") != "constant" ||
      !allElements(pad->operand(1),
                   [](Scalar value) { return value.toDouble() == 0; }))
    return nullptr;

  Attributes attributes = conv.attributes;
  for (const char *side : {"before", "after"}) {
    auto spatial = std::get<std::vector<Index>>(attributes[side]).begin();
    for (auto [dim, amount] :
         llvm::enumerate(pad->attribute<std::vector<Index>>(side))) {
      bool isSpatial = dim != 0 && dim != channelAxisOfConv(conv);
      if (!isSpatial && amount == 0)
        continue;
      if (!isSpatial || amount.asConstant().value_or(-1) < 0 ||
          spatial->asConstant().value_or(-1) < 0)
        return nullptr;
      *spatial = *spatial + amount;
      ++spatial;
    }
  }
  std::vector<Value *> operands = conv.operands();
  operands[0] = pad->operand(0);
  return rewriter.op("conv", std::move(operands), std::move(attributes));
}

} // namespace

Value *absorbIntoProduct(const Node &node, Rewriter &rewriter) {
  if (node.is("conv"))
    return absorbPadding(node, rewriter);
  if (node.is("add") || node.is("sub") || node.is("mul") || node.is("div"))
    return absorbScaleOrBias(node, rewriter);
  return nullptr;
}

} // namespace plait
