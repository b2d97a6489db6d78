#include "ir/ops/Winograd.h"
#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait {
namespace {

/// Bytes of weights that reach a core in one cycle, while all cores stream.
constexpr double weightRate = 5.5;
/// The cycles to transform one vector at one point, on the way in and out.
constexpr double inputCycles = 5, outputCycles = 3;
/// Rounding errors grow with the number of points, so each costs a little.
constexpr double errorPenalty = 0.02;
constexpr int64_t maxTile = 6;
/// The height and width of an image whose size is not known.
constexpr int64_t typicalImage = 224;

/// A channels-last 2-D convolution with constant weights.
class Convolution {
public:
  Convolution(Node &node, const Target &target)
      : node(node), lanes(target.vectorBytes / 4.0),
        kernel(*node.operand(1)->type.staticShape()),
        strides(intsAttribute(node, "strides")) {}

  static bool matches(const Node &node, const Constness &constness) {
    if (!node.is("conv"))
      return false;
    const Type &weights = node.operand(1)->type;
    return weights.dtype == DType::F32 && weights.rank() == 4 &&
           weights.staticShape() && weights.elements() != 0 &&
           constness.isConstant(node.operand(1)) &&
           !constness.isConstant(node) && intAttribute(node, "groups") == 1 &&
           node.attribute<std::string>("layout") == "channels_last" &&
           intsAttribute(node, "dilations") == std::vector<int64_t>{1, 1};
  }

  /// Along an axis where the window is 1, so is the tile.
  int64_t tileAlong(size_t axis, int64_t tile) const {
    return kernel[axis + 2] > strides[axis] ? tile : 1;
  }

  std::optional<WinogradTransform> transform(size_t axis, int64_t tile) const {
    return WinogradTransform::get(tileAlong(axis, tile), kernel[axis + 2],
                                  strides[axis]);
  }

  /// A tile of 1 stands for the direct algorithm.
  std::optional<double> cycles(int64_t tile) const {
    const Shape &shape = node.result()->type.shape;
    double tiles = shape[0].asConstant().value_or(1), points = 1, error = 1;
    for (size_t axis = 0; axis < 2; ++axis) {
      std::optional<WinogradTransform> found = transform(axis, tile);
      if (tile > 1 && (!found || tileAlong(axis, tile) == 1))
        return std::nullopt;
      points *= tile > 1 ? found->points() : kernel[axis + 2];
      error += errorPenalty * tile / 2;
      double size =
          shape[axis + 1].evaluate([](auto &) { return typicalImage; });
      tiles *= std::ceil(size / tile);
    }
    double filters = std::ceil(kernel[0] / lanes);
    double arithmetic = points * tiles * kernel[1] * filters / 2;
    double streaming = points * kernel[1] * filters * lanes * 4 / weightRate;
    // A short sum does not hide the start and the store of its accumulators.
    arithmetic += (tile > 1 ? points : 1) * tiles * filters;
    double transforms =
        points * tiles *
        (std::ceil(kernel[1] / lanes) * inputCycles + filters * outputCycles);
    return error *
           (std::max(arithmetic, streaming) +
            std::min(arithmetic, streaming) / 4 + (tile > 1 ? transforms : 0));
  }

  Value *rewrite(Builder builder, int64_t tile) const {
    return builder.op("winograd",
                      {node.operand(0), transformWeights(builder, tile)},
                      {{"tile", Shape{tile, tile}},
                       {"window", Shape{kernel[2], kernel[3]}},
                       {"strides", node.attributes.at("strides")},
                       {"before", node.attributes.at("before")},
                       {"after", node.attributes.at("after")}});
  }

private:
  /// Both axes at once, as one product with their Kronecker matrix.
  Value *transformWeights(Builder builder, int64_t tile) const {
    WinogradTransform down = *transform(0, tile), across = *transform(1, tile);
    int64_t taps = kernel[2] * kernel[3], position = 0;
    Tensor matrix =
        Tensor::allocate(DType::F32, {down.points() * across.points(), taps});
    for (const auto &i : down.weights)
      for (const auto &j : across.weights)
        for (double a : i)
          for (double b : j)
            matrix.set(position++, Scalar::fromDouble(DType::F32, a * b));
    builder.name = "winograd_matrix";
    Value *left = builder.constant(matrix);
    builder.name = node.operand(1)->name;
    Value *right =
        builder.reshape(builder.transpose(node.operand(1), {2, 3, 1, 0}),
                        {taps, kernel[1] * kernel[0]});
    return builder.reshape(
        builder.op("matmul", {left, right}),
        {down.points(), across.points(), kernel[1], kernel[0]});
  }

  Node &node;
  double lanes;
  std::vector<int64_t> kernel, strides;
};

} // namespace

void chooseAlgorithms(Module &module, const PassContext &context) {
  if (context.precise)
    return;
  Constness constness(module);
  for (Region *region : module.regions()) {
    for (Node *node : region->nodes()) {
      if (!Convolution::matches(*node, constness))
        continue;
      Convolution conv(*node, context.target);
      std::vector<int64_t> tiles;
      for (int64_t tile = 1; tile <= maxTile; ++tile)
        if (conv.cycles(tile))
          tiles.push_back(tile);
      int64_t tile = *llvm::min_element(tiles, [&](int64_t lhs, int64_t rhs) {
        return conv.cycles(lhs) < conv.cycles(rhs);
      });
      if (tiles.size() > 1)
        tile = context.choose(siteOf(*node), "winograd_tile", tiles, tile);
      if (tile > 1)
        replaceResults(*node,
                       conv.rewrite(builderAt(module, *region, *node), tile));
    }
  }
  module.eraseUnused();
}

} // namespace plait
