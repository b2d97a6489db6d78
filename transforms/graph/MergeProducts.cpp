#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/MapVector.h"

namespace plait {

/// More parts than this would make the concatenation a long chain of choices.
constexpr size_t maxSiblings = 8;

static bool isProjection(const Node &node, const Constness &constness) {
  if (!node.is("matmul") || constness.isConstant(node))
    return false;
  const Value *weights = node.operand(1);
  return weights->constant && weights->type.rank() == 2 &&
         weights->type.dtype == DType::F32 && weights->users().size() == 1;
}

/// Merging saves forks and passes over the operand, but parts each product from
/// its epilogue. The two are about even from this many multiply-adds on.
static bool isSmall(const Node &product) {
  constexpr double largest = 1 << 23;
  return typicalElements(product.result()->type) *
             typicalSize(product.operand(1)->type.shape[0]) <=
         largest;
}

static void merge(Module &module, ArrayRef<Node *> siblings) {
  Node &first = *siblings.front();
  Builder builder = builderAt(module, *first.parent(), first);
  builder.name = "merged";
  std::vector<Value *> weights;
  for (const Node *sibling : siblings) {
    weights.push_back(sibling->operand(1));
    builder.location.merge(sibling->location);
  }
  Value *whole = builder.op(
      "matmul",
      {first.operand(0), builder.op("concat", weights, {{"axis", Index(1)}})});
  Shape starts(whole->type.rank(), 0), steps(starts.size(), 1);
  for (Node *sibling : siblings) {
    const Shape &shape = sibling->result()->type.shape;
    replaceResults(
        *sibling,
        builderAt(module, *first.parent(), *sibling)
            .op("slice", {whole},
                {{"starts", starts}, {"steps", steps}, {"shape", shape}}));
    starts.back() = starts.back() + shape.back();
  }
}

void mergeProducts(Module &module, const PassContext &context) {
  Constness constness(module);
  llvm::MapVector<std::pair<const Region *, const Value *>, std::vector<Node *>>
      families;
  for (Node *node : module.nodes())
    if (isProjection(*node, constness))
      families[{node->parent(), node->operand(0)}].push_back(node);
  for (const std::vector<Node *> &siblings : llvm::make_second_range(families))
    if (siblings.size() > 1 && siblings.size() <= maxSiblings &&
        context.choose(siteOf(*siblings.front()), "merge", {0, 1},
                       isSmall(*siblings.front())))
      merge(module, siblings);
  module.eraseUnused();
}

} // namespace plait
