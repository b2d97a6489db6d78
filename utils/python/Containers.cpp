#include "utils/python/Containers.h"

#include "ir/Ports.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::python {
namespace {

using Sizes = std::vector<int64_t>;

nb::object zeros(ArrayRef<int64_t> shape, DType dtype) {
  nb::list dims;
  for (int64_t size : shape)
    dims.append(size);
  return nb::module_::import_("numpy").attr("zeros")(dims, numpyType(dtype));
}

/// The least shape that fits the port.
Sizes leastShape(const Port &port) {
  Sizes shape;
  for (const auto &dimension : port.shape)
    shape.push_back(std::holds_alternative<int64_t>(dimension)
                        ? std::get<int64_t>(dimension)
                        : 0);
  return shape;
}

/// What selects an item without its padding, as an array even at rank 0.
nb::tuple placeOf(size_t position, ArrayRef<int64_t> shape) {
  nb::list indices;
  indices.append(position);
  for (int64_t size : shape)
    indices.append(nb::slice(size));
  indices.append(nb::ellipsis());
  return nb::tuple(indices);
}

/// The stack of `list`, and the shapes of its items.
std::pair<nb::object, nb::object> stack(const Port &port, nb::handle list) {
  if (!nb::isinstance<nb::list>(list) && !nb::isinstance<nb::tuple>(list))
    fail({}, "input {0} must be a list of arrays, but is {1}",
         quoted(port.name), nb::inst_name(list).c_str());
  std::vector<std::pair<nb::object, Sizes>> items;
  Sizes shape = leastShape(port);
  for (nb::handle given : nb::tuple(list)) {
    Array item = Array::from(given, port.name);
    bool fits =
        item.dtype == port.dtype && item.shape.size() + 1 == shape.size();
    for (auto [size, dimension, most] :
         llvm::zip(item.shape, llvm::drop_begin(port.shape),
                   llvm::drop_begin(shape))) {
      fits &= !std::holds_alternative<int64_t>(dimension) || size == most;
      most = std::max(most, size);
    }
    if (!fits)
      fail({}, "item {0} of input {1} is {2}, which does not fit the model",
           items.size(), quoted(port.name),
           Type{item.dtype, Shape(item.shape.begin(), item.shape.end())});
    items.emplace_back(item.object, item.shape.vec());
  }

  shape[0] = std::ssize(items);
  nb::object all = zeros(shape, port.dtype);
  nb::object sizes = zeros({shape[0], std::ssize(shape) - 1}, DType::I64);
  for (auto [position, item] : llvm::enumerate(items)) {
    all[placeOf(position, item.second)] = item.first;
    for (auto [axis, size] : llvm::enumerate(item.second))
      sizes[nb::make_tuple(position, axis)] = size;
  }
  return {all, sizes};
}

} // namespace

void JoinedPort::split(nb::dict &feeds) const {
  nb::str name = toPython(port.name);
  if (!feeds.contains(name))
    return;
  nb::object value = feeds[name];
  bool isAbsent = isOptional && value.is_none();
  if (isOptional)
    feeds[toPython(port.name + presenceSuffix)] = !isAbsent;
  if (isSequence) {
    auto [items, sizes] = stack(port, isAbsent ? nb::list() : value);
    feeds[name] = items;
    feeds[toPython(port.name + sizesSuffix)] = sizes;
  } else if (isAbsent) {
    feeds[name] = zeros(leastShape(port), port.dtype);
  }
}

nb::object JoinedPort::join(nb::handle arrays, size_t &next) const {
  nb::object value = arrays[next++];
  if (isSequence) {
    nb::list items;
    for (nb::handle row : nb::object(arrays[next++]).attr("tolist")()) {
      Sizes shape;
      for (nb::handle size : row)
        shape.push_back(nb::cast<int64_t>(size));
      items.append(value[placeOf(items.size(), shape)].attr("copy")());
    }
    value = items;
  }
  if (isOptional && !nb::bool_(nb::object(arrays[next++])))
    return nb::none();
  return value;
}

std::vector<JoinedPort> joinPorts(ArrayRef<Port> tensors) {
  std::vector<JoinedPort> joined;
  while (!tensors.empty()) {
    JoinedPort &next = joined.emplace_back(JoinedPort{tensors.consume_front()});
    auto accept = [&](const char *suffix, DType dtype, size_t rank) {
      bool follows =
          !tensors.empty() && tensors[0].name == next.port.name + suffix &&
          tensors[0].dtype == dtype && tensors[0].shape.size() == rank;
      tensors = tensors.drop_front(follows);
      return follows;
    };
    next.isSequence =
        !next.port.shape.empty() && accept(sizesSuffix, DType::I64, 2);
    next.isOptional = accept(presenceSuffix, DType::Bool, 0);
  }
  return joined;
}

} // namespace plait::python
