#pragma once

#include "ir/arith/Index.h"

namespace plait {

/// An element type. The values are ONNX's type codes, which the C interface
/// uses too. A `Bool` is stored as one byte, 0 or 1.
enum class DType : uint8_t {
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  Bool = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  BF16 = 16,
};

/// The name in text: `f32`, `u8`, `bool`.
StringRef nameOf(DType dtype);
std::optional<DType> dtypeNamed(StringRef name);
std::optional<DType> dtypeWithCode(int64_t code);
int64_t bytesOf(DType dtype);
bool isFloat(DType dtype);
bool isSigned(DType dtype);
bool isUnsigned(DType dtype);
inline bool isInteger(DType dtype) {
  return isSigned(dtype) || isUnsigned(dtype);
}

using Shape = std::vector<Index>;

/// A dense row-major tensor. The rank is static; a dimension is an expression
/// over symbols.
struct Type {
  DType dtype = DType::F32;
  Shape shape;

  size_t rank() const { return shape.size(); }
  Index elements() const { return product(shape); }
  Index bytes() const { return elements() * bytesOf(dtype); }
  std::optional<std::vector<int64_t>> staticShape() const;
  Type substitute(const Substitution &values) const;
  bool operator==(const Type &) const = default;
};

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, DType dtype);
/// `f32[n, 4]`.
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Type &type);

} // namespace plait
