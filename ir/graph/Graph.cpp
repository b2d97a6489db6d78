#include "ir/graph/Graph.h"

#include "ir/ops/OpDef.h"

#include "llvm/ADT/SetVector.h"

namespace plait {

template <typename T>
static std::vector<T *>
pointersTo(const std::vector<std::unique_ptr<T>> &items) {
  std::vector<T *> pointers;
  pointers.reserve(items.size());
  for (const std::unique_ptr<T> &item : items)
    pointers.push_back(item.get());
  return pointers;
}

Region *Value::region() const {
  return definition ? definition->parent() : parameterOf;
}

void Value::replaceAllUsesWith(Value *other) {
  if (other == this)
    return;
  // Dropping the last use first keeps each step cheap.
  size_t kept = other->uses.size();
  while (!users().empty()) {
    Node *user = uses.back();
    ArrayRef<Value *> operands = user->operands();
    user->setOperand(llvm::find(operands, this) - operands.begin(), other);
  }
  std::reverse(other->uses.begin() + ptrdiff_t(kept), other->uses.end());
}

Node::~Node() { setOperands({}); }

bool Node::is(StringRef opName) const { return op && op->name == opName; }

bool Node::isControl() const { return op && !op->define; }

bool isView(const Node &node) {
  return node.op && node.op->kind == OpDef::Kind::View;
}

/// Passes drop the oldest uses or the newest, so this works from both ends.
void Value::dropUse(const Node *user) {
  auto front = uses.begin() + droppedUses, back = uses.end() - 1;
  for (; *back != user && *front != user; ++front)
    --back;
  if (*back == user) {
    uses.erase(back);
  } else {
    std::move_backward(uses.begin() + droppedUses, front, front + 1);
    ++droppedUses;
  }
}

void Node::setOperand(size_t position, Value *value) {
  owner->noteChange();
  inputs[position]->dropUse(this);
  inputs[position] = value;
  value->uses.push_back(this);
}

void Node::setOperands(std::vector<Value *> values) {
  if (!inputs.empty())
    owner->noteChange();
  for (Value *value : inputs)
    value->dropUse(this);
  inputs = std::move(values);
  for (Value *value : inputs)
    value->uses.push_back(this);
}

std::vector<Value *> Node::results() const { return pointersTo(outputs); }

Value *Node::addResult(std::string name, Type type) {
  outputs.push_back(std::make_unique<Value>(std::move(name), std::move(type)));
  outputs.back()->definition = this;
  return outputs.back().get();
}

void Node::eraseResult(size_t position) {
  assert(outputs[position]->users().empty() && "a use would outlive its value");
  outputs.erase(outputs.begin() + ptrdiff_t(position));
}

bool Node::hasUsedResult() const {
  return llvm::any_of(outputs, [](const std::unique_ptr<Value> &result) {
    return !result->users().empty();
  });
}

bool Node::isUnused() const { return symbols.empty() && !hasUsedResult(); }

std::vector<Region *> Node::regions() const { return pointersTo(bodies); }

Region &Node::addRegion() {
  bodies.push_back(std::make_unique<Region>());
  bodies.back()->holder = this;
  return *bodies.back();
}

std::vector<Value *> Node::usedValues() const {
  llvm::SetVector<Value *> outer;
  for (const Region *body : regions()) {
    auto note = [&](ArrayRef<Value *> values) {
      for (Value *value : values)
        if (value->region() != body)
          outer.insert(value);
    };
    for (const Node *node : body->nodes())
      note(node->usedValues());
    note(body->results());
  }
  std::vector<Value *> used = inputs;
  llvm::append_range(used, outer);
  return used;
}

static void collectDimensions(ArrayRef<Value *> values, VarSet &used) {
  for (const Value *value : values)
    for (const Index &dim : value->type.shape)
      dim.collectVars(used);
}

void Node::collectSymbols(VarSet &used) const {
  for (const auto &[name, attribute] : attributes) {
    if (const auto *index = std::get_if<Index>(&attribute))
      index->collectVars(used);
    else if (const auto *list = std::get_if<std::vector<Index>>(&attribute))
      for (const Index &item : *list)
        item.collectVars(used);
  }
  collectDimensions(inputs, used);
  collectDimensions(results(), used);
  for (const Region *body : regions()) {
    for (const Node *node : body->nodes())
      node->collectSymbols(used);
    body->terminator().collectSymbols(used);
  }
}

Region::~Region() {
  // Every use goes before any value does.
  for (Region *region : nestedRegions()) {
    region->end.setOperands({});
    for (Node &node : llvm::reverse(region->list))
      node.setOperands({});
  }
}

std::vector<Value *> Region::parameters() const {
  return pointersTo(arguments);
}

Value *Region::addParameter(std::string name, Type type) {
  arguments.push_back(
      std::make_unique<Value>(std::move(name), std::move(type)));
  arguments.back()->parameterOf = this;
  return arguments.back().get();
}

void Region::eraseParameter(size_t position) {
  assert(arguments[position]->users().empty() && "a use would outlive it");
  arguments.erase(arguments.begin() + ptrdiff_t(position));
}

bool Region::encloses(const Region *other) const {
  while (other && other != this)
    other = other->holder ? other->holder->owner : nullptr;
  return other == this;
}

std::vector<Node *> Region::nodes() const {
  std::vector<Node *> snapshot;
  snapshot.reserve(list.size());
  for (const Node &node : list)
    snapshot.push_back(&*node.position);
  return snapshot;
}

std::vector<Node *> Region::nestedNodes() const {
  std::vector<Node *> snapshot;
  snapshot.reserve(list.size());
  for (const Node &node : list) {
    snapshot.push_back(&*node.position);
    for (const std::unique_ptr<Region> &body : node.bodies)
      llvm::append_range(snapshot, body->nestedNodes());
  }
  return snapshot;
}

std::vector<Region *> Region::nestedRegions() {
  std::vector<Region *> regions = {this};
  for (const Node *node : nestedNodes())
    llvm::append_range(regions, node->regions());
  return regions;
}

void Region::noteChange() {
  mayHoldUnused = true;
  if (holder)
    holder->owner->noteChange();
}

Node *Region::insert(Node *before) {
  noteChange();
  auto position =
      list.emplace(before && before != &end ? before->position : list.end());
  position->position = position;
  position->owner = this;
  return &*position;
}

void Region::move(Node *node, Node *before) {
  noteChange();
  list.splice(before && before != &end ? before->position : list.end(),
              node->owner->list, node->position);
  node->owner = this;
}

void Region::erase(Node *node) {
  assert(!node->hasUsedResult() && "a use would outlive its value");
  noteChange();
  list.erase(node->position);
}

void Region::eraseUnused() {
  if (!mayHoldUnused)
    return;
  VarSet needed;
  bool bindsSymbols =
      llvm::any_of(list, [](const Node &node) { return node.isControl(); });
  eraseUnused(bindsSymbols ? &needed : nullptr);
  mayHoldUnused = false;
}

void Region::eraseUnused(VarSet *needed) {
  if (needed)
    end.collectSymbols(*needed);
  std::vector<Node *> snapshot = nodes();
  for (Node *node : llvm::reverse(snapshot)) {
    auto isNeeded = [&](const std::string &symbol) {
      return needed->contains(symbol);
    };
    if (!node->hasUsedResult() && llvm::none_of(node->symbols, isNeeded)) {
      erase(node);
    } else if (needed) {
      for (Region *body : node->regions())
        body->eraseUnused(needed);
      node->collectSymbols(*needed);
    }
  }
}

} // namespace plait
