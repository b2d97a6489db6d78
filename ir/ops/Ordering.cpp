#include "ir/ops/Heap.h"

#include "llvm/ADT/STLExtras.h"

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

  Buffer y = rule.allocate("Accumulated", x.type);
  const Index &length = x.type.shape[axis];
  std::vector<Range> axes = axesOf(x.type.shape);
  ArrayRef<Range> outer = ArrayRef(axes).take_front(axis);
  ArrayRef<Range> inner = ArrayRef(axes).drop_front(axis + 1);
  Shape across = ArrayRef(x.type.shape).drop_front(axis + 1);
  rule.shareOut(outer, 2 * length * product(across), [&](Point line) {
    Buffer total = rule.allocate("Total", {dtype, across});
    auto start = [&](Point at) {
      rule.store(total, at, Expr::constant(reducer->identity[0]));
    };
    rule.loop(inner, start, LoopKind::Vectorized);
    rule.loop(axes[axis], [&](Point step) {
      auto advance = [&](Point at) {
        std::vector<Index> here = line.vec();
        here.push_back(isReversed ? length - 1 - step[0] : step[0]);
        llvm::append_range(here, at);
        Expr result = Expr::cast(x.type.dtype, load(total, at));
        if (isExclusive)
          rule.store(y, here, result);
        rule.store(total, at,
                   reducer->combine(load(total, at), widen(load(x, here)))[0]);
        if (!isExclusive)
          rule.store(y, here, result);
      };
      rule.loop(inner, advance, LoopKind::Vectorized);
    });
  });
  rule.yield(y);
}

/// The positions of the first elements of each line in sorted order. They are
/// kept in a heap whose root is the one that comes last.
static void defineArgSort(Rule &rule) {
  Buffer x = rule.operand(0);
  size_t axis = rule.axis("axis", x.type.rank());
  Index count = rule.index("count"), length = x.type.shape[axis];
  rule.require(holds({count, length - count}),
               "cannot take {0} elements of {1}", count, length);
  Buffer y = rule.allocate("Positions",
                           {DType::I64, replaced(x.type.shape, axis, count)});
  Heap::Order order{.descends = rule.integer("largest") != 0,
                    .hasFirstAtRoot = false};

  auto sortLine = [&](Point line) {
    Heap heap(rule, x.type.dtype, count, order);
    auto element = [&](const Index &position) {
      return Heap::Entry{load(x, replaced(line, axis, position)),
                         Expr::index(position)};
    };
    rule.loop(Range{"first", count},
              [&](Point at) { heap.set(at[0], element(at[0])); });
    heap.arrange(count);
    rule.loop(Range{"rest", length - count}, [&](Point at) {
      Heap::Entry next = element(count + at[0]);
      rule.when(heap.precedes(next.key, heap.at(0).key),
                [&] { heap.sink(next, 0, count); });
    });
    rule.loop(Range{"sorted", count}, [&](Point at) {
      Index last = count - 1 - at[0];
      rule.store(y, replaced(line, axis, last), heap.at(0).position);
      heap.sink(heap.at(last), 0, last);
    });
  };
  rule.when(isLess(0, count), [&] {
    rule.shareOut(axesOf(replaced(x.type.shape, axis, 1)),
                  2 * length + 100 * count, sortLine);
  });
  rule.yield(y);
}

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
