#include "ir/scalar/ScalarOp.h"

#include <cmath>

namespace plait {

using Domain = ScalarOpInfo::Domain;

ArrayRef<ScalarOpInfo> scalarOps() {
  using enum ScalarOp;
  using enum ScalarOpInfo::Domain;
  // The rows stand in the order of the enumerators.
  static constexpr ScalarOpInfo table[] = {
      {Add, "add", "+", 5, 2, Numbers, 1},
      {Sub, "sub", "-", 5, 2, Numbers, 1},
      {Mul, "mul", "*", 6, 2, Numbers, 1},
      {Div, "div", "/", 6, 2, Numbers, 8},
      {Mod, "mod", "%", 6, 2, Numbers, 20},
      {TruncDiv, "truncdiv", "", 0, 2, Integers, 20},
      {TruncMod, "truncmod", "", 0, 2, Numbers, 20},
      {Min, "min", "", 0, 2, Numbers, 2},
      {Max, "max", "", 0, 2, Numbers, 2},
      {Pow, "pow", "", 0, 2, Numbers, 60},
      {Neg, "neg", "-", 7, 1, Numbers, 1},
      {Abs, "abs", "", 0, 1, Numbers, 1},
      {Floor, "floor", "", 0, 1, Floats, 1},
      {Ceil, "ceil", "", 0, 1, Floats, 1},
      {Round, "round", "", 0, 1, Floats, 1},
      {Sqrt, "sqrt", "", 0, 1, Floats, 8},
      {Exp, "exp", "", 0, 1, Floats, 15},
      {Log, "log", "", 0, 1, Floats, 25},
      {Tanh, "tanh", "", 0, 1, Floats, 25},
      {Sigmoid, "sigmoid", "", 0, 1, Floats, 25},
      {Erf, "erf", "", 0, 1, Floats, 25},
      {Sin, "sin", "", 0, 1, Floats, 30},
      {Cos, "cos", "", 0, 1, Floats, 30},
      {Eq, "eq", "==", 3, 2, Any, 1},
      {Ne, "ne", "!=", 3, 2, Any, 1},
      {Lt, "lt", "<", 4, 2, Numbers, 1},
      {Le, "le", "<=", 4, 2, Numbers, 1},
      {Gt, "gt", ">", 4, 2, Numbers, 1},
      {Ge, "ge", ">=", 4, 2, Numbers, 1},
      {And, "and", "&&", 2, 2, Bits, 1},
      {Or, "or", "||", 1, 2, Bits, 1},
      {Xor, "xor", "", 0, 2, Bits, 1},
      {Not, "not", "!", 7, 1, Bits, 1},
      {ShiftLeft, "shl", "", 0, 2, Integers, 1},
      {ShiftRight, "shr", "", 0, 2, Integers, 1},
      {Select, "select", "", 0, 3, Any, 1},
  };
  static_assert(std::size(table) == size_t(Select) + 1);
  return table;
}

const ScalarOpInfo &infoOf(ScalarOp op) { return scalarOps()[size_t(op)]; }

bool isComparison(ScalarOp op) {
  return op >= ScalarOp::Eq && op <= ScalarOp::Ge;
}

/// What `domain` asks for if it does not hold `dtype`, or else nothing.
static StringRef unmetDemand(Domain domain, DType dtype) {
  switch (domain) {
  case Domain::Any:
    return "";
  case Domain::Numbers:
    return dtype != DType::Bool ? "" : "numbers";
  case Domain::Floats:
    return isFloat(dtype) ? "" : "floats";
  case Domain::Integers:
    return isInteger(dtype) ? "" : "integers";
  case Domain::Bits:
    return !isFloat(dtype) ? "" : "bool or integers";
  }
  llvm_unreachable("every domain is handled");
}

DType resultType(ScalarOp op, ArrayRef<DType> operands) {
  const ScalarOpInfo &info = infoOf(op);
  if (operands.size() != info.arity)
    fail({}, "'{0}' takes {1} operands, found {2}", info.name, info.arity,
         operands.size());
  if (op == ScalarOp::Select) {
    if (operands.front() != DType::Bool)
      fail({}, "the condition of 'select' must have type bool, found {0}",
           operands.front());
    operands = operands.drop_front();
  }
  DType dtype = operands.front();
  if (dtype != operands.back())
    fail({}, "the operands of '{0}' must have one type, found {1} and {2}",
         info.name, dtype, operands.back());
  if (StringRef demand = unmetDemand(info.domain, dtype); !demand.empty())
    fail({}, "'{0}' takes {1}, found {2}", info.name, demand, dtype);
  return isComparison(op) ? DType::Bool : dtype;
}

template <typename T>
static bool compare(ScalarOp op, T a, T b) {
  using enum ScalarOp;
  switch (op) {
  case Eq:
    return a == b;
  case Ne:
    return a != b;
  case Lt:
    return a < b;
  case Le:
    return a <= b;
  case Gt:
    return a > b;
  default:
    return a >= b;
  }
}

static double flooredRemainder(double a, double b) {
  double rest = std::fmod(a, b);
  if (rest == 0)
    return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double evaluateFloat(ScalarOp op, double a, double b) {
  using enum ScalarOp;
  switch (op) {
  case Add:
    return a + b;
  case Sub:
    return a - b;
  case Mul:
    return a * b;
  case Div:
    return a / b;
  case Mod:
    return flooredRemainder(a, b);
  case TruncMod:
    return std::fmod(a, b);
  case Min:
    return a < b || std::isnan(a) ? a : b;
  case Max:
    return a > b || std::isnan(a) ? a : b;
  case Pow:
    return std::pow(a, b);
  case Neg:
    return -a;
  case Abs:
    return std::fabs(a);
  case Floor:
    return std::floor(a);
  case Ceil:
    return std::ceil(a);
  case Round:
    return std::nearbyint(a);
  case Sqrt:
    return std::sqrt(a);
  case Exp:
    return std::exp(a);
  case Log:
    return std::log(a);
  case Tanh:
    return std::tanh(a);
  case Sigmoid:
    return 1 / (1 + std::exp(-a));
  case Erf:
    return std::erf(a);
  case Sin:
    return std::sin(a);
  case Cos:
    return std::cos(a);
  default:
    llvm_unreachable("the operation takes no floats");
  }
}

/// One of the four kinds of integer division and remainder.
template <typename T>
static uint64_t divide(ScalarOp op, T a, T b) {
  bool wantsQuotient = op == ScalarOp::Div || op == ScalarOp::TruncDiv;
  if (b == 0)
    return 0;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1)
      return wantsQuotient ? -uint64_t(a) : 0;
    bool roundsDown = op == ScalarOp::Div || op == ScalarOp::Mod;
    if (roundsDown && a % b != 0 && (a < 0) != (b < 0))
      return wantsQuotient ? a / b - 1 : a % b + b;
  }
  return wantsQuotient ? a / b : a % b;
}

