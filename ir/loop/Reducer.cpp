#include "ir/loop/Reducer.h"

namespace plait {

std::vector<Expr> Reducer::combine(ArrayRef<Expr> lhs,
                                   ArrayRef<Expr> rhs) const {
  std::map<std::string, Expr> arguments;
  for (auto [parameter, value] : llvm::zip_equal(left, lhs))
    arguments.emplace(parameter, value);
  for (auto [parameter, value] : llvm::zip_equal(right, rhs))
    arguments.emplace(parameter, value);
  std::vector<Expr> combined;
  combined.reserve(results.size());
  for (const Expr &result : results)
    combined.push_back(result.bind(arguments));
  return combined;
}

ArrayRef<StringRef> builtinReducerNames() {
  static constexpr StringRef names[] = {"sum", "product", "maximum", "minimum",
                                        "all", "any",     "argmax",  "argmin"};
  return names;
}

/// Reduces single values with `op`.
static Reducer folding(ScalarOp op, Scalar identity) {
  DType dtype = identity.dtype();
  return {.left = {"a"},
          .right = {"b"},
          .identity = {identity},
          .results = {Expr::op(
              op, {Expr::parameter(dtype, "a"), Expr::parameter(dtype, "b")})}};
}

/// Keeps the value that `beats` all others, and its position.
static Reducer picking(ScalarOp beats, Scalar worst) {
  using enum ScalarOp;
  Expr a = Expr::parameter(worst.dtype(), "a");
  Expr b = Expr::parameter(worst.dtype(), "b");
  Expr i = Expr::parameter(DType::I64, "i");
  Expr j = Expr::parameter(DType::I64, "j");
  Expr wins = Expr::op(beats, {a, b}), ties = Expr::op(Eq, {a, b});
  if (isFloat(worst.dtype())) {
    Expr isNaN = Expr::op(Ne, {a, a});
    wins = Expr::op(Or, {wins, Expr::op(And, {isNaN, Expr::op(Eq, {b, b})})});
    ties = Expr::op(Or, {ties, isNaN});
  }
  Expr keepsLeft =
      Expr::op(Or, {wins, Expr::op(And, {ties, Expr::op(Le, {i, j})})});
  return {.left = {"a", "i"},
          .right = {"b", "j"},
          .identity = {worst, Scalar::highest(DType::I64)},
          .results = {select(keepsLeft, a, b), select(keepsLeft, i, j)}};
}

static Reducer defineBuiltin(StringRef name, ArrayRef<DType> dtypes) {
  using enum ScalarOp;
  if (!llvm::is_contained(builtinReducerNames(), name))
    fail({}, "there is no built-in reducer '{0}'", name);
  if (name == "argmax" || name == "argmin") {
    if (dtypes.size() != 2 || dtypes[0] == DType::Bool ||
        dtypes[1] != DType::I64)
      fail({}, "'{0}' reduces a number and its i64 position", name);
    return name == "argmax" ? picking(Gt, Scalar::lowest(dtypes[0]))
                            : picking(Lt, Scalar::highest(dtypes[0]));
  }
  if (dtypes.size() != 1)
    fail({}, "'{0}' reduces one value, found {1}", name, dtypes.size());

  DType dtype = dtypes.front();
  bool isBool = dtype == DType::Bool;
  if (name == "maximum")
    return folding(isBool ? Or : Max, Scalar::lowest(dtype));
  if (name == "minimum")
    return folding(isBool ? And : Min, Scalar::highest(dtype));
  bool isLogical = name == "all" || name == "any";
  if (isLogical != isBool)
    fail({}, "'{0}' reduces {1}, found {2}", name,
         isLogical ? "bool" : "numbers", dtype);
  if (name == "sum" || name == "any")
    return folding(isBool ? Or : Add, Scalar::fromInt(dtype, 0));
  return folding(isBool ? And : Mul, Scalar::fromInt(dtype, 1));
}

ReducerRef builtinReducer(StringRef name, ArrayRef<DType> dtypes) {
  Reducer reducer = defineBuiltin(name, dtypes);
  reducer.name = name;
  reducer.isBuiltin = true;
  return std::make_shared<const Reducer>(std::move(reducer));
}

} // namespace plait
