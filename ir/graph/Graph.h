#pragma once

#include "ir/Tensor.h"
#include "ir/graph/Attribute.h"

#include <list>

namespace plait {

class Node;
class Region;
struct OpDef;

/// An SSA value: a parameter, a result of a node, or a constant of the module.
class Value {
public:
  Value(std::string name, Type type)
      : name(std::move(name)), type(std::move(type)) {}
  Value(const Value &) = delete;
  Value &operator=(const Value &) = delete;

  /// Exact for a function's parameters. For other values it is a hint, which
  /// the printer makes unique.
  std::string name;
  Type type;
  std::optional<Tensor> constant;
  /// Set by `plan-memory`: results with the same slot share their storage.
  std::optional<int64_t> slot;

  /// Null for a parameter or a constant.
  Node *producer() const { return definition; }
  /// One entry per use. A region's terminator is a user too.
  ArrayRef<Node *> users() const { return uses; }
  void replaceAllUsesWith(Value *other);

private:
  friend class Node;
  Node *definition = nullptr;
  std::vector<Node *> uses;
};

/// An operator, a call of a kernel or function, or a region's terminator.
/// Nodes are pure. `Builder` creates them with their types inferred.
class Node {
public:
  Node() = default;
  Node(const Node &) = delete;
  Node &operator=(const Node &) = delete;
  ~Node() { setOperands({}); }

  /// Null for a call and for a terminator.
  const OpDef *op = nullptr;
  std::string callee;
  Attributes attributes;
  Location location;

  bool is(StringRef opName) const;
  bool isCall() const { return !callee.empty(); }
  bool isTerminator() const { return !op && callee.empty(); }

  ArrayRef<Value *> operands() const { return inputs; }
  Value *operand(size_t position) const { return inputs[position]; }
  void setOperand(size_t position, Value *value);
  void setOperands(std::vector<Value *> values);

  std::vector<Value *> results() const;
  Value *result(size_t position = 0) const { return outputs[position].get(); }
  Value *addResult(std::string name, Type type);
  bool isUnused() const;

  template <typename T>
  const T &attribute(StringRef name) const {
    return std::get<T>(attributes.find(name)->second);
  }

private:
  friend class Region;
  std::vector<Value *> inputs;
  std::vector<std::unique_ptr<Value>> outputs;
  std::list<Node>::iterator position;
};

/// Nodes in an order of execution, from parameters to a terminator whose
/// operands are the results.
class Region {
public:
  Region() = default;
  Region(const Region &) = delete;
  Region &operator=(const Region &) = delete;
  ~Region();

  std::vector<Value *> parameters() const;
  Value *addParameter(std::string name, Type type);

  /// A snapshot without the terminator, so nodes may be added meanwhile.
  std::vector<Node *> nodes() const;
  /// Adds a blank node before `before`, or at the end.
  Node *insert(Node *before = nullptr);
  /// Removes a node whose results are unused.
  void erase(Node *node);
  /// Removes every node that no result depends on.
  void eraseUnused();

  Node &terminator() { return end; }
  ArrayRef<Value *> results() const { return end.operands(); }

private:
  std::vector<std::unique_ptr<Value>> arguments;
  std::list<Node> list;
  Node end;
};

/// A function of the dataflow level. A dimension of a parameter that is a bare
/// name binds that symbol.
struct Func {
  std::string name;
  Region body;
  /// What callers call the results.
  std::vector<std::string> resultNames;
  Location location;
};

} // namespace plait
