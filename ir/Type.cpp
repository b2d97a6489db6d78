#include "ir/Type.h"

namespace plait {

static constexpr std::pair<DType, StringRef> dtypeNames[] = {
    {DType::F32, "f32"}, {DType::I64, "i64"}, {DType::Bool, "bool"},
    {DType::F16, "f16"}, {DType::F64, "f64"}, {DType::BF16, "bf16"},
    {DType::I8, "i8"},   {DType::I16, "i16"}, {DType::I32, "i32"},
    {DType::U8, "u8"},   {DType::U16, "u16"}, {DType::U32, "u32"},
    {DType::U64, "u64"}};

StringRef nameOf(DType dtype) {
  for (auto [candidate, name] : dtypeNames)
    if (candidate == dtype)
      return name;
  llvm_unreachable("every element type has a name");
}

std::optional<DType> dtypeNamed(StringRef name) {
  for (auto [dtype, candidate] : dtypeNames)
    if (candidate == name)
      return dtype;
  return std::nullopt;
}

std::optional<DType> dtypeWithCode(int64_t code) {
  for (DType dtype : llvm::make_first_range(dtypeNames))
    if (int64_t(dtype) == code)
      return dtype;
  return std::nullopt;
}

int64_t bytesOf(DType dtype) {
  using enum DType;
  switch (dtype) {
  case Bool:
  case I8:
  case U8:
    return 1;
  case F16:
  case BF16:
  case I16:
  case U16:
    return 2;
  case F32:
  case I32:
  case U32:
    return 4;
  case F64:
  case I64:
  case U64:
    return 8;
  }
  llvm_unreachable("every element type has a size");
}

bool isFloat(DType dtype) {
  using enum DType;
  return dtype == F32 || dtype == F64 || dtype == F16 || dtype == BF16;
}

bool isSigned(DType dtype) {
  using enum DType;
  return dtype == I64 || dtype == I32 || dtype == I16 || dtype == I8;
}

bool isUnsigned(DType dtype) {
  using enum DType;
  return dtype == U64 || dtype == U32 || dtype == U16 || dtype == U8;
}

std::optional<std::vector<int64_t>> Type::staticShape() const {
  std::vector<int64_t> dims;
  for (const Index &dim : shape) {
    if (!dim.isConstant())
      return std::nullopt;
    dims.push_back(dim.constantTerm());
  }
  return dims;
}

Type Type::substitute(const Substitution &values) const {
  Type result = *this;
  for (Index &dim : result.shape)
    dim = dim.substitute(values);
  return result;
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, DType dtype) {
  return os << nameOf(dtype);
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Type &type) {
  return os << type.dtype << str(type.shape);
}

} // namespace plait
