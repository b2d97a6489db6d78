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
  /// Unless it is 0, each pair of products saturates to 16 bits. A term must
  /// then clamp its right factor to this magnitude, so that none does.
  int64_t limit = 0;

  /// The factors of `term`, if it is `i32(left) * i32(right)` in either order.
  /// This is what each term of a sum must be for the intrinsic to apply.
  std::optional<Factors> factorsOf(const Expr &term) const;
  /// The scalar definition, for `depth` products.
  Expr define(ArrayRef<Factors> products) const;
  /// The products of which `value` is the definition, or none.
  std::vector<Factors> match(const Expr &value) const;
};

/// Where two apply to a term, the one that demands more of it comes first.
ArrayRef<Intrinsic> allIntrinsics();

/// The greatest magnitude of two `i8` whose products with any `u8` add up to an
/// `i16`.
constexpr int64_t pairLimit = 64;

/// `min(max(value, low), high)`, and the `value` of such an expression.
Expr clamped(const Expr &value, const Expr &low, const Expr &high);
std::optional<Expr> unclamped(const Expr &clamp, int64_t low, int64_t high);

} // namespace plait
