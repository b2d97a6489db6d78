#include "frontend/converters/Interpolation.h"
#include "frontend/converters/Window.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

/// The most elements that one sample may weigh.
static constexpr size_t maxCorners = 256;

namespace {

/// One of the elements that a sample weighs, along one axis or several.
struct Tap {
  std::vector<Val> positions;
  /// Absent where it is 1, and where it always holds.
  std::optional<Val> weight, isInside;
};

/// How the places between and beyond the elements of an axis get values.
struct Sampler {
  StringRef mode, padding;
  bool alignsCorners = false;

  /// Moves `place` onto an axis of `size` as the padding says.
  Val fold(Val place, const Index &size) const {
    Val last = place.likeSize(size - 1);
    if (padding != "reflection")
      return clamp(place, 0, last);
    double margin = alignsCorners ? 0 : 0.5;
    Val span = apply("max", last + 2 * margin, 1);
    Val phase = (place + margin).op("mod", span * 2);
    return clamp(span - margin - (phase - span).op("abs"), 0, last);
  }

  Tap tapAt(Val place, const Index &size, std::optional<Val> weight) const {
    Val folded = fold(place, size);
    return {{folded.cast(DType::I32)},
            weight,
            padding == "zeros" ? std::optional(equals(folded, place))
                               : std::nullopt};
  }

  std::vector<Tap> tapsAt(Val place, const Index &size) const {
    if (mode == "nearest")
      return {tapAt(place.op("round"), size, std::nullopt)};
    bool isCubic = mode.ends_with("cubic");
    if (!isCubic && padding != "zeros")
      place = fold(place, size);
    Val base = place.op("floor"), fraction = place - base;
    std::vector<Tap> taps;
    for (int step = isCubic ? -1 : 0; step <= (isCubic ? 2 : 1); ++step) {
      Val distance = (fraction - step).op("abs");
      Val weight =
          isCubic ? cubicWeight(distance, -0.75) : linearWeight(distance);
      taps.push_back(tapAt(base + step, size, weight));
    }
    return taps;
  }
};

} // namespace

/// Each of `taps` with each of those of one more axis.
static std::vector<Tap> crossTaps(ArrayRef<Tap> taps, ArrayRef<Tap> next) {
  if (taps.size() * next.size() > maxCorners)
    unsupported({}, "a sample weighs {0} elements at most", maxCorners);
  std::vector<Tap> corners;
  for (const Tap &tap : taps)
    for (const Tap &other : next) {
      Tap &corner = corners.emplace_back(tap);
      llvm::append_range(corner.positions, other.positions);
      if (other.weight)
        accumulate(corner.weight, "mul", *other.weight);
      if (other.isInside)
        accumulate(corner.isInside, "and", *other.isInside);
    }
  return corners;
}

/// Joins the weighted elements of `x` by `op`. The taps address its axes from
/// `firstAxis` on.
static Val weigh(Val x, size_t firstAxis, ArrayRef<Tap> taps,
                 StringRef op = "add") {
  std::optional<Val> total;
  for (const Tap &tap : taps) {
    Val term = x.pick(firstAxis, tap.positions);
    if (tap.weight)
      term = term.cast(tap.weight->dtype()) * *tap.weight;
    accumulate(total, op, tap.isInside ? select(*tap.isInside, term, 0) : term);
  }
  return *total;
}

static void convertGridSample(NodeView &node) {
  Val x = node.input(0, 3);
  node.floatInput(1);
  Val grid = node.inputOfRank(1, x.rank()).widen();
  size_t rank = x.rank() - 2;
  if (grid.shape().back() != rank)
    fail({}, "the grid {0} must hold points of {1} coordinates", grid.type(),
         rank);
  if (x.dtype() == DType::F64)
    grid = grid.cast(DType::F64);
  Sampler sampler{
      node.choice("mode",
                  {"linear", "nearest", "cubic", "bilinear", "bicubic"}),
      node.choice("padding_mode", {"zeros", "border", "reflection"}),
      node.flag("align_corners")};

  std::vector<Tap> taps(1);
  for (size_t axis = 0; axis < rank; ++axis) {
    const Index &size = x.dim(axis + 2);
    Val ratio = grid.at(rank + 1, rank - 1 - axis).insertAxis(1) + 1;
    Val place = sampler.alignsCorners
                    ? ratio * 0.5 * ratio.likeSize(size - 1)
                    : (ratio * ratio.likeSize(size) - 1) * 0.5;
    taps = crossTaps(taps, sampler.tapsAt(place, size));
  }
  node.yield(weigh(x, 2, taps).cast(x.dtype()));
}

