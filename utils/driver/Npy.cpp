#include "utils/driver/Npy.h"

#include "ir/support/Names.h"
#include "ir/support/Output.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

namespace plait {
namespace {

namespace endian = llvm::support::endian;

constexpr StringRef magic = "\x93NUMPY";

struct Header {
  DType dtype = DType::F32;
  bool isBigEndian = false;
  bool isColumnMajor = false;
  std::vector<int64_t> shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
public:
  HeaderParser(StringRef text, StringRef label) : text(text), label(label) {}

  Header parse() {
    std::set<StringRef> seen;
    expect("{");
    parseList("}", [&] {
      StringRef key = parseString();
      expect(":");
      if (!seen.insert(key).second)
        refuse("each key once");
      parseValue(key);
    });
    if (seen.size() != 3)
      refuse("the keys 'descr', 'fortran_order' and 'shape'");
    return header;
  }

private:
  void parseValue(StringRef key) {
    if (key == "descr") {
      parseType();
    } else if (key == "fortran_order") {
      header.isColumnMajor = accept("True");
      if (!header.isColumnMajor)
        expect("False");
    } else if (key == "shape") {
      expect("(");
      parseList(")", [&] { header.shape.push_back(parseSize()); });
    } else {
      refuse("the keys 'descr', 'fortran_order' and 'shape'");
    }
  }

  void parseType() {
    if (accept("["))
      unsupported({}, "'{0}' holds records, not numbers", label);
    StringRef name = parseString();
    StringRef code = name.ltrim("<>|=");
    int64_t bytes = 0;
    std::optional<DType> dtype;
    if (!code.empty() && !code.drop_front().getAsInteger(10, bytes))
      dtype = dtypeOfNumpy(code.front(), bytes);
    if (!dtype)
      unsupported({},
                  "'{0}' holds elements of type {1}; expected floats, "
                  "integers or booleans",
                  label, quoted(name));
    header.dtype = *dtype;
    header.isBigEndian = name.starts_with('>');
  }

  int64_t parseSize() {
    int64_t size = 0;
    text = text.ltrim();
    if (text.consumeInteger(10, size) || size < 0)
      refuse("a size");
    // Python 2 marks long integers.
    accept("L");
    return size;
  }

  StringRef parseString() {
    StringRef quote = accept("'") ? "'" : accept("\"") ? "\"" : "";
    if (quote.empty() || !text.contains(quote))
      refuse("a string");
    StringRef value;
    std::tie(value, text) = text.split(quote);
    return value;
  }

  void parseList(StringRef close, function_ref<void()> parseElement) {
    while (!accept(close)) {
      parseElement();
      if (!accept(","))
        return expect(close);
    }
  }

  bool accept(StringRef token) {
    text = text.ltrim();
    return text.consume_front(token);
  }

  void expect(StringRef token) {
    if (!accept(token))
      refuse(format("'{0}'", token));
  }

  [[noreturn]] void refuse(StringRef expected) {
    fail({}, "'{0}' has a damaged header: expected {1}", label, expected);
  }

