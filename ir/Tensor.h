#pragma once

#include "ir/scalar/Scalar.h"

namespace plait {

/// A dense row-major array. Copies share the elements, which are immutable
/// once whoever allocated them has filled them in.
class Tensor {
public:
  Tensor() = default;
  /// Views memory that `data` keeps alive, such as a mapped file.
  Tensor(DType dtype, std::vector<int64_t> shape,
         std::shared_ptr<const void> data);
  /// Zero-filled and aligned to a cache line. Throws if the size is negative,
  /// overflows or cannot be allocated.
  static Tensor allocate(DType dtype, std::vector<int64_t> shape);
  static Tensor fromScalar(Scalar value);
  static Tensor fromInts(ArrayRef<int64_t> values);

  DType dtype() const { return elementType; }
  const std::vector<int64_t> &shape() const { return dims; }
  Type type() const { return {elementType, Shape(dims.begin(), dims.end())}; }
  int64_t elements() const;
  int64_t bytes() const { return elements() * bytesOf(elementType); }

  const void *data() const { return storage.get(); }
  void *mutableData() { return const_cast<void *>(storage.get()); }
  Scalar at(int64_t position) const;
  void set(int64_t position, Scalar value);

  /// The same elements under another shape.
  Tensor reshaped(std::vector<int64_t> shape) const;
  /// Whether the types and all bytes agree.
  bool operator==(const Tensor &other) const;

private:
  DType elementType = DType::F32;
  std::vector<int64_t> dims;
  std::shared_ptr<const void> storage;
};

} // namespace plait
