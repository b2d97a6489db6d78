#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "frontend/converters/Interpolation.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait::frontend {

/// A scale is a fraction over at most `simpleDown`, or else over `precision`.
static constexpr int64_t simpleDown = 4096, precision = 1 << 24;

namespace {

/// One axis, resized from `from` to `to` elements by the scale `up / down`.
struct Scaling {
  size_t axis;
  Index from, to, up, down;
};

/// Output `i` lies at `(slope * i + offset) / divisor` in the input. Positions
/// are exact, so rounding never picks the wrong neighbour at a tie.
struct Sampling {
  Index slope, offset, divisor;
};

struct Method {
  StringRef mode, transformation = "asymmetric";
  /// Empty before opset 11, which rounds down when it enlarges and else up.
  StringRef rounding;
  double cubicCoefficient = 0;
  bool excludesOutside = false, antialiases = false;
  /// The value of the places that a crop has outside the input.
  double outside = 0;

  /// How many inputs on each side a filter weighs, unless it is stretched.
  int radius() const { return mode == "cubic" ? 2 : 1; }
};

} // namespace

/// Takes a `float` scale as the simplest fraction that rounds to it, which is
/// what its author meant: 0.7 of 10 is 7.
static Scaling scaleBy(size_t axis, const Index &from, double scale) {
  if (!(scale >= 1.0 / precision && scale <= precision))
    fail({},
         "the scale of axis {0} must be positive and below 2^24, but is {1}",
         axis, scale);
  auto numerator = [&](int64_t down) { return std::llround(scale * down); };
  int64_t down = 1;
  while (down < precision && static_cast<float>(1.0 * numerator(down) / down) !=
                                 static_cast<float>(scale))
    down = down < simpleDown ? down + 1 : precision;
  return {axis, from, from * numerator(down) / down, numerator(down), down};
}

/// The same for a scale that only the running program knows.
static Scaling scaleBy(NodeView &node, size_t axis, const Index &from,
                       Val scale) {
  Val wide = scale.cast(DType::F64);
  Val downs = node.iota(simpleDown).cast(DType::F64) + 1;
  Val fits =
      equals(((wide * downs).op("round") / downs).cast(scale.dtype()), scale);
  Val down = select(fits, downs, precision).reduce("minimum", 0);
  Val isValid = equals(wide, clamp(wide, 1.0 / precision, precision));
  Val up = select(isValid, (wide * down).op("round"), -1).cast(DType::I64);
  down = down.cast(DType::I64);
  Shape sizes = measureSizes(
      node, concatenate({up.likeSize(from) * up / down, up, down}, 0));
  return {axis, from, sizes[0], sizes[1], sizes[2]};
}

/// 1 where `size` is positive, and else 0.
static Index isPositive(const Index &size) { return min(max(size, 0), 1); }

static Scaling scaleTo(size_t axis, const Index &from, const Index &to) {
  if (from == 0 && to != 0)
    fail({}, "axis {0} is empty, and cannot be resized to {1}", axis, to);
  std::optional<Index> factor = from == 0 ? 1 : exactDiv(to, from);
  if (factor && *factor != 0)
    return {axis, from, to, *factor, 1};
  return {axis, from, to, max(to, 1), from};
}

/// Gives all axes the least or the greatest of their scales.
static void keepAspectRatio(NodeView &node, std::vector<Scaling> &scalings,
                            bool takesLeast) {
  Index up = scalings.front().up, down = scalings.front().down;
  for (const Scaling &scaling : llvm::drop_begin(scalings)) {
    Index excess = scaling.up * down - up * scaling.down;
    Index wins = abbreviate(node, isPositive(takesLeast ? -excess : excess));
    up = abbreviate(node, up + (scaling.up - up) * wins);
    down = abbreviate(node, down + (scaling.down - down) * wins);
  }
  for (Scaling &scaling : scalings) {
    scaling.up = up;
    scaling.down = down;
    scaling.to = abbreviate(node, (2 * scaling.from * up + down) / (2 * down));
  }
}

