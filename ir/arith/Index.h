#pragma once

#include "ir/support/Error.h"

#include "llvm/ADT/SmallVector.h"

#include <map>
#include <optional>
#include <set>

namespace plait {

class Expr;
class Index;
struct AtomNode;

/// Replacements for variables, all applied at once.
using Substitution = std::map<std::string, Index, std::less<>>;
using VarSet = std::set<std::string, std::less<>>;

/// A factor that sums and products cannot take apart.
class Atom {
public:
  /// `Data` is a value that only the running program knows, such as a load.
  enum class Kind : uint8_t { Var, Div, Mod, Min, Max, Data };

  explicit Atom(std::shared_ptr<const AtomNode> node) : node(std::move(node)) {}

  Kind kind() const;
  const std::string &name() const;
  const Index &lhs() const;
  const Index &rhs() const;
  const Expr &data() const;

  bool uses(StringRef var) const;
  size_t hash() const;
  bool operator==(const Atom &other) const;
  std::strong_ordering operator<=>(const Atom &other) const;

private:
  friend class Index;
  std::shared_ptr<const AtomNode> node;
};

/// A sorted product of atoms.
using Monomial = llvm::SmallVector<Atom, 2>;

struct Term {
  int64_t coefficient;
  Monomial factors;
  bool operator==(const Term &) const = default;
};

/// An immutable int64 expression, always in normal form: a constant plus a
/// sorted sum of terms. Variables are identified by name, so equal expressions
/// are equal wherever they were built. Division rounds down and expects a
/// positive divisor. Arithmetic that overflows throws `Error`.
class Index {
public:
  Index(int64_t value = 0) : offset(value) {}
  explicit Index(const Atom &atom);
  explicit Index(Term term);
  static Index var(StringRef name);
  /// An opaque `Data` atom. Prefer `toIndex`, which looks into the expression.
  static Index data(const Expr &value);

  ArrayRef<Term> terms() const;
  int64_t constantTerm() const { return offset; }

  bool isConstant() const { return !sum; }
  std::optional<int64_t> asConstant() const;
  /// The atom or variable that this expression consists of, or null.
  const Atom *asAtom() const;
  const std::string *asVar() const;

  bool uses(StringRef var) const;
  bool usesAny(const VarSet &vars) const;
  bool dependsOnData() const;
  void collectVars(VarSet &vars) const;
  VarSet vars() const;
  /// Visits every atom, operands before the atoms that hold them.
  void forEachAtom(function_ref<void(const Atom &)> visit) const;

  /// The `c` for which this is `c * var + rest`, where neither uses `var`.
  std::optional<Index> coefficientOf(StringRef var) const;
  /// The sum of the terms that use one of `vars`.
  Index partUsing(const VarSet &vars) const;

  Index substitute(const Substitution &values) const;
  /// Rebuilds the sum with `replace(atom)` for each atom of its terms.
  Index mapAtoms(function_ref<Index(const Atom &)> replace) const;
  /// The value, given that of each `Var` and `Data` atom.
  int64_t evaluate(function_ref<int64_t(const Atom &)> leaf) const;

  size_t hash() const;
  bool operator==(const Index &other) const;
  /// An arbitrary but stable order of expressions, not of their values.
  std::strong_ordering compare(const Index &other) const;
  /// The text form, such as `io * 8 + ii`.
  std::string str() const;

  friend Index operator+(const Index &lhs, const Index &rhs);
  friend Index operator*(const Index &lhs, const Index &rhs);

private:
  struct Sum;
  static Index fromTerms(std::vector<Term> terms, int64_t offset);

  std::shared_ptr<const Sum> sum;
  int64_t offset = 0;
};

Index operator+(const Index &lhs, const Index &rhs);
Index operator*(const Index &lhs, const Index &rhs);
Index operator-(const Index &value);
Index operator-(const Index &lhs, const Index &rhs);
Index operator/(const Index &lhs, const Index &rhs);
Index operator%(const Index &lhs, const Index &rhs);
Index min(const Index &lhs, const Index &rhs);
Index max(const Index &lhs, const Index &rhs);
Index ceilDiv(const Index &lhs, const Index &rhs);
Index product(ArrayRef<Index> factors);

/// Applies the operation of a `Div`, `Mod`, `Min` or `Max` atom.
Index combine(Atom::Kind kind, const Index &lhs, const Index &rhs);

/// The polynomial `q` for which `lhs` is `q * rhs`, if there is one.
std::optional<Index> exactDiv(const Index &lhs, const Index &rhs);

/// The row-major position of `indices` in `shape`, and its inverse.
Index flatten(ArrayRef<Index> indices, ArrayRef<Index> shape);
std::vector<Index> unflatten(const Index &position, ArrayRef<Index> shape);

/// A guard is a condition in one form: it holds where it is at least zero.
inline Index guardLess(const Index &lhs, const Index &rhs) {
  return rhs - lhs - 1;
}
/// The two sides of a guard as `first < second`.
std::pair<Index, Index> guardSides(const Index &guard);

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Index &index);
/// `[a, b, c]`.
std::string str(ArrayRef<Index> indices);

} // namespace plait
