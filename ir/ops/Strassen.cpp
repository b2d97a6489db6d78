#include "ir/ops/Bilinear.h"
#include "ir/ops/Rule.h"

namespace plait {

const Bilinear &strassen() {
  // clang-format off
  static const Bilinear algorithm = {
      {{1, 0, 0, 1}, {0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 0, 1},
       {1, 1, 0, 0}, {-1, 0, 1, 0}, {0, 1, 0, -1}},
      {{1, 0, 0, 1}, {1, 0, 0, 0}, {0, 1, 0, -1}, {-1, 0, 1, 0},
       {0, 0, 0, 1}, {1, 1, 0, 0}, {0, 0, 1, 1}},
      {{1, 0, 0, 1, -1, 0, 1}, {0, 0, 1, 0, 1, 0, 0},
       {0, 1, 0, 1, 0, 0, 0}, {1, -1, 1, 0, 0, 1, 0}}};
  // clang-format on
  return algorithm;
}

/// The halves of the rows are the even and the odd ones, so that a band of rows
/// needs no others.
static void defineStrassen(Rule &rule) {
  Buffer a = rule.operand(0, "A"), u = rule.operand(1, "U");
  if (rule.commonType() != DType::F32 || a.type.rank() != 3 ||
      u.type.rank() != 3 || !u.type.staticShape() || u.type.shape[0] != 7 ||
      u.type.elements() == 0)
    rule.refuse("the operands must be f32[batch, rows, depth] and constant "
                "f32[7, depth / 2, columns / 2], but are {0} and {1}",
                a.type, u.type);
  const Bilinear &algorithm = strassen();
  Shape grid = {a.type.shape[0], ceilDiv(a.type.shape[1], 2)};
  Range p = {"p", 7}, t = {"t", product(grid)}, c = {"c", u.type.shape[1]},
        k = {"k", u.type.shape[2]};
  rule.requireEqual(a.type.shape[2], c.extent * 2, "the inner sizes");

  Buffer sums = rule.compute("sums", {p, t, c}, [&](Point at) {
    std::vector<Index> pair = unflatten(at[1], grid);
    return combineInputs(algorithm.input, at[0], [&](int64_t quarter) {
      return rule.loadOr(a, {pair[0], pair[1] * 2 + quarter / 2,
                             c.extent * (quarter % 2) + at[2]});
    });
  });
  Buffer products =
      rule.reduce("products", "sum", {p, t, k}, c, [&](Point at, Point over) {
        return load(sums, {at[0], at[1], over[0]}) *
               load(u, {at[0], over[0], at[2]});
      });
  std::vector<Range> axes = {
      {"b", grid[0]}, {"i", a.type.shape[1]}, {"j", k.extent * 2}};
  rule.yield(rule.compute("strassen", axes, [&](Point at) {
    auto row = [&](int64_t parity) {
      auto first = algorithm.output.begin() + 2 * parity;
      return combineProducts(
          {first, first + 2}, at[2] / k.extent, [&](int64_t point) {
            return load(products, {point, flatten({at[0], at[1] / 2}, grid),
                                   at[2] % k.extent});
          });
    };
    return select(isEqual(at[1] % 2, 0), row(0), row(1));
  }));
}

std::vector<OpDef> strassenOps() {
  return {{"strassen", OpDef::Kind::Other, 2, 2, {}, defineStrassen}};
}

} // namespace plait
