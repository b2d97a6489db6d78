#include "frontend/proto/Content.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

#include <cmath>

namespace plait::frontend {
namespace {

/// What the nodes of a graph, and of those inside it, read in place of a value.
using Renames = llvm::StringMap<std::string>;

/// Whether a runtime can round the bias to an `i32` count of steps of the sum.
bool fitsSums(const LayerRecipe &layer) {
  constexpr double maxSteps = 1 << 30;
  const Tensor &scales = layer.weights.scales;
  for (int64_t i = 0; layer.input && i < layer.bias->elements(); ++i) {
    double step =
        layer.input->scale * scales.at(layer.weights.axis ? i : 0).toDouble();
    if (!(std::abs(layer.bias->at(i).toDouble()) < maxSteps * step))
      return false;
  }
  return true;
}

/// Removes the nodes and constants that no output depends on. `used` learns
/// the names that the graph reads.
void prune(onnx::GraphProto &graph, llvm::StringSet<> &used) {
  for (const onnx::ValueInfoProto &output : graph.output())
    used.insert(output.name());
  auto isUsed = [&](StringRef name) {
    return !name.empty() && used.contains(name);
  };
  for (onnx::NodeProto &node : llvm::reverse(*graph.mutable_node())) {
    if (llvm::none_of(node.output(), isUsed)) {
      node.Clear();
      continue;
    }
    used.insert(node.input().begin(), node.input().end());
    for (onnx::GraphProto *inner : subgraphsOf(node))
      prune(*inner, used);
  }
  eraseIf(*graph.mutable_node(),
          [](const onnx::NodeProto &node) { return node.output().empty(); });
  auto isUnused = [&](const auto &item) { return !isUsed(item.name()); };
  eraseIf(*graph.mutable_initializer(), isUnused);
  eraseIf(*graph.mutable_value_info(), isUnused);
}

/// What the edits of all graphs of a model share.
struct Edits {
  Edits(onnx::GraphProto &main, const Recipe &recipe) {
    for (onnx::GraphProto *graph : graphsIn(main)) {
      for (const onnx::ValueInfoProto &input : graph->input())
        names.reserve(input.name());
      for (const onnx::TensorProto &tensor : graph->initializer())
        names.reserve(tensor.name());
      for (const onnx::SparseTensorProto &tensor : graph->sparse_initializer())
        names.reserve(tensor.values().name());
      for (const onnx::NodeProto &node : graph->node()) {
        names.reserve(node.name());
        for (const std::string &output : node.output())
          names.reserve(output);
      }
    }
    for (const LayerRecipe &layer : recipe.layers)
      layers[layer.node] = &layer;
    for (const ValueRecipe &value : recipe.values)
      grids[{value.node, value.name}] = value.grid;
  }

  NameSet names;
  llvm::StringMap<const LayerRecipe *> layers;
  std::map<std::pair<std::string, std::string>, Grid> grids;
};

/// Writes the nodes of one graph anew, with the quantization among them.
class GraphEditor {
public:
  GraphEditor(onnx::GraphProto &graph, Edits &edits, Renames outer)
      : graph(graph), edits(edits), renames(std::move(outer)) {}

  void run(bool isMain) {
    NodeList nodes;
    nodes.Swap(graph.mutable_node());
    for (const onnx::ValueInfoProto &input : graph.input()) {
      renames.erase(input.name());
      if (isMain)
        store("", input.name());
    }
    for (onnx::NodeProto &node : nodes) {
      for (std::string &input : *node.mutable_input())
        rename(input);
      for (onnx::GraphProto *inner : subgraphsOf(node))
        GraphEditor(*inner, edits, renames).run(/*isMain=*/false);
      if (const LayerRecipe *layer = edits.layers.lookup(node.name()))
        addLayer(node, *layer);
      else
        *graph.add_node() = node;
      for (const std::string &output : node.output())
        store(node.name(), output);
    }
    for (onnx::ValueInfoProto &output : *graph.mutable_output())
      rename(*output.mutable_name());
  }

private:
  void rename(std::string &name) const {
    if (auto found = renames.find(name); found != renames.end())
      name = found->second;
  }

  void store(const std::string &node, const std::string &value) {
    if (auto grid = edits.grids.find({node, value}); grid != edits.grids.end())
      renames[value] = rounded(value, grid->second);
  }

  std::string addConstant(const std::string &hint, const OnnxTensor &tensor) {
    onnx::TensorProto &proto = *graph.add_initializer();
    writeTensor(tensor, proto);
    proto.set_name(edits.names.fresh(hint));
    return proto.name();
  }

  onnx::NodeProto &addNode(const char *type, ArrayRef<std::string> inputs,
                           const std::string &hint) {
    onnx::NodeProto &node = *graph.add_node();
    node.set_op_type(type);
    node.mutable_input()->Assign(inputs.begin(), inputs.end());
    node.set_name(edits.names.fresh(hint));
    node.add_output(node.name());
    return node;
  }

