#pragma once

#include "ir/Module.h"

#include "llvm/ADT/StringSet.h"

#include <unordered_map>

namespace plait {

/// Adds kernels to a module so that equal ones exist once.
class KernelCache {
public:
  explicit KernelCache(Module &module) : module(module) {}

  /// The module's kernel that equals `kernel` but for names, and has its source
  /// nodes too. Kernels whose `constantInputs` differ stay apart, since their
  /// schedules will.
  const Kernel &intern(const Kernel &kernel, std::vector<bool> constantInputs);

private:
  struct Entry {
    Kernel *kernel;
    std::vector<bool> constantInputs;
    llvm::StringSet<> sources;
  };

  Module &module;
  std::unordered_multimap<uint64_t, Entry> entries;
};

/// The attributes that give the sizes of `callee`, which is interned for
/// `kernel`. Each is that of `kernel`, with `symbols` substituted.
Attributes sizeAttributes(const Kernel &callee, const Kernel &kernel,
                          const Substitution &symbols = {});

} // namespace plait
