#pragma once

#include "ir/scalar/Expr.h"

namespace plait {

/// What is worked out once for an atom or a sum.
struct IndexSummary {
  size_t hash = 0;
  /// One bit per variable, by its hash. A clear bit rules the variable out.
  uint64_t varBits = 0;
  bool dependsOnData = false;
  bool hasRemainder = false;

  void include(const IndexSummary &part);
};

struct AtomNode {
  Atom::Kind kind;
  std::string name;
  Index lhs, rhs;
  /// For a remainder, `lhs / rhs`.
  Index quotient;
  std::optional<Expr> data;
  IndexSummary summary;
};

/// The atom with exactly these operands, which the caller has normalised.
Index makeAtom(Atom::Kind kind, const Index &lhs, const Index &rhs);

} // namespace plait
