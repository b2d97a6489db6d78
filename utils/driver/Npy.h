#pragma once

#include "ir/Tensor.h"

namespace plait {

/// Decodes NumPy's `.npy` format: any version, element order and byte order.
/// Errors call the bytes `label`.
Tensor parseNpy(StringRef bytes, StringRef label);

/// Writes a `.npy` file. NumPy has no `bf16`, so that is widened to `f32`.
void saveNpy(const Tensor &tensor, StringRef path);

/// The letter for `dtype` in NumPy's type strings: `f`, `i`, `u` or `b`.
char numpyKind(DType dtype);
std::optional<DType> dtypeOfNumpy(char kind, int64_t bytes);

} // namespace plait
