#include "transforms/graph/Quantized.h"

#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Rewriter.h"

namespace plait {

bool onlyMovesElements(const Node &node) {
  return node.op &&
         llvm::is_contained<StringRef>({"reshape", "transpose", "slice",
                                        "expand", "take", "gather", "pick"},
                                       node.op->name);
}

static std::optional<double> numberOf(const Value *value) {
  if (!value->constant || value->constant->elements() != 1)
    return std::nullopt;
  return value->constant->at(0).toDouble();
}

std::optional<double> stepOf(const Value *scale) {
  std::optional<double> step = numberOf(scale);
  return step > 1e-30 && step < 1e30 ? step : std::nullopt;
}

bool isBytes(const Value *value) {
  return value->type.dtype == DType::U8 || value->type.dtype == DType::I8;
}

template <typename Byte>
static Extremes scan(const Tensor &tensor) {
  Byte low = 0, high = 0;
  for (Byte element :
       ArrayRef(static_cast<const Byte *>(tensor.data()), tensor.elements())) {
    low = std::min(low, element);
    high = std::max(high, element);
  }
  return {low, high};
}

Extremes extremesOf(const Value *value) {
  DType dtype = value->type.dtype;
  if (value->constant && isBytes(value))
    return dtype == DType::U8 ? scan<uint8_t>(*value->constant)
                              : scan<int8_t>(*value->constant);
  if (Extremes found; allElements(value, [&](Scalar element) {
        found = {std::min(found.low, element.toInt()),
                 std::max(found.high, element.toInt())};
        return true;
      }))
    return found;
  if (const Node *node = value->producer()) {
    if (onlyMovesElements(*node))
      return extremesOf(node->operand(0));
    if (node->is("and") && dtype == DType::U8)
      return extremesOf(node->operand(1));
  }
  return {Scalar::lowest(dtype).toInt(), Scalar::highest(dtype).toInt()};
}

/// The scale and the zero point, if they are the same for all elements and
/// known.
static std::optional<std::pair<double, double>> gridOf(const Quantized &value) {
  std::optional<double> step = value.scale ? stepOf(value.scale) : 1.0;
  std::optional<double> zero = value.zero ? numberOf(value.zero) : 0.0;
  if (!step || !zero)
    return std::nullopt;
  return std::pair(*step, *zero);
}

bool Quantized::isPerTensor() const {
  return (!zero || zero->type.rank() == 0) &&
         (!scale || scale->type.rank() == 0);
}

Value *Quantized::fill(Builder &builder) const {
  DType dtype = integers->type.dtype;
  return zero ? builder.cast(zero, dtype) : builder.scalar(dtype, 0);
}

static bool isWithin(const Value *value, DType narrow) {
  if (const Node *cast = producedBy(value, "cast"))
    return cast->operand(0)->type.dtype == narrow;
  return allElements(value, [&](Scalar element) {
    return element.cast(narrow).toInt() == element.toInt();
  });
}

/// A window that holds only padding gives an infinity, which no integer does.
static bool picksAnElement(const Node &pool) {
  const auto &reducer = pool.attribute<std::string>("reducer");
  if (reducer != "maximum" && reducer != "minimum")
    return false;
  for (StringRef side : {"before", "after"})
    for (auto [padding, window, dilation] : llvm::zip(
             pool.attribute<std::vector<Index>>(side),
             intsAttribute(pool, "window"), intsAttribute(pool, "dilations")))
      if (padding != 0 &&
          (dilation != 1 || padding.asConstant().value_or(window) >= window))
        return false;
  return true;
}

const Quantized *QuantizedValues::find(const Value *value) const {
  auto found = known.find(value);
  return found == known.end() ? nullptr : &found->second;
}

std::optional<Quantized> QuantizedValues::moved(const Node &node,
                                                Quantized source,
                                                Builder &builder) const {
  // Only a transpose takes parameters of an axis along.
  if (!source.isPerTensor() && !node.is("transpose"))
    return std::nullopt;
  std::vector<Value *> operands = node.operands().vec();
  operands[0] = source.integers;
  if (node.is("transpose")) {
    std::vector<int64_t> order = intsAttribute(node, "permutation");
    for (Value **parameter : {&source.zero, &source.scale})
      if (Value *old = *parameter; old && old->type.rank() > 0)
        *parameter = builder.transpose(
            builder.reshape(old, alignedTo(order.size(), old->type.shape)),
            order);
  } else if (node.is("pad")) {
    if (numberOf(operands[1]) != 0.0)
      return std::nullopt;
    operands[1] = source.fill(builder);
  } else if (node.is("concat")) {
    for (Value *&operand : llvm::drop_begin(operands)) {
      const Quantized *part = find(operand);
      if (!part || !gridOf(source) || gridOf(*part) != gridOf(source) ||
          part->integers->type.dtype != source.integers->type.dtype)
        return std::nullopt;
      operand = part->integers;
    }
  } else if (node.is("pool") ? !gridOf(source) || !picksAnElement(node)
                             : !onlyMovesElements(node)) {
    return std::nullopt;
  }
  source.integers = builder.op(node.op->name, operands, node.attributes);
  return source;
}

void QuantizedValues::add(const Node &node, Builder &builder) {
  if (!node.op || node.isControl() || node.operands().empty())
    return;
  Value *operand = node.operand(0), *result = node.result();
  DType to = result->type.dtype;
  if (node.is("cast") && isBytes(operand) && to == DType::I32) {
    known[result] = {operand};
    return;
  }
  if (!find(operand))
    return;
  Quantized value = *find(operand);
  auto parameter = [&] {
    Value *given = node.operand(1);
    return given->type.elements() == 1 ? builder.reshape(given, {}) : given;
  };
  bool keepsType = result->type == operand->type;
  if (node.is("cast") && to == DType::F32) {
    known[result] = value;
  } else if (node.is("sub") && keepsType && to == DType::I32 && !value.zero &&
             isWithin(node.operand(1), value.integers->type.dtype)) {
    known[result] = {value.integers, parameter()};
  } else if (node.is("mul") && keepsType && to == DType::F32 && !value.scale) {
    known[result] = {value.integers, value.zero, parameter()};
  } else if (std::optional<Quantized> other = moved(node, value, builder)) {
    known[result] = *other;
  }
}

Value *QuantizedValues::integersOf(const Node &node) const {
  if (!node.is("cast"))
    return nullptr;
  const Node *add = producedBy(node.operand(0), "add");
  const Node *round = producedBy((add ? *add : node).operand(0), "round");
  const Node *div = round ? producedBy(round->operand(0), "div") : nullptr;
  const Quantized *source = div ? find(div->operand(0)) : nullptr;
  if (!source || source->integers->type != node.result()->type)
    return nullptr;
  auto grid = gridOf(
      {source->integers, add ? add->operand(1) : nullptr, div->operand(1)});
  return grid && grid == gridOf(*source) ? source->integers : nullptr;
}

} // namespace plait
