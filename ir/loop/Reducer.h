#pragma once

#include "ir/scalar/Expr.h"

namespace plait {

/// An associative and commutative way to combine values, or tuples of them.
struct Reducer {
  std::string name;
  bool isBuiltin = false;
  /// The names by which `results` refers to the two tuples.
  std::vector<std::string> left, right;
  /// One value per component, which also fixes the component's type.
  std::vector<Scalar> identity;
  std::vector<Expr> results;
  Location location;

  std::vector<Expr> combine(ArrayRef<Expr> lhs, ArrayRef<Expr> rhs) const;
};

using ReducerRef = std::shared_ptr<const Reducer>;

/// `sum`, `product`, `maximum`, `minimum`, `all`, `any`, `argmax`, `argmin`.
/// The last two take a value and an `i64` position; the lower position wins a
/// tie, and a NaN beats every number.
ArrayRef<StringRef> builtinReducerNames();

/// The built-in reducer for values of these types. Throws if there is none.
ReducerRef builtinReducer(StringRef name, ArrayRef<DType> dtypes);

} // namespace plait
