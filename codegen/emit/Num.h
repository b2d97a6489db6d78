#pragma once

#include "codegen/emit/Unit.h"

namespace plait {

/// An LLVM scalar or vector, with operators that emit instructions. A scalar
/// that meets a vector is broadcast, and a C++ number takes the type of what it
/// meets. Integers compare as signed, and comparisons with NaN are false.
class Num {
public:
  Num(Unit &unit, llvm::Value *value) : unit(&unit), value(value) {}

  Unit *unit;
  llvm::Value *value;

  llvm::IRBuilder<> &builder() const { return unit->builder; }
  llvm::Type *type() const { return value->getType(); }
  bool isFloat() const { return type()->isFPOrFPVectorTy(); }
  unsigned bits() const { return type()->getScalarSizeInBits(); }
  /// Zero for a scalar.
  unsigned lanes() const {
    auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(type());
    return vector ? vector->getNumElements() : 0;
  }

  Num wrap(llvm::Value *other) const { return {*unit, other}; }
  /// A number of this one's type, or `other` itself if it is one already.
  Num like(Num other) const { return other; }
  template <typename T>
    requires std::is_arithmetic_v<T>
  Num like(T number) const {
    if (isFloat())
      return wrap(llvm::ConstantFP::get(type(), static_cast<double>(number)));
    llvm::APInt wide(64, static_cast<int64_t>(number));
    return wrap(llvm::ConstantInt::get(type(), wide.trunc(bits())));
  }
  /// Leaves a vector as it is.
  Num broadcast(unsigned count) const {
    return count && !lanes() ? wrap(builder().CreateVectorSplat(count, value))
                             : *this;
  }

  Num convert(llvm::Instruction::CastOps op, llvm::Type *element) const {
    return wrap(
        builder().CreateCast(op, value, type()->getWithNewType(element)));
  }
  Num reinterpret(llvm::Type *element) const {
    return convert(llvm::Instruction::BitCast, element);
  }
  Num asBits() const { return reinterpret(builder().getIntNTy(bits())); }
  Num resize(unsigned width, bool isSigned) const {
    return wrap(builder().CreateIntCast(
        value, type()->getWithNewBitWidth(width), isSigned));
  }
  Num intrinsic(llvm::Intrinsic::ID id) const {
    return wrap(builder().CreateUnaryIntrinsic(id, value));
  }

  Num binary(llvm::Instruction::BinaryOps op, auto operand) const {
    Num other = like(operand);
    llvm::Value *lhs = broadcast(other.lanes()).value;
    return wrap(builder().CreateBinOp(op, lhs, other.broadcast(lanes()).value));
  }
  Num compare(llvm::CmpInst::Predicate predicate, auto operand) const {
    Num other = like(operand);
    llvm::Value *lhs = broadcast(other.lanes()).value;
    return wrap(
        builder().CreateCmp(predicate, lhs, other.broadcast(lanes()).value));
  }

  Num operator+(auto x) const { return binary(pick(Op::FAdd, Op::Add), x); }
  Num operator-(auto x) const { return binary(pick(Op::FSub, Op::Sub), x); }
  Num operator*(auto x) const { return binary(pick(Op::FMul, Op::Mul), x); }
  Num operator/(auto x) const { return binary(pick(Op::FDiv, Op::SDiv), x); }
  Num operator&(auto x) const { return binary(Op::And, x); }
  Num operator|(auto x) const { return binary(Op::Or, x); }
  Num operator^(auto x) const { return binary(Op::Xor, x); }
  Num operator<<(int count) const { return binary(Op::Shl, count); }
  /// Shifts the sign in.
  Num operator>>(int count) const { return binary(Op::AShr, count); }
  Num operator~() const { return wrap(builder().CreateNot(value)); }
  Num operator-() const {
    return isFloat() ? wrap(builder().CreateFNeg(value)) : like(0) - *this;
  }

  Num operator<(auto x) const {
    return compare(pick(Cmp::FCMP_OLT, Cmp::ICMP_SLT), x);
  }
  Num operator>(auto x) const {
    return compare(pick(Cmp::FCMP_OGT, Cmp::ICMP_SGT), x);
  }
  Num operator>=(auto x) const {
    return compare(pick(Cmp::FCMP_OGE, Cmp::ICMP_SGE), x);
  }
  Num equals(auto x) const {
    return compare(pick(Cmp::FCMP_OEQ, Cmp::ICMP_EQ), x);
  }
  Num isNan() const { return compare(Cmp::FCMP_UNO, *this); }

  /// For a condition: `ifTrue` where it holds, and `ifFalse` elsewhere.
  Num choose(Num ifTrue, Num ifFalse) const {
    unsigned count = std::max({lanes(), ifTrue.lanes(), ifFalse.lanes()});
    llvm::Value *first = ifTrue.broadcast(count).value;
    return wrap(
        builder().CreateSelect(value, first, ifFalse.broadcast(count).value));
  }
  /// Each is one instruction, and keeps this number if either is NaN.
  Num atLeast(auto x) const { return (like(x) > *this).choose(like(x), *this); }
  Num atMost(auto x) const { return (like(x) < *this).choose(like(x), *this); }

private:
  using Op = llvm::Instruction;
  using Cmp = llvm::CmpInst;

  template <typename T>
  T pick(T forFloats, T forIntegers) const {
    return isFloat() ? forFloats : forIntegers;
  }
};

} // namespace plait
