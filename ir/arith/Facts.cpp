// Recording facts, and the bounds and simplifications that follow from them.

#include "ir/arith/Facts.h"

#include "ir/arith/Checked.h"
#include "ir/arith/Division.h"
#include "ir/scalar/Expr.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>
#include <unordered_map>

namespace plait {

using Kind = Atom::Kind;
using End = std::optional<int64_t>;

static End plus(End lhs, End rhs) {
  return lhs && rhs ? llvm::checkedAdd(*lhs, *rhs) : std::nullopt;
}

static End times(End lhs, End rhs) {
  if (lhs == 0 || rhs == 0)
    return 0;
  return lhs && rhs ? llvm::checkedMul(*lhs, *rhs) : std::nullopt;
}

/// The lesser or greater of two ends, where a missing one is ignored.
static End tighter(End lhs, End rhs, bool greater) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return (*lhs > *rhs) == greater ? lhs : rhs;
}

static End looser(End lhs, End rhs, bool greater) {
  return lhs && rhs ? tighter(lhs, rhs, greater) : std::nullopt;
}

static bool isAtLeast(const Interval &range, int64_t least) {
  return range.low && *range.low >= least;
}

static Interval times(const Interval &lhs, const Interval &rhs) {
  if (isAtLeast(lhs, 0) && isAtLeast(rhs, 0))
    return {times(lhs.low, rhs.low).value_or(0), times(lhs.high, rhs.high)};
  if (lhs.low && lhs.low == lhs.high) {
    End low = times(lhs.low, rhs.low), high = times(lhs.low, rhs.high);
    return *lhs.low < 0 ? Interval{high, low} : Interval{low, high};
  }
  if (!lhs.low || !lhs.high || !rhs.low || !rhs.high) {
    if (isAtLeast(rhs, 0) && lhs.high && *lhs.high <= 0)
      return {times(lhs.low, rhs.high), times(lhs.high, rhs.low)};
    return {};
  }
  Interval result = {times(lhs.low, rhs.low), times(lhs.low, rhs.low)};
  for (End corner : {times(lhs.low, rhs.high), times(lhs.high, rhs.low),
                     times(lhs.high, rhs.high)})
    result = {looser(result.low, corner, false),
              looser(result.high, corner, true)};
  return result;
}

const Facts::Variable *Facts::find(StringRef name) const {
  for (const Variable &variable : llvm::reverse(variables))
    if (variable.name == name)
      return &variable;
  return nullptr;
}

void Facts::addSize(StringRef name) {
  if (!find(name))
    variables.push_back({name.str(), std::nullopt, {0, std::nullopt}});
}

void Facts::addLoop(StringRef name, const Index &extent) {
  // The new variable hides any other of its name, and all that was said of it.
  std::erase_if(guards, [&](const Index &guard) { return guard.uses(name); });
  std::erase_if(variables, [&](auto &other) { return other.name == name; });
  for (Variable &other : variables)
    if (other.extent && other.extent->uses(name))
      other.extent.reset();
  End last = plus(range(extent).high, -1);
  if (extent.uses(name)) {
    variables.push_back({name.str(), std::nullopt, {0, last}});
    return;
  }
  assume(extent - 1);
  variables.push_back({name.str(), extent, {0, last}});
}

