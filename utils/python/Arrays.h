#pragma once

#include "ir/Tensor.h"

#include <nanobind/nanobind.h>

namespace plait::python {

namespace nb = nanobind;

// Everything here needs the GIL.

/// Comes before any other use of NumPy.
void importNumpy();

/// Names from a model are bytes. What is not UTF-8 in them survives the round
/// trip as it does in file names.
nb::str toPython(StringRef name);
std::string fromPython(nb::handle name);

/// `value` as a `T`. An error says that `what` is not what was `expected`.
template <typename T>
T convert(nb::handle value, StringRef what, StringRef expected) {
  T result{};
  if (!nb::try_cast(value, result))
    fail({}, "{0} is {1}; expected {2}", what, nb::repr(value).c_str(),
         expected);
  return result;
}

/// The `numpy.dtype` for an element type.
nb::object numpyType(DType dtype);

/// A dense row-major NumPy array, aligned and in the host's byte order.
struct Array {
  nb::object object;
  void *data;
  DType dtype;
  /// Python can change this in place, so it is valid only under the GIL.
  ArrayRef<int64_t> shape;

  /// `value` itself if it is such an array, else a copy with the same element
  /// type. Errors call it the input `name`.
  static Array from(nb::handle value, StringRef name);
  Tensor toTensor() const;
};

/// A read-only array that shares the elements of `tensor`.
nb::object viewOf(const Tensor &tensor);

/// Makes arrays that belong to the caller. The memory of a large one comes back
/// here when it dies, because fresh pages can cost as much as a model's run.
class ArrayPool : public std::enable_shared_from_this<ArrayPool> {
public:
  /// At most `limit` unused blocks are kept.
  explicit ArrayPool(size_t limit) : limit(limit) { blocks.reserve(limit + 1); }

  /// The elements are unspecified.
  Array make(DType dtype, ArrayRef<int64_t> shape, int64_t bytes);
  /// The same in two steps, for a shape that is known only later.
  Tensor takeBlock(int64_t bytes);
  Array lend(Tensor block, DType dtype, ArrayRef<int64_t> shape);

  /// NumPy's own allocator is as quick for less.
  static constexpr int64_t smallestBlock = int64_t{32} * 1024;

private:
  struct Loan;

  size_t limit;
  /// The oldest is first.
  std::vector<Tensor> blocks;
};

} // namespace plait::python
