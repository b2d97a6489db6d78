#include "frontend/proto/Proto.h"

#include "llvm/ADT/STLExtras.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>

namespace plait::frontend {

static const onnx::OpSchema *lookUp(StringRef type, int64_t opset) {
  return onnx::OpSchemaRegistry::Schema(type.str(), static_cast<int>(opset));
}

std::optional<Schema> findSchema(StringRef type, int64_t opset) {
  const onnx::OpSchema *standard = lookUp(type, opset);
  if (!standard)
    return std::nullopt;
  Schema schema{.maxInputs = static_cast<size_t>(standard->max_input()),
                .maxOutputs = static_cast<size_t>(standard->max_output())};
  for (const auto &[name, attribute] : standard->attributes())
    schema.attributes.push_back(name);
  llvm::sort(schema.attributes);
  return schema;
}

std::vector<std::string> standardOperators() {
  std::vector<std::string> types;
  for (const onnx::OpSchema &schema : onnx::OpSchemaRegistry::get_all_schemas())
    if (schema.domain().empty())
      types.push_back(schema.Name());
  llvm::sort(types);
  return types;
}

/// As much of `node` as a body can depend on.
static onnx::NodeProto writeNode(const OnnxNode &node) {
  onnx::NodeProto proto;
  proto.set_op_type(node.type);
  proto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
  for (const auto &entry : node.attributes) {
    auto add = [&](const auto &value) {
      *proto.add_attribute() = onnx::MakeAttribute(entry.first, value);
    };
    if (const auto *integer = std::get_if<int64_t>(&entry.second))
      add(*integer);
    else if (const auto *real = std::get_if<double>(&entry.second))
      add(static_cast<float>(*real));
    else if (const auto *text = std::get_if<std::string>(&entry.second))
      add(*text);
    else if (const auto *list =
                 std::get_if<std::vector<int64_t>>(&entry.second))
      add(*list);
  }
  return proto;
}

static onnx::TypeProto writeType(const Type &type) {
  onnx::TypeProto proto;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int>(type.dtype));
  onnx::TensorShapeProto *shape = proto.mutable_tensor_type()->mutable_shape();
  for (const Index &dim : type.shape) {
    auto *written = shape->add_dim();
    if (dim.isConstant())
      written->set_dim_value(dim.constantTerm());
  }
  return proto;
}

static bool buildBody(const onnx::OpSchema &schema, const OnnxNode &node,
                      int opset, ArrayRef<const Type *> inputs,
                      onnx::FunctionProto &body) try {
  if (!schema.HasContextDependentFunction()) {
    // Without a body for so old an operator set, the newest one serves.
    const onnx::FunctionProto *fixed = schema.GetFunction(opset);
    body = fixed ? *fixed : *schema.GetFunction();
    return true;
  }
  std::vector<onnx::TypeProto> types;
  for (const Type *type : inputs)
    types.push_back(type ? writeType(*type) : onnx::TypeProto());
  return schema.BuildContextDependentFunction(
      onnx::FunctionBodyBuildContextImpl(writeNode(node), types), body, opset);
} catch (const std::exception &) {
  return false;
}

std::optional<OnnxFunction> standardBody(const OnnxNode &node, int64_t opset,
                                         ArrayRef<const Type *> inputs) {
  const onnx::OpSchema &schema = *lookUp(node.type, opset);
  onnx::FunctionProto body;
  if (!buildBody(schema, node, static_cast<int>(opset), inputs, body))
    return std::nullopt;
  for (const auto &[name, attribute] : schema.attributes())
    if (attribute.default_value.has_type())
      *body.add_attribute_proto() = attribute.default_value;
  TensorReader tensors("");
  return readFunction(body, tensors);
}

} // namespace plait::frontend
