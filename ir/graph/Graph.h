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
  /// The region that defines it. Null for a constant.
  Region *region() const;
  /// One entry per use, in any region. A terminator is a user too.
  ArrayRef<Node *> users() const {
    return ArrayRef(uses).drop_front(droppedUses);
  }
  void replaceAllUsesWith(Value *other);

private:
  friend class Node;
  friend class Region;
  void dropUse(const Node *user);

  Node *definition = nullptr;
  Region *parameterOf = nullptr;
  std::vector<Node *> uses;
  /// How many entries at the front of `uses` are stale.
  ptrdiff_t droppedUses = 0;
};

/// An operator, a call of a kernel or function, a control node (Control.h), or
/// a region's terminator. Nodes are pure. `Builder` creates them with their
/// types inferred.
class Node {
public:
  Node() = default;
  Node(const Node &) = delete;
  Node &operator=(const Node &) = delete;
  ~Node();

  /// Null for a call and for a terminator.
  const OpDef *op = nullptr;
  std::string callee;
  Attributes attributes;
  Location location;
  /// The symbols to which a control node gives values. Its regions, and the
  /// nodes after it, may use them.
  std::vector<std::string> symbols;

  bool is(StringRef opName) const;
  bool isCall() const { return !callee.empty(); }
  bool isTerminator() const { return !op && callee.empty(); }
  /// Whether it is an `if`, a `loop`, a `bind` or a `draw`. These have no
  /// kernel, and may have no result.
  bool isControl() const;

  ArrayRef<Value *> operands() const { return inputs; }
  Value *operand(size_t position) const { return inputs[position]; }
  void setOperand(size_t position, Value *value);
  void setOperands(std::vector<Value *> values);

  std::vector<Value *> results() const;
  Value *result(size_t position = 0) const { return outputs[position].get(); }
  Value *addResult(std::string name, Type type);
  void eraseResult(size_t position);
  /// Whether no result is used and it binds no symbol.
  bool isUnused() const;

  /// The region that it stands in.
  Region *parent() const { return owner; }
  std::vector<Region *> regions() const;
  Region &region(size_t position = 0) const { return *bodies[position]; }
  Region &addRegion();
  /// The operands, and then the outer values that its regions use.
  std::vector<Value *> usedValues() const;
  /// Adds the symbols in its attributes and types, and in those of its regions.
  void collectSymbols(VarSet &used) const;

  template <typename T>
  const T &attribute(StringRef name) const {
    return std::get<T>(attributes.find(name)->second);
  }

private:
  friend class Region;
  bool hasUsedResult() const;

  std::vector<Value *> inputs;
  std::vector<std::unique_ptr<Value>> outputs;
  std::vector<std::unique_ptr<Region>> bodies;
  Region *owner = nullptr;
  std::list<Node>::iterator position;
};

/// Whether its result is its operand under another shape.
bool isView(const Node &node);

/// Nodes in an order of execution, from parameters to a terminator whose
/// operands are the results. They may use the values of enclosing regions.
class Region {
public:
  Region() { end.owner = this; }
  Region(const Region &) = delete;
  Region &operator=(const Region &) = delete;
  ~Region();

  std::vector<Value *> parameters() const;
  Value *addParameter(std::string name, Type type);
  void eraseParameter(size_t position);

  /// The node that holds it. Null for the body of a function.
  Node *parent() const { return holder; }
  /// Whether `other` is this region or lies inside it. Null lies nowhere.
  bool encloses(const Region *other) const;

  /// A snapshot without the terminator, so nodes may be added meanwhile.
  std::vector<Node *> nodes() const;
  /// The same, with the nodes of each inner region after the node that holds
  /// it.
  std::vector<Node *> nestedNodes() const;
  /// This region, and then those inside it.
  std::vector<Region *> nestedRegions();
  /// Adds a blank node before `before`, or at the end.
  Node *insert(Node *before = nullptr);
  /// Moves a node from any region to that place.
  void move(Node *node, Node *before = nullptr);
  /// Removes a node whose results are unused.
  void erase(Node *node);
  /// Removes every node that no result depends on, in inner regions too.
  void eraseUnused();

  Node &terminator() { return end; }
  const Node &terminator() const { return end; }
  ArrayRef<Value *> results() const { return end.operands(); }

private:
  friend class Node;
  /// `needed` holds the symbols that later nodes use, or is null if no node
  /// binds any.
  void eraseUnused(VarSet *needed);
  void noteChange();

  Node *holder = nullptr;
  /// Most passes change nothing, and need no sweep after them.
  bool mayHoldUnused = false;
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
