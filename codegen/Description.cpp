// Names are arbitrary bytes, which rules out JSON. A number is its digits and
// a space, and a string or a list is its length and then its contents.

#include "codegen/Description.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {
namespace {

using Dimension = std::variant<int64_t, std::string>;

struct Writer {
  std::string bytes;

  void write(int64_t number) { bytes += std::to_string(number) + ' '; }
  void write(const std::string &text) {
    write(text.size());
    bytes += text;
  }
  void write(const Dimension &dimension) {
    write(dimension.index());
    std::visit([&](const auto &value) { write(value); }, dimension);
  }
  void write(const Port &port) {
    write(port.name);
    write(static_cast<int64_t>(port.dtype));
    write(port.shape);
  }
  void write(const CallProfile &call) {
    write(call.kernel);
    write(call.nodes);
  }
  template <typename T>
  void write(const std::vector<T> &list) {
    write(list.size());
    for (const T &element : list)
      write(element);
  }
};

struct Reader {
  StringRef rest;
  bool isValid = true;

  int64_t number() {
    int64_t value = 0;
    isValid &= !rest.consumeInteger(10, value) && rest.consume_front(" ");
    return value;
  }
  size_t length() {
    size_t value = number();
    isValid &= value <= rest.size();
    return isValid ? value : 0;
  }
  void read(std::string &text) {
    size_t size = length();
    text = rest.take_front(size);
    rest = rest.drop_front(size);
  }
  void read(Dimension &dimension) {
    if (number())
      read(dimension.emplace<std::string>());
    else
      dimension = number();
  }
  void read(Port &port) {
    read(port.name);
    std::optional<DType> dtype = dtypeWithCode(number());
    isValid &= dtype.has_value();
    port.dtype = dtype.value_or(DType::F32);
    read(port.shape);
  }
  void read(CallProfile &call) {
    read(call.kernel);
    read(call.nodes);
  }
  template <typename T>
  void read(std::vector<T> &list) {
    list.resize(length());
    for (T &element : list)
      read(element);
  }
};

} // namespace

std::string Description::encode() const {
  Writer writer;
  writer.write(inputs);
  writer.write(outputs);
  writer.write(static_cast<int64_t>(states));
  writer.write(calls);
  return std::move(writer.bytes);
}

std::optional<Description> Description::decode(StringRef bytes) {
  Reader reader{bytes};
  Description description;
  reader.read(description.inputs);
  reader.read(description.outputs);
  description.states = reader.number();
  reader.isValid &= description.states <= std::min(description.inputs.size(),
                                                   description.outputs.size());
  reader.read(description.calls);
  if (!reader.isValid || !reader.rest.empty())
    return std::nullopt;
  return description;
}

Port portOf(StringRef name, const Type &type) {
  Port port{name.str(), type.dtype, {}};
  for (const Index &dimension : type.shape) {
    if (std::optional<int64_t> size = dimension.asConstant())
      port.shape.emplace_back(*size);
    else
      port.shape.emplace_back(dimension.str());
  }
  return port;
}

std::string typeOf(const Port &port) {
  std::vector<std::string> dimensions;
  dimensions.reserve(port.shape.size());
  for (const Dimension &dimension : port.shape)
    dimensions.push_back(std::visit(
        [](const auto &value) { return format("{0}", value); }, dimension));
  return format("{0}[{1}]", nameOf(port.dtype), llvm::join(dimensions, ", "));
}

} // namespace plait
