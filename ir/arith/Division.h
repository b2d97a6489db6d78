#pragma once

#include "ir/arith/Index.h"

namespace plait {

/// The term of the highest degree of an index that is not constant.
const Term &leadingTerm(const Index &index);

/// The quotient of a long division by a `rhs` that is not constant.
Index polynomialQuotient(const Index &lhs, const Index &rhs);

/// Whether `atom` is `min(max(x, 1), c)` for an `x` that divides by a variable,
/// as the step of a balanced split is. Proofs use only its range. Whatever they
/// could learn from `x` would be slow, and would respell the step.
bool isBalancedStep(const Atom &atom);

} // namespace plait
