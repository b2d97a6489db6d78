#include "frontend/Measure.h"
#include "frontend/converters/Window.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

namespace {

/// The window of a pooling node, over the spatial axes of its input.
class Pool {
public:
  explicit Pool(NodeView &node)
      : x(node.input(0, 3)), window(node, sizesOf(node, x.rank() - 2)) {
    window.padFor(x, node.facts());
    bool roundsUp = node.flag("ceil_mode") && !window.isSame();
    for (auto [position, axis] : llvm::enumerate(window.axes)) {
      overhang.push_back(roundsUp ? overhangOf(axis, x.dim(position + 2)) : 0);
      axis.after = axis.after + overhang.back();
    }
  }

  /// Reduces each window of `values`, which have the shape of the input.
  Val reduce(Val values, StringRef reducer) const {
    if (isGlobal())
      return values.reduce(reducer, axisRange(2, x.rank()));
    return slide(values, reducer, window, 2);
  }

  /// Divides sums by the cells of their windows. The overhang never counts.
  Val divideByCells(Val sums, bool countsPadding) const {
    Index uniform = 1;
    std::optional<Val> varying;
    for (auto [position, axis] : llvm::enumerate(window.axes)) {
      Window line = window;
      line.axes = {axis};
      Index dim = x.dim(position + 2);
      if (countsPadding) {
        dim = axis.before + dim + axis.after - overhang[position];
        line.axes[0].before = 0;
        line.axes[0].after = overhang[position];
      }
      if (line.axes[0].before == 0 && line.axes[0].after == 0) {
        uniform = uniform * axis.size;
        continue;
      }
      Val cells = slide(sums.like(1).expand({dim}), "sum", line, 0)
                      .alignAt(position + 2, x.rank());
      accumulate(varying, "mul", cells);
    }
    if (!varying)
      return sums.divideBySize(uniform);
    if (uniform != 1)
      varying = *varying * sums.likeSize(uniform);
    return sums * (1 / *varying);
  }

  /// The position in all of `x` of the first element of each window that equals
  /// `peaks`. Either the first or the last spatial axis counts fastest.
  Val locate(const NodeView &node, Val peaks, bool isColumnMajor) const {
    Shape sizes = ArrayRef(x.shape()).drop_front(2);
    Shape counts = ArrayRef(peaks.shape()).drop_front(2);
    Val rowMajor = node.sizes({0}, {}), stated = rowMajor;
    std::optional<Val> isInside;
    for (auto [axis, size] : llvm::enumerate(sizes)) {
      Val place = window.positions(node, counts, axis);
      Val held = clamp(place, 0, place.likeSize(size - 1));
      accumulate(isInside, "and", equals(place, held));
      rowMajor = rowMajor * held.likeSize(size) + held;
      stated = !isColumnMajor
                   ? rowMajor
                   : stated + held * held.likeSize(product(
                                         ArrayRef(sizes).take_front(axis)));
    }
    Index planes = x.dim(0) * x.dim(1);
    Val cells = x.reshape({planes, product(sizes)}).gather(1, rowMajor);
    Val isPeak = equals(cells, peaks.reshape({planes, 1, product(counts)}));
    Val isFound = (isPeak | cells.op("ne", cells)) & *isInside;
    Val first =
        isFound.cast(DType::I32).op("arg_reduce", {}, {{"axis", Index(1)}});
    Val plane = first.positions(0) * first.likeSize(product(sizes));
    return (stated.insertAxis(0).pick(1, first) + plane).reshape(peaks.shape());
  }

  static Shape sizesOf(NodeView &node, size_t rank) {
    // The first call refuses a node that lacks the attribute.
    node.integers("kernel_shape");
    return toShape(node.integers("kernel_shape", rank, 1));
  }

  const Val x;

private:
  /// The further padding that lets in a last, partial window. One that would
  /// start beyond the input is left out.
  static Index overhangOf(const WindowAxis &axis, const Index &dim) {
    Index room = max(axis.span() - 1 - axis.after, 0);
    if (!dim.isConstant())
      return min(axis.stride - 1, room);
    Index needed = (axis.span() - axis.before - dim - axis.after) % axis.stride;
    return needed.constantTerm() <= room.constantTerm() ? needed : 0;
  }

