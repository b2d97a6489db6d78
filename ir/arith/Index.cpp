// Atoms, and the normal form of sums and products.

#include "ir/arith/AtomNode.h"
#include "ir/arith/Checked.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

using Kind = Atom::Kind;

/// A product of sums can grow exponentially, so its size is limited.
constexpr size_t maxTerms = 1 << 12;

struct Index::Sum {
  std::vector<Term> terms;
  IndexSummary summary;
};

static size_t mix(size_t seed, size_t value) {
  seed = (seed ^ value) * 0x9E3779B97F4A7C15U;
  return seed ^ (seed >> 29);
}

static size_t hashOf(StringRef name) {
  size_t hash = name.size();
  for (char letter : name)
    hash = mix(hash, static_cast<unsigned char>(letter));
  return hash;
}

static uint64_t bitOf(StringRef var) { return uint64_t(1) << hashOf(var) % 64; }

void IndexSummary::include(const IndexSummary &part) {
  hash = mix(hash, part.hash);
  varBits |= part.varBits;
  dependsOnData |= part.dependsOnData;
  hasRemainder |= part.hasRemainder;
}

Kind Atom::kind() const { return node->kind; }
const std::string &Atom::name() const { return node->name; }
const Index &Atom::lhs() const { return node->lhs; }
const Index &Atom::rhs() const { return node->rhs; }
const Expr &Atom::data() const { return *node->data; }
size_t Atom::hash() const { return node->summary.hash; }

bool Atom::uses(StringRef var) const {
  if (kind() == Kind::Var)
    return name() == var;
  if (kind() == Kind::Data)
    return data().uses(var);
  return lhs().uses(var) || rhs().uses(var);
}

bool Atom::operator==(const Atom &other) const {
  return node == other.node ||
         (hash() == other.hash() && std::is_eq(*this <=> other));
}

std::strong_ordering Atom::operator<=>(const Atom &other) const {
  if (node == other.node)
    return std::strong_ordering::equal;
  if (kind() != other.kind())
    return kind() <=> other.kind();
  if (kind() == Kind::Var)
    return name() <=> other.name();
  if (kind() == Kind::Data)
    return data() == other.data() ? std::strong_ordering::equal
                                  : data().str() <=> other.data().str();
  std::strong_ordering order = lhs().compare(other.lhs());
  return std::is_neq(order) ? order : rhs().compare(other.rhs());
}

static std::strong_ordering compareMonomials(const Monomial &lhs,
                                             const Monomial &rhs) {
  return std::lexicographical_compare_three_way(lhs.begin(), lhs.end(),
                                                rhs.begin(), rhs.end());
}

static bool precedes(const Term &lhs, const Term &rhs) {
  return std::is_lt(compareMonomials(lhs.factors, rhs.factors));
}

Index::Index(const Atom &atom) : Index(Term{1, {atom}}) {}

Index::Index(Term term) {
  if (term.factors.empty() || term.coefficient == 0) {
    offset = term.coefficient;
    return;
  }
  llvm::sort(term.factors);
  *this = fromTerms({std::move(term)}, 0);
}

Index Index::var(StringRef name) {
  return Index(Atom(std::make_shared<const AtomNode>(
      AtomNode{.kind = Kind::Var,
               .name = name.str(),
               .summary = {hashOf(name), bitOf(name)}})));
}

Index Index::data(const Expr &value) {
  return Index(Atom(std::make_shared<const AtomNode>(
      AtomNode{.kind = Kind::Data,
               .data = value,
               .summary = {value.hash(), ~uint64_t(0), true}})));
}

Index makeAtom(Kind kind, const Index &lhs, const Index &rhs) {
  AtomNode node{.kind = kind, .lhs = lhs, .rhs = rhs};
  if (kind == Kind::Mod)
    node.quotient = lhs / rhs;
  node.summary = {mix(mix(static_cast<size_t>(kind), lhs.hash()), rhs.hash()),
                  0, lhs.dependsOnData() || rhs.dependsOnData(),
                  kind == Kind::Mod};
  for (const Index *operand : {&lhs, &rhs})
    operand->forEachAtom([&](const Atom &atom) {
      if (atom.kind() == Kind::Var)
        node.summary.varBits |= bitOf(atom.name());
    });
  if (node.summary.dependsOnData)
    node.summary.varBits = ~uint64_t(0);
  return Index(Atom(std::make_shared<const AtomNode>(std::move(node))));
}

