#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

static StringRef reducerOf(const Rule &rule) {
  return rule.choice("reducer",
                     {"sum", "product", "maximum", "minimum", "all", "any"});
}

/// `value` in the type that `reducer` works in. Only rounding needs width.
static Expr accumulated(StringRef reducer, const Expr &value) {
  return reducer == "sum" || reducer == "product" ? widen(value) : value;
}

/// Reduces `element` over the `axes` of `shape`, and keeps those as 1.
static Buffer reduceAxes(Rule &rule, StringRef name, StringRef reducer,
                         const Shape &shape, ArrayRef<size_t> axes,
                         function_ref<Expr(Point)> element) {
  std::vector<Range> kept = axesOf(shape), all = axesOf(shape, "r"), reduced;
  for (size_t axis : axes) {
    kept[axis].extent = 1;
    reduced.push_back(all[axis]);
  }
  return rule.reduce(name, reducer, kept, reduced, [&](Point at, Point over) {
    std::vector<Index> source = at.vec();
    for (auto [axis, index] : llvm::zip(axes, over))
      source[axis] = index;
    return element(source);
  });
}

static void defineReduce(Rule &rule) {
  Buffer x = rule.operand(0);
  StringRef reducer = reducerOf(rule);
  std::vector<size_t> axes = rule.axes("axes", x.type.rank());
  llvm::sort(axes);
  rule.yieldAs(
      x.type.dtype,
      reduceAxes(rule, "reduced", reducer, x.type.shape, axes,
                 [&](Point at) { return accumulated(reducer, load(x, at)); }));
}

static void defineArgReduce(Rule &rule) {
  Buffer x = rule.operand(0);
  StringRef reducer = rule.choice("reducer", {"argmax", "argmin"});
  size_t axis = rule.axis("axis", x.type.rank());
  bool takesLast = rule.integer("last");
  const Index &extent = x.type.shape[axis];
  rule.require(isLess(0, extent), "axis {0} is empty", axis);

  // The lower position wins a tie, so negated positions find the last one.
  std::vector<Range> kept = axesOf(replaced(x.type.shape, axis, 1));
  Buffer position = rule.reduceTuple(
      "search", {"Best", "Position"}, reducer, kept, Range{"r", extent},
      [&](Point at, Point over) -> std::vector<Expr> {
        return {load(x, replaced(at, axis, over[0])),
                Expr::index(takesLast ? -over[0] : over[0])};
      })[1];
  if (takesLast)
    position = rule.compute("last", kept, [&](Point at) {
      return Expr::op(ScalarOp::Neg, {load(position, at)});
    });
  rule.yield(position);
}

static void defineSoftmax(Rule &rule) {
  Buffer x = rule.operand(0);
  if (!isFloat(x.type.dtype))
    rule.refuse("the operand must hold floats, but is {0}", x.type);
  const Shape &shape = x.type.shape;
  size_t axis = rule.axis("axis", shape.size());

  Buffer peak = reduceAxes(rule, "peak", "maximum", shape, axis,
                           [&](Point at) { return widen(load(x, at)); });
  auto shifted = [&](Point at) {
    return widen(load(x, at)) - load(peak, replaced(at, axis, 0));
  };
  Buffer weight = rule.compute("weight", axesOf(shape), [&](Point at) {
    return Expr::op(ScalarOp::Exp, {shifted(at)});
  });
  Buffer total = reduceAxes(rule, "total", "sum", shape, axis,
                            [&](Point at) { return load(weight, at); });
  bool isLog = rule.opName() != "softmax";
  Buffer norm = rule.compute("norm", axesOf(total.type.shape), [&](Point at) {
    Expr sum = load(total, at);
    return isLog ? Expr::op(ScalarOp::Log, {sum})
                 : Expr::constant(sum.dtype(), 1) / sum;
  });
  rule.yield(rule.compute(rule.opName(), axesOf(shape), [&](Point at) {
    Expr common = load(norm, replaced(at, axis, 0));
    return Expr::cast(x.type.dtype,
                      isLog ? shifted(at) - common : load(weight, at) * common);
  }));
}

