#pragma once

#include "ir/ops/Counter.h"

namespace plait {

/// Writes the statements of a list of keys and their positions, and of a stable
/// sort of it that never branches on a key. A NaN is the greatest key.
class Sorter {
public:
  Sorter(Rule &rule, DType dtype, const Index &capacity, bool descends);

  Index size() const { return *length + *nanCount; }
  Expr key(const Index &place) const;
  Expr position(const Index &place) const;
  /// Whether a key comes strictly before another.
  Expr precedes(const Expr &first, const Expr &second) const;

  void clear();
  /// A list that has been sorted must be cleared first.
  void append(const Expr &key, const Index &position);
  /// Puts the first `count` entries in order. The others are lost.
  void sort(const Index &count);

private:
  /// The same as `precedes`, for keys that are numbers.
  Expr leads(const Expr &first, const Expr &second) const;
  /// What `ofNumber` or `ofNan` gives for its own part of the sorted list.
  Expr entry(const Index &place, function_ref<Expr(const Index &)> ofNumber,
             function_ref<Expr(const Index &)> ofNan) const;
  void sortRuns();
  void mergeRuns(const Index &width, const Index &count);
  void copy(const Index &from, const Index &to);

  Rule &rule;
  bool descends;
  /// The buffers have two halves, and each pass moves the list to the other.
  Index half;
  Buffer keys, positions;
  Counter length, source;
  /// The positions of the NaNs, which are in order as they come.
  Buffer nans;
  Counter nanCount;
};

} // namespace plait
