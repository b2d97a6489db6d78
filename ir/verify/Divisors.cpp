#include "ir/verify/Rules.h"

namespace plait::verifier {
namespace {

/// Checks the divisors in the expressions of one statement.
class DivisorChecker {
public:
  DivisorChecker(const Survey &survey, const Place &place)
      : survey(survey), place(place), domain(place.domain) {}

  void run() {
    if (!place.block)
      return forEachExpr(*place.stmt, [&](const Expr &expr) { check(expr); });
    for (const Index &guard : std::exchange(domain.guards, {})) {
      check(guard);
      domain.guards.push_back(guard);
    }
    for (const Axis &axis : place.block->axes) {
      check(axis.extent);
      check(axis.binding);
    }
    bindings = place.block->bindings();
    for (const Access &target : place.block->targets)
      check(target);
    for (const Expr &value : place.block->values)
      check(value);
  }

private:
  void check(const Expr &expr) {
    ArrayRef<Expr> operands = expr.operands();
    if (const Index *index = expr.asIndex()) {
      check(*index);
    } else if (const Access *access = expr.asLoad()) {
      check(*access);
    } else if (expr.asOp() == ScalarOp::Select) {
      check(operands[0]);
      domain.conditions.emplace_back(operands[0].substitute(bindings), true);
      check(operands[1]);
      domain.conditions.back().second = false;
      check(operands[2]);
      domain.conditions.pop_back();
    } else {
      for (const Expr &operand : operands)
        check(operand);
    }
  }

  void check(const Access &access) {
    for (const Index &index : access.indices)
      check(index);
  }

  void check(const Index &index) {
    index.forEachAtom([&](const Atom &atom) {
      if (atom.kind() == Atom::Kind::Data)
        check(atom.data());
      else if (atom.kind() == Atom::Kind::Div || atom.kind() == Atom::Kind::Mod)
        checkDivisor(atom.rhs());
    });
  }

  void checkDivisor(const Index &divisor) const {
    if (divisor.isConstant() || divisor.dependsOnData())
      return;
    Index value = divisor.substitute(bindings);
    if (!survey.base.proves(value) && !domain.addTo(survey.base).proves(value))
      fail(place.stmt->location(),
           "{0} divides by {1}, which may be negative; rule that out with a "
           "'require' or a select, or use truncdiv or truncmod",
           place.title(), divisor);
  }

  const Survey &survey;
  const Place &place;
  /// Where the expression at hand is evaluated, and the axes that it sees.
  Domain domain;
  Substitution bindings;
};

} // namespace

void checkDivisors(const Survey &survey) {
  for (const Place &place : survey.places)
    DivisorChecker(survey, place).run();
}

} // namespace plait::verifier
