#include "ir/ops/Suppression.h"

#include "ir/ops/Heap.h"

namespace plait {

/// Whether the intersection of two boxes exceeds `threshold` of their union.
static Expr overlaps(const Buffer &boxes, const Index &image,
                     const Index &first, const Index &second,
                     const Expr &threshold) {
  using enum ScalarOp;
  auto edge = [&](const Index &box, int64_t side) {
    return load(boxes, {image, box, side});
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
  Expr share = common / (area(first) + area(second) - common);
  // Most boxes lie apart, and are spared the division.
  return select(Expr::op(Gt, {common, zero}), Expr::op(Gt, {share, threshold}),
                Expr::constant(DType::Bool, 0));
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
    Heap heap(rule, dtype, shape[2],
              {.descends = true, .hasFirstAtRoot = true});
    Buffer size = rule.allocate("Size", {DType::I64}),
           total = rule.allocate("Total", {DType::I64}),
           seen = rule.allocate("Seen", {DType::I64});
    auto valueOf = [](const Buffer &counter) {
      return toIndex(load(counter, {}));
    };
    auto set = [&](const Buffer &counter, const Index &value) {
      rule.store(counter, {}, Expr::index(value));
    };
    rule.loop(Range{"box", shape[2]}, [&](Point at) {
      Expr score = load(scores, {group[0], group[1], at[0]});
      rule.when(Expr::op(ScalarOp::Not,
                         {Expr::op(ScalarOp::Le, {score, load(least, {})})}),
                [&] {
                  heap.set(valueOf(size), {score, Expr::index(at[0])});
                  set(size, valueOf(size) + 1);
                });
    });
    heap.arrange(valueOf(size));
    rule.repeatWhile(
        allOf({isLess(0, valueOf(size)), isLess(valueOf(total), limit)}), [&] {
          Expr best = heap.at(0).position;
          set(seen, 0);
          // An overlap ends the search past the last of the kept boxes.
          rule.repeatWhile(isLess(valueOf(seen), valueOf(total)), [&] {
            Index other =
                toIndex(load(kept, {group[0], group[1], valueOf(seen)}));
            rule.store(seen, {},
                       select(overlaps(boxes, group[0], toIndex(best), other,
                                       load(threshold, {})),
                              Expr::index(valueOf(total) + 1),
                              Expr::index(valueOf(seen) + 1)));
          });
          rule.when(isEqual(valueOf(seen), valueOf(total)), [&] {
            rule.store(kept, {group[0], group[1], valueOf(total)}, best);
            set(total, valueOf(total) + 1);
          });
          set(size, valueOf(size) - 1);
          heap.sink(heap.at(valueOf(size)), 0, valueOf(size));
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
