#include "transforms/Answers.h"
#include "transforms/graph/Algorithms.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait {
namespace {

constexpr int64_t maxTile = 6;
/// Rounding errors grow quickly past this many interpolation points, so each
/// further one must pay for itself.
constexpr int64_t accuratePoints = 6;
constexpr double errorPenalty = 0.06;
/// Transforming the weights of one row of points takes this many registers.
constexpr int64_t transformRegisters = 8;
/// The cycles to collect one vector of phases.
constexpr double gatherCycles = 24;
/// The cycles to copy one vector, and to start a kernel on all threads.
constexpr double copyCycles = 8, callCycles = 8000;
constexpr size_t maxTaps = 9;

/// A convolution by its sizes. `x` and `w` make its operands when asked.
struct Convolution {
  std::function<Value *(Builder &)> x, w;
  int64_t filters, channels;
  std::vector<int64_t> window, strides;
  Shape before, after, result;
  /// What becomes of the result, if anything.
  std::function<Value *(Builder &, Value *)> finish;

  /// The same convolution at stride 1, with the four phases of the pixels as
  /// channels. The sum over those then hides in the products.
  Convolution withPhasesAsChannels() const;

  /// An axis along which windows do not overlap has nothing to share.
  int64_t tileAlong(size_t axis, int64_t tile) const {
    return window[axis] > strides[axis] ? tile : 1;
  }
};

/// Pads the two dimensions from `first` on, splits them into `sizes` by
/// `steps`, and brings all dimensions into `order`.
Value *separatePhases(Builder &builder, Value *value, size_t first,
                      const Shape &offsets, const Shape &sizes,
                      const Shape &steps, ArrayRef<int64_t> order) {
  Shape shape = value->type.shape, before(4, 0), after(4, 0);
  for (size_t axis : {1, 0}) {
    before[first + axis] = offsets[axis];
    after[first + axis] =
        sizes[axis] * steps[axis] - offsets[axis] - shape[first + axis];
    shape[first + axis] = steps[axis];
    shape.insert(shape.begin() + first + axis, sizes[axis]);
  }
  value = builder.op("pad", {value, builder.scalar(DType::F32, 0)},
                     {{"before", before}, {"after", after}});
  return builder.transpose(builder.reshape(value, shape), order);
}

Convolution Convolution::withPhasesAsChannels() const {
  Shape taps = {(window[0] + 1) / 2, (window[1] + 1) / 2};
  Shape pixels = {result[1] + taps[0] - 1, result[2] + taps[1] - 1};
  auto image = [*this, pixels](Builder &builder) {
    return builder.reshape(separatePhases(builder, x(builder), 1, before,
                                          pixels, {2, 2}, {0, 1, 3, 5, 2, 4}),
                           {result[0], pixels[0], pixels[1], channels * 4});
  };
  auto weights = [*this, taps](Builder &builder) {
    return builder.reshape(separatePhases(builder, w(builder), 2, {0, 0}, taps,
                                          {2, 2}, {0, 1, 3, 5, 2, 4}),
                           {filters, channels * 4, taps[0], taps[1]});
  };
  return {image,
          weights,
          filters,
          channels * 4,
          {taps[0].constantTerm(), taps[1].constantTerm()},
          {1, 1},
          {0, 0},
          {0, 0},
          result};
}

Value *buildWinograd(Builder builder, const Convolution &conv, int64_t tile,
                     const Bilinear &down, const Bilinear &across,
                     bool storesRaw) {
  std::vector<Value *> operands = {conv.x(builder)};
  Builder constants = builder;
  constants.name = "weights";
  Value *raw = constants.transpose(conv.w(constants), {2, 3, 1, 0});
  if (storesRaw) {
    llvm::append_values(operands, raw,
                        kronecker(constants, down.weights, {{1}}));
  } else {
    Value *columns = constants.reshape(
        raw, {conv.window[0] * conv.window[1], conv.channels * conv.filters});
    operands.push_back(constants.reshape(
        constants.op(
            "matmul",
            {kronecker(constants, down.weights, across.weights), columns}),
        {down.points(), across.points(), conv.channels, conv.filters}));
  }
  Value *result = builder.op(
      "winograd", operands,
      {{"tile", Shape{conv.tileAlong(0, tile), conv.tileAlong(1, tile)}},
       {"window", Shape(conv.window.begin(), conv.window.end())},
       {"strides", Shape(conv.strides.begin(), conv.strides.end())},
       {"before", conv.before},
       {"after", conv.after}});
  return conv.finish ? conv.finish(builder, result) : result;
}

class Estimator {
public:
  Estimator(const Convolution &conv, const Target &target)
      : conv(conv), target(target), lanes(target.vectorBytes / 4.0),
        vectors(std::ceil(conv.filters / lanes)),
        taps(conv.window[0] * conv.window[1]) {}

