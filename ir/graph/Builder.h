#pragma once

#include "ir/ops/OpDef.h"

namespace plait {

/// Adds nodes to a region, checking them and inferring their types.
class Builder {
public:
  /// New nodes go before `before`, or at the end.
  Builder(Module &module, Region &region, Node *before = nullptr)
      : module(module), region(&region), before(before) {}

  /// What new nodes get as their location, and new values as their name.
  Location location;
  std::string name;

  /// The region that new nodes go into.
  Region &place() const { return *region; }
  /// Adds a blank node.
  Node *insert();
  /// Runs `build` with new nodes going to the end of `inner`.
  void inside(Region &inner, function_ref<void()> build);

  /// Adds exactly this node. Attributes that are left out get their fallbacks.
  Node *create(StringRef op, std::vector<Value *> operands,
               Attributes attributes = {});
  Node *call(StringRef callee, std::vector<Value *> operands,
             Attributes attributes = {});

  /// The first result of such a node, or what `foldNode` makes of it.
  Value *op(StringRef op, std::vector<Value *> operands,
            Attributes attributes = {});

  Value *constant(Tensor tensor);
  Value *scalar(DType dtype, double value);
  /// An `i64` tensor of `shape` that holds `values`, which may be symbolic.
  Value *indices(std::vector<Index> values, Shape shape);

  /// These return the operand itself where they would change nothing.
  Value *reshape(Value *value, Shape shape);
  Value *transpose(Value *value, ArrayRef<int64_t> permutation);
  Value *cast(Value *value, DType dtype);

  Module &module;

private:
  Region *region;
  Node *before;
};

/// The elements of a small integer tensor, if they are known as expressions of
/// symbols. This is how shape arithmetic vanishes at compile time.
std::optional<std::vector<Index>> contentsOf(const Value *value);

/// Values that equal the results of `node` without running it, if it is cheap
/// to evaluate on its constant or symbolic operands. Bulk work is left to the
/// `fold` pass.
std::optional<std::vector<Value *>> foldNode(const Node &node,
                                             Builder &builder);

} // namespace plait
