#include "transforms/quantize/Placement.h"

#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Quantized.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace plait::quantizer {
namespace {

ArrayRef<Value *> dataOf(const Node &mover) {
  return mover.is("concat") ? mover.operands() : mover.operands().take_front();
}

class Placer {
public:
  Placer(const Module &module, ArrayRef<const Layer *> layers,
         const PlacementLimits &limits)
      : limits(limits), constness(module), values(allValues(module)) {
    for (const Layer *layer : layers) {
      inputs.insert(layer->input());
      for (const Node *node : layer->nodes)
        layerOf[node] = layer;
    }
    findNamed();
  }

  Placement run() {
    // All tensors start as bytes, and those that cannot be so drop out.
    for (const Value *value : values)
      if (value->type.dtype == DType::F32 && !value->users().empty() &&
          !constness.isConstant(value))
        bytes.insert(value);
    for (bool hasChanged = true; std::exchange(hasChanged, false);)
      for (const Value *value : llvm::reverse(values))
        if (bytes.contains(value) && !canBeBytes(*value))
          hasChanged = bytes.erase(value);
    return group();
  }

private:
  /// Those that pass between the nodes of the source, under a name of their
  /// own.
  void findNamed() {
    std::map<std::pair<StringRef, StringRef>, std::vector<const Value *>> found;
    for (const Value *value : values) {
      const Node *producer = value->producer();
      auto isInside = [&](const Node *user) {
        return haveOneSource(*producer, *user);
      };
      bool isCarried = !producer && value->region()->parent();
      if (isCarried || (producer && llvm::any_of(value->users(), isInside)))
        continue;
      if (producer && !producer->location.nodes.empty())
        found[{siteOf(*producer), value->name}].push_back(value);
      else if (limits.hasName(*value))
        named.insert(value);
    }
    for (const auto &[key, namesakes] : found)
      if (namesakes.size() == 1 && limits.hasName(*namesakes.front()))
        named.insert(namesakes.front());
  }

  bool passesBytes(const Node &node) const {
    return movesData(node) && bytes.contains(node.result()) &&
           llvm::all_of(dataOf(node),
                        [&](const Value *v) { return bytes.contains(v); });
  }

  /// Whether the results of the source of `node` that it leads to are bytes.
  bool leadsToBytes(const Node &node) const {
    return llvm::all_of(node.results(), [&](const Value *result) {
      return llvm::all_of(result->users(), [&](const Node *user) {
        return !user->isTerminator() && haveOneSource(node, *user)
                   ? leadsToBytes(*user)
                   : bytes.contains(result);
      });
    });
  }

  bool averagesToBytes(const Value &value, const Node &user) const {
    return averagesData(user) && user.operand(0) == &value &&
           value.type.rank() > 1 && named.contains(&value) &&
           limits.hasRange(value) && leadsToBytes(user);
  }

  /// A shortcut around convolutions reads their bytes, which spares a copy in
  /// float of each image. One around matrix products keeps its floats: there
  /// are few of them, and their outliers make a grid coarse.
  bool isShortcut(const Value &value, const Node &user) const {
    auto isDenseConvolution = [&](const Node *other) {
      return layerOf.contains(other) && other->is("conv") &&
             intAttribute(*other, "groups") == 1;
    };
    return user.is("add") && inputs.contains(&value) &&
           llvm::any_of(value.users(), isDenseConvolution) &&
           llvm::all_of(user.operands(), [&](const Value *operand) {
             return operand->type == value.type &&
                    !constness.isConstant(operand);
           });
  }

  bool takesBytes(const Value &value, const Node &user) const {
    if (user.isTerminator() || limits.staysInFloat(user))
      return false;
    if (const Layer *layer = layerOf.lookup(&user))
      return layer->input() == &value &&
             user.operand(layer->inputOf(user)) == &value;
    return (passesBytes(user) && llvm::is_contained(dataOf(user), &value)) ||
           averagesToBytes(value, user) || isShortcut(value, user);
  }

  bool canBeBytes(const Value &value) const {
    const Node *producer = value.producer();
    return (named.contains(&value) || (producer && passesBytes(*producer))) &&
           llvm::all_of(value.users(), [&](const Node *user) {
             return takesBytes(value, *user);
           });
  }

  Placement group() const {
    llvm::EquivalenceClasses<const Value *> classes;
    for (const Value *value : values)
      if (const Node *node = value->producer(); node && passesBytes(*node))
        for (const Value *source : dataOf(*node))
          classes.unionSets(value, source);

    Placement result;
    llvm::DenseMap<const Value *, size_t> groupOfLeader;
    auto add = [&](Value *value) {
      bool isRead = inputs.contains(value);
      if (bytes.contains(value))
        for (const Node *user : value->users()) {
          isRead |= !passesBytes(*user);
          if (!layerOf.contains(user))
            result.readers.insert(user);
        }
      auto [entry, isNew] = groupOfLeader.try_emplace(
          classes.getOrInsertLeaderValue(value), result.groups.size());
      if (isNew)
        result.groups.emplace_back();
      result.groupOf[value] = entry->second;
      // What is only moved may saturate, since no user sees those elements.
      if (isRead)
        result.groups[entry->second].push_back(value);
      if (bytes.contains(value) && named.contains(value))
        result.stored.push_back(value);
    };
    for (Value *value : values)
      if (bytes.contains(value) || inputs.contains(value))
        add(value);
    return result;
  }

  const PlacementLimits &limits;
  Constness constness;
  std::vector<Value *> values;
  llvm::DenseMap<const Node *, const Layer *> layerOf;
  llvm::DenseSet<const Value *> inputs, named, bytes;
};

} // namespace

bool movesData(const Node &node) {
  if (node.is("pool"))
    return llvm::is_contained({"maximum", "minimum"},
                              node.attribute<std::string>("reducer"));
  return onlyMovesElements(node) || node.is("pad") || node.is("concat");
}

bool averagesData(const Node &node) {
  return llvm::is_contained<StringRef>(
      {"Resize", "Upsample", "AveragePool", "GlobalAveragePool"},
      sourceType(node));
}

Placement place(const Module &module, ArrayRef<const Layer *> layers,
                const PlacementLimits &limits) {
  return Placer(module, layers, limits).run();
}

} // namespace plait::quantizer
