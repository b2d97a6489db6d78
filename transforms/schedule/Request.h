#pragma once

#include "ir/Module.h"
#include "transforms/schedule/Tree.h"

namespace plait::schedule {

/// Refuses the step under way. The message says why it is illegal and, after a
/// semicolon, what would be legal. `Schedule::apply` adds what was asked.
template <typename... Args>
[[noreturn]] void refuse(const char *pattern, Args &&...args) {
  fail({}, pattern, std::forward<Args>(args)...);
}

/// A step as its primitive sees it. Each accessor resolves the argument at a
/// position, or refuses it.
class Request {
public:
  Request(const Kernel &kernel, const Step &step)
      : kernel(kernel), facts(factsOf(kernel)), step(step) {}

  size_t size() const { return step.arguments.size(); }
  std::string name(size_t position) const;
  /// The loop, last, and those around it.
  Path loop(size_t position) const;
  Site block(size_t position) const;
  const Buffer &buffer(size_t position) const;
  /// An expression over the kernel's symbols and `variables`.
  Index index(size_t position, const VarSet &variables = {}) const;
  std::vector<Index> indices(size_t position, const VarSet &variables) const;
  /// A list of distinct names.
  std::vector<std::string> names(size_t position) const;

  /// Each names the step's next result: as the step asks, or else after `hint`.
  std::string nameLoop(StringRef hint, const VarSet &otherLoops);
  std::string nameBlock(StringRef hint);
  /// The names given out. Refuses a step that lists more or fewer.
  std::vector<std::string> results() const;

  const Kernel &kernel;
  /// What holds throughout the kernel.
  const Facts facts;

private:
  const std::vector<Index> &list(size_t position) const;
  void requireKnown(const Index &index, const VarSet &variables) const;
  std::string nextResult(StringRef hint);

  const Step &step;
  std::vector<std::string> made;
};

/// `'a', 'b'`, or `none`.
std::string listed(ArrayRef<std::string> names);

} // namespace plait::schedule
