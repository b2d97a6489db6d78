#include "transforms/graph/Algorithms.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait {
namespace {

constexpr int64_t maxTile = 6;
/// Rounding errors grow with the tile, so each point of its side costs a
/// little.
constexpr double errorPenalty = 0.02;
/// Transforming the weights of one row of points takes this many registers.
constexpr int64_t transformRegisters = 8;
/// The cycles to collect one vector of phases.
constexpr double gatherCycles = 24;

/// A convolution by its sizes. `x` and `w` make its operands when asked.
struct Convolution {
  std::function<Value *(Builder &)> x, w;
  int64_t filters, channels;
  std::vector<int64_t> window, strides;
  Shape before, after, result;

  /// The same convolution at stride 1, with the four phases of the pixels as
  /// channels. The sum over those then hides in the products.
  Convolution withPhasesAsChannels() const;
};

/// Splits the two dimensions from `first` on into pairs, after padding them to
/// `sizes` pairs, and brings all dimensions into `order`.
Value *separatePhases(Builder &builder, Value *value, size_t first,
                      const Shape &offsets, const Shape &sizes,
                      ArrayRef<int64_t> order) {
  Shape shape = value->type.shape, before(4, 0), after(4, 0);
  for (size_t axis : {1, 0}) {
    before[first + axis] = offsets[axis];
    after[first + axis] = sizes[axis] * 2 - offsets[axis] - shape[first + axis];
    shape[first + axis] = 2;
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
                                          pixels, {0, 1, 3, 5, 2, 4}),
                           {result[0], pixels[0], pixels[1], channels * 4});
  };
  auto weights = [*this, taps](Builder &builder) {
    return builder.reshape(separatePhases(builder, w(builder), 2, {0, 0}, taps,
                                          {0, 1, 3, 5, 2, 4}),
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
  return builder.op(
      "winograd", operands,
      {{"tile", Shape{tile, tile}},
       {"window", Shape(conv.window.begin(), conv.window.end())},
       {"strides", Shape(conv.strides.begin(), conv.strides.end())},
       {"before", conv.before},
       {"after", conv.after}});
}

class Estimator {
public:
  Estimator(const Convolution &conv, const Target &target)
      : conv(conv), target(target), lanes(target.vectorBytes / 4.0),
        vectors(std::ceil(conv.filters / lanes)),
        taps(conv.window[0] * conv.window[1]) {}

  double tiles(int64_t tile) const {
    return conv.result[0].asConstant().value_or(1) *
           std::ceil(typicalExtent(conv.result[1]) / tile) *
           std::ceil(typicalExtent(conv.result[2]) / tile);
  }

  double direct() const {
    double weights = taps * conv.channels * vectors;
    return Work{tiles(1) * weights, tiles(1) * vectors, weights}.cycles(target);
  }

  void addWinograd(std::vector<Algorithm> &algorithms,
                   double extraCycles) const {
    for (int64_t tile = 2; tile <= maxTile; ++tile) {
      auto down = winogradFor(tile, conv.window[0], conv.strides[0]);
      auto across = winogradFor(tile, conv.window[1], conv.strides[1]);
      if (!down || !across)
        continue;
      double points = down->points() * across->points();
      double sums = points * tiles(tile) * vectors;
      Work work{sums * conv.channels, sums, points * conv.channels * vectors,
                points * tiles(tile) * std::ceil(conv.channels / lanes), sums};
      auto add = [&](bool storesRaw) {
        algorithms.push_back(
            {(work.cycles(target) + extraCycles) * (1 + errorPenalty * tile),
             [=, conv = conv](const Builder &builder) {
               return buildWinograd(builder, conv, tile, *down, *across,
                                    storesRaw);
             }});
      };
      add(false);
      // Each register tile transforms the weights of its row of points anew.
      int64_t rows =
          (target.vectorRegisters - transformRegisters) / across->points();
      if (rows < 2)
        continue;
      work.weights = taps * conv.channels * vectors;
      work.products += std::ceil(tiles(tile) / rows) * down->points() *
                       conv.channels * vectors *
                       (taps + 1.5 * across->points());
      add(true);
    }
  }

private:
  const Convolution &conv;
  const Target &target;
  double lanes, vectors, taps;
};

} // namespace

std::vector<Algorithm> convolutionAlgorithms(const Node &node,
                                             const Target &target) {
  std::vector<int64_t> kernel = *node.operand(1)->type.staticShape();
  Convolution conv{[&](Builder &) { return node.operand(0); },
                   [&](Builder &) { return node.operand(1); },
                   kernel[0],
                   kernel[1],
                   {kernel[2], kernel[3]},
                   intsAttribute(node, "strides"),
                   node.attribute<Shape>("before"),
                   node.attribute<Shape>("after"),
                   node.result()->type.shape};
  Estimator plain(conv, target);
  std::vector<Algorithm> algorithms = {{plain.direct(), nullptr}};
  if (conv.window[0] <= conv.strides[0] || conv.window[1] <= conv.strides[1])
    return algorithms;
  plain.addWinograd(algorithms, 0);
  if (conv.strides == std::vector<int64_t>{2, 2} && conv.channels <= 4) {
    Convolution phases = conv.withPhasesAsChannels();
    Estimator(phases, target)
        .addWinograd(algorithms, plain.tiles(1) * gatherCycles);
  }
  return algorithms;
}

} // namespace plait