  StringRef text;
  StringRef label;
  Header header;
};

/// Gives the header's text and the elements.
std::pair<StringRef, StringRef> splitFile(StringRef bytes, StringRef label) {
  if (!bytes.consume_front(magic))
    fail({}, "'{0}' is not a .npy file", label);
  if (bytes.size() >= 6) {
    int version = static_cast<uint8_t>(bytes[0]);
    if (version < 1 || version > 3)
      unsupported({}, "'{0}' has format version {1}; expected 1 to 3", label,
                  version);
    size_t length = version == 1 ? endian::read16le(bytes.data() + 2)
                                 : endian::read32le(bytes.data() + 2);
    bytes = bytes.drop_front(version == 1 ? 4 : 6);
    if (length <= bytes.size())
      return {bytes.take_front(length), bytes.drop_front(length)};
  }
  fail({}, "'{0}' ends inside its header", label);
}

/// Checks before anything is allocated, so that a header cannot claim memory.
void checkSize(const Header &header, StringRef data, StringRef label) {
  uint64_t size = bytesOf(header.dtype);
  for (uint64_t dimension : header.shape)
    size = llvm::SaturatingMultiply(size, dimension);
  if (size != data.size())
    fail({}, "'{0}' has {1} bytes of data, but {2} takes {3}", label,
         data.size(),
         Type{header.dtype, Shape(header.shape.begin(), header.shape.end())},
         size);
}

/// The elements stand `stride` apart in `data`.
void copyColumnMajor(StringRef data, int64_t stride, Tensor &tensor) {
  const std::vector<int64_t> &shape = tensor.shape();
  int64_t width = bytesOf(tensor.dtype());
  int64_t elements = tensor.elements();
  auto *to = static_cast<char *>(tensor.mutableData());
  for (int64_t position = 0; position < elements; ++position) {
    int64_t rest = position;
    int64_t source = 0;
    for (int64_t size : llvm::reverse(shape)) {
      source = source * size + rest % size;
      rest /= size;
    }
    std::copy_n(data.data() + source * stride * width, width,
                to + position * width);
  }
}

Tensor widened(const Tensor &tensor) {
  Tensor wide = Tensor::allocate(DType::F32, tensor.shape());
  for (int64_t i = 0, end = tensor.elements(); i < end; ++i)
    wide.set(i, tensor.at(i).cast(DType::F32));
  return wide;
}

} // namespace

char numpyKind(DType dtype) {
  if (isInteger(dtype))
    return isSigned(dtype) ? 'i' : 'u';
  return isFloat(dtype) ? 'f' : 'b';
}

std::optional<DType> dtypeOfNumpy(char kind, int64_t bytes) {
  if (kind == 'b' && bytes == 1)
    return DType::Bool;
  if (bytes < 1 || bytes > 8)
    return std::nullopt;
  return dtypeNamed(format("{0}{1}", kind, bytes * 8));
}

std::vector<int64_t> npyShape(StringRef bytes, StringRef label) {
  return HeaderParser(splitFile(bytes, label).first, label).parse().shape;
}

Tensor parseNpy(StringRef bytes, StringRef label, std::optional<size_t> row) {
  auto [text, data] = splitFile(bytes, label);
  Header header = HeaderParser(text, label).parse();
  checkSize(header, data, label);

  Tensor tensor = Tensor::allocate(
      header.dtype, ArrayRef(header.shape).drop_front(row ? 1 : 0));
  int64_t spacing =
      header.isColumnMajor ? bytesOf(header.dtype) : tensor.bytes();
  data = data.substr(row.value_or(0) * spacing);
  llvm::MutableArrayRef out(static_cast<char *>(tensor.mutableData()),
                            tensor.bytes());
  if (header.isColumnMajor)
    copyColumnMajor(data, row ? header.shape.front() : 1, tensor);
  else
    llvm::copy(data.take_front(out.size()), out.begin());
  if (header.isBigEndian)
    for (size_t i = 0, width = bytesOf(header.dtype); i < out.size();
         i += width)
      std::reverse(out.data() + i, out.data() + i + width);
  if (header.dtype == DType::Bool)
    for (char &byte : out)
      byte = static_cast<char>(byte != 0);
  return tensor;
}

void saveNpy(const Tensor &tensor, StringRef path) {
  if (tensor.dtype() == DType::BF16)
    return saveNpy(widened(tensor), path);
  std::string text = "{";
  text += format("'descr': '<{0}{1}', 'fortran_order': False, 'shape': (",
                 numpyKind(tensor.dtype()), bytesOf(tensor.dtype()));
  for (int64_t size : tensor.shape())
    text += format("{0}, ", size);
  text += ")}";

  // Version 1.0 and the header's length. The data starts on a cache line.
  std::array<char, 4> prefix = {1, 0};
  size_t start = magic.size() + prefix.size();
  text.resize(llvm::alignTo(start + text.size() + 1, 64) - start, ' ');
  text.back() = '\n';
  endian::write16le(&prefix[2], text.size());
  writeFile(path, [&](llvm::raw_ostream &os) {
    os << magic << StringRef(prefix.data(), prefix.size()) << text;
    os.write(static_cast<const char *>(tensor.data()), tensor.bytes());
  });
}

} // namespace plait
