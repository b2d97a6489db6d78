#include "transforms/quantize/Layers.h"

#include "ir/interp/Interpreter.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Quantized.h"

#include "llvm/ADT/DenseMap.h"

namespace plait::quantizer {
namespace {

/// The ONNX operators that runtimes run on integers if their inputs are
/// dequantized.
constexpr StringRef layerTypes[] = {"Conv", "ConvTranspose", "Gemm", "MatMul"};

bool isProduct(const Node &node) {
  return node.is("conv") || node.is("matmul");
}

/// The node of `layer` that only rearranges data in order to give `value`.
const Node *innerProducer(const Layer &layer, const Value *value) {
  const Node *node = value->producer();
  return node && llvm::is_contained(layer.nodes, node) && !isProduct(*node) &&
                 !node->operands().empty()
             ? node
             : nullptr;
}

/// Follows the operands of `product` back to where they enter the layer.
void traceOperands(Layer &layer, const Node &product) {
  layer.product = layer.reader = &product;
  while (const Node *node = innerProducer(layer, layer.input()))
    layer.reader = node;
  layer.weights = product.operand(layer.side);
  // Runtimes take a scale for each column only of a plain matrix on the right.
  if (product.is("conv"))
    layer.weightAxis = 0;
  else if (layer.side == 1 && layer.weights->type.rank() == 2)
    layer.weightAxis = 1;
  while (const Node *node = innerProducer(layer, layer.weights)) {
    if (node->is("transpose") && layer.weightAxis)
      layer.weightAxis = intsAttribute(*node, "permutation")[*layer.weightAxis];
    else if (!isView(*node) || node->operand(0)->type != layer.weights->type)
      layer.weightAxis.reset();
    layer.weights = node->operand(0);
  }
}

bool isDequantized(const Value *value) {
  if (isBytes(value))
    return true;
  const Node *node = value->producer();
  return node && !node->operands().empty() && isDequantized(node->operand(0));
}

void findBias(Layer &layer, const Constness &constness) {
  const Node &last = *layer.nodes.back();
  if (!last.is("add") || !constness.isConstant(last.operand(1)) ||
      !layer.outputAxis)
    return;
  size_t rank = layer.output()->type.rank();
  Shape perChannel(rank, 1);
  perChannel[*layer.outputAxis] = layer.channels();
  if (alignedTo(rank, last.operand(1)->type.shape) == perChannel)
    layer.bias = last.operand(1);
}

/// Completes `layer`, or says what stands in the way.
std::string analyze(Layer &layer, ArrayRef<const Node *> products,
                    const Constness &constness) {
  const Node &first = *products.front();
  layer.side = !first.is("matmul") || !constness.isConstant(first.operand(0));
  const Value *factors = first.operand(layer.side);
  if (constness.isConstant(factors) && isDequantized(factors))
    return "it is already quantized";
  if (!isFloat(first.result()->type.dtype))
    return "it already multiplies integers";
  if (!first.location.nodes.empty() &&
      !llvm::is_contained(layerTypes, layer.type))
    return format("{0} has no integer form", layer.type);
  if (!constness.isConstant(factors))
    return "it has no constant weights";
  if (llvm::any_of(layer.nodes, [](const Node *node) {
        return node->isControl() || node->results().size() != 1;
      }))
    return "it is merged with other nodes";
  if (first.is("conv") &&
      first.attribute<std::string>("layout") != "channels_first")
    return "its layout is already chosen";

  traceOperands(layer, first);
  for (const Node *product : products.drop_front()) {
    Layer other = layer;
    traceOperands(other, *product);
    if (other.input() != layer.input() || other.weights != layer.weights)
      return "it stands for several products";
  }
  if (layer.weights->type.elements() == 0)
    return "it has no weights";
  for (const Node *node : ArrayRef(layer.nodes).drop_back())
    for (const Node *user : node->result()->users())
      if (!llvm::is_contained(layer.nodes, user))
        return "it is merged with other nodes";

  const Type &output = layer.output()->type;
  if (first.is("conv") || layer.weightAxis)
    layer.outputAxis = first.is("conv") ? 1 : output.rank() - 1;
  if (layer.outputAxis && (*layer.outputAxis >= output.rank() ||
                           !output.shape[*layer.outputAxis].isConstant()))
    layer.outputAxis.reset();
  findBias(layer, constness);
  return {};
}

/// Copies constant computations into a module of their own.
class ConstantWork {
public:
  explicit ConstantWork(const Module &source) : source(source) {
    work.reducers = source.reducers;
  }

