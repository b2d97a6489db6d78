#include "frontend/Measure.h"
#include "frontend/converters/Interpolation.h"
#include "frontend/converters/Window.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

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

  // Many channels go last, so that a tap loads vectors and gathers nothing.
  size_t channels = x.dim(1).asConstant().value_or(0) >= 8 ? rank + 1 : 1;
  std::vector<Tap> taps(1);
  for (size_t axis = 0; axis < rank; ++axis) {
    const Index &size = x.dim(axis + 2);
    Val ratio = grid.at(rank + 1, rank - 1 - axis).insertAxis(channels) + 1;
    Val place = sampler.alignsCorners
                    ? ratio * 0.5 * ratio.likeSize(size - 1)
                    : (ratio * ratio.likeSize(size) - 1) * 0.5;
    taps = crossTaps(taps, sampler.tapsAt(place, size));
  }
  node.yield(weigh(x.moveAxis(1, channels), channels == 1 ? 2 : 1, taps)
                 .moveAxis(channels, 1)
                 .cast(x.dtype()));
}

static void convertAffineGrid(NodeView &node) {
  node.floatInput(0);
  Val theta = node.inputOfRank(0, 3).widen();
  Shape sizes = measureSizes(node, node.input(1));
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

namespace {

/// The bins of regions of interest. Tensors have the axes of the regions, the
/// rows and columns of their bins, those of a bin's samples, and the channels.
class Regions {
public:
  static constexpr size_t rank = 6;

  Regions(NodeView &node, Val boxes, Shape bins)
      : node(node), x(node.inputOfRank(0, 4)), bins(std::move(bins)),
        boxes(boxes * node.real("spatial_scale", 1)) {}

  /// The axis is 0 for rows and 1 for columns.
  const Index &size(size_t axis) const { return x.dim(2 + axis); }
  Val begin(size_t axis) const {
    return boxes.at(1, 1 - axis).alignAt(0, rank);
  }
  Val end(size_t axis) const { return boxes.at(1, 3 - axis).alignAt(0, rank); }
  Val bin(size_t axis) const { return steps(bins[axis], 1 + axis); }
  Val perBin(Val extent, size_t axis) const {
    return extent / extent.likeSize(bins[axis]);
  }
  /// The numbers of the samples, as far as the greatest of `counts`.
  Val samples(Val counts, size_t axis) const {
    Val most =
        counts.cast(DType::I64).reduce("maximum", axisRange(0, counts.rank()));
    return steps(measureSizes(node, apply("max", most, 1))[0], 3 + axis);
  }

  /// The input, for tables of images, rows and columns to pick from.
  Val pixels() const {
    return x.moveAxis(1, 3).reshape(
        {x.dim(0), size(0), size(1), 1, 1, x.dim(1)});
  }
  Val asResult(Val pooled) const {
    return pooled.reshape({boxes.dim(0), bins[0], bins[1], x.dim(1)})
        .moveAxis(3, 1)
        .cast(x.dtype());
  }

private:
  Val steps(const Index &count, size_t axis) const {
    return node.iota(count).cast(boxes.dtype()).alignAt(axis, rank);
  }

  NodeView &node;
  Val x;
  Shape bins;
  Val boxes;
};

} // namespace

static Val boxesOf(NodeView &node, int64_t columns) {
  node.floatInput(1);
  Val boxes = node.inputOfRank(1, 2).widen();
  return boxes.reshape({boxes.dim(0), columns});
}

static void convertRoiAlign(NodeView &node) {
  Regions regions(
      node, boxesOf(node, 4),
      {node.positive("output_height", 1), node.positive("output_width", 1)});
  bool isCentered =
      node.opset >= 16 &&
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "output_half_pixel"}) == "half_pixel";
  int64_t ratio = node.integer("sampling_ratio", 0);
  if (ratio < 0)
    fail({}, "the attribute 'sampling_ratio' is negative");

  std::vector<Tap> taps = {
      {{node.inputOfRank(2, 1).alignAt(0, Regions::rank)}}};
  std::optional<Val> cells, isSample;
  for (size_t axis : {0, 1}) {
    Val begin = regions.begin(axis) - (isCentered ? 0.5 : 0);
    Val extent = (regions.end(axis) - (isCentered ? 0.5 : 0)) - begin;
    Val width =
        regions.perBin(isCentered ? extent : apply("max", extent, 1), axis);
    Val count =
        ratio ? width.like(static_cast<double>(ratio)) : width.op("ceil");
    Val sample = regions.samples(count, axis);
    count = apply("max", count, 0);
    accumulate(cells, "mul", count);
    accumulate(isSample, "and", sample < count);

    Val place = begin + regions.bin(axis) * width;
    place = place + (sample + 0.5) * width / count;
    Val isNear =
        equals(place, clamp(place, -1, place.likeSize(regions.size(axis))));
    std::vector<Tap> line = Sampler{"linear", "border"}.tapsAt(
        select(isNear, place, 0), regions.size(axis));
    for (Tap &tap : line)
      tap.isInside = isNear;
    taps = crossTaps(taps, line);
  }

  bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  Val samples = weigh(regions.pixels(), 0, taps, averages ? "add" : "max");
  if (!ratio)
    samples = select(*isSample, samples, averages ? 0 : -INFINITY);
  Val pooled = samples.reduce(averages ? "sum" : "maximum", {3, 4});
  if (averages)
    pooled = pooled / *cells;
  node.yield(regions.asResult(select(*cells > 0, pooled, 0)));
}

