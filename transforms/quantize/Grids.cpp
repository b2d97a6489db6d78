#include "transforms/quantize/Grids.h"

#include "ir/support/Parallel.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait::quantizer {
namespace {

constexpr double gridSteps = 255;
/// The product of two scales is then still a normal `f32`.
constexpr double leastScale = 1e-18;
/// Any scale holds zeros. Runtimes round a bias to the product of two scales,
/// and this one neither loses a usual bias nor makes it overflow.
constexpr double scaleOfZeros = 1.0 / 4096;

float validScale(double scale) {
  return static_cast<float>(scale == 0 ? scaleOfZeros
                                       : std::max(scale, leastScale));
}

struct Bin {
  double center, count;
};

struct Bounds {
  double low = 0, high = 0;
};

/// Each end leaves out at most `share` of the elements. `bins` are in order.
Bounds trimmed(ArrayRef<Bin> bins, Bounds whole, double share) {
  double allowed = 0;
  for (const Bin &bin : bins)
    allowed += bin.count * share;
  auto firstKept = [&](const auto &range, double end) {
    double passed = 0;
    for (const Bin &bin : range) {
      if (passed + bin.count > allowed)
        return passed == 0 ? end : bin.center;
      passed += bin.count;
    }
    return end;
  };
  return {std::min(firstKept(bins, whole.low), 0.0),
          std::max(firstKept(llvm::reverse(bins), whole.high), 0.0)};
}

double squaredError(ArrayRef<Bin> bins, Bounds bounds) {
  double step = (bounds.high - bounds.low) / gridSteps, total = 0;
  for (auto [center, count] : bins) {
    double clipped = center - std::clamp(center, bounds.low, bounds.high);
    // What is far below one step rounds to zero, and so loses only itself.
    total += count *
             (clipped * clipped + std::min(step * step / 12, center * center));
  }
  return total;
}

/// Moves one end at a time to where the error is least.
Bounds withLeastError(ArrayRef<Bin> bins, Bounds whole) {
  constexpr int candidates = 100;
  Bounds best = whole;
  double least = squaredError(bins, best);
  for (double Bounds::*end : {&Bounds::high, &Bounds::low, &Bounds::high})
    for (int part = 1; part <= candidates && whole.*end != 0; ++part) {
      Bounds trial = best;
      trial.*end = whole.*end * part / candidates;
      if (double error = squaredError(bins, trial); error < least)
        std::tie(best, least) = std::pair(trial, error);
    }
  return best;
}

/// The integers of one width.
struct Levels {
  float low, high;
  /// With few of them, it pays to clip the largest weights.
  bool clips;

  /// Eight bits are symmetric, as most runtimes want them.
  explicit Levels(int bits)
      : high(static_cast<float>((1 << (bits - 1)) - 1)), clips(bits <= 4) {
    low = clips ? -high - 1 : -high;
  }

  float round(float weight, float scale) const {
    return std::rint(std::clamp(weight / scale, low, high));
  }

  float scaleFor(ArrayRef<float> weights) const {
    float widest = 0;
    for (float weight : weights)
      widest = std::max({widest, weight / high, weight / low});
    if (!clips || widest == 0)
      return validScale(widest);
    std::pair<double, float> best(INFINITY, 0);
    for (double share : {1.0, 0.96, 0.92, 0.88, 0.84, 0.78}) {
      float scale = validScale(widest * share);
      double total = 0;
      for (float weight : weights) {
        double error = round(weight, scale) * scale - weight;
        total += error * error;
      }
      best = std::min(best, {total, scale});
    }
    return best.second;
  }
};

} // namespace

bool Distribution::isFinite() const { return std::isfinite(high - low); }

Grid chooseGrid(ArrayRef<const Distribution *> tensors,
                const QuantizeOptions &options) {
  Bounds bounds;
  std::vector<Bin> bins;
  for (const Distribution *tensor : tensors) {
    bounds = {std::min(bounds.low, tensor->low),
              std::max(bounds.high, tensor->high)};
    double width = (tensor->high - tensor->low) / Distribution::bins;
    for (auto [position, count] : llvm::enumerate(tensor->counts))
      if (count > 0)
        bins.push_back(
            {tensor->low + (static_cast<double>(position) + 0.5) * width,
             count});
  }
  llvm::sort(bins, [](const Bin &lhs, const Bin &rhs) {
    return lhs.center < rhs.center;
  });
  if (options.method == RangeMethod::Percentile)
    bounds = trimmed(bins, bounds, 1 - options.percentile / 100);
  else if (options.method == RangeMethod::LeastError)
    bounds = withLeastError(bins, bounds);
  float scale = validScale((bounds.high - bounds.low) / gridSteps);
  return {scale, static_cast<uint8_t>(
                     std::min(std::rint(-bounds.low / scale), gridSteps))};
}

IntegerWeights roundWeights(const Tensor &weights, std::optional<size_t> axis,
                            int64_t block, int bits) {
  // The weights are seen as [outer, size, inner].
  int64_t size = axis ? weights.shape()[*axis] : 1, inner = 1;
  for (int64_t dim : ArrayRef(weights.shape()).drop_front(axis ? *axis + 1 : 0))
    inner *= dim;
  int64_t outer = weights.elements() / (size * inner);
  int64_t blocks = block ? (size + block - 1) / block : 0;
  std::vector<int64_t> shape;
  if (block)
    (shape = weights.shape())[*axis] = blocks;
  else if (axis)
    shape = {size};

  auto positionsOf = [&](int64_t group, std::vector<int64_t> &positions) {
    positions.clear();
    if (block) {
      int64_t row = group / inner / blocks;
      int64_t first = group / inner % blocks * block;
      for (int64_t i = first; i < std::min(first + block, size); ++i)
        positions.push_back((row * size + i) * inner + group % inner);
      return;
    }
    for (int64_t row = 0; row < outer; ++row)
      for (int64_t i = 0; i < inner; ++i)
        positions.push_back((row * size + group) * inner + i);
  };

  IntegerWeights result{Tensor::allocate(DType::I8, weights.shape()),
                        Tensor::allocate(DType::F32, shape), axis, block, bits};
  ArrayRef<float> source = floatsOf(weights);
  auto *integers = static_cast<int8_t *>(result.integers.mutableData());
  auto *scales = static_cast<float *>(result.scales.mutableData());
  constexpr int64_t groupsPerTask = 256;
  int64_t groups = result.scales.elements();
  Levels levels(bits);
  parallelFor((groups + groupsPerTask - 1) / groupsPerTask, [&](size_t task) {
    std::vector<int64_t> positions;
    std::vector<float> members;
    int64_t first = static_cast<int64_t>(task) * groupsPerTask;
    for (int64_t group = first; group < std::min(first + groupsPerTask, groups);
         ++group) {
      positionsOf(group, positions);
      members.clear();
      for (int64_t position : positions)
        members.push_back(source[position]);
      float scale = scales[group] = levels.scaleFor(members);
      for (auto [position, weight] : llvm::zip(positions, members))
        integers[position] = static_cast<int8_t>(levels.round(weight, scale));
    }
  });
  return result;
}

} // namespace plait::quantizer
