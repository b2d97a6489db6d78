#include "frontend/Import.h"
#include "frontend/proto/Proto.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <cstring>

namespace plait::frontend {

std::unique_ptr<llvm::MemoryBuffer> openFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    fail({}, "cannot read '{0}': {1}", path, file.getError().message());
  return std::move(*file);
}

bool parseMessage(StringRef bytes, google::protobuf::MessageLite &message) {
  return bytes.size() <= INT_MAX &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

static bool isTypeCode(int64_t code) {
  return code > 0 && code <= onnx::TensorProto::DataType_MAX;
}

std::string typeName(int64_t code) {
  if (!isTypeCode(code))
    return format("number {0}", code);
  return StringRef(onnx::TensorProto::DataType_Name(code)).lower();
}

ElementType elementOfCode(int64_t code) {
  if (std::optional<ElementType> element = findElementType(code))
    return *element;
  if (!isTypeCode(code))
    fail({}, "ONNX has no element type {0}", typeName(code));
  unsupported({}, "the element type {0} is not supported", typeName(code));
}

ElementType elementOfName(StringRef name) {
  onnx::TensorProto::DataType code;
  if (!onnx::TensorProto::DataType_Parse(name.str(), &code))
    fail({}, "ONNX has no element type {0}", plait::quoted(name));
  return elementOfCode(code);
}

DType dtypeOfCode(int64_t code) {
  ElementType element = elementOfCode(code);
  if (element.narrow)
    unsupported({}, "the element type {0} is not supported here",
                element.name());
  return element.dtype;
}

/// Views `bytes`, which `owner` keeps alive. They are copied only if they are
/// misaligned, or are booleans, which may be other than 0 and 1.
static Tensor viewBytes(const Type &type, StringRef bytes,
                        const std::shared_ptr<const void> &owner) {
  if (type.bytes() != bytes.size())
    fail({}, "{0} takes {1} bytes, but there are {2}", type, type.bytes(),
         bytes.size());
  bool isAligned =
      reinterpret_cast<uintptr_t>(bytes.data()) % bytesOf(type.dtype) == 0;
  if (isAligned && type.dtype != DType::Bool)
    return {type.dtype, *type.staticShape(), {owner, bytes.data()}};
  Tensor copy = Tensor::allocate(type.dtype, *type.staticShape());
  char *target = static_cast<char *>(copy.mutableData());
  if (type.dtype == DType::Bool)
    llvm::transform(bytes, target, [](char byte) { return byte != 0; });
  else
    llvm::copy(bytes, target);
  return copy;
}

/// Copies a typed field, which holds narrow elements in its values' low bytes.
template <typename T>
static Tensor copyField(const Type &type,
                        const google::protobuf::RepeatedField<T> &field) {
  if (type.elements() != field.size())
    fail({}, "{0} takes {1} values, but there are {2}", type, type.elements(),
         field.size());
  Tensor tensor = Tensor::allocate(type.dtype, *type.staticShape());
  char *target = static_cast<char *>(tensor.mutableData());
  int64_t width = bytesOf(type.dtype);
  for (T value : field) {
    if (type.dtype == DType::Bool)
      value = value != 0;
    std::memcpy(target, &value, width);
    target += width;
  }
  return tensor;
}

std::shared_ptr<llvm::MemoryBuffer>
TensorReader::map(const std::string &location) {
  namespace fs = llvm::sys::fs;
  if (auto known = files.find(location); known != files.end())
    return known->second;
  std::string name = plait::quoted(location);
  if (folder.empty())
    fail({}, "its data is in {0}, but the model was not given as a file", name);
  if (llvm::sys::path::is_absolute(location) ||
      StringRef(location).contains('\0') ||
      llvm::is_contained(llvm::split(location, '/'), ".."))
    fail({}, "its data file {0} is outside the model's folder", name);

  llvm::SmallString<256> root, path;
  std::error_code error = fs::real_path(folder + "/" + location, path);
  if (!error)
    error = fs::real_path(folder, root);
  if (error)
    fail({}, "cannot read its data file {0}: {1}", name, error.message());
  if (!path.starts_with(root.str().rtrim('/').str() + "/"))
    fail({}, "its data file {0} links outside the model's folder", name);
  if (!fs::is_regular_file(path))
    fail({}, "its data file {0} is not a regular file", name);
  return files[location] = openFile(path);
}

Tensor TensorReader::readExternal(const onnx::TensorProto &proto,
                                  const Type &type) {
  std::string location;
  uint64_t offset = 0, length = type.bytes().constantTerm();
  for (const onnx::StringStringEntryProto &entry : proto.external_data()) {
    if (entry.key() == "location")
      location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length")
      continue;
    if (StringRef(entry.value())
            .getAsInteger(10, entry.key() == "offset" ? offset : length))
      fail({}, "the {0} of its data, {1}, is no number of bytes", entry.key(),
           plait::quoted(entry.value()));
  }
  std::shared_ptr<llvm::MemoryBuffer> file = map(location);
  StringRef bytes = file->getBuffer();
  if (offset > bytes.size() || length > bytes.size() - offset)
    fail({}, "its data is {0} bytes at offset {1}, but {2} has only {3}",
         length, offset, plait::quoted(location), bytes.size());
  return viewBytes(type, bytes.substr(offset, length), file);
}

Tensor TensorReader::readStored(onnx::TensorProto &proto, const Type &type) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return readExternal(proto, type);
  if (proto.has_raw_data()) {
    std::shared_ptr<std::string> bytes(proto.release_raw_data());
    return viewBytes(type, *bytes, bytes);
  }
  switch (type.dtype) {
  case DType::F32:
    return copyField(type, proto.float_data());
  case DType::F64:
    return copyField(type, proto.double_data());
  case DType::I64:
    return copyField(type, proto.int64_data());
  case DType::U32:
  case DType::U64:
    return copyField(type, proto.uint64_data());
  default:
    return copyField(type, proto.int32_data());
  }
}