static void convertMaxRoiPool(NodeView &node) {
  Val rows = boxesOf(node, 5);
  node.integers("pooled_shape");
  Regions regions(node, rows.sliceAxis(1, 1, 4),
                  toShape(node.integers("pooled_shape", 2, 1)));
  auto roundAway = [](Val x) {
    Val rounded = (x.op("abs") + 0.5).op("floor");
    return select(x < 0, -rounded, rounded);
  };
  std::vector<Val> tables = {
      rows.at(1, 0).cast(DType::I32).alignAt(0, Regions::rank)};
  std::optional<Val> isFilled;
  for (size_t axis : {0, 1}) {
    Val begin = roundAway(regions.begin(axis)), bin = regions.bin(axis);
    Val width = regions.perBin(
        apply("max", roundAway(regions.end(axis)) - begin + 1, 1), axis);
    Val size = begin.likeSize(regions.size(axis));
    Val first = clamp((bin * width).op("floor") + begin, 0, size);
    Val end = clamp(((bin + 1) * width).op("ceil") + begin, 0, size);
    accumulate(isFilled, "and", first < end);
    // A bin that is smaller than the largest repeats its last element.
    Val place =
        apply("min", first + regions.samples(end - first, axis), end - 1);
    tables.push_back(apply("max", place, 0).cast(DType::I32));
  }
  Val peaks = regions.pixels().pick(0, tables).reduce("maximum", {3, 4});
  node.yield(regions.asResult(select(*isFilled, peaks, 0)));
}

static void convertDeformConv(NodeView &node) {
  Val x = node.floatInput(0, 3), weights = node.input(1);
  Window window = Window::ofWeights(node, x, weights);
  size_t rank = window.axes.size();
  Index groups = node.positive("group", 1);
  Index families = node.positive("offset_group", 1);
  Shape counts = window.countsOver(ArrayRef(x.shape()).drop_front(2));
  Index cells = product(ArrayRef(weights.shape()).drop_front(2));
  Index places = product(counts), batch = x.dim(0);

  // The channels go last. Each family of them has its own offsets.
  Val pixels = x.moveAxis(1, rank + 1);
  Shape parts = pixels.shape(), listed(x.rank() + 1, 1);
  parts.back() = families;
  parts.push_back(divideEvenly(x.dim(1), families));
  listed[0] = batch;
  listed[1] = places * cells;
  listed[rank + 1] = families;
  auto bySample = [&](Val values) {
    return values
        .rearrange({batch, families, cells, places}, {{0}, {3, 2}, {1}})
        .reshape(listed);
  };
  Val offsets = node.inputOfRank(2, x.rank())
                    .widen()
                    .reshape({batch, families, cells, Index(rank), places});
  std::vector<Tap> taps(1);
  for (size_t axis = 0; axis < rank; ++axis) {
    Val cell = window.positions(node, counts, axis).cast(offsets.dtype());
    taps = crossTaps(
        taps, Sampler{"linear", "zeros"}.tapsAt(
                  bySample(offsets.at(3, axis) + cell), x.dim(axis + 2)));
  }
  Val columns = weigh(pixels.reshape(parts), 1, taps);
  if (std::optional<Val> mask = node.optionalInput(4))
    columns = columns * bySample(mask->widen());

  Index depth = weights.dim(1), filters = divideEvenly(weights.dim(0), groups);
  columns = columns.rearrange({batch * places, cells, groups, depth},
                              {{2}, {0}, {1, 3}});
  Val matrices = weights.widen().rearrange({groups, filters, depth, cells},
                                           {{0}, {3, 2}, {1}});
  counts.insert(counts.begin(), {batch, weights.dim(0)});
  Val y = columns.op("matmul", matrices)
              .rearrange({groups, batch, places, filters}, {{1}, {0, 3}, {2}})
              .reshape(counts);
  if (std::optional<Val> bias = node.optionalInput(3))
    y = y + bias->widen().reshape({y.dim(1)}).alignAt(1, y.rank());
  node.yield(y.cast(x.dtype()));
}

static void convertCol2Im(NodeView &node) {
  Val x = node.inputOfRank(0, 3);
  Shape image = measureSizes(node, node.input(1)),
        block = measureSizes(node, node.input(2));
  if (image.size() != block.size() || image.empty())
    fail({}, "the image {0} and the block {1} must have one rank", str(image),
         str(block));
  Window window(node, block);
  Shape shape = {x.dim(0), divideEvenly(x.dim(1), product(block))};
  llvm::append_range(shape, block);
  llvm::append_range(shape, window.countsOver(image));
  // The formulas would be repeated in every bound of the sum.
  for (Index &dim : shape)
    dim = abbreviate(node, dim);
  Attributes attributes = window.attributes(0);
  attributes.erase("after");
  attributes.emplace("image", image);
  bool isBool = x.dtype() == DType::Bool;
  node.yield(x.cast(isBool ? DType::I32 : x.dtype())
                 .reshape(shape)
                 .op("overlap_add", {}, attributes)
                 .cast(x.dtype()));
}

std::vector<Converter> samplingConverters() {
  return {
      {"AffineGrid", 20, convertAffineGrid},
      {"Col2Im", 18, convertCol2Im},
      {"DeformConv", 19, convertDeformConv},
      {"GridSample", 16, convertGridSample},
      {"MaxRoiPool", 1, convertMaxRoiPool},
      {"RoiAlign", 10, convertRoiAlign},
  };
}

} // namespace plait::frontend