static void definePool(Rule &rule) {
  Buffer x = rule.operand(0);
  size_t rank = x.type.rank();
  StringRef reducer = reducerOf(rule);
  std::vector<int64_t> window = rule.positives("window", rank);
  std::vector<int64_t> strides = rule.positives("strides", rank);
  std::vector<int64_t> dilations = rule.positives("dilations", rank);
  const std::vector<Index> &before = rule.indices("before", rank);
  const std::vector<Index> &after = rule.indices("after", rank);

  Shape shape;
  for (auto [axis, dim] : llvm::enumerate(x.type.shape)) {
    rule.require(holds({before[axis], after[axis]}),
                 "the padding of axis {0} is negative", axis);
    shape.push_back(countWindows(rule, before[axis] + dim + after[axis],
                                 window[axis], strides[axis], dilations[axis]));
  }
  Expr identity =
      Expr::constant(builtinReducer(reducer, x.type.dtype)->identity[0]);
  Buffer pooled = rule.reduce(
      "pool", reducer, axesOf(shape),
      axesOf(Shape(window.begin(), window.end()), "r"),
      [&](Point at, Point over) {
        std::vector<Index> source;
        for (size_t axis = 0; axis < rank; ++axis)
          source.push_back(at[axis] * strides[axis] +
                           over[axis] * dilations[axis] - before[axis]);
        return accumulated(reducer, rule.loadOr(x, source, identity));
      });
  rule.yieldAs(x.type.dtype, pooled);
}

/// Adds up windows where they lie in an image. The operand has the axes that
/// stay, then those within a window, and then those that count the windows.
static void defineOverlapAdd(Rule &rule) {
  Buffer x = rule.operand(0);
  Shape image = rule.shape("image");
  size_t rank = image.size();
  if (x.type.rank() < 2 * rank)
    rule.refuse("the operand {0} holds no windows of {1}", x.type, str(image));
  std::vector<int64_t> strides = rule.positives("strides", rank);
  std::vector<int64_t> dilations = rule.positives("dilations", rank);
  const std::vector<Index> &before = rule.indices("before", rank);
  Shape shape = ArrayRef(x.type.shape).drop_back(2 * rank), taps;
  size_t outer = shape.size();
  llvm::append_range(shape, image);
  // Without dilation, it is known which cells of a window can meet a pixel.
  for (size_t axis = 0; axis < rank; ++axis)
    taps.push_back(ceilDiv(x.type.shape[outer + axis],
                           dilations[axis] == 1 ? strides[axis] : 1));

  auto term = [&](Point at, Point over) {
    std::vector<Index> source = at.take_front(outer).vec(), places, isWhole;
    for (size_t axis = 0; axis < rank; ++axis) {
      Index pixel = at[outer + axis] + before[axis], cell = over[axis];
      if (dilations[axis] == 1)
        cell = cell * strides[axis] + pixel % strides[axis];
      Index start = pixel - cell * dilations[axis];
      source.push_back(cell);
      places.push_back(dilations[axis] == 1 ? pixel / strides[axis] - over[axis]
                                            : start / strides[axis]);
      if (dilations[axis] > 1)
        isWhole.push_back(-(start % strides[axis]));
    }
    llvm::append_range(source, places);
    return widen(select(holds(isWhole), rule.loadOr(x, source),
                        Expr::constant(x.type.dtype, 0)));
  };
  rule.yieldAs(x.type.dtype, rule.reduce("overlap_add", "sum", axesOf(shape),
                                         axesOf(taps, "r"), term));
}

std::vector<OpDef> reductionOps() {
  using enum OpDef::Kind;
  using enum AttributeDef::Role;
  // clang-format off
  return {
      {"reduce", Permutable, 1, 1,
       {{"reducer", Plain, "sum"}, {"axes", Axis}}, defineReduce},
      {"arg_reduce", Permutable, 1, 1,
       {{"reducer", Plain, "argmax"}, {"axis", Axis}, {"last", Plain, Index(0)}},
       defineArgReduce},
      {"softmax", Permutable, 1, 1, {{"axis", Axis}}, defineSoftmax},
      {"log_softmax", Permutable, 1, 1, {{"axis", Axis}}, defineSoftmax},
      {"pool", Permutable, 1, 1,
       {{"reducer"}, {"window", PerAxis}, {"strides", PerAxis},
        {"dilations", PerAxis}, {"before", PerAxis}, {"after", PerAxis}},
       definePool},
      {"overlap_add", Other, 1, 1,
       {{"image"}, {"strides"}, {"dilations"}, {"before"}}, defineOverlapAdd},
  };
  // clang-format on
}

} // namespace plait
