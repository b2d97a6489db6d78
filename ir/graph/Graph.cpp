#include "ir/graph/Graph.h"

#include "ir/ops/OpDef.h"

namespace plait {

static std::vector<Value *>
pointersTo(ArrayRef<std::unique_ptr<Value>> values) {
  std::vector<Value *> pointers;
  pointers.reserve(values.size());
  for (const std::unique_ptr<Value> &value : values)
    pointers.push_back(value.get());
  return pointers;
}

void Value::replaceAllUsesWith(Value *other) {
  if (other == this)
    return;
  // Dropping the last use first keeps each step cheap.
  size_t kept = other->uses.size();
  while (!uses.empty()) {
    Node *user = uses.back();
    ArrayRef<Value *> operands = user->operands();
    user->setOperand(llvm::find(operands, this) - operands.begin(), other);
  }
  std::reverse(other->uses.begin() + ptrdiff_t(kept), other->uses.end());
}

bool Node::is(StringRef opName) const { return op && op->name == opName; }

static void dropUse(std::vector<Node *> &uses, Node *user) {
  uses.erase(std::find(uses.rbegin(), uses.rend(), user).base() - 1);
}

void Node::setOperand(size_t position, Value *value) {
  dropUse(inputs[position]->uses, this);
  inputs[position] = value;
  value->uses.push_back(this);
}

void Node::setOperands(std::vector<Value *> values) {
  for (Value *value : inputs)
    dropUse(value->uses, this);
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

bool Node::isUnused() const {
  return llvm::all_of(outputs, [](const std::unique_ptr<Value> &result) {
    return result->users().empty();
  });
}

Region::~Region() {
  // Every use goes before any value does.
  end.setOperands({});
  for (Node &node : llvm::reverse(list))
    node.setOperands({});
}

std::vector<Value *> Region::parameters() const {
  return pointersTo(arguments);
}

Value *Region::addParameter(std::string name, Type type) {
  arguments.push_back(
      std::make_unique<Value>(std::move(name), std::move(type)));
  return arguments.back().get();
}

std::vector<Node *> Region::nodes() const {
  std::vector<Node *> snapshot;
  snapshot.reserve(list.size());
  for (const Node &node : list)
    snapshot.push_back(&*node.position);
  return snapshot;
}

Node *Region::insert(Node *before) {
  auto position =
      list.emplace(before && before != &end ? before->position : list.end());
  position->position = position;
  return &*position;
}

void Region::erase(Node *node) {
  assert(node->isUnused() && "a use would outlive its value");
  list.erase(node->position);
}

void Region::eraseUnused() {
  std::vector<Node *> snapshot = nodes();
  for (Node *node : llvm::reverse(snapshot))
    if (node->isUnused())
      erase(node);
}

} // namespace plait
