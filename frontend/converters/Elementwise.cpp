#include "frontend/converters/Casts.h"
#include "frontend/converters/Formula.h"

#include <cmath>
#include <numbers>

namespace plait::frontend {

/// Before opset 7, attributes say where the second operand lines up.
static std::pair<Val, Val> operandsOf(NodeView &node) {
  Val lhs = node.input(0), rhs = node.input(1);
  if (node.opset >= 7)
    return {lhs, rhs};
  if (node.flag("broadcast") && node.has("axis") && rhs.type().elements() != 1)
    rhs =
        rhs.alignAt(resolveAxis(node.integer("axis"), lhs.rank()), lhs.rank());
  node.ignore({"axis"});
  return {lhs, rhs};
}

static Convert binary(StringRef op) {
  return [op](NodeView &node) {
    auto [lhs, rhs] = operandsOf(node);
    node.yield(lhs.op(op, rhs));
  };
}

static Val combineInputs(NodeView &node, StringRef op) {
  Val result = node.input(0);
  for (size_t position = 1; position < node.inputCount(); ++position)
    result = result.op(op, node.input(position));
  return result;
}

static Convert variadic(StringRef op) {
  return [op](NodeView &node) { node.yield(combineInputs(node, op)); };
}

static void convertMean(NodeView &node) {
  node.yield(combineInputs(node, "add").divideBySize(node.inputCount()));
}

static void convertDiv(NodeView &node) {
  auto [lhs, rhs] = operandsOf(node);
  node.yield(lhs.op(isFloat(lhs.dtype()) ? "div" : "truncdiv", rhs));
}

static void convertMod(NodeView &node) {
  auto [lhs, rhs] = operandsOf(node);
  node.yield(lhs.op(node.flag("fmod") ? "truncmod" : "mod", rhs));
}

static void convertPow(NodeView &node) {
  auto [base, exponent] = operandsOf(node);
  DType dtype = base.widen().dtype();
  if (!isFloat(dtype) && isFloat(exponent.dtype()))
    dtype = DType::F64;
  base = base.cast(dtype);
  node.yield(base.op("pow", exponent.cast(dtype)).cast(node.input(0).dtype()));
}

static void convertWhere(NodeView &node) {
  node.yield(select(node.input(0), node.input(1), node.input(2)));
}

static void convertClip(NodeView &node) {
  Val x = node.input(0);
  auto bound = [&](StringRef name, size_t position) -> std::optional<Val> {
    if (node.opset >= 11)
      return node.optionalInput(position);
    return node.has(name) ? std::optional(x.like(node.real(name)))
                          : std::nullopt;
  };
  if (std::optional<Val> low = bound("min", 1))
    x = x.op("max", low->reshape({}));
  if (std::optional<Val> high = bound("max", 2))
    x = x.op("min", high->reshape({}));
  node.yield(x);
}

static void convertSign(NodeView &node) {
  Val x = node.input(0);
  Val rest = select(x < 0, -1, x);
  node.yield(select(x > 0, 1, rest));
}

static void convertIsNaN(NodeView &node) {
  Val x = decode(node.input(0));
  node.yield(x.op("ne", x));
}

static void convertIsInf(NodeView &node) {
  Val x = decode(node.input(0));
  Val above = equals(x, node.flag("detect_positive", true) ? INFINITY : NAN);
  Val below = equals(x, node.flag("detect_negative", true) ? -INFINITY : NAN);
  node.yield(above | below);
}

static Val leak(Val x, const Operand &slope) {
  Val scaled = x * slope;
  return select(x < 0, scaled, x);
}

static void convertPRelu(NodeView &node) {
  Val x = node.input(0), slope = node.input(1);
  // Before broadcasting came to it, a list of slopes was one for each channel.
  if (node.opset < 7 && slope.rank() == 1 && x.rank() > 1 &&
      slope.dim(0) == x.dim(1))
    slope = slope.alignAt(1, x.rank());
  node.yield(leak(x, slope));
}

static Val leakyRelu(NodeView &node, Val x) {
  return leak(x, node.real("alpha", 0.01));
}

static Val saturateBelowZero(Val x, Val exponent, double alpha) {
  Val curve = exponent.op("exp") - 1;
  if (alpha != 1)
    curve = curve * alpha;
  return select(x < 0, curve, x);
}

static Val elu(NodeView &node, Val x) {
  return saturateBelowZero(x, x, node.real("alpha", 1));
}

static Val celu(NodeView &node, Val x) {
  double alpha = node.real("alpha", 1);
  return saturateBelowZero(x, x / alpha, alpha);
}

static Val selu(NodeView &node, Val x) {
  bool isOld = node.opset < 6;
  double alpha = node.real("alpha", isOld ? 1.6732 : 1.67326319217681884765625);
  double gamma = node.real("gamma", isOld ? 1.0507 : 1.05070102214813232421875);
  return saturateBelowZero(x, x, alpha) * gamma;
}

static Val hardSigmoid(NodeView &node, Val x) {
  return clamp(x * node.real("alpha", 0.2) + node.real("beta", 0.5), 0, 1);
}

static Val hardSwish(NodeView &, Val x) {
  return x * clamp(x * (1.0 / 6) + 0.5, 0, 1);
}

static Val thresholdedRelu(NodeView &node, Val x) {
  return select(x > node.real("alpha", 1), x, 0);
}

/// In this form the exponential cannot overflow.
static Val softplus(NodeView &, Val x) {
  Val excess = logOnePlus((-x.op("abs")).op("exp"));
  return x.op("relu") + excess;
}

static Val softsign(NodeView &, Val x) { return x / (x.op("abs") + 1); }

static Val gelu(NodeView &node, Val x) {
  using namespace std::numbers;
  Val curve = node.choice("approximate", {"none", "tanh"}) == "none"
                  ? (x * (1 / sqrt2)).op("erf")
                  : (x * (x * x * 0.044715 + 1) * std::sqrt(2 / pi)).op("tanh");
  return x * (curve * 0.5 + 0.5);
}

static Val reciprocal(NodeView &, Val x) { return 1 / x; }

static Val swish(NodeView &node, Val x) {
  return x * (x * node.real("alpha", 1)).op("sigmoid");
}

static Val mish(NodeView &node, Val x) {
  return x * softplus(node, x).op("tanh");
}

static Val affine(NodeView &node, Val x) {
  return x * node.real("alpha", 1) + node.real("beta", 0);
}

static Val imageScaler(NodeView &node, Val x) {
  Val scaled = x * node.real("scale", 1);
  return scaled + x.likeList(node.reals("bias")).alignAt(1, x.rank());
}

/// A count of the width or more gives 0.
static void convertBitShift(NodeView &node) {
  Val x = node.input(0);
  if (!isUnsigned(x.dtype()))
    fail({}, "the input must hold unsigned integers, but is {0}", x.type());
  // The attribute is required, and `choice` would give it a default.
  node.text("direction");
  bool isLeft = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  node.yield(x.op(isLeft ? "shl" : "shr", node.input(1)));
}

static void convertIdentity(NodeView &node) { node.yield(node.anyInput(0)); }

std::vector<Converter> elementwiseConverters() {
  using enum Converter::Narrow;
  return {
      {"Abs", 1, unary("abs")},
      {"Add", 1, binary("add")},
      {"Affine", 1, formula(affine)},
      {"And", 1, binary("and")},
      {"BitShift", 11, convertBitShift},
      {"BitwiseAnd", 18, binary("and")},
      {"BitwiseNot", 18, unary("not")},
      {"BitwiseOr", 18, binary("or")},
      {"BitwiseXor", 18, binary("xor")},
      {"Ceil", 1, unary("ceil")},
      {"Celu", 12, formula(celu)},
      {"Clip", 1, convertClip},
      {"Div", 1, convertDiv},
      {"Elu", 1, formula(elu)},
      {"Equal", 1, binary("eq")},
      {"Erf", 9, unary("erf")},
      {"Exp", 1, unary("exp")},
      {"Floor", 1, unary("floor")},
      {"Gelu", 20, formula(gelu)},
      {"Greater", 1, binary("gt")},
      {"GreaterOrEqual", 12, binary("ge")},
      {"HardSigmoid", 1, formula(hardSigmoid)},
      {"HardSwish", 14, formula(hardSwish)},
      {"Identity", 1, convertIdentity, Moved},
      {"ImageScaler", 1, formula(imageScaler)},
      {"IsInf", 10, convertIsInf, Handled},
      {"IsNaN", 9, convertIsNaN, Handled},
      {"LeakyRelu", 1, formula(leakyRelu)},
      {"Less", 1, binary("lt")},
      {"LessOrEqual", 12, binary("le")},
      {"Log", 1, unary("log")},
      {"Max", 1, variadic("max")},
      {"Mean", 1, convertMean},
      {"Min", 1, variadic("min")},
      {"Mish", 18, formula(mish)},
      {"Mod", 10, convertMod},
      {"Mul", 1, binary("mul")},
      {"Neg", 1, unary("neg")},
      {"Not", 1, unary("not")},
      {"Or", 1, binary("or")},
      {"PRelu", 1, convertPRelu},
      {"Pow", 1, convertPow},
      {"Reciprocal", 1, formula(reciprocal)},
      {"Relu", 1, unary("relu")},
      {"Round", 11, unary("round")},
      {"Selu", 1, formula(selu)},
      {"Shrink", 9},
      {"Sigmoid", 1, unary("sigmoid")},
      {"Sign", 9, convertSign},
      {"Softplus", 1, formula(softplus)},
      {"Softsign", 1, formula(softsign)},
      {"Sqrt", 1, unary("sqrt")},
      {"Sub", 1, binary("sub")},
      {"Sum", 1, variadic("add")},
      {"Swish", 24, formula(swish)},
      {"ThresholdedRelu", 1, formula(thresholdedRelu)},
      {"Where", 9, convertWhere},
      {"Xor", 1, binary("xor")},
  };
}

} // namespace plait::frontend
