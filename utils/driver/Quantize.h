#pragma once

#include "frontend/Document.h"
#include "utils/driver/Samples.h"

namespace plait {

/// The two forms of a quantized model, which come from one recipe.
struct QuantizedModel {
  std::shared_ptr<const Module> module;
  /// The source in QDQ form, or why there is none.
  std::variant<Error, frontend::Document> onnx;
  QuantizeReport report;

  const frontend::Document &document() const;
  /// Writes a `.onnx` or `.plait` file.
  void save(StringRef path) const;
};

struct QuantizeJob {
  CompileOptions compile;
  QuantizeOptions quantize;
  std::optional<Samples> samples;
  /// Where the result is saved, if anywhere.
  std::optional<std::string> output;

  /// Throws if the options or the output's name are wrong.
  void check(bool hasSamples) const;
};

QuantizedModel quantizeModel(const std::shared_ptr<const SourceFile> &source,
                             const QuantizeJob &job);
QuantizedModel quantizeModel(const std::shared_ptr<const Module> &module,
                             const QuantizeJob &job);
QuantizedModel quantizeModel(const std::string &path, const QuantizeJob &job);

} // namespace plait