/// A negative power is the reciprocal rounded toward zero.
template <typename T>
static uint64_t power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>)
    if (exponent < 0 && base != 1 && base != -1)
      return 0;
  uint64_t result = 1, square = base;
  for (uint64_t bits = exponent; bits != 0; bits /= 2, square *= square)
    if (bits % 2)
      result *= square;
  return result;
}

template <typename T>
static uint64_t evaluateInteger(ScalarOp op, T a, T b) {
  using enum ScalarOp;
  switch (op) {
  case Add:
    return uint64_t(a) + uint64_t(b);
  case Sub:
    return uint64_t(a) - uint64_t(b);
  case Mul:
    return uint64_t(a) * uint64_t(b);
  case Div:
  case Mod:
  case TruncDiv:
  case TruncMod:
    return divide(op, a, b);
  case Min:
    return std::min(a, b);
  case Max:
    return std::max(a, b);
  case Pow:
    return power(a, b);
  case Neg:
    return -uint64_t(a);
  case Abs:
    return a > 0 ? uint64_t(a) : -uint64_t(a);
  case And:
    return a & b;
  case Or:
    return a | b;
  case Xor:
    return a ^ b;
  case Not:
    return ~a;
  case ShiftLeft:
    return uint64_t(b) < 64 ? uint64_t(a) << b : 0;
  case ShiftRight:
    return uint64_t(b) < 64 ? a >> b : a >> 63 >> 1;
  default:
    return compare(op, a, b);
  }
}

Scalar evaluate(ScalarOp op, ArrayRef<Scalar> operands) {
  if (op == ScalarOp::Select)
    return operands[operands[0].toInt() ? 1 : 2];
  Scalar a = operands.front(), b = operands.back();
  DType dtype = a.dtype();
  if (isFloat(dtype)) {
    double x = a.toDouble(), y = b.toDouble();
    return isComparison(op)
               ? Scalar::fromInt(DType::Bool, compare(op, x, y))
               : Scalar::fromDouble(dtype, evaluateFloat(op, x, y));
  }
  if (op == ScalarOp::Not && dtype == DType::Bool)
    return Scalar::fromInt(dtype, !a.toInt());
  uint64_t bits = isSigned(dtype)
                      ? evaluateInteger(op, a.toInt(), b.toInt())
                      : evaluateInteger<uint64_t>(op, a.toInt(), b.toInt());
  return Scalar::fromInt(isComparison(op) ? DType::Bool : dtype, int64_t(bits));
}

} // namespace plait
