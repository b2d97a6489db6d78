#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Layout.h"

#include "llvm/ADT/DenseMap.h"

namespace plait {
namespace {

using Permutation = std::vector<int64_t>;

bool isChannelsFirstConv(const Node *node) {
  return node->is("conv") &&
         node->attribute<std::string>("layout") == "channels_first";
}

/// The attributes of `node` for operands transposed by `permutation`.
Attributes permuteAttributes(const Node &node, const Permutation &permutation) {
  Attributes attributes = node.attributes;
  Permutation inverse = inversePermutation(permutation);
  for (const AttributeDef &def : node.op->attributes) {
    Attribute &attribute = attributes.find(def.name)->second;
    if (def.role == AttributeDef::Role::PerAxis) {
      if (auto *numbers = std::get_if<std::vector<double>>(&attribute))
        attribute = permuted(*numbers, permutation);
      else
        attribute =
            permuted(std::get<std::vector<Index>>(attribute), permutation);
    } else if (def.role == AttributeDef::Role::Axis) {
      if (std::holds_alternative<Index>(attribute)) {
        attribute = Index(inverse[intAttribute(node, def.name)]);
        continue;
      }
      Permutation axes = permuted(inverse, intsAttribute(node, def.name));
      llvm::sort(axes);
      attribute = std::vector<Index>(axes.begin(), axes.end());
    }
  }
  return attributes;
}

/// Walks a region forward. A node that works in another layout gets a
/// replacement, and its own result is only materialized where a user needs it.
class LayoutChooser {
public:
  LayoutChooser(Module &module, Region &body, const Constness &constness,
                const PassContext &context)
      : module(module), body(body), context(context), constness(constness) {}

  void run() {
    for (Node *node : body.nodes())
      if (!propagate(*node))
        restoreOperands(*node);
    restoreOperands(body.terminator());
  }

private:
  /// Records the layout of the results, unless `node` must stay as it is.
  bool propagate(Node &node) {
    if (node.isCall() || node.isControl())
      return false;
    if (isChannelsFirstConv(&node)) {
      convertConv(node);
      return true;
    }
    if (constness.isConstant(node))
      return false;
    if (node.is("transpose")) {
      record(node.result(),
             layoutOf(node.operand(0))
                 .transposed(intsAttribute(node, "permutation")));
      return true;
    }
    if (isView(node))
      return propagateView(node);
    return node.op->kind != OpDef::Kind::Other && propagatePermutable(node);
  }

  void convertConv(Node &node) {
    Permutation channelsLast = identityPermutation(node.result()->type.rank());
    std::rotate(channelsLast.begin() + 1, channelsLast.begin() + 2,
                channelsLast.end());
    Attributes attributes = node.attributes;
    attributes["layout"] = "channels_last";
    std::vector<Value *> operands = {
        valueIn(node, node.operand(0), channelsLast)};
    for (Value *operand : node.operands().drop_front())
      operands.push_back(restored(node, operand));
    replace(node, std::move(operands), std::move(attributes), channelsLast);
  }

  bool propagateView(Node &node) {
    if (!layouts.contains(node.operand(0)))
      return false;
    std::optional<Layout> layout =
        layoutOf(node.operand(0)).reshaped(node.result()->type.shape);
    if (layout)
      record(node.result(), *layout);
    return layout.has_value();
  }

  bool propagatePermutable(Node &node) {
    Permutation permutation = choosePermutation(node);
    if (llvm::is_sorted(permutation))
      return false;
    std::vector<Value *> operands;
    for (Value *operand : node.operands())
      operands.push_back(follows(node, operand)
                             ? valueIn(node, operand, permutation)
                             : restored(node, operand));
    replace(node, std::move(operands), permuteAttributes(node, permutation),
            permutation);
    return true;
  }

  /// Whether the axes of `operand` are permuted along with those of `node`.
  static bool follows(const Node &node, const Value *operand) {
    if (operand->type.rank() == node.result()->type.rank())
      return true;
    return node.op->kind == OpDef::Kind::Elementwise &&
           operand->type.elements() != 1;
  }

