#include "ir/ops/Rule.h"

namespace plait {

/// Running sums or products along an axis.
static void defineAccumulate(Rule &rule) {
  Buffer x = rule.operand(0);
  size_t axis = rule.axis("axis", x.type.rank());
  bool isExclusive = rule.integer("exclusive");
  bool isReversed = rule.integer("reverse");
  DType dtype = accumulatorOf(x.type.dtype);
  ReducerRef reducer =
      builtinReducer(rule.choice("reducer", {"sum", "product"}), dtype);

  Buffer running = rule.allocate("Running", {dtype, x.type.shape});
  rule.loop(axesOf(x.type.shape, "s"), [&](Point step) {
    auto pointAt = [&](const Index &done) {
      return replaced(step, axis,
                      isReversed ? x.type.shape[axis] - 1 - done : done);
    };
    std::vector<Index> here = pointAt(step[axis]);
    std::vector<Index> last = pointAt(step[axis] - 1);
    Expr next = widen(load(x, isExclusive ? last : here));
    rule.store(
        running, here,
        select(isLess(0, step[axis]),
               reducer->combine(load(running, last), next)[0],
               isExclusive ? Expr::constant(reducer->identity[0]) : next));
  });
  rule.yieldAs(x.type.dtype, running);
}

namespace {

/// Finds the positions of the first elements of each line in sorted order. It
/// keeps them in a heap whose root is the one that comes last.
class Selection {
public:
  explicit Selection(Rule &rule)
      : rule(rule), x(rule.operand(0)), axis(rule.axis("axis", x.type.rank())),
        count(rule.index("count")), takesLargest(rule.integer("largest")),
        heap(rule.allocate("Positions",
                           {DType::I64, replaced(x.type.shape, axis, count)})),
        item(rule.allocate("Item", {DType::I64})),
        hole(rule.allocate("Hole", {DType::I64})),
        child(rule.allocate("Child", {DType::I64})) {}

  void define() {
    const Index &length = x.type.shape[axis];
    rule.require(holds({count, length - count}),
                 "cannot take {0} elements of {1}", count, length);
    rule.when(isLess(0, count), [&] {
      rule.loop(axesOf(replaced(x.type.shape, axis, 1)), [&](Point at) {
        line = at;
        selectFrom(length);
      });
    });
    rule.yield(heap);
  }

private:
  void selectFrom(const Index &length) {
    rule.loop(Range{"built", count}, [&](Point built) {
      Index place = count - 1 - built[0];
      sink(Expr::index(place), place, count);
    });
    rule.loop(Range{"rest", length - count}, [&](Point rest) {
      Expr next = Expr::index(count + rest[0]);
      rule.when(precedes(next, entry(0)), [&] { sink(next, 0, count); });
    });
    rule.loop(Range{"sorted", count - 1}, [&](Point sorted) {
      Index end = count - 1 - sorted[0];
      rule.store(item, {}, entry(end));
      setEntry(end, entry(0));
      sink(load(item, {}), 0, end);
    });
  }

  /// Puts `position` into the part of a heap of `size` that `root` heads.
  void sink(const Expr &position, const Index &root, const Index &size) {
    Index above = toIndex(load(hole, {})), below = toIndex(load(child, {}));
    auto set = [&](const Buffer &scalar, const Index &value) {
      rule.store(scalar, {}, Expr::index(value));
    };
    rule.store(item, {}, position);
    set(hole, root);
    set(child, 2 * root + 1);
    rule.repeatWhile(isLess(below, size), [&] {
      rule.when(isLess(below + 1, size), [&] {
        rule.when(precedes(entry(below), entry(below + 1)),
                  [&] { set(child, below + 1); });
      });
      rule.when(precedes(load(item, {}), entry(below)), [&] {
        setEntry(above, entry(below));
        set(hole, below);
      });
      rule.store(child, {},
                 select(isEqual(above, below), Expr::index(2 * below + 1),
                        Expr::index(size)));
    });
    setEntry(above, load(item, {}));
  }

  /// A NaN is the largest value, and the lower position wins a tie.
  Expr precedes(const Expr &first, const Expr &second) const {
    using enum ScalarOp;
    auto exceeds = [&](const Expr &lhs, const Expr &rhs) {
      Expr a = load(x, replaced(line, axis, toIndex(lhs)));
      Expr b = load(x, replaced(line, axis, toIndex(rhs)));
      if (!takesLargest)
        std::swap(a, b);
      return Expr::op(
          And, {Expr::op(Not, {Expr::op(Le, {a, b})}), Expr::op(Eq, {b, b})});
    };
    return select(Expr::op(Lt, {first, second}),
                  Expr::op(Not, {exceeds(second, first)}),
                  exceeds(first, second));
  }

  Expr entry(const Index &place) const {
    return load(heap, replaced(line, axis, place));
  }
  void setEntry(const Index &place, const Expr &value) {
    rule.store(heap, replaced(line, axis, place), value);
  }

  Rule &rule;
  Buffer x;
  size_t axis;
  Index count;
  bool takesLargest;
  Buffer heap, item, hole, child;
  std::vector<Index> line;
};

} // namespace

static void defineArgSort(Rule &rule) { Selection(rule).define(); }

std::vector<OpDef> orderingOps() {
  using enum OpDef::Kind;
  using enum AttributeDef::Role;
  // clang-format off
  return {
      {"accumulate", Permutable, 1, 1,
       {{"reducer", Plain, "sum"}, {"axis", Axis},
        {"exclusive", Plain, Index(0)}, {"reverse", Plain, Index(0)}},
       defineAccumulate},
      {"arg_sort", Permutable, 1, 1,
       {{"axis", Axis}, {"count"}, {"largest", Plain, Index(0)}},
       defineArgSort},
  };
  // clang-format on
}

} // namespace plait
