#include "ir/ops/Suppression.h"

#include "ir/ops/Rule.h"

namespace plait {

/// Whether the intersection of two boxes exceeds `threshold` of their union.
static Expr overlaps(const Buffer &boxes, const Index &first,
                     const Index &second, const Expr &threshold) {
  using enum ScalarOp;
  auto edge = [&](const Index &box, int64_t side) {
    return load(boxes, {box, side});
  };
  auto area = [&](const Index &box) {
    return (edge(box, 2) - edge(box, 0)) * (edge(box, 3) - edge(box, 1));
  };
  Expr zero = Expr::constant(boxes.type.dtype, 0);
  auto shared = [&](int64_t axis) {
    Expr end = Expr::op(Min, {edge(first, axis + 2), edge(second, axis + 2)});
    Expr start = Expr::op(Max, {edge(first, axis), edge(second, axis)});
    return Expr::op(Max, {end - start, zero});
  };
  Expr common = shared(0) * shared(1);
  return allOf({Expr::op(Gt, {common, zero}),
                Expr::op(Gt, {common / (area(first) + area(second) - common),
                              threshold})});
}

/// Which boxes stay, in greedy non-maximum suppression. A box is its two least
/// and its two greatest coordinates. Those of a group are adjacent, the best
/// first, and a limited number of each group stay.
static void defineSuppress(Rule &rule) {
  Buffer boxes = rule.operand(0, "Boxes"), groups = rule.operand(1, "Groups");
  Buffer limit = rule.operand(2, "Limit"),
         threshold = rule.operand(3, "Threshold");
  DType dtype = boxes.type.dtype;
  if (groups.type.rank() != 1 || !isFloat(dtype) ||
      boxes.type.shape != Shape{groups.type.shape[0], 4} ||
      limit.type != Type{DType::I64} || threshold.type != Type{dtype})
    rule.refuse(
        "the operands must be floats [n, 4], groups [n], an i64[] and a "
        "float [], but are {0}, {1}, {2} and {3}",
        boxes.type, groups.type, limit.type, threshold.type);

  Index count = groups.type.shape[0];
  auto zeros = [&](StringRef name, DType type, const Shape &shape) {
    return rule.compute(name, axesOf(shape),
                        [&](Point) { return Expr::constant(type, 0); });
  };
  Buffer stays = zeros("stays", DType::Bool, {count});
  Buffer kept = zeros("kept", DType::I64, {count});
  Buffer total = zeros("total", DType::I64, {}),
         seen = zeros("seen", DType::I64, {});
  Index keptCount = toIndex(load(total, {})),
        compared = toIndex(load(seen, {}));

  rule.loop(Range{"box", count}, [&](Point at) {
    const Index &box = at[0];
    rule.when(Expr::op(ScalarOp::Ne,
                       {load(groups, box), load(groups, max(box - 1, 0))}),
              [&] { rule.store(total, {}, Expr::index(0)); });
    rule.when(Expr::op(ScalarOp::Lt, {load(total, {}), load(limit, {})}), [&] {
      rule.store(seen, {}, Expr::index(0));
      // An overlap ends the search past the last of the kept boxes.
      rule.repeatWhile(isLess(compared, keptCount), [&] {
        Index other = toIndex(load(kept, compared));
        rule.store(seen, {},
                   select(overlaps(boxes, box, other, load(threshold, {})),
                          Expr::index(keptCount + 1),
                          Expr::index(compared + 1)));
      });
      rule.when(isEqual(compared, keptCount), [&] {
        rule.store(stays, box, Expr::constant(DType::Bool, 1));
        rule.store(kept, keptCount, Expr::index(box));
        rule.store(total, {}, Expr::index(keptCount + 1));
      });
    });
  });
  rule.yield(stays);
}

std::vector<OpDef> suppressionOps() {
  return {{"suppress", OpDef::Kind::Other, 4, 4, {}, defineSuppress}};
}

} // namespace plait
