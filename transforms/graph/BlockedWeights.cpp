#include "transforms/graph/BlockedWeights.h"

#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Rewriter.h"

namespace plait {

using Parameter = BlockedWeights::Parameter;

/// The value before the casts from bytes or `i32` that lead to `value`.
static Value *beforeWidening(Value *value) {
  for (const Node *cast = nullptr; (cast = producedBy(value, "cast"));) {
    DType to = value->type.dtype;
    if ((to != DType::I32 && to != DType::F32) ||
        (!isBytes(cast->operand(0)) &&
         cast->operand(0)->type.dtype != DType::I32))
      break;
    value = cast->operand(0);
  }
  return value;
}

/// Undoes the repetition of each element along one axis of a matrix: a reshape
/// of an `expand`, which is cut short if the last block is partial.
static std::optional<Parameter> beforeRepeating(const Value *value,
                                                Builder &builder) {
  const Node *slice = producedBy(value, "slice");
  bool isCut =
      slice && allEqual(*slice, "starts", 0) && allEqual(*slice, "steps", 1);
  const Value *whole = isCut ? slice->operand(0) : value;
  const Node *merge = producedBy(whole, "reshape");
  const Node *expand =
      merge ? producedBy(merge->operand(0), "expand") : nullptr;
  if (!expand || whole->type.rank() != 2 ||
      expand->result()->type.rank() != 3 ||
      !expand->result()->type.staticShape())
    return std::nullopt;
  for (size_t axis : {0, 1}) {
    Shape source = expand->result()->type.shape;
    int64_t block = std::exchange(source[axis + 1], 1).constantTerm();
    Shape blocks = {source[0], source[1] * source[2]}, repeated = blocks;
    repeated[axis] = repeated[axis] * block;
    if (source != expand->operand(0)->type.shape ||
        repeated != whole->type.shape ||
        blocks[axis] != ceilDiv(value->type.shape[axis], block) ||
        blocks[1 - axis] != value->type.shape[1 - axis])
      continue;
    Parameter result{builder.reshape(expand->operand(0), blocks)};
    result.block[axis] = block;
    return result;
  }
  return std::nullopt;
}

static Parameter parameterOf(Value *value, Builder &builder) {
  return beforeRepeating(value, builder)
      .value_or(
          Parameter{builder.reshape(value, alignedTo(2, value->type.shape))});
}

BlockedWeights BlockedWeights::transposed(Builder &builder) const {
  BlockedWeights result = *this;
  result.integers = builder.transpose(integers, {1, 0});
  for (Parameter *parameter : {&result.zero, &result.scale}) {
    parameter->values = builder.transpose(parameter->values, {1, 0});
    std::swap(parameter->block[0], parameter->block[1]);
  }
  return result;
}

std::optional<BlockedWeights> matchWeights(Value *value, Builder &builder,
                                           const Constness &constness) {
  const Node *node = value->producer();
  const Type &type = value->type;
  if (!node || type.rank() != 2 || !type.staticShape() ||
      type.elements() == 0 || !isFloat(type.dtype) || type.dtype == DType::F64)
    return std::nullopt;
  if (node->is("cast") && node->operand(0)->type.dtype == DType::F32)
    return matchWeights(node->operand(0), builder, constness);
  if (node->is("transpose") && intsAttribute(*node, "permutation")[0] == 1) {
    std::optional<BlockedWeights> source =
        matchWeights(node->operand(0), builder, constness);
    return source ? std::optional(source->transposed(builder)) : std::nullopt;
  }
  if (!node->is("mul") || type.dtype != DType::F32)
    return std::nullopt;

  Value *integers = beforeWidening(node->operand(0));
  Value *zero = builder.scalar(DType::U8, 0);
  // A difference of bytes wraps, so it stays among the integers.
  if (const Node *sub = producedBy(integers, "sub");
      sub && !isBytes(integers)) {
    integers = beforeWidening(sub->operand(0));
    zero = beforeWidening(sub->operand(1));
  }
  if (!isBytes(integers) || !constness.isConstant(integers) ||
      integers->type.shape != type.shape)
    return std::nullopt;
  BlockedWeights result{integers, parameterOf(zero, builder),
                        parameterOf(node->operand(1), builder),
                        extremesOf(integers)};
  if (!isFloat(zero->type.dtype)) {
    auto [low, high] = extremesOf(result.zero.values);
    result.extremes = {std::min(result.extremes.low, low),
                       std::max(result.extremes.high, high)};
  }
  return result;
}

} // namespace plait
