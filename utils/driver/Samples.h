#pragma once

#include "transforms/quantize/Quantize.h"
#include "utils/driver/Compiler.h"
#include "utils/driver/Inputs.h"

namespace plait {

/// Calibration data, of which one sample at a time is in memory.
struct Samples {
  size_t count = 0;
  std::function<Feeds(size_t)> read;
  /// The file of each sample, or the one file of all, or none.
  std::vector<std::string> files;
};

/// `path` is a folder with one `.npz` a sample, or else a `.npz` or `.npy` file
/// whose arrays stack the samples on a new first axis.
Samples openSamples(StringRef path);

/// Checks the samples as it reads them, and runs modules on the host.
class NativeCalibration final : public Calibration {
public:
  /// Throws if there are no samples.
  NativeCalibration(Samples samples, const CompileOptions &options);

  size_t size() const override { return samples.count; }
  void
  forEachSample(StringRef step, const Func &entry, size_t count,
                function_ref<void(std::vector<Tensor>)> visit) const override;
  Runner compile(const Module &module,
                 function_ref<void(Module &)> edit) const override;

private:
  Samples samples;
  CompileOptions options;
};

} // namespace plait
