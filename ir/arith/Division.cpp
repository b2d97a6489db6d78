// The normal forms of quotients, remainders, minima and maxima.

#include "ir/arith/Division.h"

#include "ir/arith/AtomNode.h"
#include "ir/arith/Checked.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace plait {

using Kind = Atom::Kind;

namespace {

/// A dividend as `quotient * divisor + rest`.
struct Parts {
  Index quotient, rest;
};

} // namespace

static std::optional<Term> divideTerm(const Term &lhs, const Term &rhs) {
  if (checked::floorMod(lhs.coefficient, rhs.coefficient) != 0 ||
      !std::ranges::includes(lhs.factors, rhs.factors))
    return std::nullopt;
  Term result{checked::floorDiv(lhs.coefficient, rhs.coefficient), {}};
  std::ranges::set_difference(lhs.factors, rhs.factors,
                              std::back_inserter(result.factors));
  return result;
}

/// Takes out the terms that are multiples, and leaves a constant from 0 to
/// below the divisor.
static Parts divideByConstant(const Index &lhs, int64_t divisor) {
  Index quotient = checked::floorDiv(lhs.constantTerm(), divisor);
  for (const Term &term : lhs.terms())
    if (std::optional<Term> part = divideTerm(term, {divisor, {}}))
      quotient = quotient + Index(std::move(*part));
  return {quotient, lhs - quotient * divisor};
}

const Term &leadingTerm(const Index &index) {
  return *llvm::max_element(index.terms(), [](const Term &a, const Term &b) {
    return a.factors.size() != b.factors.size()
               ? a.factors.size() < b.factors.size()
               : a.factors < b.factors;
  });
}

static Parts longDivision(const Index &lhs, const Index &rhs) {
  const Term &leading = leadingTerm(rhs);
  Parts parts{0, lhs};
  for (size_t left = 4 * lhs.terms().size(); left > 0; --left) {
    std::optional<Term> step;
    for (const Term &term : parts.rest.terms())
      if (!step)
        step = divideTerm(term, leading);
    if (!step)
      break;
    parts = {parts.quotient + Index(*step), parts.rest - Index(*step) * rhs};
  }
  return parts;
}

Index polynomialQuotient(const Index &lhs, const Index &rhs) {
  return longDivision(lhs, rhs).quotient;
}

/// Divides only if that leaves fewer terms.
static Parts divideBySum(const Index &lhs, const Index &rhs) {
  Parts parts = longDivision(lhs, rhs);
  if (parts.rest.terms().size() < lhs.terms().size())
    return parts;
  return {0, lhs};
}

std::optional<Index> exactDiv(const Index &lhs, const Index &rhs) {
  if (rhs == 0)
    return std::nullopt;
  Parts parts = rhs.isConstant() ? divideByConstant(lhs, rhs.constantTerm())
                                 : divideBySum(lhs, rhs);
  return parts.rest == 0 ? std::optional(parts.quotient) : std::nullopt;
}

static int64_t commonFactor(const Index &index, int64_t divisor) {
  for (const Term &term : index.terms())
    divisor = std::gcd(divisor, term.coefficient % divisor);
  return divisor;
}

/// The atom of that kind with a constant divisor, if `index` is one.
static const Atom *byConstant(const Index &index, Kind kind) {
  const Atom *atom = index.asAtom();
  return atom && atom->kind() == kind && atom->rhs().isConstant() ? atom
                                                                  : nullptr;
}

static Index quotientByConstant(const Index &lhs, int64_t divisor) {
  auto [quotient, rest] = divideByConstant(lhs, divisor);
  if (rest.isConstant())
    return quotient;
  // A size that is rounded up stays a positive factor in products.
  if (llvm::all_of(rest.terms(), [](auto &t) { return t.coefficient < 0; }))
    return quotient - ceilDiv(-rest, divisor);
  if (int64_t common = commonFactor(rest, divisor); common > 1)
    return quotient + rest / common / (divisor / common);
  Index variable = rest - rest.constantTerm();
  if (const Atom *inner = byConstant(variable, Kind::Div))
    return quotient + (inner->lhs() + inner->rhs() * rest.constantTerm()) /
                          (inner->rhs() * divisor);
  if (const Atom *inner = byConstant(rest, Kind::Mod))
    if (std::optional<Index> ratio = exactDiv(inner->rhs(), divisor))
      return quotient + inner->lhs() / divisor % *ratio;
  return quotient + makeAtom(Kind::Div, rest, divisor);
}

static Index remainderByConstant(const Index &lhs, int64_t divisor) {
  Index rest = divideByConstant(lhs, divisor).rest;
  if (rest.isConstant())
    return rest;
  if (int64_t common = commonFactor(rest, divisor); common > 1)
    return rest / common % (divisor / common) * common +
           rest.constantTerm() % common;
  if (const Atom *inner = byConstant(rest, Kind::Mod))
    if (exactDiv(inner->rhs(), divisor))
      return inner->lhs() % divisor;
  return makeAtom(Kind::Mod, rest, divisor);
}

