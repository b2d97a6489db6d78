#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Rewriter.h"
#include "transforms/graph/SimplifyControl.h"

#include "llvm/ADT/Hashing.h"
#include "llvm/Support/SaveAndRestore.h"

#include <bit>
#include <unordered_map>

namespace plait {
namespace {

/// Larger constants are weights, which are rarely equal and may not have been
/// read from their file yet.
constexpr int64_t maxComparedBytes = 4096;

void mergeEqualConstants(Module &module) {
  std::unordered_multimap<size_t, Value *> known;
  for (Value *value : module.constants()) {
    const Tensor &tensor = *value->constant;
    if (value->users().empty() || tensor.bytes() > maxComparedBytes)
      continue;
    StringRef bytes(static_cast<const char *>(tensor.data()), tensor.bytes());
    size_t hash = llvm::hash_combine(bytes, ArrayRef(tensor.shape()));
    auto [first, last] = known.equal_range(hash);
    auto equal = std::find_if(first, last, [&](const auto &entry) {
      return *entry.second->constant == tensor;
    });
    if (equal == last)
      known.emplace(hash, value);
    else
      value->replaceAllUsesWith(equal->second);
  }
}

size_t hashOf(const Node &node) {
  llvm::hash_code hash =
      llvm::hash_combine(node.op, node.callee, node.operands());
  mapIndices(node.attributes, [&](const Index &index) {
    hash = llvm::hash_combine(hash, index.hash());
    return index;
  });
  for (const auto &[name, attribute] : node.attributes)
    if (const auto *number = std::get_if<double>(&attribute))
      hash = llvm::hash_combine(hash, std::bit_cast<uint64_t>(*number));
  return hash;
}

/// One sweep over a function, from its parameters to its results.
class Simplifier final : public Rewriter {
public:
  Simplifier(Module &module, Func &func) : module(module), body(func.body) {}

  /// Returns whether anything changed.
  bool run() {
    bool changed = false;
    for (Node *node : body.nestedNodes()) {
      if (node->isUnused() || node->isControl())
        continue;
      constness.add(*node);
      if (auto values = simplify(*node)) {
        replaceResults(*node, *values);
        added.push_back(node);
        changed = true;
      }
      releaseUnused();
    }
    return changed;
  }

  Value *op(StringRef op, std::vector<Value *> operands,
            Attributes attributes) override {
    Builder builder = builderAt(module, *current->parent(), *current);
    // Constant work is named after its first operand, such as the weights.
    // Other work also stands for the nodes that it absorbs.
    if (llvm::all_of(operands, [&](Value *value) { return isConstant(value); }))
      builder.name = operands.front()->name;
    else
      builder.location = sourcesOfRewrite(op);
    Node *node = builder.create(op, std::move(operands), std::move(attributes));
    added.push_back(node);
    constness.add(*node);
    auto values = simplify(*node);
    return values ? values->front() : node->result();
  }

  bool isConstant(const Value *value) const override {
    return constness.isConstant(value);
  }

private:
  std::optional<std::vector<Value *>> simplify(Node &node) {
    llvm::SaveAndRestore place(current, &node);
    if (!node.isCall()) {
      Builder builder = builderAt(module, *node.parent(), node);
      if (auto values = foldNode(node, builder))
        return values;
      for (auto rules : {applyIdentities, absorbIntoProduct})
        if (Value *value = rules(node, *this))
          return std::vector{value};
    }
    if (Node *equal = findOrRemember(node))
      return equal->results();
    return std::nullopt;
  }

  /// The location of a new `op` node: that of the current node, after that of
  /// the nearest `op` among its first ancestors, which the new one replaces.
  Location sourcesOfRewrite(StringRef op) const {
    constexpr size_t maxSources = 8;
    std::vector<const Node *> near{current};
    for (size_t i = 0; i < near.size() && i < maxSources; ++i) {
      if (i > 0 && near[i]->is(op)) {
        Location location = near[i]->location;
        if (location.nodes.size() < maxSources)
          location.merge(current->location);
        return location;
      }
      if (i == 0 || near[i]->is("add"))
        for (const Value *operand : near[i]->operands())
          if (operand->producer() && !isConstant(operand))
            near.push_back(operand->producer());
    }
    return current->location;
  }

  /// An earlier node that equals `node`, or null.
  Node *findOrRemember(Node &node) {
    // A planned result lives no longer than its present users need it.
    if (llvm::any_of(node.results(), [](Value *value) { return value->slot; }))
      return nullptr;
    size_t hash = hashOf(node);
    auto [entry, last] = known.equal_range(hash);
    while (entry != last) {
      Node *other = entry->second;
      // A node that has died, or whose region the sweep has left, would only
      // lengthen each later search.
      bool hasDied = other->operands().empty() && !node.operands().empty();
      if (hasDied || !other->parent()->encloses(node.parent())) {
        entry = known.erase(entry);
        continue;
      }
      if (other->op == node.op && other->callee == node.callee &&
          other->operands() == node.operands() &&
          other->attributes == node.attributes)
        return other;
      ++entry;
    }
    known.emplace(hash, &node);
    return nullptr;
  }

  /// Takes the operands away from nodes that have just died, so that rules see
  /// true numbers of users. Such a node equals no other.
  void releaseUnused() {
    while (!added.empty()) {
      Node *node = added.back();
      added.pop_back();
      if (!node->isUnused() || node->isControl())
        continue;
      for (const Value *operand : node->operands())
        if (operand->producer())
          added.push_back(operand->producer());
      node->setOperands({});
    }
  }

  Module &module;
  Region &body;
  /// Rules look only backward, so it learns each node as the sweep meets it.
  Constness constness;
  std::unordered_multimap<size_t, Node *> known;
  /// The node that new ones stand before.
  Node *current = nullptr;
  /// Nodes that may be unused once the present rewrite is complete.
  std::vector<Node *> added;
};

} // namespace

void simplifyGraph(Module &module, const PassContext &) {
  // A sweep does all that follows forward from a rewrite. Another is needed
  // only where a value has lost users or constants have become equal.
  for (bool changed = true; changed;) {
    changed = simplifyControl(module);
    module.eraseUnused();
    mergeEqualConstants(module);
    for (Func &func : module.funcs()) {
      changed |= Simplifier(module, func).run();
      func.body.eraseUnused();
    }
  }
  module.eraseUnused();
}

} // namespace plait
