#include "ir/Tensor.h"

#include "llvm/Support/Alignment.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>

namespace plait {

Tensor::Tensor(DType dtype, std::vector<int64_t> shape,
               std::shared_ptr<const void> data)
    : elementType(dtype), dims(std::move(shape)), storage(std::move(data)) {}

Tensor Tensor::allocate(DType dtype, std::vector<int64_t> shape) {
  Tensor tensor(dtype, std::move(shape), nullptr);
  int64_t bytes = llvm::is_contained(tensor.dims, 0) ? 0 : bytesOf(dtype);
  for (int64_t dim : tensor.dims) {
    if (dim < 0)
      fail({}, "a tensor of type {0} has a negative size", tensor.type());
    if (llvm::MulOverflow(bytes, dim, bytes))
      fail({}, "the size of a tensor of type {0} overflows", tensor.type());
  }
  // `calloc` leaves fresh pages untouched, which an aligned allocation with a
  // fill would not.
  constexpr size_t cacheLine = 64;
  std::shared_ptr<void> memory(std::calloc(size_t(bytes) + cacheLine, 1),
                               std::free);
  if (!memory)
    fail({}, "out of memory: a tensor of type {0} needs {1} bytes",
         tensor.type(), bytes);
  auto *start = static_cast<char *>(memory.get());
  start += llvm::offsetToAlignedAddr(start, llvm::Align(cacheLine));
  tensor.storage = std::shared_ptr<const void>(memory, start);
  return tensor;
}

Tensor Tensor::fromScalar(Scalar value) {
  Tensor tensor = allocate(value.dtype(), {});
  tensor.set(0, value);
  return tensor;
}

Tensor Tensor::fromInts(ArrayRef<int64_t> values) {
  Tensor tensor = allocate(DType::I64, {int64_t(values.size())});
  llvm::copy(values, static_cast<int64_t *>(tensor.mutableData()));
  return tensor;
}

int64_t Tensor::elements() const {
  // The other dimensions of an empty tensor may be too large to multiply.
  uint64_t count = 1;
  for (int64_t dim : dims)
    count *= uint64_t(dim);
  return int64_t(count);
}

Scalar Tensor::at(int64_t position) const {
  return Scalar::load(elementType, static_cast<const char *>(data()) +
                                       position * bytesOf(elementType));
}

void Tensor::set(int64_t position, Scalar value) {
  value.cast(elementType)
      .store(static_cast<char *>(mutableData()) +
             position * bytesOf(elementType));
}

Tensor Tensor::reshaped(std::vector<int64_t> shape) const {
  Tensor result(elementType, std::move(shape), storage);
  if (result.elements() != elements())
    fail({}, "cannot view a tensor of type {0} as {1}", type(), result.type());
  return result;
}

bool Tensor::operator==(const Tensor &other) const {
  if (elementType != other.elementType || dims != other.dims)
    return false;
  if (data() == other.data() || bytes() == 0)
    return true;
  return data() && other.data() &&
         std::memcmp(data(), other.data(), bytes()) == 0;
}

} // namespace plait
