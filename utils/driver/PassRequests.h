#pragma once

#include "transforms/Pass.h"

namespace plait {

/// The passes that a user can ask for by name: the built-in ones, and then
/// those of plug-ins.
class PassRegistry {
public:
  PassRegistry() : known(allPasses()) {}

  /// Adds the passes of a library (Plugin.h), which stays loaded for good.
  void loadPlugin(StringRef path);
  ArrayRef<Pass> passes() const { return known; }
  const Pass *find(StringRef name) const;

private:
  std::vector<Pass> known;
};

/// A pass with its options, which answer the questions that it asks through
/// `PassContext::choose`.
struct PassRequest {
  Pass pass;
  std::map<std::string, int64_t, std::less<>> options;

  /// Reads `NAME` or `NAME=OPTION=N OPTION=N...`.
  static PassRequest parse(StringRef text, const PassRegistry &registry);

  /// An option holds wherever it is among the candidates. Throws if that is
  /// nowhere.
  void run(Module &module, PassContext context) const;
};

} // namespace plait
