#include "frontend/converters/Casts.h"

#include "frontend/FloatSizes.h"

#include <cmath>
#include <numbers>

namespace plait::frontend {

using Kind = NarrowType::Kind;

/// `entry` of each of `positions`, which lie from 0 to below `count`.
static Val lookUp(Val positions, DType dtype, int count,
                  function_ref<double(int)> entry) {
  std::vector<double> table(count);
  for (int position = 0; position < count; ++position)
    table[position] = entry(position);
  return positions.like(0).cast(dtype).likeList(table).gather(
      0, positions.cast(DType::I32));
}

int mantissaBitsOf(DType dtype) {
  return dtype == DType::F64   ? 52
         : dtype == DType::F32 ? 23
         : dtype == DType::F16 ? 10
                               : 7;
}

Val decode(Val x) {
  const NarrowType *type = x.element().narrow;
  if (!type || type->isInteger())
    return x.holding(nullptr);
  return lookUp(x, DType::F32, 256,
                [&](int pattern) { return type->valueOf(pattern); });
}

/// The biased exponent of `magnitude`, held within `low` to `high`. Next to a
/// power of two it may be that of either side.
static Val exponentOf(Val magnitude, int bias, int low, int high) {
  Val exponent = (magnitude.op("log") * std::numbers::log2e).op("floor");
  return clamp(exponent + bias, low, high);
}

static Val encodePowerOfTwo(NodeView &node, Val x, const NarrowType &type) {
  StringRef mode = node.choice("round_mode", {"up", "down", "nearest"});
  Val magnitude = x.cast(DType::F64).op("abs");
  Val guess = exponentOf(magnitude, type.bias, 0, type.greatest());
  Val ratio = magnitude / lookUp(guess, DType::F64, 256, [&](int pattern) {
                return type.valueOf(pattern);
              });
  auto count = [](Val holds) { return holds.cast(DType::F64); };
  Val pattern = guess;
  if (mode == "up")
    pattern = guess + count(ratio > 1) + count(ratio > 2);
  else if (mode == "down")
    pattern = guess + count(ratio >= 2) - count(ratio < 1);
  else
    pattern = guess + count(ratio >= 1.5);
  Val isNumber = node.flag("saturate", true)
                     ? equals(x, x)
                     : (magnitude >= type.valueOf(0)) &
                           (magnitude <= type.valueOf(type.greatest()));
  return select(isNumber, clamp(pattern, 0, type.greatest()), 255);
}

/// The bits of `magnitude`, rounded half to even. They may exceed the greatest.
/// Both exponents next to a power of two give the same bits.
static Val roundMagnitude(Val magnitude, const NarrowType &type) {
  int highest = type.greatest() >> type.mantissaBits;
  Val exponent = exponentOf(magnitude, type.bias, 1, highest);
  Val scale = lookUp(exponent, magnitude.dtype(), highest + 1, [&](int biased) {
    return std::ldexp(1.0, type.mantissaBits + type.bias - biased);
  });
  Val steps = (magnitude * scale).op("round");
  return steps + (exponent - 1) * (1 << type.mantissaBits);
}

static Val encodeSigned(NodeView &node, Val x, const NarrowType &type) {
  int signBit = 1 << (type.bits - 1);
  bool hasOneZero = type.kind == Kind::MinusZeroIsNan;
  Val magnitude = x.op("abs"), isNumber = equals(x, x);
  Val bits = roundMagnitude(magnitude, type);
  bool saturates = node.flag("saturate", true) || type.kind == Kind::Finite;
  // The bits after the greatest stand for infinity or NaN.
  bits = apply("min", bits, type.greatest() + (saturates ? 0 : 1));
  if (hasOneZero && node.opset < 24)
    isNumber = magnitude < INFINITY;

  Val isNegative = x + 1 / x < 0;
  if (hasOneZero)
    isNegative = isNegative & (bits > 0) & (bits < signBit);
  bits = select(isNegative, bits + signBit, bits);
  bool nanIsSignBit = hasOneZero || type.kind == Kind::Finite;
  return select(isNumber, bits, nanIsSignBit ? signBit : signBit - 1);
}

Val encodeFloats(NodeView &node, Val x, const NarrowType &type) {
  Val bits = type.kind == Kind::PowerOfTwo
                 ? encodePowerOfTwo(node, x, type)
                 : encodeSigned(node, x.widen(), type);
  return bits.cast(DType::U8).holding(&type);
}

/// Keeps the low bits of integers.
static Val wrap(Val x, const NarrowType &type) {
  double count = 1 << type.bits, least = type.greatest() + 1 - count;
  Val wrapped = apply("mod", x.cast(DType::I32) - least, count) + least;
  return wrapped.cast(type.storage()).holding(&type);
}

static void castTo(NodeView &node, ElementType to) {
  Val x = node.input(0);
  if (isFloat(x.dtype()) && (to == DType::I64 || to == DType::I32))
    if (auto sizes = integerPartsOf(x.value(), node.facts()))
      x = node.sizes(*sizes, x.shape());
  if (!to.narrow)
    node.yield(decode(x).cast(to.dtype));
  else if (to.narrow->isInteger())
    node.yield(wrap(decode(x), *to.narrow));
  else
    node.yield(encodeFloats(
        node, isFloat(x.dtype()) ? x : decode(x).cast(DType::F64), *to.narrow));
  // These two concern only some narrow floats.
  node.ignore({"saturate", "round_mode"});
}

static void convertCast(NodeView &node) {
  castTo(node, node.opset < 6 ? elementOfName(node.text("to"))
                              : elementOfCode(node.integer("to")));
}

static void convertCastLike(NodeView &node) {
  castTo(node, node.input(1).element());
}

static int64_t bitsOf(ElementType type) {
  return type.narrow ? type.narrow->bits : 8 * bytesOf(type.dtype);
}

namespace {

/// Goes between the floats of 16 bits or more and their bits, as `u64`. Every
/// NaN has the bits of the positive, quiet one.
class FloatFormat {
public:
  explicit FloatFormat(DType dtype)
      : dtype(dtype), width(8 * static_cast<int>(bytesOf(dtype))),
        mantissaBits(mantissaBitsOf(dtype)),
        infinite((1 << (width - 1 - mantissaBits)) - 1) {}

