#include "frontend/Converter.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait::frontend {

using Axes = ArrayRef<int64_t>;

/// Yields a result that has `axes` as 1, without them unless they are kept.
static void yieldReduced(NodeView &node, Val result, Axes axes) {
  bool keepsAll = node.flag("keepdims", true);
  Shape shape;
  for (auto [axis, dim] : llvm::enumerate(result.shape()))
    if (keepsAll || !llvm::is_contained(axes, axis))
      shape.push_back(dim);
  node.yield(result.reshape(shape));
}

/// The axes are an input from the operator set `since`.
static Convert reduction(Val (*compute)(Val, Axes), int64_t since = 18) {
  return [=](NodeView &node) {
    Val x = node.input(0);
    std::vector<int64_t> axes =
        resolveAxes(node.list("axes", 1, since).value_or(Shape()), x.rank());
    if (!node.flag("noop_with_empty_axes") && axes.empty())
      axes = axisRange(0, x.rank());
    llvm::sort(axes);
    yieldReduced(node, compute(x, axes).cast(x.dtype()), axes);
  };
}

static Val asFloats(Val x) {
  return isFloat(x.dtype()) ? x.widen() : x.cast(DType::F64);
}

static Val sum(Val x, Axes axes) { return x.reduce("sum", axes); }
static Val prod(Val x, Axes axes) { return x.reduce("product", axes); }
static Val mean(Val x, Axes axes) { return x.mean(axes); }
static Val norm1(Val x, Axes axes) { return sum(x.op("abs"), axes); }

static Val maximum(Val x, Axes axes) {
  return x.reduce(x.dtype() == DType::Bool ? "any" : "maximum", axes);
}

static Val minimum(Val x, Axes axes) {
  return x.reduce(x.dtype() == DType::Bool ? "all" : "minimum", axes);
}

static Val sumSquare(Val x, Axes axes) {
  Val wide = x.widen();
  return sum(wide * wide, axes);
}

static Val norm2(Val x, Axes axes) {
  return sumSquare(asFloats(x), axes).op("sqrt");
}

static Val logSum(Val x, Axes axes) { return sum(asFloats(x), axes).op("log"); }

/// Subtracting the peak, where it is finite, keeps the exponentials in range.
static Val logSumExp(Val x, Axes axes) {
  x = asFloats(x);
  Val peak = maximum(x, axes);
  Val shift = select(peak.op("abs") < INFINITY, peak, 0);
  return logSum((x - shift).op("exp"), axes) + shift;
}

static Convert argReduction(StringRef reducer) {
  return [reducer](NodeView &node) {
    Val x = node.input(0);
    int64_t axis = resolveAxis(node.integer("axis", 0), x.rank());
    Val position = x.op("arg_reduce", {},
                        {{"reducer", reducer.str()},
                         {"axis", Index(axis)},
                         {"last", Index(node.flag("select_last_index"))}});
    yieldReduced(node, position, axis);
  };
}

/// Before opset 13 these operators take all axes from theirs on as one.
static Convert alongAxis(Val (*compute)(Val, size_t)) {
  return [compute](NodeView &node) {
    Val x = node.input(0);
    bool flattens = node.opset < 13;
    size_t axis =
        resolveAxis(node.integer("axis", flattens ? 1 : -1), x.rank());
    Shape shape = x.shape();
    if (flattens && product(ArrayRef(shape).drop_front(axis + 1)) != 1) {
      shape[axis] = product(ArrayRef(shape).drop_front(axis));
      shape.resize(axis + 1);
    }
    node.yield(compute(x.reshape(shape), axis).reshape(x.shape()));
  };
}

static Val softmax(Val x, size_t axis) {
  return x.op("softmax", {}, {{"axis", Index(axis)}});
}

static Val logSoftmax(Val x, size_t axis) {
  return x.op("log_softmax", {}, {{"axis", Index(axis)}});
}

static Val hardmax(Val x, size_t axis) {
  Val positions = x.positions(axis);
  return x.op("arg_reduce", {}, {{"axis", Index(axis)}})
      .op("eq", positions)
      .cast(x.dtype());
}

static Convert cumulative(StringRef reducer) {
  return [reducer](NodeView &node) {
    Val x = node.input(0);
    Index axis = resolveAxis(node.integerInput(1), x.rank());
    node.yield(x.op("accumulate", {},
                    {{"reducer", reducer.str()},
                     {"axis", axis},
                     {"exclusive", Index(node.flag("exclusive"))},
                     {"reverse", Index(node.flag("reverse"))}}));
  };
}

std::vector<Converter> reductionConverters() {
  return {
      {"ArgMax", 1, argReduction("argmax")},
      {"ArgMin", 1, argReduction("argmin")},
      {"CumProd", 26, cumulative("product")},
      {"CumSum", 11, cumulative("sum")},
      {"Hardmax", 1, alongAxis(hardmax)},
      {"LogSoftmax", 1, alongAxis(logSoftmax)},
      {"ReduceL1", 1, reduction(norm1)},
      {"ReduceL2", 1, reduction(norm2)},
      {"ReduceLogSum", 1, reduction(logSum)},
      {"ReduceLogSumExp", 1, reduction(logSumExp)},
      {"ReduceMax", 1, reduction(maximum)},
      {"ReduceMean", 1, reduction(mean)},
      {"ReduceMin", 1, reduction(minimum)},
      {"ReduceProd", 1, reduction(prod)},
      {"ReduceSum", 1, reduction(sum, 13)},
      {"ReduceSumSquare", 1, reduction(sumSquare)},
      {"Softmax", 1, alongAxis(softmax)},
  };
}

} // namespace plait::frontend
