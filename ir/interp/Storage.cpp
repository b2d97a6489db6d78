#include "ir/interp/Storage.h"

#include "ir/support/Names.h"

#include <cstring>

namespace plait {

void Storage::allocate(DType dtype, std::vector<int64_t> shape) {
  if (writers.empty() || shape != contents.shape())
    contents = Tensor::allocate(dtype, std::move(shape));
  try {
    writers.assign(contents.elements(), nobody);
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

std::optional<int64_t> Storage::find(ArrayRef<int64_t> indices) const {
  const std::vector<int64_t> &shape = contents.shape();
  if (indices.size() != shape.size())
    return std::nullopt;
  uint64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (indices[axis] < 0 || indices[axis] >= shape[axis])
      return std::nullopt;
    position = position * shape[axis] + indices[axis];
  }
  return position;
}

int64_t Storage::locate(ArrayRef<int64_t> indices) const {
  if (std::optional<int64_t> position = find(indices))
    return *position;
  fail({}, "{0} is out of bounds for {1}", describe(indices), contents.type());
}

Scalar Storage::read(int64_t position) const {
  if (!writers.empty() && writers[position] == nobody &&
      unwritten == Unwritten::Error)
    fail({}, "{0} is read before it is written", describe(position));
  return contents.at(position);
}

void Storage::write(int64_t position, Scalar value, Writer writer) {
  contents.set(position, value);
  writers[position] = writer;
}

Tensor Storage::result() const {
  auto missing = llvm::find(writers, nobody);
  if (missing != writers.end() && unwritten == Unwritten::Error)
    fail({}, "the output {0} is never written",
         describe(missing - writers.begin()));
  return contents;
}

std::string Storage::describe(ArrayRef<int64_t> indices) const {
  return spelled(name) + str(Shape(indices.begin(), indices.end()));
}

std::string Storage::describe(int64_t position) const {
  return spelled(name) + str(unflatten(position, contents.type().shape));
}

} // namespace plait
