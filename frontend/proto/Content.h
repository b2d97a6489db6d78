#pragma once

#include "frontend/Document.h"
#include "frontend/proto/Proto.h"
#include "ir/support/Names.h"

namespace plait::frontend {

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

struct Document::Content {
  onnx::ModelProto model;
  /// The file that it came from.
  std::string path;
  bool isConverted = false;
  /// The outputs of each node, by its name.
  llvm::StringMap<std::vector<std::string>> outputs;
};

/// The subgraphs that `node` holds itself.
std::vector<onnx::GraphProto *> subgraphsOf(onnx::NodeProto &node);
/// `graph`, and all that lie inside it.
std::vector<onnx::GraphProto *> graphsIn(onnx::GraphProto &graph);

/// Replaces the attribute `name` by a blank one of `type`.
onnx::AttributeProto &setAttribute(onnx::NodeProto &node, StringRef name,
                                   onnx::AttributeProto::AttributeType type);

/// Gives `proto` the type, the shape and the elements of `tensor`.
void writeTensor(const OnnxTensor &tensor, onnx::TensorProto &proto);

/// Erases the elements of a repeated field that pass `test`.
template <typename Field, typename Test>
void eraseIf(Field &field, Test test) {
  field.erase(std::remove_if(field.begin(), field.end(), test), field.end());
}

} // namespace plait::frontend