  static void setInteger(onnx::NodeProto &node, StringRef name, int64_t value) {
    setAttribute(node, name, onnx::AttributeProto::INT).set_i(value);
  }

  std::string cast(const std::string &value, DType to) {
    onnx::NodeProto &node =
        addNode("Cast", {value}, format("{0}_{1}", value, to));
    setInteger(node, "to", static_cast<int64_t>(to));
    return node.output(0);
  }

  std::string rounded(const std::string &value, Grid grid,
                      DType dtype = DType::F32) {
    std::string &result = roundings[{value, grid}];
    if (!result.empty())
      return result;
    std::string wide = dtype == DType::F32 ? value : cast(value, DType::F32);
    std::string scale = addConstant(
        value + "_scale",
        {Tensor::fromScalar(Scalar::fromDouble(DType::F32, grid.scale))});
    std::string zero = addConstant(
        value + "_zero_point",
        {Tensor::fromScalar(Scalar::fromInt(DType::U8, grid.zero))});
    std::string bytes =
        addNode("QuantizeLinear", {wide, scale, zero}, value + "_quantized")
            .output(0);
    result = addNode("DequantizeLinear", {bytes, scale, zero},
                     value + "_dequantized")
                 .output(0);
    return roundings[{result, grid}] = result;
  }

  std::string dequantized(const IntegerWeights &weights,
                          const std::string &hint) {
    std::string &result = expansions[weights.integers.data()];
    if (!result.empty())
      return result;
    const NarrowType *narrow =
        weights.bits == 4 ? elementOfCode(onnx::TensorProto::INT4).narrow
                          : nullptr;
    std::vector<std::string> inputs = {
        addConstant(hint + "_quantized", {weights.integers, narrow}),
        addConstant(hint + "_scale", {weights.scales})};
    // Runtimes look for a zero point before they multiply integers.
    if (!weights.block)
      inputs.push_back(addConstant(
          hint + "_zero_point",
          {Tensor::allocate(DType::I8, weights.scales.shape()), narrow}));
    onnx::NodeProto &node =
        addNode("DequantizeLinear", inputs, hint + "_dequantized");
    if (weights.axis)
      setInteger(node, "axis", static_cast<int64_t>(*weights.axis));
    if (weights.block)
      setInteger(node, "block_size", weights.block);
    return result = node.output(0);
  }

  void addLayer(onnx::NodeProto node, const LayerRecipe &layer) {
    bool isCast = layer.dtype != DType::F32;
    if (layer.replacesBias || (node.input_size() > 2 && node.input(2).empty()))
      node.mutable_input()->RemoveLast();
    std::string &input = *node.mutable_input(1 - layer.side);
    if (layer.input)
      input = rounded(input, *layer.input, layer.dtype);
    else if (isCast)
      input = cast(input, DType::F32);
    node.set_input(layer.side,
                   dequantized(layer.weights, node.input(layer.side)));
    if (isCast && node.input_size() > 2)
      node.set_input(2, cast(node.input(2), DType::F32));

    std::string result = node.output(0);
    std::optional<Tensor> bias = layer.bias;
    if (bias && node.op_type() != "MatMul" && node.input_size() == 2 &&
        fitsSums(layer)) {
      node.add_input(addConstant(result + "_bias", {*std::exchange(bias, {})}));
      eraseIf(*node.mutable_attribute(),
              [](const auto &attribute) { return attribute.name() == "beta"; });
    }
    std::string last = edits.names.fresh(result + "_product");
    node.set_output(0, last);
    *graph.add_node() = node;
    if (bias) {
      // A convolution has its channels before its spatial axes.
      std::vector<int64_t> shape = bias->shape();
      if (size_t rank = layer.weights.integers.shape().size(); rank > 2)
        shape.resize(rank - 1, 1);
      std::string list = addConstant(result + "_bias", {bias->reshaped(shape)});
      last = addNode("Add", {last, list}, result + "_biased").output(0);
    }
    if (isCast)
      cast(last, layer.dtype);
    graph.mutable_node()->rbegin()->set_output(0, result);
  }

  onnx::GraphProto &graph;
  Edits &edits;
  Renames renames;
  std::map<std::pair<std::string, Grid>, std::string> roundings;
  std::map<const void *, std::string> expansions;
};

} // namespace

Document Document::quantized(const Recipe &recipe) const {
  Content result = *content;
  onnx::GraphProto &main = *result.model.mutable_graph();
  Edits edits(main, recipe);
  GraphEditor(main, edits, {}).run(/*isMain=*/true);
  llvm::StringSet<> used;
  prune(main, used);
  return Document(std::move(result));
}

} // namespace plait::frontend
