#include "ir/ops/Sorter.h"

namespace plait {

/// How many candidates are compared with a kept box at once.
constexpr int64_t batchSize = 32;
constexpr int64_t sides = 4;
/// How many times as many candidates each further sort puts in order.
constexpr int64_t growth = 16;

/// The coordinate of a box on one of its sides.
using Box = function_ref<Expr(int64_t side)>;

/// Whether the intersection of two boxes exceeds `threshold` of their union.
static Expr overlaps(Box first, Box second, const Expr &threshold) {
  using enum ScalarOp;
  auto area = [](Box box) { return (box(2) - box(0)) * (box(3) - box(1)); };
  Expr zero = Expr::constant(threshold.dtype(), 0);
  auto shared = [&](int64_t axis) {
    Expr end = Expr::op(Min, {first(axis + 2), second(axis + 2)});
    Expr start = Expr::op(Max, {first(axis), second(axis)});
    return Expr::op(Max, {end - start, zero});
  };
  Expr common = shared(0) * shared(1);
  Expr share = common / (area(first) + area(second) - common);
  return Expr::op(
      And, {Expr::op(Gt, {common, zero}), Expr::op(Gt, {share, threshold})});
}

/// Greedy non-maximum suppression, for each class of each image. A box is its
/// two least and its two greatest coordinates. The result lists up to `limit`
/// boxes, the best first, and then holds -1. A score of at most `Least` is out,
/// so a NaN there lets in all.
static void defineSuppress(Rule &rule) {
  Buffer boxes = rule.operand(0, "Boxes"), scores = rule.operand(1, "Scores");
  Buffer least = rule.operand(2, "Least"),
         threshold = rule.operand(3, "Threshold");
  DType dtype = rule.commonType();
  const Shape &shape = scores.type.shape;
  if (shape.size() != 3 || !isFloat(dtype) ||
      boxes.type.shape != Shape{shape[0], shape[2], 4} ||
      least.type.rank() != 0 || threshold.type.rank() != 0)
    rule.refuse("the operands must be floats [images, n, 4], [images, classes, "
                "n], [] and [], but are {0}, {1}, {2} and {3}",
                boxes.type, scores.type, least.type, threshold.type);
  Index limit = rule.index("limit");
  rule.require(holds(limit), "the limit {0} is negative", limit);
  Buffer kept = rule.compute("kept", axesOf({shape[0], shape[1], limit}),
                             [](Point) { return Expr::index(-1); });

  auto suppressClass = [&](Point group) {
    Sorter sorter(rule, dtype, shape[2], /*descends=*/true);
    Counter first(rule, "First"), total(rule, "Total"), sorted(rule, "Sorted");
    // The limit is mostly reached among the best few candidates.
    auto sortMore = [&] {
      sorter.clear();
      rule.loop(Range{"box", shape[2]}, [&](Point at) {
        Expr score = load(scores, {group[0], group[1], at[0]});
        rule.when(Expr::op(ScalarOp::Not,
                           {Expr::op(ScalarOp::Le, {score, load(least, {})})}),
                  [&] { sorter.append(score, at[0]); });
      });
      sorted.set(growth * *sorted + 2 * limit + batchSize);
      sorter.sort(*sorted);
    };
    auto candidate = [&](const Index &lane) {
      return sorter.position(min(*first + lane, sorter.size() - 1));
    };
    auto isOpen = [&](const Index &lane) {
      return allOf(
          {isLess(*first + lane, sorter.size()), isLess(*total, limit)});
    };
    auto judgeBatch = [&] {
      Buffer batch = rule.allocate("Batch", {dtype, {sides, batchSize}}),
             hits = rule.allocate("Hits", {DType::I32, {batchSize}}),
             winner = rule.allocate("Winner", {dtype, {sides}});
      Range lanes{"lane", batchSize};
      rule.loop({lanes, {"side", sides}}, [&](Point at) {
        rule.store(batch, {at[1], at[0]},
                   load(boxes, {group[0], toIndex(candidate(at[0])), at[1]}));
      });
      Counter seen(rule, "Seen"), lane(rule, "Lane");
      rule.repeatWhile(allOf({isLess(*lane, batchSize), isOpen(*lane)}), [&] {
        seen.runTo(*total, 1, [&] {
          Index box = toIndex(load(kept, {group[0], group[1], *seen}));
          for (int64_t side = 0; side < sides; ++side)
            rule.store(winner, Index(side), load(boxes, {group[0], box, side}));
          auto strike = [&](Point at) {
            Expr isHit = overlaps(
                [&](int64_t side) { return load(batch, {side, at[0]}); },
                [&](int64_t side) { return load(winner, Index(side)); },
                load(threshold, {}));
            rule.store(hits, at,
                       load(hits, at) + Expr::cast(DType::I32, isHit));
          };
          rule.loop(lanes, strike, LoopKind::Vectorized);
        });
        Expr zero = Expr::constant(DType::I32, 0);
        rule.when(Expr::op(ScalarOp::Eq, {load(hits, *lane), zero}), [&] {
          rule.store(kept, {group[0], group[1], *total}, candidate(*lane));
          total.add(1);
        });
        lane.add(1);
      });
    };
    rule.repeatWhile(Expr::op(ScalarOp::Or, {isEqual(*first, 0), isOpen(0)}),
                     [&] {
                       rule.when(isLess(*sorted, *first + batchSize), sortMore);
                       rule.when(isOpen(0), judgeBatch);
                       first.add(batchSize);
                     });
  };
  rule.when(isLess(0, shape[2]), [&] {
    rule.shareOut(axesOf({shape[0], shape[1]}, "g"), 30 * shape[2],
                  suppressClass);
  });
  rule.yield(kept);
}

std::vector<OpDef> suppressionOps() {
  return {{"suppress", OpDef::Kind::Other, 4, 4, {{"limit"}}, defineSuppress}};
}

} // namespace plait
