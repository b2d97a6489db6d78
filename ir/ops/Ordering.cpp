#include "ir/ops/Sorter.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>
#include <cmath>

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

/// A size of chunk that balances the sorting of the chunks' leaders against the
/// scan of the best chunks.
static int64_t chunkLength(const Index &length, const Index &count) {
  constexpr int64_t typicalRatio = 1000, least = 16, most = 256;
  int64_t ratio = (length / max(count, 1)).asConstant().value_or(typicalRatio);
  auto balanced = static_cast<uint64_t>(2 * std::sqrt(ratio));
  return std::clamp<int64_t>(std::bit_ceil(balanced), least, most);
}

/// The key that comes first in each whole chunk along `axis`.
static Buffer findLeaders(Rule &rule, const Buffer &x, size_t axis,
                          int64_t chunk, bool descends) {
  std::vector<Range> axes =
      axesOf(replaced(x.type.shape, axis, x.type.shape[axis] / chunk));
  auto reduce = [&](StringRef name, StringRef reducer,
                    function_ref<Expr(const Expr &)> term) {
    return rule.reduce(
        name, reducer, axes, Range{"r", chunk}, [&](Point at, Point over) {
          return term(load(x, replaced(at, axis, at[axis] * chunk + over[0])));
        });
  };
  DType dtype = x.type.dtype;
  if (descends || !isFloat(dtype))
    return reduce("leader", descends ? "maximum" : "minimum", std::identity());
  // A NaN comes last here, but would win a minimum.
  auto isNumber = [](const Expr &key) {
    return Expr::op(ScalarOp::Eq, {key, key});
  };
  Buffer least = reduce("least", "minimum", [&](const Expr &key) {
    return select(isNumber(key), key, Expr::constant(dtype, INFINITY));
  });
  Buffer hasNumber = reduce("has_number", "any", isNumber);
  return rule.compute("leader", axes, [&](Point at) {
    return select(load(hasNumber, at), load(least, at),
                  Expr::constant(dtype, NAN));
  });
}

/// The positions of the first `count` elements of each line in sorted order.
/// If a line has more chunks than that, as many of their leaders set a bound,
/// and only the elements within the bound are sorted.
static void defineArgSort(Rule &rule) {
  using enum ScalarOp;
  Buffer x = rule.operand(0);
  DType dtype = x.type.dtype;
  size_t axis = rule.axis("axis", x.type.rank());
  Index count = rule.index("count"), length = x.type.shape[axis];
  bool descends = rule.integer("largest");
  rule.require(holds({count, length - count}),
               "cannot take {0} elements of {1}", count, length);

  int64_t chunk = chunkLength(length, count);
  Index chunks = length / chunk, capacity = length;
  std::optional<Buffer> leaders;
  if (dtype != DType::Bool && !rule.facts().proves(count - chunks)) {
    leaders = findLeaders(rule, x, axis, chunk, descends);
    capacity = min(length, max(chunks, (count + 1) * (chunk + 1)));
  }
  Buffer y = rule.allocate("Positions",
                           {DType::I64, replaced(x.type.shape, axis, count)});

  auto sortLine = [&](Point line) {
    Sorter sorter(rule, dtype, capacity, descends);
    auto at = [&](const Buffer &buffer, const Index &position) {
      return load(buffer, replaced(line, axis, position));
    };
    auto appendAll = [&](const Buffer &buffer) {
      rule.loop(Range{"entry", buffer.type.shape[axis]}, [&](Point entry) {
        sorter.append(at(buffer, entry[0]), entry[0]);
      });
    };
    Expr isBounded =
        leaders ? isLess(count, chunks) : Expr::constant(DType::Bool, 0);
    rule.when(Expr::op(Not, {isBounded}), [&] { appendAll(x); });
    rule.when(isBounded, [&] {
      appendAll(*leaders);
      sorter.sort(count);
      Buffer bound = rule.allocate("Bound", {dtype});
      rule.store(bound, {}, sorter.key(count - 1));
      sorter.clear();
      // Once there are enough entries, a tie with the bound comes too late.
      auto ifWithin = [&](const Expr &key, function_ref<void()> body) {
        rule.when(Expr::op(Not, {sorter.precedes(load(bound, {}), key)}), [&] {
          rule.when(Expr::op(Or, {isLess(sorter.size(), count),
                                  sorter.precedes(key, load(bound, {}))}),
                    body);
        });
      };
      auto scan = [&](const Index &start, const Index &extent) {
        rule.loop(Range{"entry", extent}, [&](Point entry) {
          Expr key = at(x, start + entry[0]);
          ifWithin(key, [&] { sorter.append(key, start + entry[0]); });
        });
      };
      rule.loop(Range{"chunk", chunks}, [&](Point which) {
        ifWithin(at(*leaders, which[0]),
                 [&] { scan(which[0] * chunk, chunk); });
      });
      scan(chunks * chunk, length - chunks * chunk);
    });
    sorter.sort(count);
    rule.loop(Range{"place", count}, [&](Point place) {
      rule.store(y, replaced(line, axis, place[0]), sorter.position(place[0]));
    });
  };
  rule.when(isLess(0, count), [&] {
    rule.shareOut(axesOf(replaced(x.type.shape, axis, 1)), length + 100 * count,
                  sortLine);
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
