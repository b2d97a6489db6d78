#pragma once

#include "ir/arith/Index.h"

namespace plait {

/// The term of the highest degree of an index that is not constant.
const Term &leadingTerm(const Index &index);

/// The quotient of a long division by a `rhs` that is not constant.
Index polynomialQuotient(const Index &lhs, const Index &rhs);

} // namespace plait
