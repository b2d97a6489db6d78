#pragma once

#include "ir/Recipe.h"
#include "transforms/Pass.h"

namespace plait {

/// Sample inputs, and the means to run modules on them.
struct Calibration {
  using Runner = std::function<std::vector<Tensor>(ArrayRef<Tensor>)>;

  virtual ~Calibration() = default;

  virtual size_t size() const = 0;
  /// Reads the first `count` samples one at a time, as the inputs of `entry`.
  /// An error, also one of `visit`, names the sample.
  virtual void
  forEachSample(StringRef step, const Func &entry, size_t count,
                function_ref<void(std::vector<Tensor>)> visit) const = 0;
  /// Compiles what `edit` makes of a copy of `module`.
  virtual Runner compile(const Module &module,
                         function_ref<void(Module &)> edit) const = 0;
};

/// How the range of a tensor's grid follows from the samples.
enum class RangeMethod : uint8_t { MinMax, Percentile, LeastError };
const std::map<std::string, RangeMethod> &namedRangeMethods();

struct QuantizeOptions {
  RangeMethod method = RangeMethod::LeastError;
  double percentile = 99.999;
  /// RE2 patterns for the whole name, or the operator, of nodes.
  std::vector<std::string> keepFloat;
  /// Keeps more layers in float until the outputs are this close.
  std::optional<double> maxError;
  /// 8 or 4 leaves the activations in float.
  std::optional<int64_t> weightsOnly;
  /// How many such weights share a scale. Zero stands for a whole channel.
  std::optional<int64_t> blockSize;
  /// 8, or 7 for CPUs that add pairs of products in 16 bits.
  std::optional<int64_t> weightBits;

  /// Whether a recipe can refer to an output of a node, or with an empty `name`
  /// to the node. Without this, it can refer to all.
  std::function<bool(StringRef node, StringRef name)> canReferTo;

  /// Throws if the options are out of range, or do not go together.
  void check(bool hasSamples) const;
  int64_t block() const {
    return blockSize.value_or(weightsOnly == 4 ? 32 : 0);
  }
};

struct QuantizeReport {
  struct Layer {
    std::string name, type;
    /// Zero if it stays in float, for `reason`.
    int weightBits = 0;
    std::string reason;
    /// The root mean square of what it adds to its result, relative to that.
    std::optional<double> error;
  };

  std::vector<Layer> layers;
  /// How many of the other nodes have each operator, by what becomes of them.
  std::map<std::string, std::map<std::string, size_t>> others;
  bool isWeightsOnly = false;
  size_t samples = 0;
  /// The worst `outputError` of the samples.
  std::optional<double> error;

  std::string str() const;
};

struct Quantization {
  Recipe recipe;
  QuantizeReport report;
};

/// Quantizes the entry function on the samples of `context`. The result spells
/// out each quantization and dequantization, as an imported model does.
Quantization quantize(Module &module, const QuantizeOptions &options,
                      const PassContext &context);

/// The largest difference in any output, relative to that output's largest
/// magnitude. Of integers, it is the share that differs.
double outputError(ArrayRef<Tensor> found, ArrayRef<Tensor> expected);

/// These passes take their options as choices.
void quantizePass(Module &module, const PassContext &context);
void quantizeWeightsPass(Module &module, const PassContext &context);

} // namespace plait
