#include "ir/graph/Control.h"
#include "transforms/Passes.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

/// If `next` is `past` with more along one axis, the order of dimensions that
/// has this axis first.
static std::optional<std::vector<int64_t>> orderForGrowth(const Value &past,
                                                          const Value &next) {
  const Node *concat = next.producer();
  if (!concat || !concat->is("concat") || concat->operand(0) != &past ||
      concat->parent() != past.region() || concat->operands().size() < 2)
    return std::nullopt;
  std::vector<int64_t> order = identityPermutation(past.type.rank());
  auto axis = order.begin() + intAttribute(*concat, "axis");
  std::rotate(order.begin(), axis, axis + 1);
  return order;
}

/// Gives `value` its dimensions in `order`. Its users get a transpose, which
/// `builder` adds.
static void storeInOrder(Builder builder, Value *value,
                         ArrayRef<int64_t> order) {
  std::vector<Node *> users = value->users();
  value->type.shape = permuted(value->type.shape, order);
  Value *usual = builder.transpose(value, inversePermutation(order));
  for (Node *user : users)
    for (auto [position, operand] : llvm::enumerate(user->operands()))
      if (operand == value)
        user->setOperand(position, usual);
}

/// Has `region` append to its parameter `past` the value that it gives as its
/// result at `position`. Returns the order in which both are then stored.
static std::optional<std::vector<int64_t>>
appendTo(Module &module, Region &region, Value *past, size_t position) {
  Value *next = region.results()[position];
  std::optional<std::vector<int64_t>> order = orderForGrowth(*past, *next);
  if (!order)
    return std::nullopt;
  Node &concat = *next->producer();
  storeInOrder(builderAt(module, region, *region.nodes().front()), past,
               *order);

  Builder builder = builderAt(module, region, concat);
  Value *tail =
      builder.op("concat", concat.operands().drop_front(), concat.attributes);
  Value *grown =
      builder.create("append", {past, builder.transpose(tail, *order)})
          ->result();
  replaceResults(concat, builder.transpose(grown, inversePermutation(*order)));
  region.terminator().setOperand(position, grown);
  region.erase(&concat);
  return order;
}

void growCarriedInPlace(Module &module, const PassContext &) {
  std::vector<Node *> loops = module.nodes();
  std::erase_if(loops, [](const Node *node) { return !node->is("loop"); });
  for (Node *node : loops) {
    Region &outer = *node->parent();
    for (auto [position, past] : llvm::enumerate(node->region().parameters())) {
      auto order = appendTo(module, node->region(), past, position);
      if (!order)
        continue;
      Builder builder = builderAt(module, outer, *node);
      node->setOperand(position,
                       builder.transpose(node->operand(position), *order));
      // A builder adds before a node, so one stands in just after the loop.
      Node *marker = outer.insert(node);
      outer.move(node, marker);
      Builder after(module, outer, marker);
      after.location = node->location;
      after.name = node->result(position)->name;
      storeInOrder(after, node->result(position), *order);
      outer.erase(marker);
    }
  }
}

void growStateInPlace(Module &module, StringRef input, StringRef output) {
  Func &func = module.entry();
  for (Value *past : func.body.parameters())
    if (past->name == input)
      appendTo(module, func.body, past,
               llvm::find(func.resultNames, output) - func.resultNames.begin());
}

} // namespace plait