  Val toBits(Val x) const {
    Val wide = x.cast(DType::F64), magnitude = wide.op("abs");
    Val guess = exponentOf(magnitude, infinite / 2, 1, infinite - 1);
    Val ratio = magnitude / powerOf(guess);
    Val exponent = clamp(guess + (ratio >= 2).cast(DType::F64) -
                             (ratio < 1).cast(DType::F64),
                         1, infinite - 1);
    Val isNumber = equals(x, x);
    Val scaled =
        select(isNumber, apply("min", magnitude / powerOf(exponent), 2), 2.5);
    Val field = select(isNumber, exponent - 1, infinite - 2) +
                select(wide + 1 / wide < 0, wide.like(infinite + 1), 0);
    return field.cast(DType::U64) * unit() + (scaled * unit()).cast(DType::U64);
  }

  Val fromBits(Val bits) const {
    Val high = bits / unit(), exponent = apply("mod", high, infinite + 1);
    Val fraction = apply("mod", bits, unit()).cast(DType::F64) / unit();
    Val magnitude = select(equals(exponent, infinite),
                           select(fraction > 0, fraction.like(NAN), INFINITY),
                           (fraction + (exponent > 0).cast(DType::F64)) *
                               powerOf(clamp(exponent, 1, infinite - 1)));
    Val isNegative = (high > infinite) & equals(magnitude, magnitude);
    return select(isNegative, -magnitude, magnitude).cast(dtype);
  }

private:
  /// What the lowest bit of the exponent counts.
  double unit() const { return std::ldexp(1, mantissaBits); }
  Val powerOf(Val exponent) const {
    return lookUp(exponent, DType::F64, infinite, [&](int biased) {
      return std::ldexp(1, biased - infinite / 2);
    });
  }

  DType dtype;
  int width, mantissaBits;
  /// The biased exponent of infinity.
  int infinite;
};

} // namespace

static void convertBitCast(NodeView &node) {
  Val x = node.input(0);
  ElementType from = x.element(), to = elementOfCode(node.integer("to"));
  if (bitsOf(from) != bitsOf(to))
    fail({}, "{0} and {1} differ in their number of bits", from.name(),
         to.name());
  if (from == to)
    return node.yield(x);
  if (isFloat(from.dtype))
    x = FloatFormat(from.dtype).toBits(x);
  if (isFloat(to.dtype)) {
    x = x.cast(DType::U64);
    if (bitsOf(to) < 64)
      x = apply("mod", x, std::ldexp(1, static_cast<int>(bitsOf(to))));
    x = FloatFormat(to.dtype).fromBits(x);
  }
  if (bitsOf(to) < 8)
    x = to.narrow->isInteger() ? wrap(x, *to.narrow)
                               : x & x.like((1 << bitsOf(to)) - 1);
  node.yield(x.cast(to.dtype).holding(to.narrow));
}

std::vector<Converter> castConverters() {
  using enum Converter::Narrow;
  return {
      {"BitCast", 26, convertBitCast, Handled},
      {"Cast", 1, convertCast, Handled},
      {"CastLike", 15, convertCastLike, Handled},
  };
}

} // namespace plait::frontend
