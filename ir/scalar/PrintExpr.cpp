#include "ir/scalar/Expr.h"
#include "ir/support/Names.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {

static constexpr int tightest = std::numeric_limits<int>::max();

/// Whether the parser gives `expr` the type of what it meets.
static bool isLiteral(const Expr &expr) {
  return expr.kind() == Expr::Kind::Fail || expr.asConstant();
}

/// Whether a literal gets its type where nothing decides.
static bool hasDefaultType(const Expr &literal) {
  DType dtype = literal.dtype();
  return dtype == DType::I64 || (literal.kind() != Expr::Kind::Fail &&
                                 (dtype == DType::F32 || dtype == DType::Bool));
}

static int precedenceOf(const Index &index) {
  if (index.isConstant())
    return tightest;
  if (index.terms().size() > 1 || index.constantTerm() != 0)
    return infoOf(ScalarOp::Add).precedence;
  const Atom *atom = index.asAtom();
  bool isProduct = !atom || atom->kind() == Atom::Kind::Div ||
                   atom->kind() == Atom::Kind::Mod;
  return isProduct ? infoOf(ScalarOp::Mul).precedence : tightest;
}

static int precedenceOf(const Expr &expr) {
  if (const Index *index = expr.asIndex())
    return precedenceOf(*index);
  std::optional<ScalarOp> op = expr.asOp();
  return op && !infoOf(*op).symbol.empty() ? infoOf(*op).precedence : tightest;
}

static void printLiteral(const Expr &literal, llvm::raw_ostream &os) {
  if (std::optional<Scalar> value = literal.asConstant())
    os << value->str();
  else
    os << "fail(" << quoted(literal.text()) << ')';
}

static void printOp(const ScalarOpInfo &info, ArrayRef<Expr> operands,
                    llvm::raw_ostream &os) {
  size_t firstValue = info.op == ScalarOp::Select ? 1 : 0;
  bool isTypeEvident =
      !llvm::all_of(operands.drop_front(firstValue), isLiteral);
  auto printOperand = [&](size_t position, int precedence) {
    const Expr &operand = operands[position];
    if (isTypeEvident && position >= firstValue && isLiteral(operand))
      printLiteral(operand, os);
    else if (precedenceOf(operand) < precedence)
      os << '(' << operand << ')';
    else
      os << operand;
  };

  if (info.symbol.empty()) {
    os << info.name << '(';
    llvm::ListSeparator comma;
    for (size_t position = 0; position < operands.size(); ++position) {
      os << comma;
      printOperand(position, 0);
    }
    os << ')';
  } else if (info.arity == 1) {
    os << info.symbol;
    printOperand(0, info.precedence);
  } else {
    printOperand(0, info.precedence);
    os << ' ' << info.symbol << ' ';
    printOperand(1, info.precedence + 1);
  }
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Access &access) {
  return os << spelled(access.buffer) << str(access.indices);
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Expr &expr) {
  if (const Index *index = expr.asIndex())
    return os << *index;
  if (const Access *access = expr.asLoad())
    return os << *access;
  if (expr.kind() == Expr::Kind::Parameter)
    return os << spelled(expr.text());
  if (expr.kind() == Expr::Kind::Cast)
    return os << expr.dtype() << '(' << expr.operands().front() << ')';
  if (std::optional<ScalarOp> op = expr.asOp()) {
    printOp(infoOf(*op), expr.operands(), os);
  } else if (hasDefaultType(expr)) {
    printLiteral(expr, os);
  } else {
    printLiteral(expr, os << expr.dtype() << '(');
    os << ')';
  }
  return os;
}

std::string Expr::str() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << *this;
  return text;
}

} // namespace plait
