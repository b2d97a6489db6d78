#pragma once

#include "frontend/Import.h"

#include "llvm/Support/MemoryBuffer.h"

namespace plait {

/// Reads a `.onnx`, `.onnxtxt` or `.plait` file, or the standard input for
/// `-`. The module is not yet verified.
std::unique_ptr<Module> loadModel(StringRef path, const ImportOptions &options);

/// The same for a model in memory. The name's extension tells the format, or
/// else the content does. Weights are looked up beside the name.
std::unique_ptr<Module> loadModel(std::shared_ptr<const SourceFile> source,
                                  const ImportOptions &options);

/// The whole of a file, or of the standard input for `-`.
std::unique_ptr<llvm::MemoryBuffer> readInput(StringRef path);
std::shared_ptr<const SourceFile> readSource(StringRef path);

} // namespace plait
