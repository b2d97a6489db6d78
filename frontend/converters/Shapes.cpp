#include "frontend/Converter.h"
#include "frontend/Measure.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait::frontend {

static Tensor fromFloats(ArrayRef<double> values) {
  Tensor tensor = Tensor::allocate(DType::F32, {std::ssize(values)});
  for (auto [position, value] : llvm::enumerate(values))
    tensor.set(position, Scalar::fromDouble(DType::F32, value));
  return tensor;
}

/// The value of a `Constant` that spells out its numbers.
static std::optional<Tensor> literalOf(NodeView &node) {
  if (node.has("value_float"))
    return fromFloats(node.real("value_float")).reshaped({});
  if (node.has("value_floats"))
    return fromFloats(node.reals("value_floats"));
  if (node.has("value_int"))
    return Tensor::fromInts(node.integer("value_int")).reshaped({});
  if (node.has("value_ints"))
    return Tensor::fromInts(node.integers("value_ints"));
  if (node.has("value_string") || node.has("value_strings"))
    unsupported({}, "strings are not supported");
  return std::nullopt;
}

static void convertConstant(NodeView &node) {
  if (std::optional<Tensor> literal = literalOf(node))
    return node.yield(node.constant(*literal));
  node.yield(node.tensor(node.has("sparse_value") ? "sparse_value" : "value"));
}

static void convertConstantOfShape(NodeView &node) {
  Val fill =
      node.has("value") ? node.tensor("value") : node.constant(fromFloats(0.0));
  node.yield(fill.reshape({})
                 .expand(measureSizes(node, node.input(0)))
                 .holding(fill.element().narrow));
}

static void convertShape(NodeView &node) {
  Shape shape = node.input(0).shape();
  int64_t rank = std::ssize(shape);
  auto position = [&](StringRef name, int64_t fallback) {
    int64_t value = node.integer(name, fallback);
    return std::clamp<int64_t>(value < 0 ? value + rank : value, 0, rank);
  };
  int64_t start = position("start", 0);
  int64_t end = std::max(start, position("end", rank));
  node.yield(node.sizes(Shape(shape.begin() + start, shape.begin() + end),
                        {end - start}));
}

static void convertSize(NodeView &node) {
  node.yield(node.sizes({node.input(0).type().elements()}, {}));
}

static Index countRange(NodeView &node, Val start, Val limit, Val delta) {
  auto isKnown = [](Val bound) {
    return bound.value()->constant || contentsOf(bound.value());
  };
  if (!isKnown(start) || !isKnown(limit) || !delta.value()->constant) {
    DType wide = isFloat(start.dtype()) ? DType::F64 : DType::I64;
    Val behind = (start.cast(wide) - limit.cast(wide)) / delta.cast(wide);
    Val count = -(wide == DType::F64 ? behind.op("floor") : behind);
    // A step of 0 gives a negative count, which is refused.
    return measureSizes(node,
                        select(equals(delta, 0), -1,
                               apply("max", count.cast(DType::I64), 0)))[0];
  }
  double step = node.realsOf(delta)[0];
  if (step == 0)
    fail({}, "the step is 0");
  if (isFloat(start.dtype())) {
    double span = node.realsOf(limit)[0] - node.realsOf(start)[0];
    return Scalar::fromDouble(DType::I64, std::max(std::ceil(span / step), 0.0))
        .toInt();
  }
  Index span = node.sizesOf(limit)[0] - node.sizesOf(start)[0];
  Index sign = step < 0 ? -1 : 1;
  return node.facts().simplify(
      max(ceilDiv(span * sign, node.sizesOf(delta)[0] * sign), 0));
}

static void convertRange(NodeView &node) {
  node.ignore({"stash_type"});
  Val start = node.scalarInput(0), limit = node.scalarInput(1);
  Val delta = node.scalarInput(2);
  Val steps = node.iota(countRange(node, start, limit, delta));
  Val first = start.widen(), stride = delta.widen();
  node.yield((steps.cast(first.dtype()) * stride + first).cast(start.dtype()));
}

static void convertReshape(NodeView &node) {
  Val x = node.input(0);
  bool allowsZero = node.flag("allowzero");
  const Shape target = node.opset < 5
                           ? toShape(node.integers("shape"))
                           : measureTarget(node, x, node.input(1), allowsZero);
  Shape shape = target;
  std::optional<size_t> inferred;
  for (auto [axis, dim] : llvm::enumerate(shape)) {
    if (dim == 0 && !allowsZero) {
      if (axis >= x.rank())
        fail({}, "the shape {0} copies axis {1}, which {2} lacks", str(target),
             axis, x.type());
      dim = x.dim(axis);
    } else if (dim == -1) {
      if (inferred)
        fail({}, "the shape {0} holds -1 twice", str(target));
      inferred = axis;
      dim = 1;
    }
  }
  if (inferred) {
    Index total = x.type().elements(), rest = product(shape);
    std::optional<Index> exact =
        rest == 0 ? std::nullopt : exactDiv(total, rest);
    if (!exact && total.isConstant() && rest.isConstant())
      fail({}, "{0} cannot take the shape {1}", x.type(), str(target));
    shape[*inferred] = exact ? *exact : total / max(rest, 1);
  }
  node.yield(x.reshape(shape));
}

static void convertFlatten(NodeView &node) {
  Val x = node.input(0);
  int64_t given = node.integer("axis", 1);
  size_t axis =
      given == std::ssize(x.shape()) ? x.rank() : resolveAxis(given, x.rank());
  ArrayRef<Index> shape = x.shape();
  node.yield(x.reshape(
      {product(shape.take_front(axis)), product(shape.drop_front(axis))}));
}

static void convertSqueeze(NodeView &node) {
  Val x = node.input(0);
  std::vector<int64_t> axes =
      resolveAxes(node.list("axes", 1, 13).value_or(Shape()), x.rank());
  Shape shape;
  for (auto [axis, dim] : llvm::enumerate(x.shape())) {
    if (axes.empty() && !dim.isConstant())
      unsupported({},
                  "without axes, the rank of the result depends on whether {0} "
                  "is 1; fix it with --shape or --dim",
                  dim);
    if (axes.empty() ? dim != 1 : !llvm::is_contained(axes, axis))
      shape.push_back(dim);
    else if (dim.isConstant() && dim != 1)
      fail({}, "axis {0} of {1} must have size 1", axis, x.type());
  }
  node.yield(x.reshape(shape));
}

static void convertUnsqueeze(NodeView &node) {
  Val x = node.input(0);
  Shape given = node.opset < 13 ? toShape(node.integers("axes"))
                                : node.sizesOf(node.input(1));
  std::vector<int64_t> axes = resolveAxes(given, x.rank() + given.size());
  llvm::sort(axes);
  Shape shape = x.shape();
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  node.yield(x.reshape(shape));
}

std::vector<Converter> shapeConverters() {
  using enum Converter::Narrow;
  return {
      {"Constant", 1, convertConstant, Handled},
      {"ConstantOfShape", 9, convertConstantOfShape, Handled},
      {"Flatten", 1, convertFlatten, Moved},
      {"Range", 11, convertRange},
      {"Reshape", 1, convertReshape, Moved},
      {"Shape", 1, convertShape, Handled},
      {"Size", 1, convertSize, Handled},
      {"Squeeze", 1, convertSqueeze, Moved},
      {"Unsqueeze", 1, convertUnsqueeze, Moved},
  };
}

} // namespace plait::frontend