static void convertAffineGrid(NodeView &node) {
  node.floatInput(0);
  Val theta = node.inputOfRank(0, 3).widen();
  Shape sizes = node.sizesOf(node.input(1));
  if (sizes.size() < 3 || theta.dim(1) != sizes.size() - 2 ||
      theta.dim(2) != sizes.size() - 1)
    fail({}, "the matrices {0} do not map an image of {1}", theta.type(),
         str(sizes));
  size_t rank = sizes.size() - 2;
  bool alignsCorners = node.flag("align_corners");
  Shape spread(rank + 2, 1);
  spread.front() = theta.dim(0);
  spread.back() = rank;

  Val grid = theta.at(2, rank).reshape(spread);
  for (size_t axis = 0; axis < rank; ++axis) {
    const Index &size = sizes[axis + 2];
    Val steps = node.iota(size).cast(theta.dtype()) * 2;
    Val places = alignsCorners ? steps.divideBySize(max(size - 1, 1))
                               : (steps + 1).divideBySize(size);
    Val column = theta.at(2, rank - 1 - axis).reshape(spread);
    grid = grid + (places - 1).alignAt(axis + 1, rank + 2) * column;
  }
  node.yield(grid.cast(node.input(0).dtype()));
}

/// The taps of `count` samples that lie evenly in each region along `axis`.
static std::vector<Tap> regionTaps(NodeView &node, Val x, size_t axis,
                                   const Index &count) {
  bool isCentered =
      node.opset >= 16 &&
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "output_half_pixel"}) == "half_pixel";
  Val boxes = node.inputOfRank(1, 2).widen();
  boxes = boxes.reshape({boxes.dim(0), 4}) * node.real("spatial_scale", 1);
  if (isCentered)
    boxes = boxes - 0.5;
  Val begin = boxes.at(1, 3 - axis).alignAt(0, 4);
  Val extent = boxes.at(1, 5 - axis).alignAt(0, 4) - begin;
  if (!isCentered)
    extent = apply("max", extent, 1);
  Val steps = node.iota(count).cast(boxes.dtype()).alignAt(axis, 4) + 0.5;
  Val place = begin + steps * extent.divideBySize(count);

  Val isNear = place >= -1;
  isNear = isNear & (place <= place.likeSize(x.dim(axis)));
  std::vector<Tap> taps =
      Sampler{"linear", "border"}.tapsAt(place, x.dim(axis));
  for (Tap &tap : taps)
    tap.isInside = isNear;
  return taps;
}

static void convertRoiAlign(NodeView &node) {
  Val x = node.inputOfRank(0, 4);
  int64_t ratio = node.integer("sampling_ratio", 0);
  if (ratio < 1)
    unsupported({}, "an adaptive number of samples is not supported, so "
                    "sampling_ratio must be positive");
  Index height = node.positive("output_height", 1);
  Index width = node.positive("output_width", 1);
  std::vector<Tap> taps = {
      {{node.inputOfRank(2, 1).alignAt(0, 4), x.positions(1)}}};
  taps = crossTaps(taps, regionTaps(node, x, 2, height * ratio));
  taps = crossTaps(taps, regionTaps(node, x, 3, width * ratio));

  bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  Val samples = weigh(x, 0, taps, averages ? "add" : "max");
  std::vector<int64_t> window = {ratio, ratio};
  node.yield(node.standard(averages ? "AveragePool" : "MaxPool", {samples},
                           {{"kernel_shape", window}, {"strides", window}})
                 .cast(x.dtype()));
}

