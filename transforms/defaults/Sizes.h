#pragma once

#include "transforms/graph/Constness.h"

namespace plait::defaults {

/// Values of a kernel's symbols, at which costs are estimated.
class Scenario {
public:
  explicit Scenario(Substitution symbols = {}) : symbols(std::move(symbols)) {}

  /// At least 1.
  int64_t operator()(const Index &size) const;
  double elements(const Shape &shape) const;
  bool operator==(const Scenario &) const = default;

private:
  Substitution symbols;
};

/// A schedule must suit a small call and a large one alike.
struct Scenarios {
  /// The geometric mean of an estimate.
  double mean(function_ref<double(const Scenario &)> estimate) const;

  /// `brief` is `small` with a few tokens, for a model that reads tokens.
  Scenario brief, small, large;
  /// The size of the weights of the model, or of the loop around the kernel. It
  /// decides where they live.
  double weightBytes = 0;
  /// Whether each call may work out the size of its tasks.
  bool balancesTasks = true;
};

/// The scenarios of each kernel that a function calls. The first dimension of
/// a model's input is taken for a batch, which is often 1.
llvm::StringMap<Scenarios> scenariosOf(const Module &module,
                                       const Constness &constness);

} // namespace plait::defaults
