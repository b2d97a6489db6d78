#include "transforms/graph/KernelCache.h"

#include "ir/Structural.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

const Kernel &KernelCache::intern(const Kernel &kernel,
                                  std::vector<bool> constantInputs) {
  uint64_t hash = structuralHash(kernel);
  auto [first, last] = entries.equal_range(hash);
  auto found = std::find_if(first, last, [&](const auto &known) {
    return known.second.constantInputs == constantInputs &&
           structurallyEqual(*known.second.kernel, kernel);
  });
  if (found == last) {
    found = entries.emplace(
        hash, Entry{&module.addKernel(kernel), std::move(constantInputs)});
    found->second.kernel->location.nodes.clear();
  }
  Entry &entry = found->second;
  for (const Location::Node &source : kernel.location.nodes)
    if (entry.sources.insert(source.name).second)
      entry.kernel->location.nodes.push_back(source);
  return *entry.kernel;
}

Attributes sizeAttributes(const Kernel &callee, const Kernel &kernel,
                          const Substitution &symbols) {
  Attributes attributes;
  for (auto [name, size] : llvm::zip_equal(callee.sizes, kernel.sizes))
    attributes[name] = Index::var(size).substitute(symbols);
  return attributes;
}

} // namespace plait
