#include "ir/scalar/Intrinsic.h"
#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Quantized.h"
#include "transforms/graph/Rewriter.h"

#include <cstring>

namespace plait {
namespace {

/// The bytes in one word of a dot product.
constexpr int64_t wordBytes = 4;
/// A longer sum can leave the range of `i32`.
constexpr int64_t maxTerms = INT32_MAX / (255 * 255);
/// How many operators may stand between the scales that are merged.
constexpr int maxEpilogue = 6;

/// Whether `parameter` changes along no axis of its tensor that `isFixed`
/// names.
bool isFixedAlong(const Value *parameter, size_t rank,
                  function_ref<bool(size_t)> isFixed) {
  if (parameter)
    for (auto [axis, dim] :
         llvm::enumerate(alignedTo(rank, parameter->type.shape)))
      if (dim != 1 && isFixed(axis))
        return false;
  return true;
}

/// Whether the fastest product of bytes is one that saturates.
bool gainsFromPairs(const Target &target) {
  StringRef features = target.features;
  return features.contains("+ssse3") && !features.contains("vnni");
}

/// Whether clamping `weights` changes nothing, but proves that their pairs of
/// products fit 16 bits.
bool fitsPairs(const Value *weights) {
  auto [low, high] = extremesOf(weights);
  return low >= -pairLimit && high <= pairLimit;
}

/// A convolution or matrix product of quantized operands. It becomes
///
///   sum((x - a) * (w - b)) = sum(x * w) - a * sum(w - b) - b * sum(x)
///
/// with `x` as `u8` and `w` as `i8`. With constant weights the second term is
/// constant, and the third is usually zero.
class Product {
public:
  Product(const Node &node, Builder &builder, const Quantized &x,
          const Quantized &w, const Target &target)
      : node(node), builder(builder), target(target), x(x), w(w),
        isConv(node.is("conv")), weights(w.integers->type.shape),
        groups(isConv ? intAttribute(node, "groups") : 1) {}

  bool hasIntegerForm() const {
    const Type &type = w.integers->type;
    if (type.elements() == 0 ||
        (isConv && (!type.staticShape() ||
                    node.attribute<std::string>("layout") != "channels_first")))
      return false;
    const Index &depth = weights[weightDepthAxis()];
    Index terms = isConv ? product(ArrayRef(weights).drop_front()) : depth;
    if (depth != x.integers->type.shape[depthAxis()] / groups ||
        terms.asConstant().value_or(INT64_MAX) > maxTerms)
      return false;
    auto isInSum = [&](size_t axis) { return isConv || axis == depthAxis(); };
    auto isInWeightSum = [&](size_t axis) {
      return llvm::is_contained(summedAxes(), axis);
    };
    size_t rank = x.integers->type.rank();
    return isFixedAlong(x.zero, rank, isInSum) &&
           isFixedAlong(x.scale, rank, isInSum) &&
           isFixedAlong(w.zero, weights.size(), isInWeightSum) &&
           isFixedAlong(w.scale, weights.size(), isInWeightSum);
  }

  Value *build() {
    convert(x, DType::U8);
    convert(w, DType::I8);
    Value *image = paddedImage(), *sums = multiply(image, w.integers);
    if (x.zero)
      sums = op("sub", sums, op("mul", x.zero, totalsOfWeights()));
    if (w.zero)
      sums = op("sub", sums, op("mul", perChannel(w.zero), totalsOf(image)));
    sums = builder.cast(sums, node.result()->type.dtype);
    Value *scale = w.scale ? perChannel(w.scale) : nullptr;
    if (x.scale)
      scale = scale ? op("mul", x.scale, scale) : x.scale;
    return scale ? op("mul", sums, scale) : sums;
  }

private:
  Value *op(StringRef name, Value *lhs, Value *rhs) {
    return builder.op(name, {lhs, rhs});
  }
  /// The axes of `x` and of `w` that are multiplied along each other.
  size_t depthAxis() const { return isConv ? 1 : x.integers->type.rank() - 1; }
  size_t weightDepthAxis() const { return isConv ? 1 : weights.size() - 2; }
  /// The axes of `w` that one sum runs over.
  Shape summedAxes() const {
    Shape axes = {weightDepthAxis()};
    for (size_t axis = 2; isConv && axis < weights.size(); ++axis)
      axes.emplace_back(axis);
    return axes;
  }
  /// Padding at the end would lengthen only the last of several groups.
  Index missingDepth() const {
    return groups > 1 ? 0 : -weights[weightDepthAxis()] % wordBytes;
  }

  /// Flipping the top bit moves the integers by 128, and so the zero point.
  void convert(Quantized &value, DType to) {
    if (value.integers->type.dtype != to) {
      Value *top = builder.scalar(to, to == DType::U8 ? 128 : -128);
      value.integers = op("xor", builder.cast(value.integers, to), top);
      Value *shift = builder.cast(top, DType::I32);
      value.zero = value.zero ? op("add", value.zero, shift) : shift;
    }
    if (value.zero && allElements(value.zero, [](Scalar element) {
          return element.toInt() == 0;
        }))
      value.zero = nullptr;
  }

  Value *pad(Value *value, Value *fill, Shape before, Shape after) {
    if (before == Shape(before.size(), 0) && after == before)
      return value;
    return builder.op(
        "pad", {value, fill},
        {{"before", std::move(before)}, {"after", std::move(after)}});
  }