  /// The order of the largest operand that is really permuted. If none is, it
  /// is that of an operand with misplaced unit dimensions, where it is free for
  /// all: that saves reshapes.
  Permutation choosePermutation(const Node &node) const {
    Permutation identity = identityPermutation(node.result()->type.rank());
    std::vector<Permutation> orders{identity};
    std::vector<int64_t> answers{0};
    size_t preferred = 0;
    double largest = -1;
    for (auto [number, operand] : llvm::enumerate(node.operands())) {
      if (!layouts.contains(operand) || operand->type.rank() != identity.size())
        continue;
      Layout layout = layoutOf(operand);
      Permutation order = orderOf(layout, node);
      bool isPermuted = !layout.isFree(identity);
      if (!isPermuted && !isFreeForAll(node, order))
        continue;
      size_t position = llvm::find(orders, order) - orders.begin();
      if (position == orders.size()) {
        orders.push_back(order);
        answers.push_back(number + 1);
      }
      double size = isPermuted ? typicalElements(operand->type) : 0;
      if (size > largest) {
        largest = size;
        preferred = position;
      }
    }
    if (orders.size() == 1)
      return identity;
    int64_t answer =
        context.choose(siteOf(node), "layout", answers, answers[preferred]);
    return orders[llvm::find(answers, answer) - answers.begin()];
  }

  Permutation orderOf(const Layout &layout, const Node &user) const {
    Permutation byOutermost = layout.memoryOrder(false);
    Permutation byInnermost = layout.memoryOrder(true);
    if (byOutermost == byInnermost)
      return byOutermost;
    return context.choose(siteOf(user), "keep_innermost", {0, 1},
                          layout.innermostDominates())
               ? byInnermost
               : byOutermost;
  }

  bool isFreeForAll(const Node &node, const Permutation &order) const {
    return llvm::all_of(node.operands(), [&](const Value *operand) {
      return !follows(node, operand) ||
             movesOnlyUnitDims(alignedTo(order.size(), operand->type.shape),
                               order);
    });
  }

  void replace(Node &node, std::vector<Value *> operands, Attributes attributes,
               const Permutation &permutation) {
    Builder builder = builderAt(module, body, node);
    Node *clone =
        cloneNode(builder, node, std::move(operands), std::move(attributes));
    for (auto [result, storage] : llvm::zip(node.results(), clone->results()))
      record(result,
             Layout(storage).transposed(inversePermutation(permutation)));
  }

  void restoreOperands(Node &node) { restoreOperands(node, node); }

  /// `user` is `node`, or lies inside it.
  void restoreOperands(Node &node, Node &user) {
    for (size_t i = 0; i < user.operands().size(); ++i)
      if (layouts.contains(user.operand(i)))
        user.setOperand(i, restored(node, user.operand(i)));
    for (Region *region : user.regions()) {
      for (Node *inner : region->nodes())
        restoreOperands(node, *inner);
      restoreOperands(node, region->terminator());
    }
  }

  Value *restored(Node &user, Value *value) {
    return valueIn(user, value, identityPermutation(value->type.rank()));
  }

  /// `value`, broadcast to the rank of `permutation` and transposed by it.
  Value *valueIn(Node &user, Value *value, const Permutation &permutation) {
    Value *&known = materialized[{value, permutation}];
    if (known)
      return known;
    Builder builder = builderAt(module, body, user);
    builder.name = value->name;
    if (user.isTerminator() && value->producer())
      builder.location = value->producer()->location;

    Layout layout = layoutOf(value);
    if (value->type.rank() < permutation.size()) {
      Shape shape = alignedTo(permutation.size(), value->type.shape);
      std::optional<Layout> aligned = layout.reshaped(shape);
      layout = aligned ? *aligned
                       : Layout(builder.reshape(restored(user, value), shape));
    }
    return known = layout.materialize(builder, permutation);
  }

  Layout layoutOf(Value *value) const {
    auto found = layouts.find(value);
    return found == layouts.end() ? Layout(value) : found->second;
  }

  void record(const Value *value, Layout layout) {
    layouts.try_emplace(value, std::move(layout));
  }

  Module &module;
  Region &body;
  const PassContext &context;
  const Constness &constness;
  /// The results of the nodes that are replaced or absorbed.
  llvm::DenseMap<const Value *, Layout> layouts;
  std::map<std::pair<const Value *, Permutation>, Value *> materialized;
};

} // namespace

void chooseLayouts(Module &module, const PassContext &context) {
  // Without a convolution to convert, the layouts are those that the author or
  // an earlier run has chosen.
  std::vector<Region *> regions = module.regions();
  std::erase_if(regions, [](const Region *region) {
    return llvm::none_of(region->nodes(), isChannelsFirstConv);
  });
  if (!regions.empty()) {
    Constness constness(module);
    for (Region *region : regions)
      LayoutChooser(module, *region, constness, context).run();
  }
  module.eraseUnused();
}

} // namespace plait
