#include "ir/interp/Storage.h"

#include "ir/support/Names.h"

#include <cstring>

namespace plait {

void Storage::allocate(DType dtype, std::vector<int64_t> shape) {
  if (isWritten.empty() || shape != contents.shape())
    contents = Tensor::allocate(dtype, std::move(shape));
  try {
    isWritten.assign(contents.elements(), false);
  } catch (const std::bad_alloc &) {
    fail({}, "there is not enough memory for '{0}', of type {1}", name,
         contents.type());
  }
  // Junk is NaN, -1 or true. Zeros would hide a sum that is never initialised.
  int junk = dtype == DType::Bool ? 1 : 0xFF;
  if (unwritten != Unwritten::Error)
    std::memset(contents.mutableData(), unwritten == Unwritten::Junk ? junk : 0,
                contents.bytes());
}

int64_t Storage::locate(ArrayRef<int64_t> indices) const {
  const std::vector<int64_t> &shape = contents.shape();
  auto isWithin = [](int64_t index, int64_t dim) {
    return 0 <= index && index < dim;
  };
  if (!llvm::equal(indices, shape, isWithin))
    fail({}, "{0} is out of bounds for {1}", describe(indices),
         contents.type());
  int64_t position = 0;
  for (auto [index, dim] : llvm::zip(indices, shape))
    position = position * dim + index;
  return position;
}

Scalar Storage::read(int64_t position) const {
  if (!isWritten.empty() && !isWritten[position] &&
      unwritten == Unwritten::Error)
    fail({}, "{0} is read before it is written", describe(position));
  return contents.at(position);
}

void Storage::write(int64_t position, Scalar value) {
  contents.set(position, value);
  isWritten[position] = true;
}

Tensor Storage::result() const {
  auto missing = llvm::find(isWritten, false);
  if (missing != isWritten.end() && unwritten == Unwritten::Error)
    fail({}, "the output {0} is never written",
         describe(missing - isWritten.begin()));
  return contents;
}

std::string Storage::describe(ArrayRef<int64_t> indices) const {
  return spelled(name) + str(Shape(indices.begin(), indices.end()));
}

std::string Storage::describe(int64_t position) const {
  return spelled(name) + str(unflatten(position, contents.type().shape));
}

} // namespace plait