static Type typeOf(DType dtype,
                   const google::protobuf::RepeatedField<int64_t> &dims) {
  Type type{dtype, Shape(dims.begin(), dims.end())};
  if (llvm::any_of(dims, [](int64_t dim) { return dim < 0; }))
    fail({}, "{0} has a negative size", type);
  return type;
}

/// Gives each element a byte. The first is in the low bits of `packed`.
static Tensor unpack(const Tensor &packed, const Type &type,
                     const NarrowType &narrow) {
  Tensor tensor = Tensor::allocate(type.dtype, *type.staticShape());
  const auto *source = static_cast<const uint8_t *>(packed.data());
  auto *target = static_cast<int8_t *>(tensor.mutableData());
  int mask = (1 << narrow.bits) - 1;
  int signBit = narrow.kind == NarrowType::Kind::Signed ? mask / 2 + 1 : 0;
  for (int64_t index = 0, count = tensor.elements(); index < count; ++index) {
    int64_t bit = index * narrow.bits;
    int pattern = (source[bit / 8] >> (bit % 8)) & mask;
    target[index] = static_cast<int8_t>((pattern ^ signBit) - signBit);
  }
  return tensor;
}

Tensor TensorReader::readOrThrow(onnx::TensorProto &proto) {
  auto [dtype, narrow] = elementOfCode(proto.data_type());
  Type type = typeOf(dtype, proto.dims());
  if (proto.has_segment())
    unsupported({}, "segments are not supported");
  if (!narrow || narrow->bits == 8)
    return readStored(proto, type);
  Type bytes{DType::U8, {ceilDiv(type.elements(), 8 / narrow->bits)}};
  return unpack(readStored(proto, bytes), type, *narrow);
}

/// The tensor that `read` gives, or its error with the name of `proto`.
static OnnxTensor attempt(const onnx::TensorProto &proto,
                          function_ref<Tensor()> read) try {
  return {read(), elementOfCode(proto.data_type()).narrow};
} catch (const Error &error) {
  return {Error(
      {}, format("tensor {0}: {1}", plait::quoted(proto.name()), error.message),
      error.kind)};
}

OnnxTensor TensorReader::read(onnx::TensorProto &proto) {
  return attempt(proto, [&] { return readOrThrow(proto); });
}

/// `indices` holds either a row-major position or a point for each value.
static Tensor densify(const Type &type, const Tensor &values,
                      const Tensor &indices) {
  Shape radices =
      indices.shape().size() == 1 ? Shape{type.elements()} : type.shape;
  if (indices.dtype() != DType::I64 ||
      indices.elements() != values.elements() * std::ssize(radices))
    fail({}, "the indices {0} do not place the values {1} in {2}",
         indices.type(), values.type(), type);
  Tensor dense = Tensor::allocate(type.dtype, *type.staticShape());
  for (int64_t entry = 0, next = 0; entry < values.elements(); ++entry) {
    int64_t position = 0;
    for (const Index &radix : radices) {
      int64_t index = indices.at(next++).toInt();
      if (index < 0 || index >= radix.constantTerm())
        fail({}, "the index {0} is outside {1}", index, type);
      position = position * radix.constantTerm() + index;
    }
    dense.set(position, values.at(entry));
  }
  return dense;
}

OnnxTensor TensorReader::read(onnx::SparseTensorProto &proto) {
  return attempt(proto.values(), [&] {
    Tensor values = readOrThrow(*proto.mutable_values());
    return densify(typeOf(values.dtype(), proto.dims()), values,
                   readOrThrow(*proto.mutable_indices()));
  });
}

} // namespace plait::frontend

std::pair<std::string, plait::Tensor> plait::readOnnxTensor(StringRef path) {
  using namespace frontend;
  onnx::TensorProto proto;
  if (!parseMessage(openFile(path)->getBuffer(), proto) ||
      !proto.has_data_type())
    fail({}, "'{0}' is not an ONNX tensor, or is truncated", path);
  try {
    return {proto.name(), TensorReader(folderOf(path)).read(proto).get()};
  } catch (const Error &error) {
    throw Error({}, format("'{0}': {1}", path, error.message), error.kind);
  }
}
