#pragma once

#include "ir/ops/Rule.h"

namespace plait {

/// Writes the statements of a binary heap of keys and their positions. Entries
/// are in the order of their keys, and the lower position comes first at a tie.
/// A NaN is the greatest key.
class Heap {
public:
  struct Entry {
    Expr key, position;
  };
  struct Order {
    bool descends;
    /// Whether the root is the entry that comes first, or the one that comes
    /// last.
    bool hasFirstAtRoot;
  };

  Heap(Rule &rule, DType dtype, const Index &capacity, Order order);

  Entry at(const Index &place) const;
  void set(const Index &place, const Entry &entry);
  /// Makes a heap of the first `size` entries.
  void arrange(const Index &size);
  /// Puts `entry` into the part of a heap of `size` that `root` heads, in the
  /// place of that root.
  void sink(const Entry &entry, const Index &root, const Index &size);
  /// Whether a key comes before another, positions aside.
  Expr precedes(const Expr &first, const Expr &second) const;

private:
  Expr isAbove(const Entry &upper, const Entry &lower) const;

  Rule &rule;
  Order order;
  Buffer keys, positions, key, position, hole, child, parent;
};

} // namespace plait
