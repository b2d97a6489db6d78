#pragma once

#include "codegen/Codegen.h"

namespace plait {

/// Four significant digits.
std::string rounded(double value);
/// Keeps a name from a model on one line of a terminal.
std::string printable(StringRef name);
/// Replaces the bytes that are not UTF-8.
std::string validUtf8(const std::string &text);

/// One line: the name, the type, and the elements, or of a larger tensor its
/// range, mean and first elements.
std::string summarize(StringRef name, const Tensor &tensor);

/// Writes each tensor as a `.npy` file in `folder`, which is made if need be,
/// and returns the paths. They follow the outputs' names as far as is safe,
/// and differ even where a file system ignores case.
std::vector<std::string>
saveOutputs(ArrayRef<Port> outputs, ArrayRef<Tensor> tensors, StringRef folder);

} // namespace plait
