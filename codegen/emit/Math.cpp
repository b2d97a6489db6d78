// Coefficients are listed from the lowest power up. Unless a comment says
// otherwise, they minimise the largest relative error on the stated interval,
// and come from Lawson's reweighted least squares on Chebyshev nodes.

#include "codegen/emit/Math.h"

#include "llvm/IR/IntrinsicsX86.h"

#include <cmath>
#include <numbers>

namespace plait::math {
namespace {

using llvm::Instruction;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();
/// The first part has so few bits that its product with an exponent is exact.
constexpr double ln2High = 0x1.62e4p-1, ln2Low = std::numbers::ln2 - ln2High;

int mantissaBits(Num x) { return x.bits() == 32 ? 23 : 52; }

Num toDouble(Num x) {
  return x.convert(Instruction::FPExt, x.builder().getDoubleTy());
}

Num toFloat(Num x) {
  return x.convert(Instruction::FPTrunc, x.builder().getFloatTy());
}

Num polynomial(Num x, ArrayRef<double> coefficients) {
  Num sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = multiplyAdd(sum, x, x.like(coefficient));
  return sum;
}

/// Adding this rounds to an integer, which then stands in the lowest bits.
double roundingShift(Num x) { return std::ldexp(1.5, mantissaBits(x)); }

/// Two to the power of the integer in the lowest bits of `exponent`.
Num powerOfTwo(Num exponent, Num model) {
  int bias = model.bits() == 32 ? 127 : 1023;
  return ((exponent + bias) << mantissaBits(model))
      .reinterpret(model.type()->getScalarType());
}

/// A positive, normal number as `mantissa * 2^exponent`, with the mantissa
/// between the square roots of 1/2 and of 2.
struct Decomposed {
  Num mantissa, exponent;
};

Decomposed decompose(Num x) {
  llvm::Type *element = x.type()->getScalarType();
  Num bits = x.asBits();
  Num exponent = (bits - x.like(std::sqrt(0.5)).asBits()) >> mantissaBits(x);
  return {(bits - (exponent << mantissaBits(x))).reinterpret(element),
          exponent.resize(32, true).convert(Instruction::SIToFP, element)};
}

/// `e^x` as `fraction * 2^exponent`.
struct Exponential {
  Num fraction, exponent;
  /// The exponent is in the lowest bits of this integer too.
  Num shifted;
};

Exponential reduceExponential(Num x) {
  Num shift = x.like(roundingShift(x));
  Num shifted = multiplyAdd(x, x.like(std::numbers::log2e), shift);
  Num exponent = shifted - shift;
  Num rest = multiplyAdd(exponent, x.like(-ln2High), x);
  rest = multiplyAdd(exponent, x.like(-ln2Low), rest);
  // On |rest| <= ln(2) / 2.
  Num fraction = polynomial(rest, {1, 0.999999702, 0.499991447, 0.166676402,
                                   0.0418983884, 0.00829022937});
  return {fraction, exponent, shifted.asBits()};
}

/// Without such instructions, LLVM would round by calling the C library.
bool hasRounding(Num x) { return x.unit->has("sse4.1") || x.unit->has("neon"); }

bool hasScale(Num x) { return x.lanes() == 16 && x.unit->has("avx512dq"); }

/// An AVX-512 instruction on all lanes, in the current rounding mode.
Num unmasked(llvm::Intrinsic::ID id, Num x, llvm::Value *operand) {
  llvm::IRBuilder<> &builder = x.builder();
  constexpr int currentRounding = 4;
  return x.wrap(builder.CreateIntrinsic(
      id, {x.value, operand, x.value, builder.getInt16(0xffff),
           builder.getInt32(currentRounding)}));
}

/// `x * 2^floor(exponent)`.
Num scale(Num x, Num exponent) {
  return unmasked(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512, x,
                  exponent.value);
}

/// `2^x`. The two instructions take any argument, so it needs no clamping.
Num scaledExp2(Num x) {
  constexpr int roundDownQuietly = 9;
  Num rest = unmasked(llvm::Intrinsic::x86_avx512_mask_reduce_ps_512, x,
                      x.builder().getInt32(roundDownQuietly));
  // On 0 <= rest <= 1.
  return scale(polynomial(rest, {1, 0.693151295, 0.240164444, 0.0557999127,
                                 0.00901703071, 0.00186713005}),
               x);
}

/// `x * P(x^2) / Q(x^2)`, for an odd function that rises to 1. The quotient is
/// at least 1 at `limit`, with fused multiply-adds and without.
Num saturatingRational(Num x, double limit, ArrayRef<double> numerator,
                       ArrayRef<double> denominator) {
  x = x.atLeast(-limit).atMost(limit);
  Num square = x * x;
  Num upper = x * polynomial(square, numerator);
  return (upper / polynomial(square, denominator)).atLeast(-1).atMost(1);
}

/// `x / 2 pi` less the nearest integer, as a double. Each piece of `1 / 2 pi`
/// has 28 bits, so its product with a float is exact and whole turns drop out
/// without loss, however large the float is.
Num turnsOf(Num x) {
  constexpr int32_t pieces[] = {0x28be60d, 0xb939105, 0x4a7f09d, 0x5f47d4d,
                                0x377036d, 0x8a5664f, 0x10e4107};
  Num wide = toDouble(x), turns = wide.like(0);
  int exponent = 0;
  for (int32_t piece : pieces) {
    Num product = wide * std::ldexp(piece, exponent -= 28);
    turns = turns + (product - roundEven(product));
  }
  return turns - roundEven(turns);
}

/// `sin(2 pi turns)` on |turns| <= 1/4.
Num sineOfTurns(Num turns) {
  return toFloat(
      turns * polynomial(turns * turns, {6.283185273841924, -41.34167748863402,
                                         81.60223180794655, -76.57500387170671,
                                         39.710999338574275}));
}

/// `x^y` for a finite, positive `x`. Doubles keep the error of the logarithm
/// from growing with `y`. Both series are Taylor's.
Num positivePower(Num x, Num y) {
  auto [mantissa, exponent] = decompose(toDouble(x));
  Num ratio = (mantissa - 1) / (mantissa + 1);
  Num series = polynomial(
      ratio * ratio, {2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13});
  Num log2 =
      multiplyAdd(ratio * series, ratio.like(std::numbers::log2e), exponent);
  Num power = (toDouble(y) * log2).atLeast(-200).atMost(200);
  Num shifted = power + roundingShift(power);
  Num rest = (power - (shifted - roundingShift(power))) * std::numbers::ln2;
  Num fraction = polynomial(
      rest, {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040});
  return toFloat(fraction * powerOfTwo(shifted.asBits(), power));
}

} // namespace

Num multiplyAdd(Num a, Num b, Num c) {
  if (!a.unit->has("fma") && !a.unit->has("neon"))
    return a * b + c;
  unsigned lanes = std::max({a.lanes(), b.lanes(), c.lanes()});
  llvm::Value *operands[] = {a.broadcast(lanes).value, b.broadcast(lanes).value,
                             c.broadcast(lanes).value};
  return a.wrap(a.builder().CreateIntrinsic(llvm::Intrinsic::fma,
                                            operands[0]->getType(), operands));
}

Num abs(Num x) { return x.intrinsic(llvm::Intrinsic::fabs); }

Num copySign(Num magnitude, Num sign) {
  return sign.wrap(sign.builder().CreateCopySign(magnitude.value, sign.value));
}

Num roundEven(Num x) {
  if (hasRounding(x))
    return x.intrinsic(llvm::Intrinsic::roundeven);
  double whole = std::ldexp(1, mantissaBits(x));
  Num magnitude = abs(x);
  return (magnitude < whole).choose(copySign(magnitude + whole - whole, x), x);
}

Num floor(Num x) {
  if (hasRounding(x))
    return x.intrinsic(llvm::Intrinsic::floor);
  Num nearest = roundEven(x);
  return (nearest > x).choose(nearest - 1, nearest);
}

Num ceil(Num x) {
  return hasRounding(x) ? x.intrinsic(llvm::Intrinsic::ceil) : -floor(-x);
}

Num exp(Num x) {
  Exponential parts = reduceExponential(x.atLeast(-104.5).atMost(89));
  if (hasScale(x))
    return scale(parts.fraction, parts.exponent);
  // The power may be out of range where the result is not, so it is halved.
  // The bits above the exponent fall away in both halves.
  Num half = parts.shifted >> 1;
  Num partial = parts.fraction * powerOfTwo(half, x);
  return partial * powerOfTwo(parts.shifted - half, x);
}

Num timesSigmoid(Num factor, Num x) {
  if (hasScale(x))
    return factor / (scaledExp2(x * -std::numbers::log2e) + 1);
  // Within these bounds the power is normal or infinite, so one step scales.
  Exponential parts = reduceExponential((-x).atLeast(-20).atMost(89));
  return factor /
         multiplyAdd(parts.fraction, powerOfTwo(parts.shifted, x), x.like(1));
}

Num log(Num x) {
  Num isSubnormal = x < 0x1p-126;
  auto [mantissa, exponent] = decompose(isSubnormal.choose(x * 0x1p23, x));
  exponent = isSubnormal.choose(exponent - 23, exponent);
  Num rest = mantissa - 1;
  // (log(1 + rest) - rest) / rest^2 on the range of the mantissa.
  Num curve =
      polynomial(rest, {-0.499999911, 0.333339512, -0.250017554, 0.199620724,
                        -0.165705085, 0.149179757, -0.143075168, 0.0873482972});
  Num small = multiplyAdd(rest * rest, curve, exponent * ln2Low);
  Num result = multiplyAdd(exponent, x.like(ln2High), rest + small);
  result = (x < infinity).choose(result, x);
  result = (x < 0).choose(x.like(notANumber), result);
  return x.equals(0).choose(x.like(-infinity), result);
}

Num tanh(Num x) {
  return saturatingRational(
      x, 9, {1, 0.133810282, 0.00349559146, 2.06091336e-05, 1.33547262e-08},
      {1, 0.467143446, 0.0258769952, 0.000328563998, 7.77658613e-07});
}

Num erf(Num x) {
  return saturatingRational(x, 3.90625,
                            {1.12837911, 0.18966724, 0.0526681431,
                             0.00373836467, 0.000285062793, 2.06647246e-06},
                            {1, 0.501420975, 0.11381913, 0.0149143143,
                             0.00115738099, 3.82700455e-05});
}

Num sin(Num x) {
  Num turns = turnsOf(x);
  Num mirrored = copySign(turns.like(0.5), turns) - turns;
  Num result = sineOfTurns((abs(turns) > 0.25).choose(mirrored, turns));
  return x.equals(0).choose(x, result);
}

Num cos(Num x) {
  Num turns = turnsOf(x);
  return sineOfTurns(turns.like(0.25) - abs(turns));
}

Num pow(Num x, Num y) {
  if (y.value == y.like(2).value)
    return x * x;
  if (y.value == y.like(3).value)
    return x * x * x;
  x = x.broadcast(y.lanes());
  y = y.broadcast(x.lanes());
  Num magnitude = abs(x);
  Num result = positivePower(magnitude, y);

  Num isHuge = magnitude.equals(infinity);
  Num extreme = (isHuge ^ (y < 0)).choose(x.like(infinity), x.like(0));
  result = (isHuge | x.equals(0)).choose(extreme, result);
  result = magnitude.equals(1).choose(x.like(1), result);

  Num isWhole = roundEven(y).equals(y);
  Num half = y * 0.5;
  Num isOdd = isWhole & ~roundEven(half).equals(half);
  result = isOdd.choose(copySign(result, x), result);
  Num isUndefined = ((x < 0) & ~isHuge & ~isWhole) | x.isNan() | y.isNan();
  result = isUndefined.choose(x.like(notANumber), result);
  return (y.equals(0) | x.equals(1)).choose(x.like(1), result);
}

} // namespace plait::math
