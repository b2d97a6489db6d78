#pragma once

#include "codegen/Executable.h"
#include "utils/driver/Compiler.h"

namespace plait {

/// A folder of compiled models. Any number of processes may use it at once,
/// and those that load one model share its weights.
class Cache {
public:
  /// Makes the folder if need be. An empty one stands for `PLAIT_CACHE`, or
  /// else for `plait/models` in the user's cache. Throws if another user could
  /// write there, since what it holds is run.
  explicit Cache(StringRef folder);

  /// The model of `compiler`, which has not yet run a pass. It is compiled and
  /// stored unless a sound copy is there.
  std::shared_ptr<const Executable> get(Compiler &compiler) const;

private:
  void store(const Program &program, StringRef path) const;
  void evictAllBut(StringRef path) const;

  std::string folder;
  uint64_t maxBytes;
};

} // namespace plait