  void add(const Value *value) {
    results.push_back(builder.cast(copy(value), DType::F32));
    main.resultNames.push_back(format("result{0}", results.size()));
  }

  std::vector<Tensor> run(const Evaluator &evaluator) {
    main.body.terminator().setOperands(results);
    return evaluator ? evaluator(work) : interpret(work, main, {});
  }

private:
  Value *copy(const Value *value) {
    if (Value *known = copies.lookup(value))
      return known;
    if (value->constant)
      return copies[value] = builder.constant(*value->constant);
    const Node &node = *value->producer();
    std::vector<Value *> operands;
    for (const Value *operand : node.operands())
      operands.push_back(copy(operand));
    if (node.isCall() && !work.findKernel(node.callee))
      work.addKernel(*source.findKernel(node.callee));
    Node *clone = cloneNode(builder, node, operands, node.attributes);
    for (auto [from, to] : llvm::zip(node.results(), clone->results()))
      copies[from] = to;
    return copies[value];
  }

  const Module &source;
  Module work;
  Func &main = work.addFunc("main");
  Builder builder{work, main.body};
  llvm::DenseMap<const Value *, Value *> copies;
  std::vector<Value *> results;
};

} // namespace

StringRef sourceType(const Node &node) {
  if (!node.location.nodes.empty())
    return node.location.nodes.front().type;
  return node.isCall() ? StringRef(node.callee) : node.op->name;
}

bool haveOneSource(const Node &lhs, const Node &rhs) {
  return &lhs == &rhs || (!lhs.location.nodes.empty() &&
                          lhs.location.nodes == rhs.location.nodes);
}

std::vector<Layer> findLayers(const Module &module) {
  Constness constness(module);
  std::vector<Layer> layers;
  std::vector<Node *> nodes = module.entry().body.nestedNodes();
  for (auto begin = nodes.begin(), end = begin; end != nodes.end();
       begin = end) {
    const Node &first = **begin;
    std::vector<const Node *> products;
    for (; end != nodes.end() && haveOneSource(first, **end); ++end)
      if (isProduct(**end) && !constness.isConstant(**end))
        products.push_back(*end);
    if (products.empty())
      continue;
    Layer layer{siteOf(first).str(), sourceType(first).str(), {begin, end}};
    layer.obstacle = analyze(layer, products, constness);
    layers.push_back(std::move(layer));
  }
  return layers;
}

std::vector<Value *> allValues(const Module &module) {
  const Region &body = module.entry().body;
  std::vector<Value *> values = body.parameters();
  for (const Node *node : body.nestedNodes()) {
    llvm::append_range(values, node->results());
    for (const Region *region : node->regions())
      llvm::append_range(values, region->parameters());
  }
  return values;
}

std::vector<Tensor> evaluate(const Module &module, ArrayRef<Value *> values,
                             const PassContext &context) {
  std::vector<Tensor> tensors(values.size());
  std::vector<size_t> computed;
  ConstantWork work(module);
  for (auto [position, value] : llvm::enumerate(values)) {
    if (value->constant && value->type.dtype == DType::F32) {
      tensors[position] = *value->constant;
      continue;
    }
    work.add(value);
    computed.push_back(position);
  }
  if (!computed.empty())
    for (auto [position, tensor] :
         llvm::zip_equal(computed, work.run(context.evaluator)))
      tensors[position] = tensor;
  return tensors;
}

} // namespace plait::quantizer