static Term without(Term term, size_t factor) {
  term.factors.erase(term.factors.begin() + factor);
  return term;
}

/// The term of `sum` that `x % b * scale` joins with: `x / b * b * scale`, to
/// give `x * scale`, or `x / b % m * b * scale`, to give `x % (b * m) * scale`.
/// The result is the pair's two parts, and what they amount to.
static std::optional<std::pair<Index, Index>>
findUpperDigit(ArrayRef<Term> sum, const AtomNode &remainder,
               const Term &scale) {
  auto holds = [&](const Index &part) {
    return !part.isConstant() && llvm::all_of(part.terms(), [&](auto &term) {
      return llvm::is_contained(sum, term);
    });
  };
  if (remainder.quotient.terms().size() != 1)
    return std::nullopt;
  Index weight = Index(scale) * remainder.rhs;
  if (Index upper = remainder.quotient * weight; holds(upper))
    return {{upper, remainder.lhs * Index(scale)}};
  if (!remainder.rhs.isConstant())
    return std::nullopt;
  for (const Term &term : sum)
    for (const Atom &atom : term.factors)
      if (atom.kind() == Kind::Mod && atom.rhs().isConstant() &&
          atom.lhs() == remainder.quotient && holds(Index(atom) * weight))
        return {{Index(atom) * weight,
                 remainder.lhs % (remainder.rhs * atom.rhs()) * Index(scale)}};
  return std::nullopt;
}

/// The terms must be sorted, distinct and not zero.
Index Index::fromTerms(std::vector<Term> terms, int64_t offset) {
  Index result(offset);
  if (terms.empty())
    return result;
  IndexSummary summary;
  for (const Term &term : terms) {
    summary.hash = mix(summary.hash, term.coefficient);
    for (const Atom &atom : term.factors)
      summary.include(atom.node->summary);
  }
  if (summary.hasRemainder && terms.size() > 1) {
    for (size_t low = 0; low < terms.size(); ++low) {
      for (auto [factor, atom] : llvm::enumerate(terms[low].factors)) {
        if (atom.kind() != Kind::Mod)
          continue;
        auto pair =
            findUpperDigit(terms, *atom.node, without(terms[low], factor));
        if (!pair)
          continue;
        terms.erase(terms.begin() + low);
        std::erase_if(terms, [&](const Term &term) {
          return llvm::is_contained(pair->first.terms(), term);
        });
        return fromTerms(std::move(terms), offset) +
               (pair->second - pair->first.constantTerm());
      }
    }
  }
  result.sum = std::make_shared<const Sum>(Sum{std::move(terms), summary});
  return result;
}

Index operator+(const Index &lhs, const Index &rhs) {
  int64_t offset = checked::add(lhs.offset, rhs.offset);
  if (lhs.isConstant() || rhs.isConstant()) {
    Index result = lhs.isConstant() ? rhs : lhs;
    result.offset = offset;
    return result;
  }
  ArrayRef<Term> left = lhs.terms(), right = rhs.terms();
  std::vector<Term> terms;
  terms.reserve(left.size() + right.size());
  while (!left.empty() && !right.empty()) {
    auto order = compareMonomials(left[0].factors, right[0].factors);
    if (std::is_neq(order)) {
      terms.push_back((std::is_lt(order) ? left : right).consume_front());
      continue;
    }
    const Term &term = left.consume_front();
    if (int64_t total =
            checked::add(term.coefficient, right.consume_front().coefficient))
      terms.push_back({total, term.factors});
  }
  llvm::append_range(terms, left.empty() ? right : left);
  return Index::fromTerms(std::move(terms), offset);
}

