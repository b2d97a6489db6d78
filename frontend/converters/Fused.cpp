#include "frontend/Converter.h"

#include "llvm/ADT/STLExtras.h"

/// The operators in which ONNX Runtime's optimizer joins standard ones.
namespace plait::frontend {

static Val plusInput(NodeView &node, Val x, size_t position) {
  std::optional<Val> term = node.optionalInput(position);
  return term ? x + *term : x;
}

static Convert biasedGelu(const std::string &approximation) {
  return [=](NodeView &node) {
    node.yield(node.standard("Gelu", {plusInput(node, node.input(0), 1)},
                             {{"approximate", approximation}}));
  };
}

static void convertQuickGelu(NodeView &node) {
  node.yield(node.standard("Swish", {node.input(0)},
                           {{"alpha", node.real("alpha", 1.702)}}));
}

static void convertFusedMatMul(NodeView &node) {
  auto operand = [&](size_t position, const std::string &letter) {
    Val x = node.input(position, 1);
    std::vector<int64_t> order = axisRange(0, x.rank());
    if (node.flag("transBatch" + letter) && x.rank() > 2)
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (node.flag("trans" + letter) && x.rank() > 1)
      std::swap(order.end()[-2], order.back());
    return x.transpose(order);
  };
  Val y = node.standard("MatMul", {operand(0, "A"), operand(1, "B")});
  node.yield(y * node.real("alpha", 1));
}

static Val activate(NodeView &node, Val x, ArrayRef<double> parameters) {
  if (!node.has("activation"))
    return x;
  StringRef type = node.choice("activation", {"Relu", "Tanh", "Sigmoid", "Clip",
                                              "LeakyRelu", "HardSigmoid"});
  if (type == "Clip" && parameters.size() == 2)
    return clamp(x, parameters[0], parameters[1]);
  OnnxAttributes attributes;
  for (auto [name, value] :
       llvm::zip(std::array{"alpha", "beta", "gamma"}, parameters))
    attributes[name] = value;
  return node.standard(type, {x}, attributes);
}

static void convertFusedConv(NodeView &node) {
  Val y = node.standard("Conv",
                        {node.input(0), node.input(1), node.optionalInput(2)},
                        node.forward({"auto_pad", "dilations", "group",
                                      "kernel_shape", "pads", "strides"}));
  std::vector<double> parameters;
  if (node.has("activation_params"))
    parameters = node.reals("activation_params");
  node.yield(activate(node, plusInput(node, y, 3), parameters));
}

static void convertFusedGemm(NodeView &node) {
  Val y = node.standard("Gemm",
                        {node.input(0), node.input(1), node.optionalInput(2)},
                        node.forward({"alpha", "beta", "transA", "transB"}));
  std::vector<double> parameters;
  // The parameters go by position, so the second needs the first.
  if (node.has("activation_alpha") || node.has("activation_beta"))
    parameters.push_back(node.real("activation_alpha"));
  if (node.has("activation_beta"))
    parameters.push_back(node.real("activation_beta"));
  node.yield(activate(node, y, parameters));
}

/// Normalizes the last axis by the standard operator `type`.
static Val normalize(NodeView &node, StringRef type, const Vals &inputs) {
  return node.standard(type, inputs,
                       {{"epsilon", node.real("epsilon", 1e-12)}});
}

/// Yields a normalized sum, no statistics, and the sum.
static Convert skipNormalization(StringRef type, bool hasShift) {
  return [=](NodeView &node) {
    Val sum = plusInput(node, node.input(0) + node.input(1), hasShift ? 4 : 3);
    node.yield(normalize(
        node, type,
        {sum, node.input(2), hasShift ? node.optionalInput(3) : std::nullopt}));
    node.skipOutputs(2);
    node.yield(sum);
  };
}

static void convertSimplifiedLayerNormalization(NodeView &node) {
  node.yield(node.standard("RMSNormalization", {node.input(0), node.input(1)},
                           node.forward({"axis", "epsilon", "stash_type"})));
}

static void convertEmbedLayerNormalization(NodeView &node) {
  node.ignore({"mask_index_type"});
  Val words = node.inputOfRank(0, 2);
  Val sum = node.inputOfRank(2, 2).gather(0, words);
  Val places = node.optionalInput(8) ? node.input(8) : words.positions(1);
  sum = sum + node.inputOfRank(3, 2).gather(0, places);
  if (std::optional<Val> segments = node.optionalInput(1))
    sum = sum + node.inputOfRank(4, 2).gather(0, *segments);
  node.yield(normalize(node, "LayerNormalization",
                       {sum, node.input(5), node.input(6)}));
  Val mask = node.optionalInput(7) ? node.inputOfRank(7, 2)
                                   : words.like(0).expand(words.shape());
  node.yield(equals(mask, 1).cast(DType::I32).reduce("sum", 1).at(1, 0));
  node.yield(sum);
}

std::vector<Converter> fusedConverters() {
  return {
      {"SimplifiedLayerNormalization", 1, convertSimplifiedLayerNormalization},
      {"com.microsoft.BiasGelu", 1, biasedGelu("none")},
      {"com.microsoft.EmbedLayerNormalization", 1,
       convertEmbedLayerNormalization},
      {"com.microsoft.FastGelu", 1, biasedGelu("tanh")},
      {"com.microsoft.FusedConv", 1, convertFusedConv},
      {"com.microsoft.FusedGemm", 1, convertFusedGemm},
      {"com.microsoft.FusedMatMul", 1, convertFusedMatMul},
      {"com.microsoft.Gelu", 1, biasedGelu("none")},
      {"com.microsoft.QuickGelu", 1, convertQuickGelu},
      {"com.microsoft.SkipLayerNormalization", 1,
       skipNormalization("LayerNormalization", true)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1,
       skipNormalization("RMSNormalization", false)},
  };
}

} // namespace plait::frontend
