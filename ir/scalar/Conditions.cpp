#include "ir/scalar/Expr.h"

namespace plait {

Expr isLess(const Index &lhs, const Index &rhs) {
  return Expr::op(ScalarOp::Lt, {Expr::index(lhs), Expr::index(rhs)});
}

Expr isEqual(const Index &lhs, const Index &rhs) {
  return Expr::op(ScalarOp::Eq, {Expr::index(lhs), Expr::index(rhs)});
}

Expr allOf(ArrayRef<Expr> conditions) {
  Expr result = Expr::constant(DType::Bool, 1);
  for (const Expr &condition : conditions)
    result = Expr::op(ScalarOp::And, {result, condition});
  return result;
}

Expr holds(ArrayRef<Index> guards) {
  std::vector<Expr> conditions;
  for (const Index &guard : guards) {
    auto [lhs, rhs] = guardSides(guard);
    conditions.push_back(isLess(lhs, rhs));
  }
  return allOf(conditions);
}

/// Whether `value` is so near the ends of `i64` that differences may overflow.
static bool isExtreme(const Index &value) {
  constexpr int64_t limit = std::numeric_limits<int64_t>::max() / 2;
  return value.constantTerm() >= limit || value.constantTerm() <= -limit;
}

std::optional<Index> asGuard(const Expr &condition) {
  using enum ScalarOp;
  std::optional<ScalarOp> op = condition.asOp();
  if (op != Lt && op != Le && op != Gt && op != Ge)
    return std::nullopt;
  const Index *lhs = condition.operands()[0].asIndex();
  const Index *rhs = condition.operands()[1].asIndex();
  if (!lhs || !rhs || isExtreme(*lhs) || isExtreme(*rhs))
    return std::nullopt;
  if (op == Gt || op == Ge)
    std::swap(lhs, rhs);
  return op == Le || op == Ge ? *rhs - *lhs : guardLess(*lhs, *rhs);
}

static void addConjuncts(const Expr &condition, std::vector<Expr> &parts) {
  if (condition.asOp() != ScalarOp::And)
    return parts.push_back(condition);
  for (const Expr &operand : condition.operands())
    addConjuncts(operand, parts);
}

std::vector<Expr> conjuncts(const Expr &condition) {
  std::vector<Expr> parts;
  addConjuncts(condition, parts);
  return parts;
}

} // namespace plait