  double tiles(int64_t tile) const {
    return conv.result[0].asConstant().value_or(1) *
           std::ceil(typicalExtent(conv.result[1]) / conv.tileAlong(0, tile)) *
           std::ceil(typicalExtent(conv.result[2]) / conv.tileAlong(1, tile));
  }

  double direct() const {
    double weights = taps * conv.channels * vectors;
    return Work{tiles(1) * weights, tiles(1) * vectors, weights}.cycles(target);
  }

  void addWinograd(std::vector<Algorithm> &algorithms, Algorithm::Kind kind,
                   double extraCycles) const {
    for (int64_t tile = 2; tile <= maxTile; ++tile) {
      auto down =
          winogradFor(conv.tileAlong(0, tile), conv.window[0], conv.strides[0]);
      auto across =
          winogradFor(conv.tileAlong(1, tile), conv.window[1], conv.strides[1]);
      if (!down || !across)
        continue;
      double points = down->points() * across->points();
      double sums = points * tiles(tile) * vectors;
      Work work{sums * conv.channels, sums, points * conv.channels * vectors,
                points * tiles(tile) * std::ceil(conv.channels / lanes), sums};
      int64_t side = std::max(down->points() / conv.strides[0],
                              across->points() / conv.strides[1]);
      double penalty =
          1 + errorPenalty * (1 + std::max<int64_t>(0, side - accuratePoints));
      auto add = [&](bool storesRaw) {
        algorithms.push_back({answerOf({tile, storesRaw, kind}),
                              (work.cycles(target) + extraCycles) * penalty,
                              [=, conv = conv](const Builder &builder) {
                                return buildWinograd(builder, conv, tile, *down,
                                                     *across, storesRaw);
                              }});
      };
      add(false);
      // Each register tile transforms the weights of its row of points anew.
      int64_t rows =
          (target.vectorRegisters - transformRegisters) / across->points();
      if (rows < 2 || down->points() == 1)
        continue;
      work.weights = taps * conv.channels * vectors;
      work.products += std::ceil(tiles(tile) / rows) * down->points() *
                       conv.channels * vectors *
                       (taps + 2.5 * across->points());
      add(true);
    }
  }

private:
  const Convolution &conv;
  const Target &target;
  double lanes, vectors, taps;
};

/// A dilated convolution at stride 1 is a dense one on each phase of the
/// pixels.
void addPhasesAsBatch(std::vector<Algorithm> &algorithms,
                      const Convolution &conv,
                      const std::vector<int64_t> &dilations,
                      const Target &target) {
  Shape steps(dilations.begin(), dilations.end()), results, pixels;
  for (size_t axis = 0; axis < 2; ++axis) {
    results.push_back(ceilDiv(conv.result[axis + 1], steps[axis]));
    pixels.push_back(results.back() + conv.window[axis] - 1);
  }
  Convolution dense = conv;
  Index batch = conv.result[0], phases = batch * steps[0] * steps[1];
  dense.before = dense.after = {0, 0};
  dense.result = {phases, results[0], results[1], conv.filters};
  dense.x = [=](Builder &builder) {
    return builder.reshape(separatePhases(builder, conv.x(builder), 1,
                                          conv.before, pixels, steps,
                                          {0, 2, 4, 1, 3, 5}),
                           {phases, pixels[0], pixels[1], conv.channels});
  };
  double copies =
      Estimator(conv, target).tiles(1) * conv.filters * 4 / target.vectorBytes;
  dense.finish = [=](Builder &builder, Value *value) {
    value = builder.reshape(value, {batch, steps[0], steps[1], results[0],
                                    results[1], conv.filters});
    value = builder.reshape(
        builder.transpose(value, {0, 3, 1, 4, 2, 5}),
        {batch, results[0] * steps[0], results[1] * steps[1], conv.filters});
    return builder.op("slice", {value},
                      {{"starts", Shape(4, 0)},
                       {"steps", Shape(4, 1)},
                       {"shape", conv.result}});
  };
  Estimator(dense, target)
      .addWinograd(algorithms, Algorithm::PhasesAsBatch, copies * copyCycles);
}

/// Where much of a window lies in the padding, one product for each tap leaves
/// that part out. It needs a stride of 1 and sizes that are known.
void addTapByTap(std::vector<Algorithm> &algorithms, const Convolution &conv,
                 const Shape &image, const std::vector<int64_t> &dilations,
                 const Target &target) {
  struct Tap {
    Shape position, starts = {0, 0, 0, 0}, sizes, before = starts,
                    after = starts;
  };
  std::vector<Tap> taps;
  double pixels = 0;
  for (int64_t number = 0; number < conv.window[0] * conv.window[1]; ++number) {
    Tap tap{
        .position = {0, 0, number / conv.window[1], number % conv.window[1]},
        .sizes = image};
    for (size_t axis : {1, 2}) {
      Index shift =
          tap.position[axis + 1] * dilations[axis - 1] - conv.before[axis - 1];
      tap.starts[axis] = max(shift, 0);
      tap.before[axis] = max(-shift, 0);
      tap.sizes[axis] = max(
          min(image[axis], conv.result[axis] + shift) - tap.starts[axis], 0);
      tap.after[axis] = conv.result[axis] - tap.before[axis] - tap.sizes[axis];
    }
    std::optional<int64_t> count = (tap.sizes[1] * tap.sizes[2]).asConstant();
    if (!count)
      return;
    if (*count > 0)
      taps.push_back(tap);
    pixels += *count * image[0].asConstant().value_or(1);
  }
  double vectors = std::ceil(conv.filters * 4.0 / target.vectorBytes);
  double all =
      Estimator(conv, target).tiles(1) * conv.window[0] * conv.window[1];
  if (taps.empty() || taps.size() > maxTaps || pixels > 0.75 * all)
    return;
  Work work{pixels * conv.channels * vectors, pixels * vectors,
            1.0 * std::ssize(taps) * conv.channels * vectors, 0,
            pixels * vectors};
  algorithms.push_back(
      {Algorithm::TapByTap, work.cycles(target) + callCycles * std::ssize(taps),
       [=](Builder builder) {
         auto cut = [&](Value *value, const Shape &starts, const Shape &sizes) {
           return builder.op(
               "slice", {value},
               {{"starts", starts}, {"steps", Shape(4, 1)}, {"shape", sizes}});
         };
         Value *x = conv.x(builder), *w = conv.w(builder), *sum = nullptr;
         for (const Tap &tap : taps) {
           Value *part = builder.op(
               "conv",
               {cut(x, tap.starts, tap.sizes),
                cut(w, tap.position, {conv.filters, conv.channels, 1, 1})},
               {{"strides", Shape(2, 1)},
                {"dilations", Shape(2, 1)},
                {"before", Shape(2, 0)},
                {"after", Shape(2, 0)},
                {"layout", "channels_last"}});
           part = builder.op("pad", {part, builder.scalar(DType::F32, 0)},
                             {{"before", tap.before}, {"after", tap.after}});
           sum = sum ? builder.op("add", {sum, part}) : part;
         }
         return sum;
       }});
}

/// The list with `filler` for the height of a 1-D convolution, at `position`.
template <typename T>
std::vector<T> asPlanar(std::vector<T> items, size_t rank, size_t position,
                        const T &filler) {
  if (items.size() < rank)
    items.insert(items.begin() + position, filler);
  return items;
}

} // namespace

