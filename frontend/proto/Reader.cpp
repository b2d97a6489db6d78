#include "frontend/proto/Proto.h"
#include "ir/support/Names.h"

#include <onnx/defs/parser.h>

namespace plait::frontend {

/// How deeply the brackets of a text may nest. ONNX's parser recurses on them.
static constexpr int maxTextNesting = 100;

std::string readDomain(const std::string &domain) {
  return domain == "ai.onnx" ? "" : domain;
}

std::optional<int64_t> readOpset(const onnx::OpsetIdList &imports) {
  for (const onnx::OperatorSetIdProto &entry : imports)
    if (readDomain(entry.domain()).empty())
      return entry.version();
  return std::nullopt;
}

onnx::AttributeProto::AttributeType
attributeType(const onnx::AttributeProto &proto) {
  using Proto = onnx::AttributeProto;
  if (proto.type() != Proto::UNDEFINED)
    return proto.type();
  return proto.has_i()          ? Proto::INT
         : proto.has_f()        ? Proto::FLOAT
         : proto.has_s()        ? Proto::STRING
         : proto.has_t()        ? Proto::TENSOR
         : proto.has_g()        ? Proto::GRAPH
         : proto.floats_size()  ? Proto::FLOATS
         : proto.strings_size() ? Proto::STRINGS
                                : Proto::INTS;
}

static OnnxGraph readGraph(onnx::GraphProto &proto, TensorReader &tensors);

static OnnxAttribute readAttribute(onnx::AttributeProto &proto,
                                   TensorReader &tensors) {
  using Proto = onnx::AttributeProto;
  if (!proto.ref_attr_name().empty())
    return AttributeReference{proto.ref_attr_name()};
  switch (Proto::AttributeType type = attributeType(proto)) {
  case Proto::INT:
    return proto.i();
  case Proto::FLOAT:
    return double{proto.f()};
  case Proto::STRING:
    return proto.s();
  case Proto::INTS:
    return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
  case Proto::FLOATS:
    return std::vector<double>(proto.floats().begin(), proto.floats().end());
  case Proto::STRINGS:
    return std::vector<std::string>(proto.strings().begin(),
                                    proto.strings().end());
  case Proto::TENSOR:
    return tensors.read(*proto.mutable_t());
  case Proto::SPARSE_TENSOR:
    return tensors.read(*proto.mutable_sparse_tensor());
  case Proto::GRAPH:
    return std::make_shared<const OnnxGraph>(
        readGraph(*proto.mutable_g(), tensors));
  default:
    return OtherAttribute{"of type " + Proto::AttributeType_Name(type)};
  }
}

static std::vector<OnnxNode> readNodes(onnx::NodeList &protos,
                                       TensorReader &tensors) {
  std::vector<OnnxNode> nodes;
  for (onnx::NodeProto &proto : protos) {
    OnnxNode node{proto.name(),
                  readDomain(proto.domain()),
                  proto.op_type(),
                  proto.overload(),
                  {proto.input().begin(), proto.input().end()},
                  {proto.output().begin(), proto.output().end()}};
    for (onnx::AttributeProto &entry : *proto.mutable_attribute())
      if (!node.attributes.emplace(entry.name(), readAttribute(entry, tensors))
               .second)
        fail(node.location(), "the attribute {0} is given twice",
             plait::quoted(entry.name()));
    nodes.push_back(std::move(node));
  }
  return nodes;
}

static OnnxPort readPort(const onnx::ValueInfoProto &proto) {
  OnnxPort port{proto.name()};
  port.isOptional = proto.type().has_optional_type();
  const onnx::TypeProto &content =
      port.isOptional ? proto.type().optional_type().elem_type() : proto.type();
  port.isSequence = content.has_sequence_type();
  const onnx::TypeProto &type =
      port.isSequence ? content.sequence_type().elem_type() : content;
  if (!type.has_tensor_type()) {
    if (type.value_case() != onnx::TypeProto::VALUE_NOT_SET)
      port.unsupportedType = type.has_sequence_type()   ? "a nested sequence"
                             : type.has_optional_type() ? "a nested optional"
                             : type.has_map_type()      ? "a map"
                                                        : "no dense tensor";
    return port;
  }
  int64_t code = type.tensor_type().elem_type();
  port.element = findElementType(code);
  if (code && !port.element)
    port.unsupportedType = "a tensor of type " + typeName(code);
  if (!type.tensor_type().has_shape())
    return port;
  port.shape.emplace();
  for (const auto &dim : type.tensor_type().shape().dim()) {
    port.shape->push_back({.name = dim.dim_param()});
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      port.shape->back().size = dim.dim_value();
  }
  return port;
}

static OnnxGraph readGraph(onnx::GraphProto &proto, TensorReader &tensors) {
  OnnxGraph graph;
  for (const onnx::ValueInfoProto &input : proto.input())
    graph.inputs.push_back(readPort(input));
  for (const onnx::ValueInfoProto &output : proto.output())
    graph.outputs.push_back(readPort(output));
  auto addInitializer = [&](const std::string &name, OnnxTensor tensor) {
    if (!graph.initializers.emplace(name, std::move(tensor)).second)
      fail({}, "there are two initializers named {0}", plait::quoted(name));
  };
  for (onnx::TensorProto &tensor : *proto.mutable_initializer())
    addInitializer(tensor.name(), tensors.read(tensor));
  for (onnx::SparseTensorProto &sparse : *proto.mutable_sparse_initializer())
    addInitializer(sparse.values().name(), tensors.read(sparse));
  graph.nodes = readNodes(*proto.mutable_node(), tensors);
  return graph;
}

OnnxFunction readFunction(onnx::FunctionProto &proto, TensorReader &tensors) {
  OnnxFunction function{{proto.input().begin(), proto.input().end()},
                        {proto.output().begin(), proto.output().end()}};
  for (onnx::AttributeProto &entry : *proto.mutable_attribute_proto())
    function.defaults.emplace(entry.name(), readAttribute(entry, tensors));
  function.nodes = readNodes(*proto.mutable_node(), tensors);
  function.opset = readOpset(proto.opset_import());
  return function;
}

static OnnxModel readModel(onnx::ModelProto proto, StringRef folder) {
  TensorReader tensors(folder);
  // Before IR version 3 there was one operator set, and no way to name it.
  OnnxModel model{readOpset(proto.opset_import()).value_or(1),
                  readGraph(*proto.mutable_graph(), tensors)};
  for (onnx::FunctionProto &function : *proto.mutable_functions())
    model.functions.emplace(
        OnnxModel::FunctionKey{readDomain(function.domain()), function.name(),
                               function.overload()},
        readFunction(function, tensors));
  model.metadata = {proto.producer_name(),      proto.domain(),
                    proto.doc_string(),         proto.graph().name(),
                    proto.graph().doc_string(), proto.model_version()};
  for (const onnx::StringStringEntryProto &entry : proto.metadata_props())
    model.metadata.properties[entry.key()] = entry.value();
  return model;
}

onnx::ModelProto parseBinary(StringRef bytes, StringRef subject) {
  if (bytes.starts_with("version https://git-lfs"))
    fail({}, "{0} is a Git LFS pointer; `git lfs pull` fetches the model",
         subject);
  onnx::ModelProto proto;
  // The operator sets follow the graph, so a file that is cut between the two
  // still parses.
  if (!parseMessage(bytes, proto) || !proto.has_graph() ||
      (proto.ir_version() > 3 && proto.opset_import().empty()))
    fail({}, "{0} is not an ONNX model, or is truncated", subject);
  return proto;
}

OnnxModel readModelFile(StringRef path, StringRef folder) {
  std::unique_ptr<llvm::MemoryBuffer> file = openFile(path);
  if (!path.ends_with(".onnxtxt"))
    return readModel(parseBinary(file->getBuffer(), format("'{0}'", path)),
                     folder);
  return readModelText(std::make_shared<SourceFile>(
                           SourceFile{path.str(), file->getBuffer().str()}),
                       folder);
}

OnnxModel readModelBytes(StringRef bytes, StringRef folder) {
  return readModel(parseBinary(bytes, "the data"), folder);
}

/// Refuses what ONNX's parser would overflow its stack on, or stop at.
static void checkText(const std::shared_ptr<const SourceFile> &source) {
  StringRef text = source->text;
  if (size_t zero = text.find('\0'); zero != StringRef::npos)
    fail({source, zero}, "a text model cannot hold a zero byte");
  int depth = 0;
  bool inString = false;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    char next = text[offset];
    if (next == '"')
      inString = !inString;
    else if (inString)
      offset += next == '\\';
    else if (next == '#')
      offset = std::min(text.find_first_of("\n\r", offset), text.size());
    else if (StringRef(")]}").contains(next))
      --depth;
    else if (StringRef("([{").contains(next) && ++depth > maxTextNesting)
      fail({source, offset}, "brackets nest more than {0} deep",
           maxTextNesting);
  }
}

namespace {

struct TextParser : onnx::OnnxParser {
  using OnnxParser::OnnxParser;
  size_t offset() const { return std::min(next_, end_) - start_; }
};

} // namespace

onnx::ModelProto parseText(const std::shared_ptr<const SourceFile> &source) {
  checkText(source);
  // The parser knows no byte order mark, and ends a comment only at a line
  // feed. Each byte keeps its place, for the sake of messages.
  std::string text = source->text;
  if (text.starts_with("\xEF\xBB\xBF"))
    text.replace(0, 3, "   ");
  std::ranges::replace(text, '\r', '\n');
  TextParser parser(text.c_str());
  onnx::ModelProto proto;
  std::string problem;
  try {
    onnx::Common::Status status = parser.Parse(proto);
    // The last line is the message; the others give the place.
    if (!status.IsOK())
      problem = StringRef(status.ErrorMessage()).rsplit('\n').second;
    else
      return proto;
  } catch (const std::exception &) {
    problem = "a number is malformed or out of range";
  }
  fail({source, parser.offset()}, "{0}", problem);
}

OnnxModel readModelText(const std::shared_ptr<const SourceFile> &source,
                        StringRef folder) {
  return readModel(parseText(source), folder);
}

} // namespace plait::frontend