void Facts::assume(const Index &guard) {
  Interval known = range(guard);
  if (isAtLeast(known, 0) || llvm::is_contained(guards, guard))
    return;
  if (known.high && *known.high < 0) {
    guards.emplace_back(-1);
    return;
  }
  if (guard.terms().size() == 1) {
    const auto &[coefficient, factors] = guard.terms().front();
    const Atom &first = factors.front();
    int64_t limit =
        checked::floorDiv(guard.constantTerm(),
                          checked::mul(coefficient, coefficient < 0 ? -1 : 1));
    // The guard says `monomial >= -limit`, or `monomial <= limit`.
    if (factors.size() == 1 && first.kind() == Kind::Var) {
      if (!find(first.name()))
        variables.push_back({first.name(), std::nullopt, {}});
      Interval &range = const_cast<Variable *>(find(first.name()))->range;
      if (coefficient > 0)
        range.low = times(limit, -1);
      else
        range.high = limit;
      return;
    }
    // `x / c >= -limit` says the same as `x >= -limit * c`.
    if (factors.size() == 1 && first.kind() == Kind::Div && coefficient > 0 &&
        first.rhs().isConstant())
      if (End shift = times(limit, first.rhs().constantTerm()))
        assume(first.lhs() + *shift);
    bool arePositive =
        factors.size() > 1 && coefficient > 0 && limit < 0 &&
        llvm::all_of(
            factors,
            [&](const Atom &atom) { return isAtLeast(range(atom), 0); });
    for (const Atom &atom : arePositive ? factors : Monomial())
      assume(Index(atom) - 1);
  }
  guards.push_back(guard);
}

void Facts::assume(const Expr &condition, bool truth) {
  if (std::optional<Index> guard = asGuard(condition))
    return assume(truth ? *guard : guardLess(*guard, 0));
  if (std::optional<Scalar> constant = condition.asConstant())
    return assume((constant->toInt() != 0) == truth ? 0 : -1);
  std::optional<ScalarOp> op = condition.asOp();
  ArrayRef<Expr> operands = condition.operands();
  if (op == ScalarOp::Not)
    return assume(operands[0], !truth);
  if (op == ScalarOp::And || op == ScalarOp::Or) {
    bool isBoth = truth == (op == ScalarOp::And);
    for (size_t side = 0; side < 2; ++side) {
      auto other =
          isBoth ? std::nullopt : simplify(operands[1 - side]).asConstant();
      if (isBoth || (other && (other->toInt() != 0) != truth))
        assume(operands[side], truth);
    }
  } else if ((op == ScalarOp::Eq || op == ScalarOp::Ne) &&
             operands[0].asIndex() && operands[1].asIndex()) {
    Index gap = *operands[0].asIndex() - *operands[1].asIndex();
    for (const Index &side : {gap, -gap}) {
      if (truth == (op == ScalarOp::Eq))
        assume(side);
      else if (proves(side))
        assume(side - 1);
    }
  }
}

bool Facts::provesEqual(const Index &lhs, const Index &rhs) const {
  if (lhs == rhs)
    return true;
  Index gap = simplify(lhs - rhs);
  return proves(gap) && proves(-gap);
}

Interval Facts::range(const Atom &atom) const {
  if (atom.kind() == Kind::Data)
    return {};
  if (atom.kind() == Kind::Var) {
    const Variable *variable = find(atom.name());
    return variable ? variable->range : Interval();
  }
  Interval lhs = range(atom.lhs()), rhs = range(atom.rhs());
  if (atom.kind() == Kind::Min)
    return {looser(lhs.low, rhs.low, false),
            tighter(lhs.high, rhs.high, false)};
  if (atom.kind() == Kind::Max)
    return {tighter(lhs.low, rhs.low, true), looser(lhs.high, rhs.high, true)};
  if (!isAtLeast(rhs, 1))
    return {};
  if (atom.kind() == Kind::Mod)
    return {0, tighter(plus(rhs.high, -1),
                       isAtLeast(lhs, 0) ? lhs.high : std::nullopt, false)};
  auto quotient = [&](End end, bool isUpper) -> End {
    if (!end)
      return std::nullopt;
    End divisor = (*end >= 0) == isUpper ? rhs.low : rhs.high;
    return checked::floorDiv(*end,
                             std::max<int64_t>(1, divisor.value_or(INT64_MAX)));
  };
  return {quotient(lhs.low, false), quotient(lhs.high, true)};
}

Interval Facts::range(const Index &index) const {
  Interval total = {index.constantTerm(), index.constantTerm()};
  for (const Term &term : index.terms()) {
    Interval part = range(term.factors.front());
    for (const Atom &atom : llvm::drop_begin(term.factors))
      part = times(part, range(atom));
    part = times({term.coefficient, term.coefficient}, part);
    total = {plus(total.low, part.low), plus(total.high, part.high)};
  }
  return total;
}

