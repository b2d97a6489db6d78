#pragma once

#include "ir/scalar/Scalar.h"

namespace plait {

/// The operations of scalar expressions. None traps: integers wrap, and an
/// integer division or remainder by zero gives 0.
enum class ScalarOp : uint8_t {
  Add,
  Sub,
  Mul,
  /// On integers these two round down, as index arithmetic does, so the
  /// remainder has the sign of the divisor.
  Div,
  Mod,
  /// These two round toward zero, as C does.
  TruncDiv,
  TruncMod,
  /// A NaN in either operand is the result. Zeros of either sign are equal.
  Min,
  Max,
  Pow,
  Neg,
  Abs,
  Floor,
  Ceil,
  /// Ties go to the even neighbour.
  Round,
  Sqrt,
  Exp,
  Log,
  Tanh,
  Sigmoid,
  Erf,
  Sin,
  Cos,
  Eq,
  Ne,
  Lt,
  Le,
  Gt,
  Ge,
  /// Logical on `bool` and bitwise on integers. Both operands are evaluated.
  And,
  Or,
  Xor,
  Not,
  /// A count that is negative or too large shifts every bit out. A shift to the
  /// right keeps the sign.
  ShiftLeft,
  ShiftRight,
  /// `select(condition, a, b)` evaluates only the operand that it chooses, so
  /// the condition may guard a load.
  Select,
};

struct ScalarOpInfo {
  /// The element types that the operands may have.
  enum class Domain : uint8_t { Any, Numbers, Floats, Integers, Bits };

  ScalarOp op;
  /// The spelling as a call.
  StringRef name;
  /// The spelling as an operator, if any, and how tightly that binds.
  StringRef symbol;
  int precedence;
  unsigned arity;
  Domain domain;
  /// Roughly how many vector instructions it takes.
  int cost;
};

ArrayRef<ScalarOpInfo> scalarOps();
const ScalarOpInfo &infoOf(ScalarOp op);
bool isComparison(ScalarOp op);

/// The type that `op` gives for these operands. Throws if it refuses them.
DType resultType(ScalarOp op, ArrayRef<DType> operands);

/// The reference meaning of `op`, which folding and the interpreter share.
Scalar evaluate(ScalarOp op, ArrayRef<Scalar> operands);

} // namespace plait