static Sampling samplingOf(const Scaling &scaling, StringRef transformation) {
  const auto &[axis, from, to, up, down] = scaling;
  if (transformation == "asymmetric")
    return {down, 0, up};
  if (transformation == "align_corners")
    return {from - 1, 0, max(to - 1, 1)};
  Index offset = down - up;
  if (transformation == "tf_half_pixel_for_nn")
    offset = down;
  if (transformation == "pytorch_half_pixel")
    offset = offset * min(to - 1, 1);
  if (transformation == "half_pixel_symmetric")
    offset = offset + from * up - to * down;
  return {2 * down, offset, 2 * up};
}

/// A sampling whose positions, rounded down, are those of `exact` rounded as
/// `rounding` says.
static Sampling roundedDown(const Sampling &exact, StringRef rounding) {
  const auto &[slope, offset, divisor] = exact;
  if (rounding == "floor")
    return exact;
  if (rounding == "ceil")
    return {slope, offset + divisor - 1, divisor};
  return {2 * slope, 2 * offset + divisor - (rounding == "round_prefer_floor"),
          2 * divisor};
}

/// The positions of all outputs, times the divisor.
static Val numerators(NodeView &node, const Scaling &scaling,
                      const Sampling &sampling) {
  Val outputs = node.iota(scaling.to);
  Val scaled = outputs * outputs.likeSize(sampling.slope);
  return scaled + outputs.likeSize(sampling.offset);
}

static Val takeClamped(Val x, const Scaling &scaling, Val positions) {
  return x.take(scaling.axis,
                clamp(positions, 0, positions.likeSize(scaling.from - 1)));
}

/// Whether each input is simply repeated `up` times.
static bool isRepetition(const Scaling &scaling, const Sampling &sampling) {
  const auto &[slope, offset, divisor] = sampling;
  return scaling.down == 1 && divisor == slope * scaling.up &&
         scaling.to == scaling.from * scaling.up && slope.isConstant() &&
         offset.isConstant() && offset.constantTerm() >= 0 &&
         offset.constantTerm() < slope.constantTerm();
}

static Val resizeNearest(NodeView &node, Val x, ArrayRef<Scaling> scalings,
                         const Method &method) {
  Shape repeats(x.rank(), 1);
  for (const Scaling &scaling : scalings) {
    Sampling sampling = samplingOf(scaling, method.transformation);
    if (method.rounding.empty())
      sampling.offset =
          (sampling.divisor - 1) * isPositive(scaling.down - scaling.up);
    else
      sampling = roundedDown(sampling, method.rounding);
    if (isRepetition(scaling, sampling)) {
      repeats[scaling.axis] = scaling.up;
      continue;
    }
    Val positions = numerators(node, scaling, sampling);
    x = takeClamped(x, scaling,
                    positions / positions.likeSize(sampling.divisor));
  }
  return x.repeat(repeats, /*eachElement=*/true);
}

/// The weight of the inputs at `positions`, which lie `distance` away.
static Val weightOf(Val positions, Val distance, const Scaling &scaling,
                    const Method &method) {
  Val weight = method.mode == "cubic"
                   ? cubicWeight(distance, method.cubicCoefficient)
                   : linearWeight(distance);
  if (!method.excludesOutside)
    return weight;
  Val inside = clamp(positions, 0, positions.likeSize(scaling.from - 1));
  return select(equals(positions, inside), weight, 0);
}

/// Weighs the inputs by a filter that is as much wider as the axis shrinks.
static Val antialias(NodeView &node, Val x, const Scaling &scaling,
                     const Method &method, Val base, Val fraction) {
  Index wide = max(scaling.up, scaling.down);
  Index radius =
      abbreviate(node, ceilDiv(wide * method.radius(), max(scaling.up, 1)));
  Val taps = node.iota(2 * radius) + base.likeSize(1 - radius);
  Val positions = base.insertAxis(1) + taps;
  Val distance = (fraction.insertAxis(1) - taps.cast(x.dtype())).op("abs");
  distance = distance * x.likeSize(scaling.up).divideBySize(wide);
  Val weights = weightOf(positions, distance, scaling, method);
  weights = weights / weights.reduce("sum", 1);
  Val inputs = x.gather(
      scaling.axis, clamp(positions, 0, positions.likeSize(scaling.from - 1)));
  int64_t across = static_cast<int64_t>(scaling.axis) + 1;
  return (inputs * weights.alignAt(scaling.axis, inputs.rank()))
      .reduce("sum", across)
      .at(across, 0);
}

