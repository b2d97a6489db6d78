#include "ir/graph/Control.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Rewriter.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {
namespace {

/// The first operand, if it has the result's type.
Value *operandIfSameType(const Node &node, Rewriter &) {
  return node.operand(0)->type == node.result()->type ? node.operand(0)
                                                      : nullptr;
}

/// The operand beside one that holds only `number`, if it has the result's
/// type. The sign of a zero counts.
Value *operandBeside(const Node &node, size_t position, double number) {
  Value *other = node.operand(1 - position);
  Scalar wanted =
      Scalar::fromDouble(node.operand(position)->type.dtype, number);
  bool matches = other->type == node.result()->type &&
                 allElements(node.operand(position),
                             [&](Scalar element) { return element == wanted; });
  return matches ? other : nullptr;
}

Value *operandBesideEither(const Node &node, double number) {
  Value *left = operandBeside(node, 1, number);
  return left ? left : operandBeside(node, 0, number);
}

/// Adding 0.0 turns -0.0 into 0.0, so only -0.0 is the identity.
Value *simplifyAdd(const Node &node, Rewriter &) {
  return operandBesideEither(node, -0.0);
}

Value *simplifySub(const Node &node, Rewriter &) {
  return operandBeside(node, 1, 0.0);
}

Value *simplifyMul(const Node &node, Rewriter &) {
  return operandBesideEither(node, 1);
}

Value *simplifyDiv(const Node &node, Rewriter &) {
  return operandBeside(node, 1, 1);
}

Value *simplifyPow(const Node &node, Rewriter &rewriter) {
  if (Value *base = operandBeside(node, 1, 2))
    return rewriter.op("mul", {base, base});
  return operandBeside(node, 1, 1);
}

/// Whether `wide` is of the kind of `narrow` and holds all its values.
bool widens(DType narrow, DType wide) {
  return bytesOf(wide) > bytesOf(narrow) && isFloat(wide) == isFloat(narrow) &&
         (isSigned(wide) || !isSigned(narrow));
}

Value *simplifyCast(const Node &node, Rewriter &rewriter) {
  const Node *inner = producedBy(node.operand(0), "cast");
  if (inner && inner->operand(0)->type == node.result()->type &&
      widens(node.result()->type.dtype, node.operand(0)->type.dtype))
    return inner->operand(0);
  return operandIfSameType(node, rewriter);
}

Value *simplifyReshape(const Node &node, Rewriter &rewriter) {
  // An inner reshape whose size is not proved right is a run-time check.
  const Node *inner = producedBy(node.operand(0), "reshape");
  if (inner &&
      inner->operand(0)->type.elements() == inner->result()->type.elements())
    return rewriter.reshape(inner->operand(0), node.result()->type.shape);
  return operandIfSameType(node, rewriter);
}

Value *simplifyTranspose(const Node &node, Rewriter &rewriter) {
  Value *operand = node.operand(0);
  std::vector<int64_t> permutation = intsAttribute(node, "permutation");
  if (const Node *inner = producedBy(operand, "transpose")) {
    std::vector<Index> composed = permuted(
        inner->attribute<std::vector<Index>>("permutation"), permutation);
    return rewriter.op("transpose", {inner->operand(0)},
                       {{"permutation", std::move(composed)}});
  }
  if (movesOnlyUnitDims(operand->type.shape, permutation))
    return rewriter.reshape(operand, node.result()->type.shape);
  return nullptr;
}

Value *simplifyPad(const Node &node, Rewriter &) {
  return allEqual(node, "before", 0) && allEqual(node, "after", 0)
             ? node.operand(0)
             : nullptr;
}

Value *simplifySlice(const Node &node, Rewriter &rewriter) {
  return allEqual(node, "starts", 0) && allEqual(node, "steps", 1)
             ? operandIfSameType(node, rewriter)
             : nullptr;
}

/// Where the indices of a gather start, if they are known to be consecutive:
/// constants in range, or one symbolic position such as the step of a loop.
std::optional<Index> startOfRun(const Node &node, const Index &dim) {
  const std::optional<Tensor> &table = node.operand(1)->constant;
  if (!table) {
    Shape known = contentsOf(node.operand(1)).value_or(Shape());
    if (known.size() != 1 || dim == 0 ||
        !factsIn(*node.parent(), known[0].vars()).proves(known[0]))
      return std::nullopt;
    return known[0];
  }
  std::optional<int64_t> size = dim.asConstant();
  if (!size || table->elements() == 0)
    return std::nullopt;
  int64_t count = table->elements(), first = table->at(0).toInt();
  if (first < -*size || first >= *size || count > *size)
    return std::nullopt;
  int64_t start = first < 0 ? first + *size : first;
  for (int64_t i = 1; i < count; ++i)
    if (start + i >= *size || table->at(i).toInt() != start + i)
      return std::nullopt;
  return start;
}

/// Consecutive indices are a slice, which needs no table and no check of each.
Value *simplifyGather(const Node &node, Rewriter &rewriter) {
  Shape shape = node.operand(0)->type.shape;
  int64_t axis = intAttribute(node, "axis");
  std::optional<Index> start = startOfRun(node, shape[axis]);
  if (!start)
    return nullptr;
  Shape starts(shape.size(), 0), steps(shape.size(), 1);
  starts[axis] = *start;
  shape[axis] = node.operand(1)->type.elements();
  return rewriter.reshape(
      rewriter.op("slice", {node.operand(0)},
                  {{"starts", starts}, {"steps", steps}, {"shape", shape}}),
      node.result()->type.shape);
}

Value *simplifyConcat(const Node &node, Rewriter &rewriter) {
  if (node.operands().size() == 1)
    return operandIfSameType(node, rewriter);
  // An empty operand with a symbolic dimension may stand for a run-time check.
  int64_t axis = intAttribute(node, "axis");
  std::vector<Value *> kept;
  for (Value *operand : node.operands())
    if (operand->type.shape[axis] != 0 || !operand->type.staticShape() ||
        !node.result()->type.staticShape())
      kept.push_back(operand);
  if (kept.empty() || kept.size() == node.operands().size())
    return nullptr;
  return rewriter.op("concat", std::move(kept), node.attributes);
}

constexpr std::pair<StringRef, Value *(*)(const Node &, Rewriter &)> rules[] = {
    {"add", simplifyAdd},          {"sub", simplifySub},
    {"mul", simplifyMul},          {"div", simplifyDiv},
    {"pow", simplifyPow},          {"cast", simplifyCast},
    {"reshape", simplifyReshape},  {"transpose", simplifyTranspose},
    {"pad", simplifyPad},          {"slice", simplifySlice},
    {"expand", operandIfSameType}, {"concat", simplifyConcat},
    {"gather", simplifyGather},
};

} // namespace

Value *applyIdentities(const Node &node, Rewriter &rewriter) {
  for (auto [op, rule] : rules)
    if (node.is(op))
      return rule(node, rewriter);
  return nullptr;
}

} // namespace plait
