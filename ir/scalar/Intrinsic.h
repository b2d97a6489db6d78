#pragma once

#include "ir/scalar/Expr.h"

namespace plait {

/// A dot product of narrow integers that processors have an instruction for.
/// The IR holds only its scalar definition, which code generation recognises.
struct Intrinsic {
  /// The narrow factors of one product.
  struct Factors {
    Expr left, right;
  };

  StringRef name;
  DType left, right;
  /// How many products it adds up. The factors of one side fill an `i32`.
  int64_t depth;

  /// The factors of `term`, if it is `i32(left) * i32(right)` in either order.
  /// This is what each term of a sum must be for the intrinsic to apply.
  std::optional<Factors> factorsOf(const Expr &term) const;
  /// The scalar definition, for `depth` products.
  static Expr define(ArrayRef<Factors> products);
  /// The products of which `value` is the definition, or none.
  std::vector<Factors> match(const Expr &value) const;
};

ArrayRef<Intrinsic> allIntrinsics();

} // namespace plait
