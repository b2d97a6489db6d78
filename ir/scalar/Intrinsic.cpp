#include "ir/scalar/Intrinsic.h"

namespace plait {

static constexpr Intrinsic intrinsics[] = {
    {"dot4_u8_i8", DType::U8, DType::I8, 4},
    {"dot2_i16_i16", DType::I16, DType::I16, 2},
};

ArrayRef<Intrinsic> allIntrinsics() { return intrinsics; }

std::optional<Intrinsic::Factors> Intrinsic::factorsOf(const Expr &term) const {
  if (term.asOp() != ScalarOp::Mul || term.dtype() != DType::I32)
    return std::nullopt;
  auto widens = [](const Expr &value, DType narrow) {
    return value.kind() == Expr::Kind::Cast &&
           value.operands().front().dtype() == narrow;
  };
  for (size_t side : {0, 1}) {
    const Expr &first = term.operands()[side];
    const Expr &second = term.operands()[1 - side];
    if (widens(first, left) && widens(second, right))
      return Factors{first.operands().front(), second.operands().front()};
  }
  return std::nullopt;
}

Expr Intrinsic::define(ArrayRef<Factors> products) {
  Expr sum = Expr::constant(DType::I32, 0);
  for (const Factors &product : products)
    sum = sum + Expr::cast(DType::I32, product.left) *
                    Expr::cast(DType::I32, product.right);
  return sum;
}

std::vector<Intrinsic::Factors> Intrinsic::match(const Expr &value) const {
  std::vector<Factors> products;
  const Expr *rest = &value;
  for (int64_t remaining = depth; remaining > 0; --remaining) {
    const Expr *term = rest;
    if (remaining > 1) {
      if (rest->asOp() != ScalarOp::Add)
        return {};
      term = &rest->operands().back();
      rest = &rest->operands().front();
    }
    std::optional<Factors> factors = factorsOf(*term);
    if (!factors)
      return {};
    products.insert(products.begin(), *factors);
  }
  return products;
}

} // namespace plait