std::optional<Index> Facts::bound(const Atom &atom, StringRef var,
                                  bool upper) const {
  if (atom.kind() == Kind::Var) {
    const Variable *loop = find(var);
    if (!loop || !loop->extent)
      return std::nullopt;
    return upper ? *loop->extent - 1 : 0;
  }
  if (atom.kind() == Kind::Data)
    return std::nullopt;
  // A remainder is at least zero just where its divisor is positive.
  if ((atom.kind() == Kind::Div || atom.kind() == Kind::Mod) &&
      (atom.rhs().uses(var) || !(isAtLeast(range(atom.rhs()), 1) ||
                                 proves(Index::var("any#") % atom.rhs()))))
    return std::nullopt;
  if (atom.kind() == Kind::Mod)
    return upper ? atom.rhs() - 1 : 0;
  std::optional<Index> lhs = bound(atom.lhs(), var, upper);
  std::optional<Index> rhs = bound(atom.rhs(), var, upper);
  if (lhs && rhs)
    return combine(atom.kind(), *lhs, *rhs);
  if (atom.kind() == (upper ? Kind::Min : Kind::Max))
    return lhs ? lhs : rhs;
  return std::nullopt;
}

std::optional<Index> Facts::bound(const Index &index, StringRef var,
                                  bool upper) const {
  if (!index.uses(var))
    return index;
  // Each atom that moves is bounded once, by the sign of its whole coefficient.
  std::vector<std::pair<Atom, Index>> moving;
  Index result = index.constantTerm();
  for (Term term : index.terms()) {
    auto uses = [&](const Atom &atom) { return atom.uses(var); };
    auto *found = llvm::find_if(term.factors, uses);
    if (found == term.factors.end()) {
      result = result + Index(term);
      continue;
    }
    Atom atom = *found;
    term.factors.erase(found);
    if (llvm::any_of(term.factors, uses))
      return std::nullopt;
    auto entry =
        llvm::find_if(moving, [&](auto &e) { return e.first == atom; });
    if (entry == moving.end())
      moving.emplace_back(atom, Index(term));
    else
      entry->second = entry->second + Index(term);
  }
  for (const auto &[atom, coefficient] : moving) {
    bool rises = coefficient.isConstant() ? coefficient.constantTerm() > 0
                                          : proves(coefficient);
    if (!rises && !proves(-coefficient))
      return std::nullopt;
    std::optional<Index> end = bound(atom, var, rises == upper);
    if (!end)
      return std::nullopt;
    result = result + *end * coefficient;
  }
  return result;
}

std::optional<Index> Facts::bound(const Index &index, const VarSet &vars,
                                  bool upper) const {
  std::optional<Index> result = index;
  for (const Variable &variable : llvm::reverse(variables))
    if (result && vars.contains(variable.name))
      result = bound(*result, variable.name, upper);
  return result && result->usesAny(vars) ? std::nullopt : result;
}

std::optional<Index> Facts::lowerBound(const Index &index,
                                       const VarSet &vars) const {
  return bound(index, vars, false);
}

std::optional<Index> Facts::upperBound(const Index &index,
                                       const VarSet &vars) const {
  return bound(index, vars, true);
}

