#include "frontend/converters/Window.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

#include <numeric>

namespace plait::frontend {

static void convertMatMul(NodeView &node) {
  Val a = node.input(0, 1), b = node.input(1, 1);
  Val rows = a.rank() == 1 ? a.reshape({1, a.dim(0)}) : a;
  Val y = rows.op("matmul", b.rank() == 1 ? b.reshape({b.dim(0), 1}) : b);
  Shape shape = y.shape();
  if (a.rank() == 1)
    shape.erase(shape.end() - 2);
  if (b.rank() == 1)
    shape.pop_back();
  node.yield(y.reshape(shape));
}

static Val scaled(Val x, double factor) {
  if (!isFloat(x.dtype()) && factor != std::trunc(factor))
    unsupported({}, "scaling integers by {0} is not supported", factor);
  return factor == 1 ? x : x * factor;
}

static void convertGemm(NodeView &node) {
  auto matrix = [&](size_t position, StringRef transposes) {
    Val x = node.input(position);
    // The first exporters relied on Caffe2 to flatten the operands.
    if (node.opset < 7 && x.rank() > 2)
      x = x.reshape({x.dim(0), product(ArrayRef(x.shape()).drop_front())});
    if (x.rank() != 2)
      fail({}, "input {0} must have rank 2, but is {1}", position, x.type());
    return node.flag(transposes) ? x.transpose({1, 0}) : x;
  };
  Val a = matrix(0, "transA"), b = matrix(1, "transB");
  Val y = scaled(a.op("matmul", b), node.real("alpha", 1));
  if (node.opset < 7)
    node.ignore({"broadcast"});
  double beta = node.real("beta", 1);
  std::optional<Val> c = node.optionalInput(2);
  if (!c || beta == 0)
    return node.yield(y);
  Val sum = y + scaled(*c, beta);
  if (sum.rank() != 2 || (y.type().staticShape() && sum.type() != y.type() &&
                          c->type().staticShape()))
    fail({}, "input 2 is {0}, which does not broadcast to {1}", c->type(),
         y.type());
  node.yield(sum);
}

static Val convolve(Val x, Val weights, const Window &window, int64_t groups) {
  Attributes attributes = window.attributes(0);
  attributes["groups"] = Index(groups);
  return x.op("conv", weights, attributes);
}

static Val addBias(NodeView &node, Val y) {
  std::optional<Val> bias = node.optionalInput(2);
  if (!bias)
    return y;
  if (bias->rank() != 1 ||
      (bias->dim(0) != y.dim(1) && (bias->dim(0) - y.dim(1)).isConstant()))
    fail({}, "the bias is {0}, but there are {1} output channels", bias->type(),
         y.dim(1));
  return y + bias->reshape({y.dim(1)}).alignAt(1, y.rank());
}

static void convertConv(NodeView &node) {
  Val x = node.input(0, 3), weights = node.input(1);
  Window window = Window::ofWeights(node, x, weights);
  window.padFor(x, node.facts());
  node.yield(
      addBias(node, convolve(x, weights, window, node.integer("group", 1))));
}

/// The spatial sizes of a transposed convolution's result. Where they are
/// prescribed, the padding of `window` follows from them.
static Shape transposedSizes(NodeView &node, const Val &x, Window &window) {
  size_t rank = window.axes.size();
  std::vector<int64_t> extra = node.integers("output_padding", rank, 0);
  std::vector<int64_t> stated;
  if (node.has("output_shape")) {
    // Some exporters list the batch and the channels too.
    bool isWhole = node.integers("output_shape").size() == x.rank();
    stated = node.integers("output_shape", isWhole ? x.rank() : rank, 0);
  }
  Shape sizes;
  for (auto [position, axis] : llvm::enumerate(window.axes)) {
    const Index &dim = x.dim(position + 2);
    Index full = (dim - 1) * axis.stride + axis.span() + extra[position];
    if (stated.empty() && !window.isSame()) {
      sizes.push_back(full - axis.before - axis.after);
      continue;
    }
    sizes.push_back(stated.empty() ? dim * axis.stride
                                   : stated[stated.size() - rank + position]);
    axis.center(max(full - sizes.back(), 0), window.autoPad == "SAME_UPPER");
  }
  return sizes;
}

/// From `[C, M / groups, taps * stride...]` to the weights of a convolution
/// whose channels are `[groups, phases..., M / groups]`. It sets the sizes of
/// `window` to the numbers of taps.
static Val phaseWeights(Val weights, Window &window, int64_t groups) {
  Shape parts = {groups, weights.dim(0) / groups, weights.dim(1)};
  std::vector<std::vector<int64_t>> merged = {{0}, {1}};
  Shape starts(2, 0), steps(2, 1);
  for (auto [position, axis] : llvm::enumerate(window.axes)) {
    axis.size = axis.size / axis.stride;
    merged.push_back({std::ssize(parts)});
    merged[0].push_back(std::ssize(parts) + 1);
    parts.insert(parts.end(), {axis.size, axis.stride});
    starts.push_back(axis.size - 1);
    steps.emplace_back(axis.size == 1 ? 1 : -1);
  }
  merged[0].push_back(2);
  weights = weights.rearrange(parts, merged);
  return weights.slice(starts, steps, weights.shape());
}

/// Moves the phases from the channels of `y` to its spatial axes.
static Val interleavePhases(Val y, ArrayRef<int64_t> strides, int64_t groups,
                            const Index &filters) {
  int64_t rank = std::ssize(strides);
  Shape parts = {y.dim(0), groups};
  llvm::append_range(parts, toShape(strides));
  parts.push_back(filters);
  llvm::append_range(parts, llvm::drop_begin(y.shape(), 2));
  std::vector<std::vector<int64_t>> merged = {{0}, {1, rank + 2}};
  for (int64_t axis = 0; axis < rank; ++axis)
    merged.push_back({rank + 3 + axis, 2 + axis});
  return y.rearrange(parts, merged);
}

/// Whether the phases of an axis differ in their taps. Zero weights could even
/// that out, but would turn an infinity into NaNs where it does not belong.
static bool isUneven(const WindowAxis &axis) {
  return axis.stride > 1 && (axis.dilation > 1 || axis.size % axis.stride != 0);
}

/// The first `lengths` positions of one phase of the uncropped result, as a
/// convolution with just the taps that reach it.
static Val convolvePhase(Val x, Val weights, Window window, int64_t groups,
                         ArrayRef<Index> phase, const Shape &lengths,
                         const Facts &facts) {
  Shape starts(2, 0), steps(2, 1), taps = {weights.dim(0), weights.dim(1)};
  Shape shape = lengths;
  shape.insert(shape.begin(), {x.dim(0), weights.dim(1) * groups});
  for (auto [position, axis] : llvm::enumerate(window.axes)) {
    if (!axis.size.isConstant() && axis.stride > 1)
      unsupported({},
                  "with a stride, the kernel of {0} must have a constant size",
                  weights.type());
    int64_t common = std::gcd(axis.stride, axis.dilation);
    int64_t step = axis.stride / common, first = 0;
    while (first < step &&
           first * axis.dilation % axis.stride != phase[position])
      ++first;
    Index count = ceilDiv(axis.size - first, step);
    if (first == step || count == 0)
      return x.like(0).expand(shape);
    int64_t delay = first * axis.dilation / axis.stride;
    starts.emplace_back(first);
    steps.emplace_back(step);
    taps.push_back(count);
    axis = {count, 1, axis.dilation / common};
    axis.before = axis.span() - 1 + delay;
    axis.after =
        facts.simplify(max(lengths[position] - x.dim(position + 2) - delay, 0));
  }
  weights = phaseWeights(weights.slice(starts, steps, taps), window, groups);
  return convolve(x, weights, window, groups)
      .slice(Shape(x.rank(), 0), Shape(x.rank(), 1), shape);
}

/// The uncropped result with its phases as channels, one convolution each.
static Val convolveEachPhase(NodeView &node, Val x, Val weights,
                             const Window &window, int64_t groups,
                             const Shape &sizes) {
  constexpr int64_t maxPhases = 1 << 10;
  Shape strides, lengths;
  for (auto [axis, size] : llvm::zip(window.axes, sizes)) {
    strides.emplace_back(axis.stride);
    lengths.push_back(ceilDiv(axis.before + size, axis.stride));
  }
  int64_t count = product(strides).constantTerm();
  if (count > maxPhases)
    unsupported({}, "the strides {0} have more than {1} phases", str(strides),
                maxPhases);
  Shape shape = lengths;
  shape.insert(shape.begin(), {x.dim(0), groups, weights.dim(1)});
  std::vector<Val> phases;
  for (int64_t phase = 0; phase < count; ++phase) {
    Val y = convolvePhase(x, weights, window, groups, unflatten(phase, strides),
                          lengths, node.facts());
    phases.push_back(groups == 1 ? y : y.reshape(shape));
  }
  shape.erase(shape.begin() + 1);
  shape[1] = weights.dim(1) * groups * count;
  return concatenate(phases, groups == 1 ? 1 : 2).reshape(shape);
}

/// Position `q * stride + r` of the uncropped result is the sum over `t` of
/// `x[q - t] * w[t * stride + r]`. So each phase `r` is a convolution of stride
/// 1, and no product with an inserted zero of the input is computed.
static void convertConvTranspose(NodeView &node) {
  Val x = node.input(0, 3), weights = node.input(1);
  Window window = Window::ofWeights(node, x, weights);
  int64_t groups = node.integer("group", 1);
  if (groups < 1 ||
      (weights.dim(0).isConstant() && weights.dim(0) % groups != 0))
    fail({}, "the weights {0} do not divide into {1} groups", weights.type(),
         groups);
  Shape sizes = transposedSizes(node, x, window);
  bool isEven = llvm::none_of(window.axes, isUneven);
  Val phased = isEven
                   ? phaseWeights(weights, window, groups)
                   : convolveEachPhase(node, x, weights, window, groups, sizes);

  Facts facts = node.facts();
  std::vector<int64_t> strides;
  Shape starts(2, 0);
  for (auto [position, axis] : llvm::enumerate(window.axes)) {
    Index first = isEven ? min(axis.before / axis.stride, axis.span() - 1) : 0;
    Index end = ceilDiv(axis.before + sizes[position], axis.stride);
    starts.push_back(axis.before - first * axis.stride);
    strides.push_back(std::exchange(axis.stride, 1));
    axis.before = axis.span() - 1 - first;
    axis.after = facts.simplify(max(end - x.dim(position + 2), 0));
  }
  Val y =
      interleavePhases(isEven ? convolve(x, phased, window, groups) : phased,
                       strides, groups, weights.dim(1));
  sizes.insert(sizes.begin(), {y.dim(0), y.dim(1)});
  node.yield(addBias(node, y.slice(starts, Shape(y.rank(), 1), sizes)));
}

/// Gaussian elimination with partial pivoting, one column at a time.
static void convertDet(NodeView &node) {
  constexpr int64_t maxOrder = 64;
  Val x = node.floatInput(0, 2), rest = x.widen();
  size_t rows = x.rank() - 2, columns = rows + 1;
  int64_t order = x.dim(rows).asConstant().value_or(maxOrder + 1);
  if (order > maxOrder)
    unsupported({}, "the matrices {0} must have a constant size of {1} at most",
                x.type(), maxOrder);
  if (x.dim(columns) != order)
    fail({}, "the matrices {0} must be square", x.type());

  Shape batch = ArrayRef(x.shape()).drop_back(2);
  Val determinant = rest.like(1).expand(batch);
  for (int64_t left = order - 1; left >= 0; --left) {
    Val best = rest.sliceAxis(columns, 0, 1)
                   .op("abs")
                   .op("arg_reduce", {}, {{"axis", Index(rows)}});
    Val row = rest.pick(rows, best), pivot = row.sliceAxis(columns, 0, 1);
    Val negated = -pivot;
    determinant = determinant * select(best > 0, negated, pivot).reshape(batch);
    Val isBest = equals(rest.positions(rows), best);
    rest = select(isBest, rest.sliceAxis(rows, 0, 1), rest)
               .sliceAxis(rows, 1, left);
    Val divisor = select(equals(pivot, 0), 1, pivot);
    Val factors = rest.sliceAxis(columns, 0, 1) / divisor;
    rest = (rest - factors * row).sliceAxis(columns, 1, left);
  }
  node.yield(determinant.cast(x.dtype()));
}

std::vector<Converter> contractionConverters() {
  return {
      {"CausalConvWithState", 27},
      {"Conv", 1, convertConv},
      {"ConvTranspose", 1, convertConvTranspose},
      {"Det", 11, convertDet},
      {"Gemm", 1, convertGemm},
      {"MatMul", 1, convertMatMul},
  };
}

} // namespace plait::frontend
