#pragma once

#include "ir/arith/Index.h"

namespace plait {

/// Inclusive constant bounds. A missing end is unknown.
struct Interval {
  std::optional<int64_t> low, high;
};

/// What is known of the variables at some point of a program. Every answer is
/// sound: "not proved" never means "false". Copy it to enter a scope.
class Facts {
public:
  /// Declares a symbol, which is at least zero.
  void addSize(StringRef name);
  /// Declares `0 <= name < extent`. The extent may use earlier variables.
  void addLoop(StringRef name, const Index &extent);
  /// Records `guard >= 0`.
  void assume(const Index &guard);
  /// Records as much of `condition == truth` as guards can say.
  void assume(const Expr &condition, bool truth);

  /// Whether `guard >= 0` wherever the facts hold.
  bool proves(const Index &guard) const;
  bool provesLess(const Index &lhs, const Index &rhs) const {
    return proves(guardLess(lhs, rhs));
  }
  bool provesEqual(const Index &lhs, const Index &rhs) const;
  /// Whether `0 <= index < extent`.
  bool provesWithin(const Index &index, const Index &extent) const {
    return proves(index) && provesLess(index, extent);
  }

  /// Quick bounds from the ranges of the variables, without relating them.
  Interval range(const Index &index) const;

  /// Bounds of `index` over the whole ranges of the declared loops `vars`, as
  /// expressions of the other variables.
  std::optional<Index> lowerBound(const Index &index, const VarSet &vars) const;
  std::optional<Index> upperBound(const Index &index, const VarSet &vars) const;

  /// An equal expression without the divisions, remainders, minima, maxima and
  /// conditions that the facts decide. Loops of extent 1 become 0.
  Index simplify(const Index &index) const;
  Expr simplify(const Expr &expr) const;

private:
  struct Variable {
    std::string name;
    /// Absent for a symbol.
    std::optional<Index> extent;
    Interval range;
  };
  friend class Prover;

  const Variable *find(StringRef name) const;
  Interval range(const Atom &atom) const;
  std::optional<Index> bound(const Index &index, const VarSet &vars,
                             bool upper) const;
  std::optional<Index> bound(const Atom &atom, StringRef var, bool upper) const;
  std::optional<Index> bound(const Index &index, StringRef var,
                             bool upper) const;
  Index simplifyDivision(Atom::Kind kind, const Index &lhs,
                         const Index &rhs) const;

  std::vector<Variable> variables;
  std::vector<Index> guards;
};

} // namespace plait