/// Weighs the inputs around the places `base + fraction`.
static Val interpolate(NodeView &node, Val x, const Scaling &scaling,
                       const Method &method, Val base, Val fraction) {
  if (method.antialiases && !node.facts().proves(scaling.up - scaling.down))
    return antialias(node, x, scaling, method, base, fraction);
  std::vector<Val> positions, weights;
  std::optional<Val> total;
  for (int tap = 1 - method.radius(); tap <= method.radius(); ++tap) {
    positions.push_back(base + tap);
    weights.push_back(weightOf(positions.back(), (fraction - tap).op("abs"),
                               scaling, method));
    if (method.excludesOutside)
      accumulate(total, "add", weights.back());
  }

  std::optional<Val> sum;
  for (auto [position, weight] : llvm::zip(positions, weights)) {
    Val share =
        (total ? weight / *total : weight).alignAt(scaling.axis, x.rank());
    accumulate(sum, "add", takeClamped(x, scaling, position) * share);
  }
  return *sum;
}

static Val interpolateExactly(NodeView &node, Val x, const Scaling &scaling,
                              const Method &method) {
  Sampling sampling = samplingOf(scaling, method.transformation);
  Val exact = numerators(node, scaling, sampling);
  Val divisor = exact.likeSize(sampling.divisor), base = exact / divisor;
  Val remainder = exact.op("mod", divisor).cast(x.dtype());
  Val y = interpolate(node, x, scaling, method, base,
                      remainder / divisor.cast(x.dtype()));
  if (!scaling.up.asVar() || !scaling.down.asVar())
    return y;
  // An axis that turns out to stay as it is must not spread a NaN.
  Val stays = equals(base.likeSize(scaling.up), base.likeSize(scaling.down));
  return select(stays, takeClamped(x, scaling, base), y);
}

static Val roundPlaces(Val places, StringRef rounding) {
  if (rounding == "round_prefer_floor")
    return (places - 0.5).op("ceil");
  return rounding == "round_prefer_ceil" ? (places + 0.5).op("floor")
                                         : places.op(rounding);
}

/// Resizes the part of an axis from `begin` to `end`, where its first and last
/// elements are at 0 and 1.
static Val crop(NodeView &node, Val x, const Scaling &scaling,
                const Method &method, Val begin, Val end) {
  Val last = begin.likeSize(scaling.from - 1);
  Val steps = node.iota(scaling.to).cast(last.dtype());
  Val gaps = last.likeSize(scaling.to - 1), span = (end - begin) * last;
  Val middle = span * 0.5, even = steps * span / gaps;
  Val places = select(gaps > 0, even, middle);
  places = places + begin * last;
  Val base = method.mode == "nearest" ? roundPlaces(places, method.rounding)
                                      : places.op("floor");
  Val positions = base.cast(DType::I64);
  return select(
      equals(places, clamp(places, 0, last)).alignAt(scaling.axis, x.rank()),
      method.mode == "nearest"
          ? takeClamped(x, scaling, positions)
          : interpolate(node, x, scaling, method, positions,
                        (places - base).cast(x.dtype())),
      method.outside);
}

static Val resize(NodeView &node, Val x, std::vector<Scaling> scalings,
                  const Method &method) {
  bool crops = method.transformation == "tf_crop_and_resize";
  llvm::erase_if(scalings, [&](const Scaling &scaling) {
    return !crops && scaling.up == scaling.down && scaling.from == scaling.to;
  });
  bool blends = method.mode != "nearest" && !scalings.empty();
  if (!blends && !crops)
    return resizeNearest(node, x, scalings, method);

  bool rounds = blends && !isFloat(x.dtype());
  Val y = rounds ? x.cast(DType::F64) : x.widen();
  for (auto [position, scaling] : llvm::enumerate(scalings)) {
    if (!crops) {
      y = interpolateExactly(node, y, scaling, method);
      continue;
    }
    Val region = node.floatInput(1).widen().reshape({2, std::ssize(scalings)});
    Val bounds = region.at(1, position), begin = bounds.at(0, 0);
    y = crop(node, y, scaling, method, begin, bounds.at(0, 1));
  }
  return (rounds ? y.op("round") : y).cast(x.dtype());
}