Index operator/(const Index &lhs, const Index &rhs) {
  if (std::optional<int64_t> divisor = rhs.asConstant()) {
    if (lhs.isConstant())
      return checked::floorDiv(lhs.constantTerm(), *divisor);
    if (*divisor == 0 || *divisor == 1)
      return lhs * rhs;
    return *divisor < 0 ? -lhs / -rhs : quotientByConstant(lhs, *divisor);
  }
  auto [quotient, rest] = divideBySum(lhs, rhs);
  if (rest == 0 || rest == -1)
    return quotient + rest;
  return quotient + makeAtom(Kind::Div, rest, rhs);
}

Index operator%(const Index &lhs, const Index &rhs) {
  if (std::optional<int64_t> divisor = rhs.asConstant()) {
    if (lhs.isConstant() || *divisor == 0 || *divisor == 1)
      return checked::floorMod(lhs.constantTerm(), *divisor);
    return *divisor < 0 ? -(-lhs % -rhs) : remainderByConstant(lhs, *divisor);
  }
  Index rest = divideBySum(lhs, rhs).rest;
  if (rest == 0 || rest == -1)
    return rest == 0 ? rest : rhs - 1;
  const Atom *inner = rest.asAtom();
  if (inner && inner->kind() == Kind::Mod && inner->rhs() == rhs)
    return rest;
  return makeAtom(Kind::Mod, rest, rhs);
}

static bool differByConstant(const Index &lhs, const Index &rhs) {
  return lhs.terms() == rhs.terms();
}

static Index extremum(Kind kind, const Index &lhs, const Index &rhs) {
  if (differByConstant(lhs, rhs))
    return (lhs.constantTerm() < rhs.constantTerm()) == (kind == Kind::Min)
               ? lhs
               : rhs;
  for (auto [one, other] : {std::pair(&lhs, &rhs), std::pair(&rhs, &lhs)}) {
    const Atom *inner = one->asAtom();
    if (!inner || inner->kind() != kind)
      continue;
    if (differByConstant(inner->lhs(), *other))
      return extremum(kind, extremum(kind, inner->lhs(), *other), inner->rhs());
    if (differByConstant(inner->rhs(), *other))
      return extremum(kind, inner->lhs(), extremum(kind, inner->rhs(), *other));
  }
  return std::is_lt(lhs.compare(rhs)) ? makeAtom(kind, lhs, rhs)
                                      : makeAtom(kind, rhs, lhs);
}

Index min(const Index &lhs, const Index &rhs) {
  return extremum(Kind::Min, lhs, rhs);
}

Index max(const Index &lhs, const Index &rhs) {
  return extremum(Kind::Max, lhs, rhs);
}

Index ceilDiv(const Index &lhs, const Index &rhs) {
  return (lhs + rhs - 1) / rhs;
}

Index combine(Kind kind, const Index &lhs, const Index &rhs) {
  if (kind == Kind::Div)
    return lhs / rhs;
  return kind == Kind::Mod ? lhs % rhs : extremum(kind, lhs, rhs);
}

Index flatten(ArrayRef<Index> indices, ArrayRef<Index> shape) {
  Index position;
  for (auto [index, extent] : llvm::zip_equal(indices, shape))
    position = position * extent + index;
  return position;
}

std::vector<Index> unflatten(const Index &position, ArrayRef<Index> shape) {
  std::vector<Index> indices(shape.size());
  // Leading dimensions of 1 would only wrap the first real one in a remainder.
  size_t first = 0;
  while (first + 1 < shape.size() && shape[first] == 1)
    ++first;
  Index rest = position;
  for (size_t dim = shape.size(); dim-- > first;) {
    indices[dim] = dim == first ? rest : rest % shape[dim];
    rest = rest / shape[dim];
  }
  return indices;
}

bool isBalancedStep(const Atom &atom) {
  auto boundedBy = [](const Atom *outer, Atom::Kind kind) -> const Index * {
    if (!outer || outer->kind() != kind)
      return nullptr;
    return outer->rhs().isConstant() ? &outer->lhs() : nullptr;
  };
  const Index *raised = boundedBy(&atom, Atom::Kind::Min);
  const Index *step =
      raised ? boundedBy(raised->asAtom(), Atom::Kind::Max) : nullptr;
  bool divides = false;
  if (step)
    step->forEachAtom([&](const Atom &part) {
      divides |= part.kind() == Atom::Kind::Div && !part.rhs().isConstant();
    });
  return divides;
}

} // namespace plait