/// `lhs / rhs` as a polynomial, if what is left after taking out the multiples
/// stays within one period.
static std::optional<Index> plainQuotient(const Facts &facts, const Index &lhs,
                                          const Index &rhs) {
  // The upper bound is the one that fails, and a counterexample is quick.
  auto staysWithin = [&](const Index &value) {
    return facts.provesLess(value, rhs) && facts.proves(value);
  };
  if (!rhs.isConstant()) {
    Index remainder = lhs % rhs;
    const Atom *atom = remainder.asAtom();
    if (!atom || atom->kind() != Kind::Mod)
      return exactDiv(lhs - remainder, rhs);
    for (int64_t period : {0, -1})
      if (staysWithin(atom->lhs() - rhs * period))
        return exactDiv(lhs - atom->lhs() + rhs * period, rhs);
    return std::nullopt;
  }
  int64_t divisor = rhs.constantTerm();
  Index rest = lhs;
  for (const Term &term : lhs.terms())
    if (term.coefficient % divisor == 0)
      rest = rest - Index(term);
  auto [low, high] = facts.range(rest);
  for (End end : {low, high}) {
    int64_t period = checked::floorDiv(end.value_or(0), divisor);
    if (end && staysWithin(rest - Index(period) * divisor))
      return (lhs - rest) / divisor + period;
  }
  return std::nullopt;
}

/// The proper factors of `divisor` that some term of `dividend` shares.
static std::vector<Index> sharedFactors(const Index &dividend,
                                        const Index &divisor) {
  std::vector<Index> result;
  if (divisor.terms().size() + (divisor.constantTerm() != 0) != 1)
    return result;
  Term whole = divisor.isConstant() ? Term{divisor.constantTerm(), {}}
                                    : divisor.terms().front();
  for (const Term &term : dividend.terms()) {
    Term common{std::gcd(term.coefficient, whole.coefficient), {}};
    std::ranges::set_intersection(term.factors, whole.factors,
                                  std::back_inserter(common.factors));
    Index factor(std::move(common));
    if (factor != 1 && factor != divisor && !llvm::is_contained(result, factor))
      result.push_back(factor);
  }
  return result;
}

Index Facts::simplifyDivision(Kind kind, const Index &lhs,
                              const Index &rhs) const {
  if (rhs.isConstant() && (lhs.isConstant() || rhs.constantTerm() <= 1))
    return combine(kind, lhs, rhs);
  if (std::optional<Index> quotient = plainQuotient(*this, lhs, rhs))
    return kind == Kind::Div ? *quotient : lhs - *quotient * rhs;
  // The digits below a factor of the divisor cannot carry into the quotient.
  for (const Index &factor : sharedFactors(lhs, rhs)) {
    std::optional<Index> upper = plainQuotient(*this, lhs, factor);
    if (!upper || !proves(factor - 1))
      continue;
    Index result = simplifyDivision(kind, *upper, *exactDiv(rhs, factor));
    return kind == Kind::Div ? result : (result - *upper) * factor + lhs;
  }
  return combine(kind, lhs, rhs);
}