static void checkCount(StringRef what, size_t given, size_t axes) {
  if (given != axes)
    fail({}, "there are {0} {1} for {2} axes", given, what, axes);
}

/// Exporters join the constant scales of the batch and the channels to the
/// rest.
static std::optional<double> knownElementOf(const Value *list,
                                            int64_t position) {
  if (list->constant)
    return list->constant->at(position).toDouble();
  const Node *producer = list->producer();
  if (!producer || !producer->is("concat") || list->type.rank() != 1 ||
      !list->type.staticShape())
    return std::nullopt;
  for (const Value *part : producer->operands()) {
    int64_t count = part->type.elements().constantTerm();
    if (position < count)
      return knownElementOf(part, position);
    position -= count;
  }
  return std::nullopt;
}

static std::vector<Scaling> scaleAll(NodeView &node, const Val &x,
                                     ArrayRef<int64_t> axes, Val scales) {
  if (std::optional<int64_t> count = scales.type().elements().asConstant())
    checkCount("scales", *count, axes.size());
  std::vector<Scaling> scalings;
  for (auto [position, axis] : llvm::enumerate(axes)) {
    std::optional<double> known = knownElementOf(scales.value(), position);
    scalings.push_back(
        known ? scaleBy(axis, x.dim(axis), *known)
              : scaleBy(node, axis, x.dim(axis),
                        scales.reshape({std::ssize(axes)}).at(0, position)));
  }
  return scalings;
}

/// `Upsample`, and the first `Resize`.
static void convertUpsample(NodeView &node) {
  Val x = node.input(0);
  Val one = node.sizes({1}, {}).cast(DType::F32);
  Val scales =
      node.opset >= 9
          ? node.floatInput(1)
          : one.likeList(node.opset >= 7 ? node.reals("scales")
                                         : std::vector<double>{
                                               1, 1, node.real("height_scale"),
                                               node.real("width_scale")});
  Method method{node.choice("mode", {"nearest", "linear", "bilinear"})};
  node.yield(resize(node, x, scaleAll(node, x, axisRange(0, x.rank()), scales),
                    method));
}

static Method methodOf(NodeView &node) {
  Method method{
      node.choice("mode", {"nearest", "linear", "cubic"}),
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                   "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                   "tf_crop_and_resize"}),
      node.choice("nearest_mode",
                  {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      node.real("cubic_coeff_a", -0.75),
      node.flag("exclude_outside"),
      node.flag("antialias"),
      node.real("extrapolation_value", 0)};
  // Only a crop uses the region.
  node.optionalInput(1);
  return method;
}

static void convertResize(NodeView &node) {
  Val x = node.input(0);
  Method method = methodOf(node);
  std::vector<int64_t> axes = axisRange(0, x.rank());
  if (node.has("axes"))
    axes = resolveAxes(toShape(node.integers("axes")), x.rank());
  StringRef policy = node.choice("keep_aspect_ratio_policy",
                                 {"stretch", "not_larger", "not_smaller"});
  auto isGiven = [&](size_t position) {
    std::optional<Val> input = node.optionalInput(position);
    return input && input->type().elements() != 0;
  };
  if (isGiven(2) == isGiven(3))
    fail({}, "exactly one of the inputs scales and sizes must be given");
  if (isGiven(2))
    return node.yield(
        resize(node, x, scaleAll(node, x, axes, node.floatInput(2)), method));

  Shape sizes = measureSizes(node, node.input(3));
  checkCount("sizes", sizes.size(), axes.size());
  std::vector<Scaling> scalings;
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    if (size.isConstant() && size.constantTerm() < 0)
      fail({}, "the sizes {0} hold a negative one", str(sizes));
    scalings.push_back(scaleTo(axis, x.dim(axis), size));
  }
  if (policy != "stretch" && !scalings.empty())
    keepAspectRatio(node, scalings, policy == "not_larger");
  node.yield(resize(node, x, scalings, method));
}

std::vector<Converter> resizeConverters() {
  return {
      {"Resize", 10, convertUpsample, Converter::Narrow::Refused, 10},
      {"Resize", 11, convertResize},
      {"Upsample", 1, convertUpsample},
  };
}

} // namespace plait::frontend
