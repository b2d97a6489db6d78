#include "ir/scalar/Intrinsic.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

static constexpr Intrinsic intrinsics[] = {
    {"dot4_u8_i7", DType::U8, DType::I8, 4, pairLimit},
    {"dot4_u8_i8", DType::U8, DType::I8, 4},
    {"dot2_i16_i16", DType::I16, DType::I16, 2},
};

ArrayRef<Intrinsic> allIntrinsics() { return intrinsics; }

Expr clamped(const Expr &value, const Expr &low, const Expr &high) {
  return Expr::op(ScalarOp::Min, {Expr::op(ScalarOp::Max, {value, low}), high});
}

std::optional<Expr> unclamped(const Expr &clamp, int64_t low, int64_t high) {
  if (clamp.asOp() != ScalarOp::Min ||
      clamp.operands().front().asOp() != ScalarOp::Max)
    return std::nullopt;
  const Expr &value = clamp.operands().front().operands().front();
  if (clamp != clamped(value, Expr::constant(value.dtype(), low),
                       Expr::constant(value.dtype(), high)))
    return std::nullopt;
  return value;
}

static std::optional<Intrinsic::Factors>
matchProduct(const Intrinsic &intrinsic, const Expr &term) {
  if (term.asOp() != ScalarOp::Mul || term.dtype() != DType::I32)
    return std::nullopt;
  auto widens = [](const Expr &value, DType narrow) {
    return value.kind() == Expr::Kind::Cast &&
           value.operands().front().dtype() == narrow;
  };
  for (size_t side : {0, 1}) {
    const Expr &first = term.operands()[side];
    const Expr &second = term.operands()[1 - side];
    if (widens(first, intrinsic.left) && widens(second, intrinsic.right))
      return Intrinsic::Factors{first.operands().front(),
                                second.operands().front()};
  }
  return std::nullopt;
}

std::optional<Intrinsic::Factors> Intrinsic::factorsOf(const Expr &term) const {
  std::optional<Factors> factors = matchProduct(*this, term);
  if (factors && limit != 0 && !unclamped(factors->right, -limit, limit))
    return std::nullopt;
  return factors;
}

Expr Intrinsic::define(ArrayRef<Factors> products) const {
  auto word = [](double value) { return Expr::constant(DType::I32, value); };
  auto multiply = [](const Factors &product) {
    return Expr::cast(DType::I32, product.left) *
           Expr::cast(DType::I32, product.right);
  };
  Expr sum = word(0);
  for (size_t next = 0; next < products.size();) {
    Expr term = multiply(products[next++]);
    if (limit != 0)
      term = clamped(term + multiply(products[next++]), word(INT16_MIN),
                     word(INT16_MAX));
    sum = sum + term;
  }
  return sum;
}

/// Appends the products that `value` is made of, within `depth` levels of sums
/// and saturations.
static bool collectProducts(const Intrinsic &intrinsic, const Expr &value,
                            int64_t depth,
                            std::vector<Intrinsic::Factors> &products) {
  Expr sum = unclamped(value, INT16_MIN, INT16_MAX).value_or(value);
  if (sum.asOp() == ScalarOp::Add)
    return depth > 1 && llvm::all_of(sum.operands(), [&](const Expr &term) {
             return collectProducts(intrinsic, term, depth - 1, products);
           });
  std::optional<Intrinsic::Factors> factors = matchProduct(intrinsic, sum);
  if (factors)
    products.push_back(*factors);
  return factors.has_value();
}

std::vector<Intrinsic::Factors> Intrinsic::match(const Expr &value) const {
  std::vector<Factors> products;
  if (value.dtype() != DType::I32 ||
      !collectProducts(*this, value, depth, products) ||
      std::ssize(products) != depth || define(products) != value)
    return {};
  return products;
}

} // namespace plait