Index Facts::simplify(const Index &index) const {
  // Sizes make for slow proofs. Without the loops that take no part in an atom,
  // those are the same proofs throughout a nest.
  auto withoutIdleLoops = [&](const Atom &atom) -> std::optional<Facts> {
    VarSet idle;
    bool usesSize = false;
    for (const Variable &variable : llvm::reverse(variables)) {
      auto isBoundedBy = [&](const Variable &inner) {
        return inner.extent && inner.extent->uses(variable.name) &&
               !idle.contains(inner.name);
      };
      if (!variable.extent)
        usesSize |= atom.uses(variable.name);
      else if (!atom.uses(variable.name) &&
               llvm::none_of(variables, isBoundedBy))
        idle.insert(variable.name);
    }
    if (!usesSize || idle.empty())
      return std::nullopt;
    Facts fewer = *this;
    std::erase_if(fewer.variables,
                  [&](auto &variable) { return idle.contains(variable.name); });
    std::erase_if(fewer.guards,
                  [&](auto &guard) { return guard.usesAny(idle); });
    return fewer;
  };
  // Inside a loop, what holds outside it of an index of sizes alone.
  auto withoutLoops = [&](const Index &part) -> std::optional<Facts> {
    if (part.dependsOnData() || llvm::none_of(variables, [](auto &any) {
          return any.extent.has_value();
        }))
      return std::nullopt;
    Facts sizes;
    for (const std::string &name : part.vars()) {
      const Variable *variable = find(name);
      if (!variable || variable->extent || !isAtLeast(variable->range, 0))
        return std::nullopt;
      sizes.addSize(name);
    }
    return sizes;
  };
  return index.mapAtoms([&](const Atom &atom) {
    if (atom.kind() == Kind::Var) {
      auto [low, high] = range(atom);
      return low && low == high ? Index(*low) : Index(atom);
    }
    if (atom.kind() == Kind::Data)
      return toIndex(simplify(atom.data()));
    if (isBalancedStep(atom))
      return Index(atom);
    // That a loop runs says much about sizes. Were they respelled inside it,
    // they would no longer match the extents and shapes outside.
    if (std::optional<Facts> sizes = withoutLoops(Index(atom))) {
      // Each access repeats the same few.
      constexpr size_t maxKnown = 1 << 10;
      static thread_local std::map<Atom, Index> known;
      if (known.size() >= maxKnown)
        known.clear();
      auto found = known.find(atom);
      if (found != known.end())
        return found->second;
      Index simple = sizes->simplify(Index(atom));
      return known[atom] = simple;
    }
    if (std::optional<Facts> fewer = withoutIdleLoops(atom))
      return fewer->simplify(Index(atom));
    Index lhs = simplify(atom.lhs()), rhs = simplify(atom.rhs());
    if (atom.kind() == Kind::Div || atom.kind() == Kind::Mod)
      return simplifyDivision(atom.kind(), lhs, rhs);
    if (proves(rhs - lhs))
      return atom.kind() == Kind::Min ? lhs : rhs;
    if (proves(lhs - rhs))
      return atom.kind() == Kind::Min ? rhs : lhs;
    return combine(atom.kind(), lhs, rhs);
  });
}

static std::optional<bool> decide(const Facts &facts, const Expr &condition) {
  if (std::optional<Index> guard = asGuard(condition)) {
    if (facts.proves(*guard))
      return true;
    return facts.provesLess(*guard, 0) ? std::optional(false) : std::nullopt;
  }
  std::optional<ScalarOp> op = condition.asOp();
  ArrayRef<Expr> operands = condition.operands();
  if ((op != ScalarOp::Eq && op != ScalarOp::Ne) || !operands[0].asIndex() ||
      !operands[1].asIndex())
    return std::nullopt;
  Index gap = *operands[0].asIndex() - *operands[1].asIndex();
  if (facts.proves(gap - 1) || facts.provesLess(gap, 0))
    return op == ScalarOp::Ne;
  if (facts.proves(gap) && facts.proves(-gap))
    return op == ScalarOp::Eq;
  return std::nullopt;
}

namespace {

/// Visits a shared subexpression once, and a `select`'s dead operand never.
class Simplifier {
public:
  explicit Simplifier(const Facts &facts) : facts(facts) {}

  Expr operator()(const Expr &expr) {
    if (expr.operands().empty())
      return expr.mapIndices(
          [&](auto &index) { return facts.simplify(index); });
    if (auto found = done.find(expr); found != done.end())
      return found->second;
    Expr result = simplifyOperation(expr);
    done.emplace(expr, result);
    return result;
  }

private:
  Expr simplifyOperation(const Expr &expr) {
    std::vector<Expr> operands;
    for (const Expr &operand : expr.operands()) {
      operands.push_back((*this)(operand));
      if (expr.asOp() == ScalarOp::Select && operands.size() == 1)
        if (std::optional<Scalar> choice = operands[0].asConstant())
          return (*this)(expr.operands()[choice->toInt() != 0 ? 1 : 2]);
    }
    Expr result = expr.withOperands(std::move(operands));
    if (result.dtype() == DType::Bool)
      if (std::optional<bool> truth = decide(facts, result))
        return Expr::constant(DType::Bool, *truth);
    return result;
  }

  const Facts &facts;
  std::unordered_map<Expr, Expr> done;
};

} // namespace

Expr Facts::simplify(const Expr &expr) const { return Simplifier(*this)(expr); }

} // namespace plait
