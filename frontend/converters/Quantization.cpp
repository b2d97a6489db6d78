#include "frontend/converters/Casts.h"
#include "ir/ops/Rule.h"

namespace plait::frontend {

/// Repeats each element `block` times along `axis`, up to a length of `size`.
static Val repeatBlocks(Val parameter, size_t axis, int64_t block,
                        const Index &size) {
  return parameter
      .repeat(replaced(Shape(parameter.rank(), 1), axis, block),
              /*eachElement=*/true)
      .sliceAxis(axis, 0, size);
}

/// A scale or zero point, lined up with `x`: one for the whole tensor, one for
/// each position of an axis, or one for each block of it.
static Val spread(NodeView &node, Val parameter, Val x) {
  int64_t block = node.integer("block_size", 0),
          given = node.integer("axis", 1);
  if (block == 0 && parameter.type().elements() == 1)
    return parameter.reshape({});
  size_t axis = resolveAxis(given, x.rank());
  if (block == 0)
    return parameter.expand({x.dim(axis)}).alignAt(axis, x.rank());
  Shape blocks = replaced(x.shape(), axis,
                          ceilDiv(x.dim(axis), node.positive("block_size")));
  return repeatBlocks(parameter.expand(blocks), axis, block, x.dim(axis));
}

/// Rounds half to even, adds the zero point and saturates.
static Val quantize(Val steps, std::optional<Val> zero, ElementType type) {
  Val y = steps.widen().op("round");
  if (zero)
    y = y + zero->cast(y.dtype());
  if (const NarrowType *narrow = type.narrow)
    y = clamp(y, narrow->valueOf(narrow->greatest() + 1), narrow->greatest());
  return y.cast(type.dtype).holding(type.narrow);
}

static ElementType typeAttribute(NodeView &node, StringRef name,
                                 ElementType fallback) {
  int64_t code = node.integer(name, 0);
  return code == 0 ? fallback : elementOfCode(code);
}

static void convertQuantizeLinear(NodeView &node) {
  Val x = decode(node.input(0)), scale = decode(node.input(1));
  std::optional<Val> zero = node.optionalInput(2);
  ElementType type =
      typeAttribute(node, "output_dtype", zero ? zero->element() : DType::U8);
  if (zero && zero->element() != type)
    fail({}, "the zero point holds {0}, but output_dtype is {1}",
         zero->element().name(), type.name());
  if (!isInteger(type.dtype))
    fail({}, "{0} is no quantized type", type.name());
  DType precision = typeAttribute(node, "precision", scale.dtype()).dtype;
  if (!isFloat(precision))
    precision = DType::F32;

  Val divisor = spread(node, scale.cast(precision), x);
  Val steps = x.cast(precision) / divisor;
  if (zero)
    zero = spread(node, decode(*zero), x);
  node.ignore({"saturate"});
  if (!type.narrow || type.narrow->isInteger())
    return node.yield(quantize(steps, zero, type));
  if (zero)
    steps = steps.cast(DType::F32) + *zero;
  node.yield(encodeFloats(node, steps, *type.narrow));
}

/// The difference from the zero point, if there is one. It is exact.
static Val centered(Val x, std::optional<Val> zero) {
  if (zero && zero->dtype() != x.dtype())
    fail({}, "the zero point of {0} holds {1}", x.type(), zero->dtype());
  DType dtype = isFloat(x.dtype()) ? x.dtype() : DType::I32;
  x = x.cast(dtype);
  return zero ? x - zero->cast(dtype) : x;
}

static void convertDequantizeLinear(NodeView &node) {
  Val x = decode(node.input(0)), scale = decode(node.input(1));
  DType dtype = typeAttribute(node, "output_dtype", scale.dtype()).dtype;
  if (!isFloat(dtype))
    fail({}, "the result must hold floats, but would hold {0}", dtype);
  std::optional<Val> zero = node.optionalInput(2);
  if (zero)
    zero = spread(node, decode(*zero), x);
  Val factor = spread(node, scale.cast(dtype).widen(), x);
  node.yield((centered(x, zero).cast(factor.dtype()) * factor).cast(dtype));
}

/// A parameter of the left matrix. A list has one entry for each row.
static std::optional<Val> perRow(std::optional<Val> parameter) {
  if (parameter && parameter->type().elements() == 1)
    return parameter->reshape({});
  return parameter && parameter->rank() == 1 ? parameter->insertAxis(1)
                                             : parameter;
}

/// The exact product of the inputs at `a` and `b`, less their zero points.
static Val multiplyIntegers(NodeView &node, size_t a, size_t aZero, size_t b,
                            size_t bZero) {
  return node.standard(
      "MatMul", {centered(node.input(a), perRow(node.optionalInput(aZero))),
                 centered(node.input(b), node.optionalInput(bZero))});
}

static Val convolveIntegers(NodeView &node, size_t x, size_t xZero, size_t w,
                            size_t wZero, std::optional<Val> bias) {
  std::optional<Val> imageZero, filterZero = node.optionalInput(wZero);
  if (node.optionalInput(xZero))
    imageZero = node.scalarInput(xZero);
  if (filterZero)
    filterZero = filterZero->alignAt(0, node.input(w).rank());
  return node.standard("Conv",
                       {centered(node.input(x), imageZero),
                        centered(node.input(w), filterZero), bias},
                       node.forward({"auto_pad", "dilations", "group",
                                     "kernel_shape", "pads", "strides"}));
}

static void convertMatMulInteger(NodeView &node) {
  node.yield(multiplyIntegers(node, 0, 2, 1, 3));
}

static void convertConvInteger(NodeView &node) {
  node.yield(convolveIntegers(node, 0, 2, 1, 3, std::nullopt));
}

/// Quantizes sums whose step is `lhs * rhs`, by inputs 6 and 7.
static void yieldRequantized(NodeView &node, Val sums, Val lhs, Val rhs) {
  Val step = lhs.widen();
  step = step * rhs.widen();
  Val factor = step / node.scalarInput(6).widen(), zero = node.scalarInput(7);
  node.yield(quantize(sums.cast(factor.dtype()) * factor, zero, zero.dtype()));
}

static void convertQLinearMatMul(NodeView &node) {
  Val sums = multiplyIntegers(node, 0, 2, 3, 5);
  yieldRequantized(node, sums, *perRow(node.input(1)), node.input(4));
}

static void convertQLinearConv(NodeView &node) {
  Val sums = convolveIntegers(node, 0, 2, 3, 5, node.optionalInput(8));
  Val imageScale = node.scalarInput(1);
  yieldRequantized(node, sums, imageScale,
                   node.input(4).alignAt(1, sums.rank()));
}

/// The input at `position`, by the scale and the zero point that follow it.
static Val dequantizedInput(NodeView &node, size_t position) {
  std::optional<Val> zero;
  if (node.optionalInput(position + 2))
    zero = node.scalarInput(position + 2);
  Val scale = node.scalarInput(position + 1);
  return centered(node.input(position), zero).cast(scale.dtype()) * scale;
}

/// Quantizes `y` by the scale at `position` and the zero point that follows it.
/// Without a zero point, the result has the type of the first input.
static void yieldQuantized(NodeView &node, Val y, size_t position) {
  std::optional<Val> zero;
  if (node.optionalInput(position + 1))
    zero = node.scalarInput(position + 1);
  node.yield(quantize(y / node.scalarInput(position), zero,
                      zero.value_or(node.input(0)).dtype()));
}

/// A standard operator whose `count` operands and result are quantized.
static Convert quantized(StringRef type, size_t count,
                         const std::vector<StringRef> &attributes = {}) {
  return [=](NodeView &node) {
    Vals operands;
    for (size_t operand = 0; operand < count; ++operand)
      operands.emplace_back(dequantizedInput(node, 3 * operand));
    yieldQuantized(node,
                   node.standard(type, operands, node.forward(attributes)),
                   3 * count);
  };
}

static Convert quantizedPool(StringRef type,
                             const std::vector<StringRef> &attributes = {}) {
  return [=](NodeView &node) {
    size_t rank = node.input(0, 3).rank();
    size_t channels = node.flag("channels_last") ? rank - 1 : 1;
    Val x = dequantizedInput(node, 0).moveAxis(channels, 1);
    Val y = node.standard(type, {x}, node.forward(attributes));
    yieldQuantized(node, y.moveAxis(1, channels), 3);
  };
}

static void convertQLinearSoftmax(NodeView &node) {
  Val x = dequantizedInput(node, 0);
  size_t axis = resolveAxis(node.integer("axis", -1), x.rank());
  // Before operator set 13, the axis stands for all from there on.
  Shape shape = x.shape();
  if (node.integer("opset") < 13) {
    shape[axis] = product(ArrayRef(x.shape()).drop_front(axis));
    shape.resize(axis + 1);
  }
  Val y = x.reshape(shape).op("softmax", {}, {{"axis", Index(axis)}});
  yieldQuantized(node, y.reshape(x.shape()), 3);
}

static void convertQLinearConcat(NodeView &node) {
  Vals parts = {dequantizedInput(node, 2)};
  for (size_t position = 5; position < node.inputCount(); position += 3)
    parts.emplace_back(dequantizedInput(node, position));
  yieldQuantized(node, node.standard("Concat", parts, node.forward({"axis"})),
                 0);
}

static void convertQLinearWhere(NodeView &node) {
  yieldQuantized(
      node,
      node.standard("Where", {node.input(0), dequantizedInput(node, 1),
                              dequantizedInput(node, 4)}),
      7);
}

static void convertQGemm(NodeView &node) {
  auto matrix = [&](size_t position, StringRef flag) {
    Val x = node.inputOfRank(position, 2);
    return centered(node.flag(flag) ? x.transpose({1, 0}) : x,
                    node.optionalInput(position + 2));
  };
  Val sums =
      node.standard("MatMul", {matrix(0, "transA"), matrix(3, "transB")});
  if (std::optional<Val> bias = node.optionalInput(6))
    sums = sums + *bias;
  Val step = node.scalarInput(1) * node.input(4) * node.real("alpha", 1);
  Val y = sums.cast(step.dtype()) * step;
  if (node.optionalInput(7))
    return yieldQuantized(node, y, 7);
  node.yield(y);
}

static void convertMatMulIntegerToFloat(NodeView &node) {
  Val step = perRow(node.input(2))->widen() * node.input(3).widen();
  Val y = multiplyIntegers(node, 0, 4, 1, 5).cast(step.dtype()) * step;
  y = y.cast(node.input(2).dtype());
  std::optional<Val> bias = node.optionalInput(6);
  node.yield(bias ? y + *bias : y);
}

static int64_t fieldBits(NodeView &node) {
  int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    unsupported({}, "the attribute 'bits' must be 2, 4 or 8, but is {0}", bits);
  return bits;
}

/// The first `count` fields of `bits` in each row of bytes, the low ones first.
static Val unpackRows(Val bytes, const Index &rows, int64_t bits,
                      const Index &count) {
  if (bytes.dtype() != DType::U8)
    fail({}, "packed fields must be bytes, but are {0}", bytes.type());
  std::vector<double> places;
  for (int64_t shift = 0; shift < 8; shift += bits)
    places.push_back(1 << shift);
  Index width = divideEvenly(bytes.type().elements(), rows);
  Val shifted = bytes.reshape({rows, width, 1}) / bytes.likeList(places);
  return (shifted & bytes.like((1 << bits) - 1))
      .reshape({rows, width * std::ssize(places)})
      .sliceAxis(1, 0, count);
}

/// A product with weights that are transposed, packed and quantized in blocks.
static void convertMatMulNBits(NodeView &node) {
  node.ignore({"accuracy_level"});
  int64_t depth = node.positive("K"), width = node.positive("N");
  int64_t bits = fieldBits(node), block = node.positive("block_size");
  Index blocks = ceilDiv(depth, block);
  Val x = node.floatInput(0), scale = node.input(2).widen();
  auto perElement = [&](Val parameter) {
    return repeatBlocks(parameter.reshape({width, blocks}), 1, block, depth);
  };
  Val zero = scale.like(1 << (bits - 1));
  if (std::optional<Val> given = node.optionalInput(3))
    zero = perElement(isFloat(given->dtype())
                          ? given->cast(scale.dtype())
                          : unpackRows(*given, width, bits, blocks));
  Val steps = unpackRows(node.input(1), width, bits, blocks * block)
                  .sliceAxis(1, 0, depth)
                  .cast(scale.dtype());
  Val weights = ((steps - zero.cast(scale.dtype())) * perElement(scale))
                    .transpose({1, 0});
  Val y = node.standard("MatMul", {x, weights.cast(x.dtype())});
  std::optional<Val> bias = node.optionalInput(5);
  node.yield(bias ? y + *bias : y);
}

/// A lookup in a table that is quantized in blocks. Bytes may hold several
/// fields of the last axis. An index that is out of range gives zeros.
static void convertGatherBlockQuantized(NodeView &node) {
  Val data = node.input(0, 1), scale = node.inputOfRank(2, data.rank());
  bool isPacked = !data.element().narrow;
  int64_t bits = fieldBits(node), block = node.positive("block_size", 128);
  size_t axis = resolveAxis(node.integer("quantize_axis", 1), data.rank());
  auto fieldsOf = [&](Val stored, const Shape &shape) {
    if (!isPacked)
      return decode(stored).expand(shape);
    Index rows = product(ArrayRef(shape).drop_back());
    return unpackRows(stored, rows, bits, shape.back()).reshape(shape);
  };
  Shape shape = data.shape();
  shape.back() = shape.back() * (isPacked ? 8 / bits : 1);
  Shape blocks = replaced(shape, axis, ceilDiv(shape[axis], block));
  Val codes = fieldsOf(data, shape);
  std::optional<Val> zero = node.optionalInput(3);
  if (zero)
    zero = repeatBlocks(fieldsOf(*zero, blocks), axis, block, shape[axis]);
  else if (isPacked)
    zero = codes.like(1 << (bits - 1));
  Val factor =
      repeatBlocks(scale.widen().expand(blocks), axis, block, shape[axis]);
  Val table = centered(codes, zero).cast(factor.dtype()) * factor;

  size_t along = resolveAxis(node.integer("gather_axis", 0), data.rank());
  Val indices = node.input(1), size = indices.likeSize(shape[along]);
  Val isInside = (indices >= -size) & (indices < size);
  Val rows = table.gather(along, select(isInside, indices, 0));
  node.yield(select(isInside.alignAt(along, rows.rank()), rows, 0)
                 .cast(scale.dtype()));
}

std::vector<Converter> quantizationConverters() {
  using enum Converter::Narrow;
  return {
      {"ConvInteger", 10, convertConvInteger},
      {"DequantizeLinear", 10, convertDequantizeLinear, Handled},
      {"DynamicQuantizeLinear", 11},
      {"MatMulInteger", 10, convertMatMulInteger},
      {"QLinearConv", 10, convertQLinearConv},
      {"QLinearMatMul", 10, convertQLinearMatMul},
      {"QuantizeLinear", 10, convertQuantizeLinear, Handled},
      {"com.microsoft.DequantizeLinear", 1, convertDequantizeLinear, Handled},
      {"com.microsoft.GatherBlockQuantized", 1, convertGatherBlockQuantized,
       Handled},
      {"com.microsoft.MatMulIntegerToFloat", 1, convertMatMulIntegerToFloat},
      {"com.microsoft.MatMulNBits", 1, convertMatMulNBits},
      {"com.microsoft.QGemm", 1, convertQGemm},
      {"com.microsoft.QLinearAdd", 1, quantized("Add", 2)},
      {"com.microsoft.QLinearAveragePool", 1,
       quantizedPool("AveragePool",
                     {"auto_pad", "ceil_mode", "count_include_pad",
                      "kernel_shape", "pads", "strides"})},
      {"com.microsoft.QLinearConcat", 1, convertQLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", 1,
       quantizedPool("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", 1,
       quantized("LeakyRelu", 1, {"alpha"})},
      {"com.microsoft.QLinearMul", 1, quantized("Mul", 2)},
      {"com.microsoft.QLinearSigmoid", 1, quantized("Sigmoid", 1)},
      {"com.microsoft.QLinearSoftmax", 1, convertQLinearSoftmax},
      {"com.microsoft.QLinearWhere", 1, convertQLinearWhere},
      {"com.microsoft.QuantizeLinear", 1, convertQuantizeLinear, Handled},
  };
}

} // namespace plait::frontend
