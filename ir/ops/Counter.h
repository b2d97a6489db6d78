#pragma once

#include "ir/ops/Rule.h"

namespace plait {

/// An integer variable of a sequential algorithm. An index that is made from it
/// reads it anew wherever that index is used.
class Counter {
public:
  Counter(Rule &rule, StringRef name)
      : rule(rule), cell(rule.allocate(name, {DType::I64})) {}

  Index operator*() const { return toIndex(load(cell, {})); }
  void set(const Index &value) const {
    rule.store(cell, {}, Expr::index(value));
  }
  void add(const Index &step) const { set(**this + step); }
  /// Repeats `body`, and adds `step` after it, while this is below `end`.
  void runTo(const Index &end, const Index &step,
             function_ref<void()> body) const {
    rule.repeatWhile(isLess(**this, end), [&] {
      body();
      add(step);
    });
  }

private:
  Rule &rule;
  Buffer cell;
};

} // namespace plait
