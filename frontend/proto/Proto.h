#pragma once

#include "frontend/Model.h"

#include "llvm/Support/MemoryBuffer.h"

#include <onnx/onnx_pb.h>

namespace plait::frontend {

/// Throws if the file cannot be read. A large one is mapped.
std::unique_ptr<llvm::MemoryBuffer> openFile(StringRef path);

/// Parses all of `bytes`, and tells whether they are such a message.
bool parseMessage(StringRef bytes, google::protobuf::MessageLite &message);

/// These throw unless they are given a model. Errors call the bytes `subject`.
onnx::ModelProto parseBinary(StringRef bytes, StringRef subject);
onnx::ModelProto parseText(const std::shared_ptr<const SourceFile> &source);

/// The default domain becomes the empty string.
std::string readDomain(const std::string &domain);
/// The version of the default operator set, if it is listed.
std::optional<int64_t>
readOpset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>
              &imports);
/// The first exporters left the type out, and set only the value's field.
onnx::AttributeProto::AttributeType
attributeType(const onnx::AttributeProto &proto);

/// The lower-case name of an ONNX type code.
std::string typeName(int64_t code);

/// Turns messages into tensors without copying the elements where it can.
class TensorReader {
public:
  explicit TensorReader(StringRef folder) : folder(folder) {}

  /// Takes the raw data out of `proto`.
  OnnxTensor read(onnx::TensorProto &proto);
  /// A sparse tensor becomes dense.
  OnnxTensor read(onnx::SparseTensorProto &proto);

private:
  Tensor readOrThrow(onnx::TensorProto &proto);
  Tensor readStored(onnx::TensorProto &proto, const Type &type);
  Tensor readExternal(const onnx::TensorProto &proto, const Type &type);
  std::shared_ptr<llvm::MemoryBuffer> map(const std::string &location);

  std::string folder;
  std::map<std::string, std::shared_ptr<llvm::MemoryBuffer>> files;
};

/// Takes the tensors' data out of `proto`.
OnnxFunction readFunction(onnx::FunctionProto &proto, TensorReader &tensors);

} // namespace plait::frontend
