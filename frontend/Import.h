#pragma once

#include "ir/Module.h"

namespace plait {

struct ImportOptions {
  /// Fixes the shape of an input, overriding what the file declares.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// Fixes a named dimension wherever it appears.
  std::map<std::string, int64_t> dims;
  /// Makes an input a constant.
  std::map<std::string, Tensor> bind;
  /// Keeps weights from folding into the transposes of the nodes that take
  /// them, so that they can be seen in the shape that the model gives them.
  bool keepsWeights = false;
};

/// Imports a `.onnx` or `.onnxtxt` file as the function `main`. If there are
/// `operators`, it is added to them, and calls the kernel or function that has
/// the name of a node's operator, as in `com.example.Shift` or `Relu`.
std::unique_ptr<Module> importOnnxFile(StringRef path,
                                       const ImportOptions &options = {},
                                       std::unique_ptr<Module> operators = {});

/// Imports a serialized model, whose external data is in `folder`.
std::unique_ptr<Module> importOnnxBytes(StringRef bytes, StringRef folder,
                                        const ImportOptions &options = {},
                                        std::unique_ptr<Module> operators = {});

/// Imports a model in ONNX's text format.
std::unique_ptr<Module>
importOnnxText(const std::shared_ptr<const SourceFile> &source,
               StringRef folder, const ImportOptions &options = {},
               std::unique_ptr<Module> operators = {});

/// A Markdown table of the operators that can be imported, and of the standard
/// ones that cannot.
std::string describeOnnxOperators();

/// Reads a serialized `TensorProto`, and gives its name and value.
std::pair<std::string, Tensor> readOnnxTensor(StringRef path);

} // namespace plait
