#pragma once

#include "ir/Tensor.h"

namespace plait {

/// The present instance of a buffer in the interpreter. It knows which
/// elements are written.
class Storage {
public:
  /// What reading an element gives if nobody wrote it.
  enum class Unwritten : uint8_t { Error, Zero, Junk };

  Storage(std::string name, Unwritten unwritten)
      : name(std::move(name)), unwritten(unwritten) {}

  /// Becomes a read-only view of `input`.
  void bind(const Tensor &input) { contents = input; }
  /// Starts an instance in which nothing is written.
  void allocate(DType dtype, std::vector<int64_t> shape);

  /// The row-major position of an element. Throws if it is out of bounds.
  int64_t locate(ArrayRef<int64_t> indices) const;

  Scalar read(int64_t position) const;
  void write(int64_t position, Scalar value);

  /// The elements as a result, which counts as reading them all.
  Tensor result() const;

private:
  std::string describe(ArrayRef<int64_t> indices) const;
  std::string describe(int64_t position) const;

  std::string name;
  Unwritten unwritten;
  Tensor contents;
  /// Empty for an input.
  std::vector<bool> isWritten;
};

} // namespace plait
