#include "ir/scalar/Expr.h"
#include "ir/support/Names.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait {

using Kind = Atom::Kind;

/// The least integer has no positive counterpart, so it keeps its sign.
static int64_t magnitude(int64_t value) {
  return value == INT64_MIN ? value : std::abs(value);
}

static bool isDivision(const Atom &atom) {
  return atom.kind() == Kind::Div || atom.kind() == Kind::Mod;
}

static std::string strOf(const Atom &atom) {
  if (atom.kind() == Kind::Var)
    return spelled(atom.name());
  if (atom.kind() == Kind::Data)
    return format(atom.data().asOp() ? "({0})" : "{0}", atom.data().str());
  if (!isDivision(atom))
    return format("{0}({1}, {2})", atom.kind() == Kind::Min ? "min" : "max",
                  atom.lhs(), atom.rhs());
  auto operand = [](const Index &index, bool isLeft) {
    const Atom *only = index.asAtom();
    bool isBare = only ? isLeft || !isDivision(*only)
                       : index.isConstant() && index.constantTerm() >= 0;
    return format(isBare ? "{0}" : "({0})", index);
  };
  return format("{0} {1} {2}", operand(atom.lhs(), true),
                atom.kind() == Kind::Div ? "/" : "%",
                operand(atom.rhs(), false));
}

/// The term without its sign. A division needs parentheses after any operator.
static std::string strOf(const Term &term, bool followsMinus) {
  llvm::SmallVector<std::string, 4> parts;
  Monomial factors = term.factors;
  llvm::sort(factors, [](const Atom &a, const Atom &b) {
    return isDivision(a) != isDivision(b) ? isDivision(a) : a < b;
  });
  for (const Atom &atom : factors) {
    bool isEnclosed = isDivision(atom) && (followsMinus || !parts.empty());
    parts.push_back(format(isEnclosed ? "({0})" : "{0}", strOf(atom)));
  }
  if (parts.empty() || magnitude(term.coefficient) != 1)
    parts.push_back(std::to_string(magnitude(term.coefficient)));
  return llvm::join(parts, " * ");
}

std::string Index::str() const {
  if (isConstant())
    return std::to_string(offset);
  std::vector<Term> ordered = terms().vec();
  auto weight = [](const Term &term) {
    return std::pair(term.factors.size(), magnitude(term.coefficient));
  };
  llvm::sort(ordered, [&](const Term &a, const Term &b) {
    return weight(a) != weight(b) ? weight(a) > weight(b)
                                  : a.factors < b.factors;
  });
  if (offset != 0)
    ordered.push_back({offset, {}});
  auto positive =
      llvm::find_if(ordered, [](auto &term) { return term.coefficient > 0; });
  if (positive != ordered.end())
    std::rotate(ordered.begin(), positive, positive + 1);

  std::string text;
  for (const Term &term : ordered) {
    bool isFirst = text.empty(),
         isNegative = term.coefficient != magnitude(term.coefficient);
    if (isFirst)
      text = isNegative ? "-" : "";
    else
      text += isNegative ? " - " : " + ";
    text += strOf(term, isFirst && isNegative);
  }
  return text;
}

std::pair<Index, Index> guardSides(const Index &guard) {
  Index lhs;
  for (const Term &term : guard.terms())
    if (term.coefficient < 0)
      lhs = lhs - Index(term);
  Index rhs = guard + lhs + 1;
  if (!rhs.isConstant() && (lhs.isConstant() || rhs.constantTerm() < 0))
    return {lhs - rhs.constantTerm(), rhs - rhs.constantTerm()};
  return {lhs, rhs};
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Index &index) {
  return os << index.str();
}

std::string str(ArrayRef<Index> indices) {
  std::vector<std::string> texts;
  for (const Index &index : indices)
    texts.push_back(index.str());
  return "[" + llvm::join(texts, ", ") + "]";
}

} // namespace plait
