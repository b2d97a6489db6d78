#pragma once

#include "ir/Tensor.h"

namespace plait {

/// Decodes NumPy's `.npy` format: any version, element order and byte order.
/// Errors call the bytes `label`. Given a `row` within the first axis, it reads
/// only that.
Tensor parseNpy(StringRef bytes, StringRef label,
                std::optional<size_t> row = std::nullopt);
std::vector<int64_t> npyShape(StringRef bytes, StringRef label);

/// Writes a `.npy` file. NumPy has no `bf16`, so that is widened to `f32`.
void saveNpy(const Tensor &tensor, StringRef path);

/// The letter for `dtype` in NumPy's type strings: `f`, `i`, `u` or `b`.
char numpyKind(DType dtype);
std::optional<DType> dtypeOfNumpy(char kind, int64_t bytes);

} // namespace plait
