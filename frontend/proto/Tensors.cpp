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

DType dtypeOfCode(int64_t code) {
  if (std::optional<DType> dtype = dtypeWithCode(code))
    return *dtype;
  if (!isTypeCode(code))
    fail({}, "ONNX has no element type {0}", typeName(code));
  unsupported({}, "the element type {0} is not supported", typeName(code));
}

DType dtypeOfName(StringRef name) {
  onnx::TensorProto::DataType code;
  if (!onnx::TensorProto::DataType_Parse(name.str(), &code))
    fail({}, "ONNX has no element type {0}", plait::quoted(name));
  return dtypeOfCode(code);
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
  if (error || (error = fs::real_path(folder, root)))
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

Tensor TensorReader::readOrThrow(onnx::TensorProto &proto) {
  Type type{dtypeOfCode(proto.data_type()),
            Shape(proto.dims().begin(), proto.dims().end())};
  if (llvm::any_of(proto.dims(), [](int64_t dim) { return dim < 0; }))
    fail({}, "{0} has a negative size", type);
  if (proto.has_segment())
    unsupported({}, "segments are not supported");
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

OnnxTensor TensorReader::read(onnx::TensorProto &proto) try {
  return {readOrThrow(proto)};
} catch (const Error &error) {
  return {Error(
      {}, format("tensor {0}: {1}", plait::quoted(proto.name()), error.message),
      error.kind)};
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
