#include "frontend/proto/Content.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

#include <onnx/inliner/inliner.h>

namespace plait::frontend {

std::vector<onnx::GraphProto *> subgraphsOf(onnx::NodeProto &node) {
  std::vector<onnx::GraphProto *> graphs;
  for (onnx::AttributeProto &attribute : *node.mutable_attribute())
    if (attribute.has_g())
      graphs.push_back(attribute.mutable_g());
  return graphs;
}

std::vector<onnx::GraphProto *> graphsIn(onnx::GraphProto &graph) {
  std::vector<onnx::GraphProto *> graphs = {&graph};
  for (size_t next = 0; next < graphs.size(); ++next)
    for (onnx::NodeProto &node : *graphs[next]->mutable_node())
      llvm::append_range(graphs, subgraphsOf(node));
  return graphs;
}

onnx::AttributeProto &setAttribute(onnx::NodeProto &node, StringRef name,
                                   onnx::AttributeProto::AttributeType type) {
  eraseIf(*node.mutable_attribute(),
          [&](const onnx::AttributeProto &old) { return old.name() == name; });
  onnx::AttributeProto &attribute = *node.add_attribute();
  attribute.set_name(name.str());
  attribute.set_type(type);
  return attribute;
}

/// Spells out what the first exporters left implicit. Initializers are
/// constants to plait, so they are no longer listed as inputs.
static void modernize(onnx::ModelProto &model) {
  constexpr int64_t versionWithPlainInitializers = 4;
  model.set_ir_version(
      std::max(model.ir_version(), versionWithPlainInitializers));
  if (!readOpset(model.opset_import()))
    model.add_opset_import()->set_version(1);
  for (onnx::GraphProto *graph : graphsIn(*model.mutable_graph())) {
    llvm::StringSet<> constants;
    for (const onnx::TensorProto &tensor : graph->initializer())
      constants.insert(tensor.name());
    if (graph == &model.graph())
      eraseIf(*graph->mutable_input(), [&](const onnx::ValueInfoProto &input) {
        return constants.contains(input.name());
      });
    for (onnx::NodeProto &node : *graph->mutable_node())
      for (onnx::AttributeProto &attribute : *node.mutable_attribute())
        attribute.set_type(attributeType(attribute));
  }
}

/// Returns whether there was a function to inline.
static bool inlineFunctions(onnx::ModelProto &model, const Module *operators) {
  onnx::inliner::FunctionIdVector chosen;
  for (const onnx::FunctionProto &function : model.functions()) {
    std::string type =
        OnnxNode{.domain = function.domain(), .type = function.name()}
            .qualifiedType();
    if (!operators ||
        (!operators->findFunc(type) && !operators->findKernel(type)))
      chosen.emplace_back(function.domain(), function.name());
  }
  if (chosen.empty())
    return false;
  onnx::ModelProto inlined = model;
  try {
    onnx::inliner::InlineSelectedLocalFunctions(
        inlined, *onnx::inliner::FunctionIdSet::Create(std::move(chosen)));
  } catch (const std::exception &) {
    // The layers inside the functions are then reported as staying in float.
    return false;
  }
  model = std::move(inlined);
  return true;
}

static bool mayGiveContainers(onnx::NodeProto &node) {
  StringRef type = node.op_type();
  return type.contains("Sequence") || type.contains("Optional") ||
         !subgraphsOf(node).empty();
}

Document::Document(Content given) {
  given.outputs.clear();
  NameSet names;
  // The importer calls a node of a function by its name there.
  for (const onnx::FunctionProto &function : given.model.functions())
    for (const onnx::NodeProto &node : function.node())
      names.reserve(node.name().empty() && node.output_size() > 0
                        ? node.output(0)
                        : node.name());
  for (onnx::GraphProto *graph : graphsIn(*given.model.mutable_graph()))
    for (onnx::NodeProto &node : *graph->mutable_node()) {
      std::vector<std::string> outputs(node.output().begin(),
                                       node.output().end());
      Location location =
          OnnxNode{.name = node.name(), .outputs = outputs}.location();
      node.set_name(names.fresh(location.nodes.front().name));
      if (mayGiveContainers(node))
        outputs.clear();
      given.outputs[node.name()] = std::move(outputs);
    }
  for (const onnx::ValueInfoProto &input : given.model.graph().input())
    if (input.type().has_tensor_type())
      given.outputs[""].push_back(input.name());
  content = std::make_shared<const Content>(std::move(given));
}

static Document::Content open(const std::shared_ptr<const SourceFile> &source,
                              bool isText, const Module *operators) {
  Document::Content content{isText ? parseText(source)
                                   : parseBinary(source->text, source->name),
                            source->name};
  modernize(content.model);
  content.isConverted = inlineFunctions(content.model, operators);
  return content;
}

Document::Document(const std::shared_ptr<const SourceFile> &source, bool isText,
                   const Module *operators)
    : Document(open(source, isText, operators)) {}

int64_t Document::opset() const {
  return *readOpset(content->model.opset_import());
}

bool Document::isConverted() const { return content->isConverted; }

bool Document::has(StringRef node, StringRef output) const {
  auto found = content->outputs.find(node);
  return found != content->outputs.end() &&
         (output.empty() || llvm::is_contained(found->second, output));
}

/// Null unless `port` is a tensor. One without a shape becomes a scalar.
static onnx::TensorShapeProto *shapeOf(onnx::ValueInfoProto &port) {
  return port.type().has_tensor_type()
             ? port.mutable_type()->mutable_tensor_type()->mutable_shape()
             : nullptr;
}

Document Document::specialized(const ImportOptions &options,
                               const Func &entry) const {
  if (options.shapes.empty() && options.dims.empty() && options.bind.empty())
    return *this;
  Content result = *content;
  onnx::GraphProto &main = *result.model.mutable_graph();
  eraseIf(*main.mutable_input(), [&](const onnx::ValueInfoProto &input) {
    return options.bind.contains(input.name());
  });
  for (const auto &[name, tensor] : options.bind) {
    writeTensor({tensor}, *main.add_initializer());
    main.mutable_initializer()->rbegin()->set_name(name);
  }
  llvm::StringMap<Shape> shapes;
  for (const Value *parameter : entry.body.parameters())
    shapes[parameter->name] = parameter->type.shape;
  for (onnx::ValueInfoProto &input : *main.mutable_input()) {
    onnx::TensorShapeProto *shape = shapeOf(input);
    if (!shape)
      continue;
    for (auto [axis, size] : llvm::enumerate(shapes[input.name()])) {
      int position = static_cast<int>(axis);
      auto *dim = position < shape->dim_size() ? shape->mutable_dim(position)
                                               : shape->add_dim();
      if (size.isConstant())
        dim->set_dim_value(size.constantTerm());
    }
  }
  // A shape may override the file's, and with it all that follow from that.
  if (!options.shapes.empty()) {
    for (onnx::GraphProto *graph : graphsIn(main))
      graph->clear_value_info();
    for (onnx::ValueInfoProto &output : *main.mutable_output())
      if (output.type().tensor_type().has_shape())
        for (auto &dim : *shapeOf(output)->mutable_dim())
          dim.clear_value();
  }
  return Document(std::move(result));
}

} // namespace plait::frontend
