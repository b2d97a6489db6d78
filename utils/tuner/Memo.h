#pragma once

#include "codegen/Codegen.h"
#include "transforms/Pass.h"

#include "llvm/ADT/DenseSet.h"

#include <mutex>

namespace plait::tuner {

/// The object code and the packed weights of the last compile, so that the next
/// one pays only for what has changed.
class Memo {
public:
  /// Every compile starts from a copy of `source`, which outlives the memo.
  explicit Memo(const Module &source);

  /// Forgets what the compile before has not used.
  void startCompile();
  /// An `Evaluator` that leaves to `evaluate` only the results that are new.
  std::vector<Tensor> fold(Module &work, const Evaluator &evaluate);
  /// Serves as `CodegenOptions::objectFor`.
  std::string objectFor(StringRef identity,
                        function_ref<std::string()> compile);

private:
  template <typename T>
  struct Table {
    std::map<uint64_t, T> current, earlier;

    const T *find(uint64_t key) {
      current.insert(earlier.extract(key));
      auto found = current.find(key);
      return found == current.end() ? nullptr : &found->second;
    }
  };

  uint64_t keyOf(const Tensor &constant) const;

  /// The source's weights never change, so their addresses identify them.
  llvm::DenseSet<const void *> weights;
  Table<Tensor> tensors;
  std::mutex mutex;
  Table<std::string> objects;
};

} // namespace plait::tuner