  bool isGlobal() const {
    for (auto [axis, dim] :
         llvm::zip(window.axes, llvm::drop_begin(x.shape(), 2)))
      if (axis.size != dim || axis.span() != dim || axis.before != 0 ||
          axis.after != 0)
        return false;
    return true;
  }

  static Val slide(Val values, StringRef reducer, const Window &window,
                   size_t leading) {
    Shape sizes(leading, 1);
    for (const WindowAxis &axis : window.axes)
      sizes.push_back(axis.size);
    Attributes attributes = window.attributes(leading);
    attributes["window"] = sizes;
    attributes["reducer"] = reducer.str();
    return values.op("pool", {}, attributes);
  }

  Window window;
  Shape overhang;
};

} // namespace

static void convertMaxPool(NodeView &node) {
  Pool pool(node);
  Val peaks = pool.reduce(pool.x, "maximum");
  node.yield(peaks);
  bool isColumnMajor = node.flag("storage_order");
  if (node.wantsOutput(1))
    node.yield(pool.locate(node, peaks, isColumnMajor));
}

/// The indices are positions in the result, as those of a `MaxPool` over it.
static void convertMaxUnpool(NodeView &node) {
  Val x = node.input(0, 3);
  Window window(node, Pool::sizesOf(node, x.rank() - 2));
  Shape shape = x.shape();
  for (auto [axis, dim] : llvm::zip(window.axes, llvm::drop_begin(shape, 2)))
    dim = (dim - 1) * axis.stride + axis.span() - axis.before - axis.after;
  if (std::optional<Val> stated = node.optionalInput(2))
    shape = measureSizes(node, *stated);
  Shape listed = {x.type().elements()};
  Val zeros = x.like(0).expand({product(shape)});
  Val places = node.input(1).reshape(listed);
  node.yield(zeros.scatter(0, places, x.reshape(listed)).reshape(shape));
}

static void convertAveragePool(NodeView &node) {
  Pool pool(node);
  Val sums = pool.reduce(pool.x.widen(), "sum");
  node.yield(pool.divideByCells(sums, node.flag("count_include_pad"))
                 .cast(pool.x.dtype()));
}

/// The norm of order `p` of the groups of elements that `sum` adds up.
static Val norm(NodeView &node, function_ref<Val(Val)> sum) {
  double order = node.opset < 2 ? node.real("p", 2)
                                : static_cast<double>(node.integer("p", 2));
  Val x = node.input(0).widen();
  Val y = order == 2
              ? sum(x * x).op("sqrt")
              : apply("pow", sum(apply("pow", x.op("abs"), order)), 1 / order);
  return y.cast(node.input(0).dtype());
}

static void convertLpPool(NodeView &node) {
  Pool pool(node);
  node.yield(
      norm(node, [&](Val powers) { return pool.reduce(powers, "sum"); }));
}

static std::vector<int64_t> spatialAxes(NodeView &node) {
  return axisRange(2, node.input(0, 2).rank());
}

static void convertGlobalAveragePool(NodeView &node) {
  node.yield(node.input(0).mean(spatialAxes(node)));
}

static void convertGlobalMaxPool(NodeView &node) {
  node.yield(node.input(0).reduce("maximum", spatialAxes(node)));
}

static void convertGlobalLpPool(NodeView &node) {
  node.yield(norm(node, [&](Val powers) {
    return powers.reduce("sum", spatialAxes(node));
  }));
}

std::vector<Converter> poolingConverters() {
  return {
      {"AveragePool", 1, convertAveragePool},
      {"GlobalAveragePool", 1, convertGlobalAveragePool},
      {"GlobalLpPool", 1, convertGlobalLpPool},
      {"GlobalMaxPool", 1, convertGlobalMaxPool},
      {"LpPool", 1, convertLpPool},
      {"MaxPool", 1, convertMaxPool},
      {"MaxUnpool", 9, convertMaxUnpool},
  };
}

} // namespace plait::frontend