  /// Padding stands for a real zero, so it holds the zero point.
  Value *paddedImage() {
    size_t rank = x.integers->type.rank();
    Shape before(rank, 0), after(rank, 0);
    if (isConv) {
      before = node.attribute<Shape>("before");
      after = node.attribute<Shape>("after");
      before.insert(before.begin(), 2, 0);
      after.insert(after.begin(), 2, 0);
    }
    after[depthAxis()] = missingDepth();
    Value *fill = isConv ? x.fill(builder) : builder.scalar(DType::U8, 0);
    return pad(x.integers, fill, before, after);
  }

  /// Zero weights fill the last word.
  Value *multiply(Value *image, Value *factors) {
    Shape before(weights.size(), 0), after = before;
    after[weightDepthAxis()] = missingDepth();
    std::vector<Value *> operands = {
        image, pad(factors, builder.scalar(DType::I8, 0), before, after)};
    if (gainsFromPairs(target) && fitsPairs(factors))
      operands.push_back(builder.scalar(DType::I8, pairLimit));
    Attributes attributes = node.attributes;
    if (isConv)
      attributes["before"] = attributes["after"] = Shape(weights.size() - 2, 0);
    return builder.op(node.op->name, operands, attributes);
  }

  /// Lines up a parameter of the weights with the channels of the result.
  Value *perChannel(Value *parameter) {
    if (!isConv || parameter->type.rank() == 0)
      return parameter;
    Shape shape(weights.size(), 1);
    shape[1] = parameter->type.elements();
    return builder.reshape(parameter, shape);
  }

  Value *totalsOfWeights() {
    Value *centered = builder.cast(w.integers, DType::I32);
    if (w.zero)
      centered = op("sub", centered, w.zero);
    return perChannel(
        builder.op("reduce", {centered}, {{"axes", summedAxes()}}));
  }

  /// The sum of the factors from `image`, for each result.
  Value *totalsOf(Value *image) {
    if (!isConv)
      return builder.op("reduce", {builder.cast(image, DType::I32)},
                        {{"axes", Shape{depthAxis()}}});
    std::vector<int64_t> shape = *w.integers->type.staticShape();
    if (groups == 1)
      shape.front() = 1;
    Tensor tensor = Tensor::allocate(DType::I8, shape);
    std::memset(tensor.mutableData(), 1, tensor.bytes());
    return multiply(image, builder.constant(tensor));
  }

  const Node &node;
  Builder &builder;
  const Target &target;
  Quantized x, w;
  bool isConv;
  Shape weights;
  int64_t groups;
};

/// Returns whether a product of floats has become one of integers.
bool rewriteProducts(Module &module, Func &func, const Target &target) {
  Constness constness(module);
  QuantizedValues values;
  bool hasReplacedFloats = false;
  for (Node *node : func.body.nestedNodes()) {
    if (!node->op || node->isControl())
      continue;
    Builder builder = builderAt(module, *node->parent(), *node);
    values.add(*node, builder);
    if (Value *integers = values.integersOf(*node))
      replaceResults(*node, integers);
    if (!node->is("matmul") &&
        !(node->is("conv") && constness.isConstant(node->operand(1))))
      continue;
    const Quantized *x = values.find(node->operand(0));
    const Quantized *w = values.find(node->operand(1));
    if (!x || !w)
      continue;
    if (Product product(*node, builder, *x, *w, target);
        product.hasIntegerForm()) {
      replaceResults(*node, product.build());
      hasReplacedFloats |= isFloat(node->result()->type.dtype);
    }
  }
  return hasReplacedFloats;
}

/// `value / step` with the division in constants alone, if `value` is made of
/// scaled integers by sums and clamps. Otherwise it is null.
Value *divideScales(Value *value, Value *step, int depth, Builder &builder,
                    const Constness &constness) {
  if (constness.isConstant(value))
    return builder.op("div", {value, step});
  const Node *node = value->producer();
  if (!node || depth > maxEpilogue)
    return nullptr;
  std::vector<Value *> operands = node->operands().vec();
  llvm::MutableArrayRef<Value *> scaled = operands;
  if (node->is("mul")) {
    const Node *cast = producedBy(operands[0], "cast");
    if (!cast || cast->operand(0)->type.dtype != DType::I32)
      return nullptr;
    scaled = scaled.drop_front();
  } else if (value->users().size() > 1 ||
             !(node->is("add") || node->is("relu") || node->is("min") ||
               node->is("max"))) {
    return nullptr;
  }
  for (Value *&operand : scaled) {
    operand = divideScales(operand, step, depth + 1, builder, constness);
    if (!operand)
      return nullptr;
  }
  return builder.op(node->op->name, operands);
}

/// Merges the scale of each quantization into those of its sources.
void mergeScales(Module &module, Func &func) {
  Constness constness(module);
  for (Node *node : func.body.nestedNodes()) {
    const Node *div =
        node->is("round") ? producedBy(node->operand(0), "div") : nullptr;
    if (!div || !stepOf(div->operand(1)) || constness.isConstant(*node))
      continue;
    Builder builder = builderAt(module, *node->parent(), *node);
    if (Value *steps = divideScales(div->operand(0), div->operand(1), 0,
                                    builder, constness))
      node->setOperand(0, steps);
  }
}

} // namespace

void useIntegers(Module &module, const PassContext &context) {
  for (Func &func : module.funcs()) {
    bool isQuantized = rewriteProducts(module, func, context.target);
    func.body.eraseUnused();
    if (isQuantized && !context.precise)
      mergeScales(module, func);
  }
  module.eraseUnused();
}

} // namespace plait
