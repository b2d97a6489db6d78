#pragma once

#include "ir/Module.h"

#include "llvm/ADT/DenseSet.h"

namespace plait {

/// Which values are known at compile time: the module's constants, and what is
/// computed from them alone. `fold` turns the latter into constants, but only
/// once the work stands in scheduled kernels.
///
/// A huge tensor made from small ones does not count, since it is cheaper to
/// compute than to store.
class Constness {
public:
  /// Knows only the module's constants, until nodes are added.
  Constness() = default;
  explicit Constness(const Module &module);

  bool isConstant(const Value *value) const {
    return value->constant || computed.contains(value);
  }
  bool isConstant(const Node &node) const {
    std::vector<Value *> results = node.results();
    return !results.empty() && isConstant(results.front());
  }

  /// For each input of `kernel`, whether every call passes a constant. None is
  /// constant if nothing calls the kernel.
  std::vector<bool> constantInputs(const Kernel &kernel) const;

  /// Classifies a node that was added later, after those that it uses.
  void add(const Node &node);

private:
  llvm::DenseSet<const Value *> computed;
  llvm::StringMap<std::vector<bool>> inputsByCallee;
};

} // namespace plait
