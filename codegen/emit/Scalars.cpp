#include "codegen/emit/Scalars.h"

#include "codegen/emit/Math.h"

#include <cmath>

namespace plait {
namespace {

using llvm::CmpInst;
using llvm::Instruction;

bool isNarrowFloat(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16;
}

Num shiftInZeros(Num bits, int count) {
  return bits.binary(Instruction::LShr, count);
}

/// Drops the lowest `count` bits, with ties going to the even neighbour.
Num roundOff(Num bits, int count) {
  Num isOdd = shiftInZeros(bits, count) & 1;
  return shiftInZeros(bits + ((1 << (count - 1)) - 1) + isOdd, count);
}

/// How many more bits the mantissa of an `f32` has than that of an `f16`, and
/// the difference of their exponent biases.
constexpr int halfShift = 13, halfRebias = 112;

/// Without such instructions, LLVM would call a library that may be missing.
bool convertsHalves(const Unit &unit) {
  return unit.has("f16c") || unit.has("neon");
}

Num fromHalf(Num bits) {
  llvm::IRBuilder<> &builder = bits.builder();
  llvm::Type *single = builder.getFloatTy();
  if (convertsHalves(*bits.unit))
    return bits.reinterpret(builder.getHalfTy())
        .convert(Instruction::FPExt, single);
  Num wide = bits.resize(32, false);
  Num shifted = (wide & 0x7fff) << halfShift;
  Num finite = shifted.reinterpret(single) * std::ldexp(1, halfRebias);
  Num magnitude =
      (finite >= 0x1p16).choose(shifted | 0x7f800000, finite.asBits());
  return (magnitude | ((wide & 0x8000) << 16)).reinterpret(single);
}

Num toHalf(Num x) {
  if (convertsHalves(*x.unit))
    return x.convert(Instruction::FPTrunc, x.builder().getHalfTy()).asBits();
  Num magnitude = math::abs(x).atMost(0x1p16);
  // The last bit of 0.5 is worth as much as that of a subnormal `f16`.
  Num subnormal = (magnitude + 0.5).asBits() - x.like(0.5).asBits();
  Num normal = roundOff(magnitude.asBits() - (halfRebias << 23), halfShift);
  Num bits = (magnitude < 0x1p-14).choose(subnormal, normal);
  bits = x.isNan().choose(bits.like(0x7e00), bits);
  return (bits | (shiftInZeros(x.asBits(), 16) & 0x8000)).resize(16, false);
}

Num toBrainFloat(Num x) {
  Num bits = roundOff(x.asBits(), 16);
  return x.isNan().choose(bits.like(0x7fc0), bits).resize(16, false);
}

Num roundTo(DType dtype, Num x) {
  return isNarrowFloat(dtype) ? fromMemory(dtype, toMemory(dtype, x)) : x;
}

/// An `f32` that rounds further as the `f64` itself would: an inexact result
/// has its last bit set, so it is never mistaken for a tie.
Num roundToOdd(Num x) {
  llvm::Type *single = x.builder().getFloatTy();
  Num nearest = x.convert(Instruction::FPTrunc, single);
  Num back = nearest.convert(Instruction::FPExt, x.builder().getDoubleTy());
  Num isTooFar = math::abs(back) > math::abs(x);
  Num isInexact = back.compare(CmpInst::FCMP_ONE, x);
  Num truncated = nearest.asBits() - isTooFar.resize(32, false);
  return (truncated | isInexact.resize(32, false)).reinterpret(single);
}

/// The same for an integer of 64 bits and an `f64`: where the integer is too
/// large to be exact, one bit stands for all below it.
Num roundToOdd(Num x, bool hasSign) {
  constexpr int64_t lowBits = 0x7ff, exact = int64_t(1) << 53;
  Num isLarge = (hasSign ? x + exact : x)
                    .compare(CmpInst::ICMP_UGE, hasSign ? 2 * exact : exact);
  return isLarge.choose((x | ((x & lowBits) + lowBits)) & ~lowBits, x);
}

Num toFloat(DType from, DType to, Num x) {
  Unit &unit = *x.unit;
  if (!isFloat(from)) {
    bool needsDouble = isNarrowFloat(to) && x.bits() > 16;
    if (needsDouble && x.bits() == 64)
      x = roundToOdd(x, isSigned(from));
    x = x.convert(isSigned(from) ? Instruction::SIToFP : Instruction::UIToFP,
                  registerType(unit, needsDouble ? DType::F64 : to));
  }
  if (isNarrowFloat(to))
    return roundTo(to, x.bits() == 64 ? roundToOdd(x) : x);
  return x.wrap(unit.builder.CreateFPCast(
      x.value, x.type()->getWithNewType(registerType(unit, to))));
}

// LLVM's saturating conversions work on one lane at a time.
Num toInteger(DType to, Num x) {
  unsigned bits = bytesOf(to) * 8;
  double limit = std::ldexp(1, bits - isSigned(to));
  x = x.isNan().choose(x.like(0), x).atLeast(isSigned(to) ? -limit : 0);
  if (bits < 32)
    return x.atMost(limit - 1)
        .convert(Instruction::FPToSI, x.builder().getInt32Ty())
        .resize(bits, true);
  Num result =
      x.convert(isSigned(to) ? Instruction::FPToSI : Instruction::FPToUI,
                x.builder().getIntNTy(bits));
  return (x >= limit).choose(result.like(Scalar::highest(to).toInt()), result);
}

/// Calls a function of the C library for each lane.
Num callLibrary(StringRef name, ArrayRef<Num> operands) {
  Num result = operands.front();
  llvm::IRBuilder<> &builder = result.builder();
  std::string symbol = name.str() + (result.bits() == 32 ? "f" : "");
  for (unsigned lane = 0; lane < std::max(result.lanes(), 1u); ++lane) {
    llvm::SmallVector<llvm::Value *> arguments;
    for (Num operand : operands)
      arguments.push_back(
          operand.lanes() ? builder.CreateExtractElement(operand.value, lane)
                          : operand.value);
    llvm::Value *value =
        result.unit->call(symbol, arguments.front()->getType(), arguments);
    result.value = result.lanes()
                       ? builder.CreateInsertElement(result.value, value, lane)
                       : value;
  }
  return result;
}

bool isKnownNumber(Num x) {
  auto *constant = llvm::dyn_cast<llvm::Constant>(x.value);
  return constant && !constant->containsUndefOrPoisonElement() &&
         llvm::cast<llvm::Constant>(x.isNan().value)->isNullValue();
}

/// Only `b` is tested for NaN, which keeps the test off the critical path of a
/// reduction into `a`.
Num floatExtreme(ScalarOp op, Num a, Num b) {
  if (isKnownNumber(a))
    std::swap(a, b);
  Num result = op == ScalarOp::Max ? a.atLeast(b) : a.atMost(b);
  return isKnownNumber(b) ? result : b.isNan().choose(b, result);
}

/// Whether rounding a quotient toward zero, which left `remainder`, rounded up.
Num hasRoundedUp(Num remainder, Num divisor) {
  return ~remainder.equals(0) & ((remainder < 0) ^ (divisor < 0));
}

Num floatOperation(ScalarOp op, ArrayRef<Num> operands) {
  Num a = operands.front(), b = operands.back();
  auto function = [&](Num (*inlined)(Num)) {
    return a.bits() == 32 ? inlined(a) : callLibrary(infoOf(op).name, a);
  };
  switch (op) {
  case ScalarOp::Div:
    return a / b;
  case ScalarOp::Mod: {
    Num remainder = callLibrary("fmod", operands);
    return math::copySign(
        hasRoundedUp(remainder, b).choose(remainder + b, remainder), b);
  }
  case ScalarOp::TruncMod:
    return callLibrary("fmod", operands);
  case ScalarOp::Min:
  case ScalarOp::Max:
    return floatExtreme(op, a, b);
  case ScalarOp::Pow:
    return a.bits() == 32 ? math::pow(a, b) : callLibrary("pow", operands);
  case ScalarOp::Abs:
    return math::abs(a);
  case ScalarOp::Floor:
    return math::floor(a);
  case ScalarOp::Ceil:
    return math::ceil(a);
  case ScalarOp::Round:
    return math::roundEven(a);
  case ScalarOp::Sqrt:
    return a.intrinsic(llvm::Intrinsic::sqrt);
  case ScalarOp::Exp:
    return function(math::exp);
  case ScalarOp::Log:
    return function(math::log);
  case ScalarOp::Tanh:
    return function(math::tanh);
  case ScalarOp::Erf:
    return function(math::erf);
  case ScalarOp::Sin:
    return function(math::sin);
  case ScalarOp::Cos:
    return function(math::cos);
  case ScalarOp::Sigmoid:
    return a.bits() == 32 ? math::timesSigmoid(a.like(1), a)
                          : a.like(1) / (callLibrary("exp", -a) + 1);
  default:
    llvm_unreachable("the operation does not take floats");
  }
}

/// The processor traps on a divisor of 0 and on the least number over -1, so it
/// divides by 1 there.
Num divide(ScalarOp op, bool hasSign, Num a, Num b) {
  Num isZero = b.equals(0);
  Num isSpecial = hasSign ? isZero | b.equals(-1) : isZero;
  Num divisor = isSpecial.choose(b.like(1), b);
  Num quotient =
      a.binary(hasSign ? Instruction::SDiv : Instruction::UDiv, divisor);
  Num remainder = a - quotient * divisor;
  if (hasSign && (op == ScalarOp::Div || op == ScalarOp::Mod)) {
    Num isHigh = hasRoundedUp(remainder, divisor);
    quotient = isHigh.choose(quotient - 1, quotient);
    remainder = isHigh.choose(remainder + divisor, remainder);
  }
  if (op == ScalarOp::Mod || op == ScalarOp::TruncMod)
    return remainder;
  return isSpecial.choose(a * b, quotient);
}

/// Squares once for each bit of the exponent.
Num integerPower(bool hasSign, Num base, Num exponent) {
  Num result = base.like(1), square = base;
  for (unsigned bit = 0; bit < base.bits(); ++bit) {
    Num isClear = ((exponent >> bit) & 1).equals(0);
    result = isClear.choose(result, result * square);
    square = square * square;
  }
  if (!hasSign)
    return result;
  Num isFraction = (exponent < 0) & ~base.equals(1) & ~base.equals(-1);
  return isFraction.choose(base.like(0), result);
}

static Num shift(ScalarOp op, bool hasSign, Num a, Num count) {
  llvm::IRBuilderBase &builder = a.builder();
  auto kind = op == ScalarOp::ShiftLeft ? llvm::Instruction::Shl
              : hasSign                 ? llvm::Instruction::AShr
                                        : llvm::Instruction::LShr;
  auto shifted = [&](Num value, llvm::Value *by) {
    return a.wrap(builder.CreateBinOp(kind, value.value, by));
  };
  // LLVM leaves a shift by the width undefined, so that takes two steps.
  llvm::Value *most = llvm::ConstantInt::get(a.type(), a.bits() - 1),
              *one = llvm::ConstantInt::get(a.type(), 1);
  return a.wrap(builder.CreateICmpULE(count.value, most))
      .choose(shifted(a, count.value), shifted(shifted(a, most), one));
}

Num integerOperation(ScalarOp op, bool hasSign, Num a, Num b) {
  auto intrinsic = [&](llvm::Intrinsic::ID id) {
    return a.wrap(a.builder().CreateBinaryIntrinsic(id, a.value, b.value));
  };
  switch (op) {
  case ScalarOp::Div:
  case ScalarOp::Mod:
  case ScalarOp::TruncDiv:
  case ScalarOp::TruncMod:
    return divide(op, hasSign, a, b);
  case ScalarOp::Min:
    return intrinsic(hasSign ? llvm::Intrinsic::smin : llvm::Intrinsic::umin);
  case ScalarOp::Max:
    return intrinsic(hasSign ? llvm::Intrinsic::smax : llvm::Intrinsic::umax);
  case ScalarOp::Pow:
    return integerPower(hasSign, a, b);
  case ScalarOp::Abs:
    return hasSign ? (a < 0).choose(-a, a) : a;

  case ScalarOp::And:
    return a & b;
  case ScalarOp::Or:
    return a | b;
  case ScalarOp::Xor:
    return a ^ b;
  case ScalarOp::Not:
    return ~a;
  case ScalarOp::ShiftLeft:
  case ScalarOp::ShiftRight:
    return shift(op, hasSign, a, b);
  default:
    llvm_unreachable("the operation does not take integers");
  }
}

struct Comparison {
  ScalarOp op;
  CmpInst::Predicate forFloats, forSigned, forUnsigned;
};

constexpr Comparison comparisons[] = {
    {ScalarOp::Eq, CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, CmpInst::ICMP_EQ},
    {ScalarOp::Ne, CmpInst::FCMP_UNE, CmpInst::ICMP_NE, CmpInst::ICMP_NE},
    {ScalarOp::Lt, CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT},
    {ScalarOp::Le, CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE},
    {ScalarOp::Gt, CmpInst::FCMP_OGT, CmpInst::ICMP_SGT, CmpInst::ICMP_UGT},
    {ScalarOp::Ge, CmpInst::FCMP_OGE, CmpInst::ICMP_SGE, CmpInst::ICMP_UGE}};

Num arithmetic(ScalarOp op, DType dtype, ArrayRef<Num> operands) {
  Num a = operands.front(), b = operands.back();
  switch (op) {
  case ScalarOp::Add:
    return a + b;
  case ScalarOp::Sub:
    return a - b;
  case ScalarOp::Mul:
    return a * b;
  case ScalarOp::Neg:
    return -a;
  default:
    return isFloat(dtype) ? floatOperation(op, operands)
                          : integerOperation(op, isSigned(dtype), a, b);
  }
}

} // namespace

llvm::Type *registerType(Unit &unit, DType dtype) {
  if (isFloat(dtype))
    return dtype == DType::F64 ? unit.builder.getDoubleTy()
                               : unit.builder.getFloatTy();
  return unit.builder.getIntNTy(dtype == DType::Bool ? 1 : bytesOf(dtype) * 8);
}

llvm::Type *memoryType(Unit &unit, DType dtype) {
  if (dtype == DType::Bool || isNarrowFloat(dtype))
    return unit.builder.getIntNTy(bytesOf(dtype) * 8);
  return registerType(unit, dtype);
}

Num fromMemory(DType dtype, Num stored) {
  if (dtype == DType::Bool)
    return stored.compare(CmpInst::ICMP_NE, 0);
  if (dtype == DType::BF16)
    return (stored.resize(32, false) << 16)
        .reinterpret(stored.builder().getFloatTy());
  return dtype == DType::F16 ? fromHalf(stored) : stored;
}

Num toMemory(DType dtype, Num value) {
  if (dtype == DType::Bool)
    return value.resize(8, false);
  if (dtype == DType::BF16)
    return toBrainFloat(value);
  return dtype == DType::F16 ? toHalf(value) : value;
}

Num emitConstant(Unit &unit, Scalar value) {
  Num zero(unit,
           llvm::Constant::getNullValue(registerType(unit, value.dtype())));
  return isFloat(value.dtype()) ? zero.like(value.toDouble())
                                : zero.like(value.toInt());
}

Num emitCast(DType from, DType to, Num value) {
  if (from == to)
    return value;
  if (to == DType::Bool)
    return ~value.equals(0);
  if (isFloat(to))
    return toFloat(from, to, value);
  return isFloat(from) ? toInteger(to, value)
                       : value.resize(bytesOf(to) * 8, isSigned(from));
}

Num emitOperation(ScalarOp op, DType dtype, ArrayRef<Num> operands) {
  unsigned lanes = std::max(operands.front().lanes(), operands.back().lanes());
  llvm::SmallVector<Num, 2> values;
  for (Num operand : operands)
    values.push_back(operand.broadcast(lanes));
  for (const Comparison &row : comparisons)
    if (row.op == op)
      return values[0].compare(isFloat(dtype)    ? row.forFloats
                               : isSigned(dtype) ? row.forSigned
                                                 : row.forUnsigned,
                               values[1]);
  return roundTo(dtype, arithmetic(op, dtype, values));
}

} // namespace plait