Index operator*(const Index &lhs, const Index &rhs) {
  if (lhs.isConstant() && !rhs.isConstant())
    return rhs * lhs;
  if (rhs.isConstant() && (rhs.offset == 0 || rhs.offset == 1))
    return rhs.offset == 0 ? rhs : lhs;
  if (lhs.terms().size() * rhs.terms().size() > maxTerms)
    unsupported({}, "an index expression has more than {0} terms", maxTerms);

  std::vector<Term> terms;
  auto addScaled = [&](ArrayRef<Term> part, int64_t scale) {
    for (const Term &term : scale == 0 ? ArrayRef<Term>() : part)
      terms.push_back({checked::mul(term.coefficient, scale), term.factors});
  };
  addScaled(lhs.terms(), rhs.offset);
  if (!rhs.isConstant()) {
    addScaled(rhs.terms(), lhs.offset);
    for (const Term &left : lhs.terms()) {
      for (const Term &right : rhs.terms()) {
        Term &term = terms.emplace_back(
            Term{checked::mul(left.coefficient, right.coefficient), {}});
        std::ranges::merge(left.factors, right.factors,
                           std::back_inserter(term.factors));
      }
    }
    llvm::sort(terms, precedes);
    for (size_t i = 1; i < terms.size(); ++i)
      if (terms[i].factors == terms[i - 1].factors)
        terms[i].coefficient = checked::add(
            terms[i].coefficient, std::exchange(terms[i - 1].coefficient, 0));
    std::erase_if(terms, [](auto &term) { return term.coefficient == 0; });
  }
  return Index::fromTerms(std::move(terms),
                          checked::mul(lhs.offset, rhs.offset));
}

Index operator-(const Index &value) { return value * -1; }
Index operator-(const Index &lhs, const Index &rhs) { return lhs + -rhs; }

Index product(ArrayRef<Index> factors) {
  Index result = 1;
  for (const Index &factor : factors)
    result = result * factor;
  return result;
}

ArrayRef<Term> Index::terms() const {
  return sum ? ArrayRef<Term>(sum->terms) : ArrayRef<Term>();
}

std::optional<int64_t> Index::asConstant() const {
  return sum ? std::nullopt : std::optional(offset);
}

const Atom *Index::asAtom() const {
  if (offset != 0 || terms().size() != 1)
    return nullptr;
  const Term &term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? &term.factors[0]
                                                           : nullptr;
}

const std::string *Index::asVar() const {
  const Atom *atom = asAtom();
  return atom && atom->kind() == Kind::Var ? &atom->name() : nullptr;
}

static bool termUses(const Term &term, StringRef var) {
  return llvm::any_of(term.factors, [&](auto &atom) { return atom.uses(var); });
}

bool Index::uses(StringRef var) const {
  return sum && (sum->summary.varBits & bitOf(var)) &&
         llvm::any_of(terms(), [&](auto &term) { return termUses(term, var); });
}

bool Index::usesAny(const VarSet &vars) const {
  return sum && llvm::any_of(vars, [&](auto &var) { return uses(var); });
}

bool Index::dependsOnData() const { return sum && sum->summary.dependsOnData; }

void Index::collectVars(VarSet &vars) const {
  forEachAtom([&](const Atom &atom) {
    if (atom.kind() == Kind::Var)
      vars.insert(atom.name());
    else if (atom.kind() == Kind::Data)
      atom.data().collectVars(vars);
  });
}

VarSet Index::vars() const {
  VarSet result;
  collectVars(result);
  return result;
}

void Index::forEachAtom(function_ref<void(const Atom &)> visit) const {
  for (const Term &term : terms()) {
    for (const Atom &atom : term.factors) {
      atom.lhs().forEachAtom(visit);
      atom.rhs().forEachAtom(visit);
      visit(atom);
    }
  }
}

std::optional<Index> Index::coefficientOf(StringRef var) const {
  Index result;
  for (const Term &term : terms()) {
    for (auto [factor, atom] : llvm::enumerate(term.factors)) {
      if (!atom.uses(var))
        continue;
      Term rest = without(term, factor);
      if (atom.kind() != Kind::Var || termUses(rest, var))
        return std::nullopt;
      result = result + Index(std::move(rest));
    }
  }
  return result;
}

