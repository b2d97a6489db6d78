#include "transforms/Passes.h"
#include "transforms/graph/Algorithms.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

/// Bytes of weights that reach a core in one cycle, while all cores stream.
constexpr double weightRate = 4.5;
/// The cycles to combine one vector, on the way in and out.
constexpr double inputCycles = 5, outputCycles = 3;
/// The height and width of an image whose size is not known.
constexpr int64_t typicalImage = 224;

double Work::cycles(const Target &target) const {
  double arithmetic = products / 2 + sums;
  double streaming = weights * target.vectorBytes / weightRate;
  // Prefetching overlaps the two, but not wholly.
  return std::max(arithmetic, streaming) + std::min(arithmetic, streaming) / 4 +
         inputs * inputCycles + outputs * outputCycles;
}

double typicalExtent(const Index &dim) {
  return dim.evaluate([](auto &) { return typicalImage; });
}

Value *kronecker(Builder builder, const Matrix &outer, const Matrix &inner) {
  Tensor matrix = Tensor::allocate(
      DType::F32, {std::ssize(outer) * std::ssize(inner),
                   std::ssize(outer[0]) * std::ssize(inner[0])});
  int64_t position = 0;
  for (const Row &i : outer)
    for (const Row &j : inner)
      for (double a : i)
        for (double b : j)
          matrix.set(position++, Scalar::fromDouble(DType::F32, a * b));
  builder.name = "combinations";
  return builder.constant(matrix);
}

/// The sizes that may be the batch of `func`. There is one if its inputs agree.
static Shape batchesOf(const Func &func) {
  Shape batches;
  for (const Value *input : func.body.parameters()) {
    const Shape &shape = input->type.shape;
    if (shape.size() > 1 && shape[0] != 1 &&
        (batches.empty() || batches.back() != shape[0]))
      batches.push_back(shape[0]);
  }
  return batches;
}

/// How many leading dimensions of `shape` hold the model's batch. Strassen's
/// algorithm pairs rows, and one sample must never disturb another.
static std::optional<size_t> batchRank(const Shape &shape,
                                       const Shape &batches) {
  if (batches.empty())
    return 0;
  bool leads = shape.size() > 2 && batches.size() == 1 &&
               shape[0] == batches[0] && llvm::count(shape, shape[0]) == 1;
  return leads ? std::optional<size_t>(1) : std::nullopt;
}

static std::vector<Algorithm>
algorithmsFor(const Node &node, const Shape &batches, const Target &target) {
  const Type &weights = node.operand(1)->type;
  if (weights.dtype != DType::F32 || !weights.staticShape() ||
      weights.elements() == 0)
    return {};
  if (node.is("conv")) {
    if (weights.rank() > 4 || intAttribute(node, "groups") != 1 ||
        node.attribute<std::string>("layout") != "channels_last")
      return {};
    if (product(ArrayRef(weights.shape).drop_front(2)) != 1 ||
        !allEqual(node, "strides", 1) || !allEqual(node, "before", 0) ||
        !allEqual(node, "after", 0))
      return convolutionAlgorithms(node, target);
    return productAlgorithms(node, 1, target);
  }
  std::optional<size_t> batch = batchRank(node.result()->type.shape, batches);
  if (weights.rank() != 2 || !batch)
    return {};
  return productAlgorithms(node, *batch, target);
}

static void chooseIn(Region &region, const Shape &batches, Module &module,
                     const Constness &constness, const PassContext &context) {
  for (Node *node : region.nodes()) {
    for (Region *inner : node->regions())
      chooseIn(*inner, batches, module, constness, context);
    if ((!node->is("conv") && !node->is("matmul")) ||
        !constness.isConstant(node->operand(1)) || constness.isConstant(*node))
      continue;
    std::vector<Algorithm> algorithms =
        algorithmsFor(*node, batches, context.target);
    if (algorithms.size() < 2)
      continue;
    llvm::sort(algorithms, [](auto &lhs, auto &rhs) {
      return std::tie(lhs.cycles, lhs.answer) <
             std::tie(rhs.cycles, rhs.answer);
    });
    std::vector<int64_t> answers;
    for (const Algorithm &algorithm : algorithms)
      answers.push_back(algorithm.answer);
    int64_t answer =
        context.choose(siteOf(*node), "algorithm", answers, answers.front());
    const Algorithm &chosen =
        algorithms[llvm::find(answers, answer) - answers.begin()];
    Builder builder = builderAt(module, region, *node);
    if (chosen.build)
      replaceResults(*node, builder.reshape(chosen.build(builder),
                                            node->result()->type.shape));
  }
}

void chooseAlgorithms(Module &module, const PassContext &context) {
  if (context.precise)
    return;
  Constness constness(module);
  for (Func &func : module.funcs())
    chooseIn(func.body, batchesOf(func), module, constness, context);
  module.eraseUnused();
}

} // namespace plait