std::vector<Algorithm> convolutionAlgorithms(const Node &node,
                                             const Target &target) {
  Shape image = asPlanar<Index>(node.operand(0)->type.shape, 4, 1, 1);
  std::vector<int64_t> kernel =
      asPlanar<int64_t>(*node.operand(1)->type.staticShape(), 4, 2, 1);
  std::vector<int64_t> dilations =
      asPlanar<int64_t>(intsAttribute(node, "dilations"), 2, 0, 1);
  Convolution conv{[&node, image](Builder &builder) {
                     return builder.reshape(node.operand(0), image);
                   },
                   [&node, kernel](Builder &builder) {
                     return builder.reshape(
                         node.operand(1), Shape(kernel.begin(), kernel.end()));
                   },
                   kernel[0],
                   kernel[1],
                   {kernel[2], kernel[3]},
                   asPlanar<int64_t>(intsAttribute(node, "strides"), 2, 0, 1),
                   asPlanar<Index>(node.attribute<Shape>("before"), 2, 0, 0),
                   asPlanar<Index>(node.attribute<Shape>("after"), 2, 0, 0),
                   asPlanar<Index>(node.result()->type.shape, 4, 1, 1)};
  Estimator plain(conv, target);
  std::vector<Algorithm> algorithms = {
      {Algorithm::Direct, plain.direct(), nullptr}};
  if (conv.tileAlong(0, 2) * conv.tileAlong(1, 2) == 1)
    return algorithms;

  using Pair = std::vector<int64_t>;
  if (dilations == Pair{1, 1}) {
    plain.addWinograd(algorithms, Algorithm::Winograd, 0);
    if (conv.strides == Pair{2, 2} && conv.channels <= 4)
      Estimator(conv.withPhasesAsChannels(), target)
          .addWinograd(algorithms, Algorithm::PhasesAsChannels,
                       plain.tiles(1) * gatherCycles);
  } else if (conv.strides == Pair{1, 1} && (image[1] * image[2]).isConstant()) {
    addPhasesAsBatch(algorithms, conv, dilations, target);
  }
  if (conv.strides == Pair{1, 1})
    addTapByTap(algorithms, conv, image, dilations, target);
  return algorithms;
}

} // namespace plait