Index Index::partUsing(const VarSet &vars) const {
  std::vector<Term> part;
  for (const Term &term : terms())
    if (llvm::any_of(vars, [&](auto &var) { return termUses(term, var); }))
      part.push_back(term);
  return fromTerms(std::move(part), 0);
}

Index Index::substitute(const Substitution &values) const {
  if (!sum || values.empty())
    return *this;
  return mapAtoms([&](const Atom &atom) {
    if (atom.kind() == Kind::Var) {
      auto found = values.find(atom.name());
      return found == values.end() ? Index(atom) : found->second;
    }
    if (atom.kind() == Kind::Data)
      return toIndex(atom.data().substitute(values));
    Index lhs = atom.lhs().substitute(values);
    Index rhs = atom.rhs().substitute(values);
    return lhs == atom.lhs() && rhs == atom.rhs()
               ? Index(atom)
               : combine(atom.kind(), lhs, rhs);
  });
}

Index Index::mapAtoms(function_ref<Index(const Atom &)> replace) const {
  std::vector<Term> kept;
  Index changed;
  for (const Term &term : terms()) {
    llvm::SmallVector<Index, 2> factors;
    bool isSame = true;
    for (const Atom &atom : term.factors) {
      const Atom *same = factors.emplace_back(replace(atom)).asAtom();
      isSame &= same && *same == atom;
    }
    if (isSame)
      kept.push_back(term);
    else
      changed = changed + product(factors) * term.coefficient;
  }
  if (kept.size() == terms().size())
    return *this;
  return fromTerms(std::move(kept), offset) + changed;
}

/// The same as `combine`, with short cuts for what proofs meet at every point.
static int64_t combineNumbers(Atom::Kind kind, int64_t lhs, int64_t rhs) {
  if (kind == Atom::Kind::Min)
    return std::min(lhs, rhs);
  if (kind == Atom::Kind::Max)
    return std::max(lhs, rhs);
  if (lhs >= 0 && rhs > 0)
    return kind == Atom::Kind::Div ? lhs / rhs : lhs % rhs;
  return combine(kind, lhs, rhs).constantTerm();
}

int64_t Index::evaluate(function_ref<int64_t(const Atom &)> leaf) const {
  int64_t total = offset;
  for (const Term &term : terms()) {
    int64_t value = term.coefficient;
    for (const Atom &atom : term.factors) {
      bool isLeaf = atom.kind() == Kind::Var || atom.kind() == Kind::Data;
      value = checked::mul(
          value, isLeaf ? leaf(atom)
                        : combineNumbers(atom.kind(), atom.lhs().evaluate(leaf),
                                         atom.rhs().evaluate(leaf)));
    }
    total = checked::add(total, value);
  }
  return total;
}

size_t Index::hash() const { return mix(sum ? sum->summary.hash : 1, offset); }

bool Index::operator==(const Index &other) const {
  return offset == other.offset &&
         (sum == other.sum ||
          (sum && other.sum && sum->summary.hash == other.sum->summary.hash &&
           sum->terms == other.sum->terms));
}

std::strong_ordering Index::compare(const Index &other) const {
  // Constants come last, so that `min(n, 4)` keeps that order.
  if (isConstant() != other.isConstant())
    return isConstant() <=> other.isConstant();
  ArrayRef<Term> mine = terms(), theirs = other.terms();
  std::strong_ordering order = std::lexicographical_compare_three_way(
      mine.begin(), mine.end(), theirs.begin(), theirs.end(),
      [](const Term &lhs, const Term &rhs) {
        auto byFactors = compareMonomials(lhs.factors, rhs.factors);
        return std::is_neq(byFactors) ? byFactors
                                      : lhs.coefficient <=> rhs.coefficient;
      });
  return std::is_neq(order) ? order : offset <=> other.offset;
}

} // namespace plait
