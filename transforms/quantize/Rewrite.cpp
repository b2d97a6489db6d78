#include "transforms/quantize/Rewrite.h"

#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseMap.h"

namespace plait::quantizer {

/// One element for each position of `axis`, lined up with a tensor of `rank`.
static Value *alongAxis(Builder &builder, Value *list, size_t axis,
                        size_t rank) {
  Shape shape(rank - axis, 1);
  shape.front() = list->type.elements();
  return builder.reshape(list, shape);
}

/// Repeats each element `block` times along `axis`, up to `shape`.
static Value *repeatBlocks(Builder &builder, Value *scales, size_t axis,
                           int64_t block, const Shape &shape) {
  Shape parts = scales->type.shape, whole = parts;
  parts.insert(std::next(parts.begin(), static_cast<ptrdiff_t>(axis) + 1), 1);
  scales = builder.reshape(scales, parts);
  parts[axis + 1] = block;
  whole[axis] = whole[axis] * block;
  scales = builder.reshape(builder.op("expand", {scales}, {{"shape", parts}}),
                           whole);
  if (whole == shape)
    return scales;
  return builder.op("slice", {scales},
                    {{"starts", Shape(shape.size(), 0)},
                     {"steps", Shape(shape.size(), 1)},
                     {"shape", shape}});
}

Builder builderAfter(Module &module, const Value &value) {
  std::vector<Node *> nodes = value.region()->nodes();
  auto next = value.producer() ? std::next(llvm::find(nodes, value.producer()))
                               : nodes.begin();
  Builder builder(module, *value.region(),
                  next == nodes.end() ? nullptr : *next);
  if (value.producer())
    builder.location = value.producer()->location;
  builder.name = value.name;
  return builder;
}

Value *Rewrite::rounded(Builder &builder, Value *value, Grid grid) {
  Value *&result = known[{&builder.place(), value, grid}];
  if (result)
    return result;
  builder.name = value->name + "_scale";
  Value *scale = builder.scalar(DType::F32, grid.scale);
  builder.name = value->name + "_quantized";
  auto shift = [&](StringRef op, Value *steps) {
    if (grid.zero == 0)
      return steps;
    return builder.op(op,
                      {steps, builder.scalar(steps->type.dtype, grid.zero)});
  };
  Value *steps = builder.op("div", {builder.cast(value, DType::F32), scale});
  steps = builder.cast(shift("add", builder.op("round", {steps})), DType::U8);
  builder.name = value->name + "_dequantized";
  steps =
      builder.cast(shift("sub", builder.cast(steps, DType::I32)), DType::F32);
  result = builder.op("mul", {steps, scale});
  return known[{&builder.place(), result, grid}] = result;
}

void Rewrite::round(Value *value, Grid grid) {
  std::vector<Node *> users = value->users().vec();
  Builder builder = builderAfter(module, *value);
  Value *result = rounded(builder, value, grid);
  for (Node *user : users)
    for (size_t position = 0; position < user->operands().size(); ++position)
      if (user->operand(position) == value)
        user->setOperand(position, result);
}

Value *Rewrite::dequantized(Builder &builder, const IntegerWeights &weights,
                            StringRef name) {
  auto constant = [&](const Tensor &tensor, StringRef suffix) {
    Value *&value = constants[tensor.data()];
    if (!value)
      value = module.addConstant((name + suffix).str(), tensor);
    return value;
  };
  builder.name = (name + "_dequantized").str();
  Value *integers = constant(weights.integers, "_quantized");
  Value *scales = constant(weights.scales, "_scale");
  const Shape &shape = integers->type.shape;
  if (weights.block)
    scales = repeatBlocks(builder, scales, *weights.axis, weights.block, shape);
  else if (weights.axis)
    scales = alongAxis(builder, scales, *weights.axis, shape.size());
  integers = builder.cast(builder.cast(integers, DType::I32), DType::F32);
  return builder.op("mul", {integers, scales});
}

Value *Rewrite::build(const Layer &layer, const LayerRecipe &recipe) {
  Builder builder = builderAfter(module, *layer.output());
  Value *input = recipe.input ? rounded(builder, layer.input(), *recipe.input)
                              : layer.input();
  llvm::DenseMap<const Value *, Value *> copies;
  copies[layer.weights] =
      dequantized(builder, recipe.weights, layer.weights->name);

  builder.name = layer.output()->name;
  auto copyOf = [&](Value *value) {
    if (Value *copy = copies.lookup(value))
      return copy;
    return isFloat(value->type.dtype) ? builder.cast(value, DType::F32) : value;
  };
  for (const Node *node :
       ArrayRef(layer.nodes).drop_back(recipe.replacesBias)) {
    std::vector<Value *> operands;
    for (Value *operand : node->operands())
      operands.push_back(copyOf(operand == layer.input() &&
                                        operands.size() == layer.inputOf(*node)
                                    ? input
                                    : operand));
    // A view that changes nothing would hide the scales of the channels.
    copies[node->result()] =
        isView(*node)
            ? builder.reshape(operands.front(), node->result()->type.shape)
            : cloneNode(builder, *node, operands, node->attributes)->result();
  }

  Value *result = copies.at(recipe.replacesBias ? layer.nodes.back()->operand(0)
                                                : layer.output());
  if (recipe.bias) {
    Value *bias = module.addConstant(builder.name + "_bias", *recipe.bias);
    result =
        builder.op("add", {result, alongAxis(builder, bias, *layer.outputAxis,
                                             result->type.rank())});
  }
  return builder.cast(result, recipe.dtype);
}

} // namespace plait::quantizer