static void convertDeformConv(NodeView &node) {
  Val x = node.floatInput(0, 3), weights = node.input(1);
  Window window = Window::ofWeights(node, x, weights);
  size_t rank = window.axes.size();
  Index groups = node.positive("group", 1);
  Index families = node.positive("offset_group", 1);
  Shape counts = window.countsOver(ArrayRef(x.shape()).drop_front(2));
  Index cells = product(ArrayRef(weights.shape()).drop_front(2));
  Index samples = cells * product(counts);

  // Each family of channels has its own offsets, which list all samples.
  Shape parts = x.shape(), listed(x.rank() + 1, 1);
  parts[1] = divideEvenly(x.dim(1), families);
  parts.insert(parts.begin() + 1, families);
  listed[0] = x.dim(0);
  listed[1] = families;
  listed[3] = samples;
  Val offsets =
      node.inputOfRank(2, x.rank())
          .widen()
          .reshape({x.dim(0), families, cells, Index(rank), product(counts)});
  std::vector<Tap> taps(1);
  for (size_t axis = 0; axis < rank; ++axis) {
    Val cell = window.positions(node, counts, axis).cast(offsets.dtype());
    Val place = (offsets.at(3, axis) + cell).reshape(listed);
    taps = crossTaps(taps,
                     Sampler{"linear", "zeros"}.tapsAt(place, x.dim(axis + 2)));
  }
  Val columns = weigh(x.reshape(parts), 3, taps);
  if (std::optional<Val> mask = node.optionalInput(4))
    columns = columns * mask->widen().reshape(listed);

  Index depth = weights.dim(1) * cells;
  columns = columns.reshape({x.dim(0), groups, depth, product(counts)});
  Val y = weights.widen()
              .reshape({groups, divideEvenly(weights.dim(0), groups), depth})
              .op("matmul", columns);
  counts.insert(counts.begin(), {x.dim(0), weights.dim(0)});
  y = y.reshape(counts);
  if (std::optional<Val> bias = node.optionalInput(3))
    y = y + bias->widen().reshape({y.dim(1)}).alignAt(1, y.rank());
  node.yield(y.cast(x.dtype()));
}

static void convertCol2Im(NodeView &node) {
  Val x = node.inputOfRank(0, 3);
  Shape image = node.sizesOf(node.input(1)),
        block = node.sizesOf(node.input(2));
  if (image.size() != block.size() || image.empty())
    fail({}, "the image {0} and the block {1} must have one rank", str(image),
         str(block));
  Window window(node, block);
  Shape counts = window.countsOver(image);
  Shape padded = {x.dim(0), divideEvenly(x.dim(1), product(block))};
  Shape shape = padded, starts(2, 0), listed = padded;
  listed.push_back(product(block) * product(counts));
  listed.resize(image.size() + 2, 1);

  std::vector<Val> tables;
  for (auto [position, axis] : llvm::enumerate(window.axes)) {
    Val cell = window.positions(node, counts, position);
    tables.push_back((cell + cell.likeSize(axis.before))
                         .reshape({1, 1, listed[2]})
                         .alignAt(0, listed.size()));
    padded.push_back(axis.before + image[position] + axis.after);
    starts.push_back(axis.before);
    shape.push_back(image[position]);
  }
  Val sums = x.widen().like(0).expand(padded).scatter(
      2, tables, x.widen().reshape(listed), "sum");
  node.yield(sums.slice(starts, Shape(shape.size(), 1), shape).cast(x.dtype()));
}

std::vector<Converter> samplingConverters() {
  return {
      {"AffineGrid", 20, convertAffineGrid},
      {"Col2Im", 18, convertCol2Im},
      {"DeformConv", 19, convertDeformConv},
      {"GridSample", 16, convertGridSample},
      {"RoiAlign", 10, convertRoiAlign},
  };
}

} // namespace plait::frontend
