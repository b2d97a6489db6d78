#pragma once

#include "ir/graph/Graph.h"

namespace plait {

/// What a simplification rule builds its replacement with. Each new node is
/// simplified at once, so a rule may leave the rest to the others.
class Rewriter {
public:
  virtual ~Rewriter() = default;

  virtual Value *op(StringRef op, std::vector<Value *> operands,
                    Attributes attributes = {}) = 0;
  virtual bool isConstant(const Value *value) const = 0;

  Value *reshape(Value *value, Shape shape) {
    return op("reshape", {value}, {{"shape", std::move(shape)}});
  }
};

/// Each family of rules returns a value that equals the result of the operator
/// `node`, or null if none of its rules applies.

/// Identities that change no bit of any result.
Value *applyIdentities(const Node &node, Rewriter &rewriter);

/// Moves constant scales, biases and zero padding into the convolution or
/// matrix product next to them.
Value *absorbIntoProduct(const Node &node, Rewriter &rewriter);

/// The node that computes `value` if it is an `op`, else null.
inline const Node *producedBy(const Value *value, StringRef op) {
  const Node *producer = value->producer();
  return producer && producer->is(op) ? producer : nullptr;
}

/// Whether `value` is a constant of the module whose elements all pass `test`.
inline bool allElements(const Value *value, function_ref<bool(Scalar)> test) {
  if (!value->constant)
    return false;
  for (int64_t i = 0, count = value->constant->elements(); i < count; ++i)
    if (!test(value->constant->at(i)))
      return false;
  return true;
}

} // namespace plait
