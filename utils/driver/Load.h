#pragma once

#include "frontend/Import.h"
#include "frontend/Model.h"

#include "llvm/Support/MemoryBuffer.h"

namespace plait {

struct LoadOptions : ImportOptions {
  /// Kernels and functions that implement the ONNX operators after which they
  /// are named, or null.
  std::shared_ptr<const Module> ops;
};

enum class Format : uint8_t { Onnx, OnnxText, Plait };
/// By the name's extension, or else by the content.
Format formatOf(const SourceFile &source);

/// Reads a `.onnx`, `.onnxtxt` or `.plait` file, or the standard input for
/// `-`. The module is not yet verified.
std::unique_ptr<Module> loadModel(StringRef path, const LoadOptions &options);

/// The same for a model in memory. The name's extension tells the format, or
/// else the content does. Weights are looked up beside the name.
std::unique_ptr<Module> loadModel(std::shared_ptr<const SourceFile> source,
                                  const LoadOptions &options);

/// A copy of `module` to which the options are applied.
std::unique_ptr<Module> loadModel(const std::shared_ptr<const Module> &module,
                                  const LoadOptions &options);

/// Reads and verifies a `.plait` file of operators.
std::shared_ptr<const Module> loadOperators(StringRef path);

/// What an ONNX model says before it is imported. Nothing for a `.plait` text.
std::optional<frontend::OnnxModel>
readOnnx(const std::shared_ptr<const SourceFile> &source);

/// The whole of a file, or of the standard input for `-`.
std::unique_ptr<llvm::MemoryBuffer> readInput(StringRef path);
std::shared_ptr<const SourceFile> readSource(StringRef path);

} // namespace plait
