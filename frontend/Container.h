#pragma once

#include "frontend/NodeView.h"

// Sequences and optionals exist only while a model is imported. Their
// operations become operations on the tensors that make them up.

namespace plait::frontend {

/// Tensors of one rank, stacked and padded to the largest on each axis.
struct Stack {
  Val items;
  /// For each axis of an item on which they may differ, the size of each.
  Vals sizes;

  /// Of items that all have the shape of a row of `items`.
  static Stack uniform(Val items) { return {items, Vals(items.rank() - 1)}; }

  const Index &count() const { return items.dim(0); }
  Val at(NodeView &node, const Index &position) const;
  Stack slice(const Index &start, const Index &length) const;
  /// The sizes on `axis`, whether or not they differ.
  Val sizesOn(size_t axis) const;
  Stack followedBy(const Stack &other) const;
};

struct Sequence {
  DType dtype;
  /// The items are those of `head`, and then those of `tail`.
  std::optional<Stack> head;
  std::vector<Val> tail;
  /// Set while a loop's body is imported. Only appending keeps it, and all else
  /// makes it true.
  std::shared_ptr<bool> isRead;

  Index count() const;
  /// All items. Throws if there are none, or if their ranks differ.
  Stack stacked() const;
  Val asValue(NodeView &node) const;
};

struct Optional {
  /// A `bool[]`.
  Val isPresent;
  /// Absent if it is known to be. Else it may be arbitrary.
  std::optional<Val> content;

  Val asValue(NodeView &node) const;
};

struct Container {
  std::variant<Sequence, Optional> content;
};

/// These give null if `value` is something else.
const Sequence *asSequence(const Val &value);
const Optional *asOptional(const Val &value);
/// The sequence that `value` must be, which counts as read.
Sequence readSequence(const Val &value);

// A value enters and leaves a region as the tensors that make it up.

/// `value` in the most specific form that can also hold `other`, which may be
/// from another region. With itself, it is in a form that has parts.
Val generalize(NodeView &node, const Val &value, const Val &other);
/// Whether generalized values have corresponding parts.
bool haveOneForm(const Val &lhs, const Val &rhs);
std::vector<Value *> partsOf(const Val &value);
/// A value of the form of `model`, from the first of `parts`, which it drops.
Val assemble(NodeView &node, const Val &model, ArrayRef<Value *> &parts);

} // namespace plait::frontend
