#pragma once

#include "ir/ops/OpDef.h"

namespace plait {

/// The bits of one word of packed weights.
constexpr int64_t packedWordBits = 32;

/// `packed_matmul(a, words, scale, zero)` multiplies `a: f32[..., depth]` by a
/// matrix whose elements are `(field - zero) * scale`. Each of
/// `words: u32[depth * bits / 32, columns]` holds the unsigned fields of
/// consecutive rows, the first one lowest. A row of `scale` and `zero` serves
/// `block` rows of the matrix, and a dimension of 1 broadcasts.
///
/// With `expand = "stored"` the matrix is a block of its own, which many rows
/// of `a` can share. With `"inline"` each word is multiplied as it is read.
std::vector<OpDef> packedOps();

} // namespace plait
