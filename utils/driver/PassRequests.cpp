#include "utils/driver/PassRequests.h"

#include "utils/driver/Plugin.h"

#include "llvm/ADT/StringExtras.h"

#include <dlfcn.h>
#include <mutex>

namespace plait {

void PassRegistry::loadPlugin(StringRef path) {
  // The loader would look for a bare name among the system's libraries.
  std::string file = (path.contains('/') ? path : "./" + path).str();
  void *library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    fail({}, "cannot load the plug-in '{0}': {1}", path, dlerror());
  const auto *plugin = static_cast<Plugin *>(dlsym(library, "plaitPlugin"));
  if (!plugin)
    fail({}, "'{0}' is not a plug-in: it does not define plaitPlugin", path);
  for (const Pass &pass : plugin->passes) {
    if (find(pass.name))
      fail({}, "the plug-in '{0}' adds the pass '{1}', but that name is taken",
           path, pass.name);
    known.push_back(pass);
  }
}

const Pass *PassRegistry::find(StringRef name) const {
  auto found =
      llvm::find_if(known, [&](const Pass &pass) { return pass.name == name; });
  return found == known.end() ? nullptr : &*found;
}

PassRequest PassRequest::parse(StringRef text, const PassRegistry &registry) {
  auto [name, rest] = text.split('=');
  const Pass *pass = registry.find(name);
  if (!pass)
    fail(
        {}, "there is no pass '{0}'; the passes are {1}", name,
        llvm::join(llvm::map_range(registry.passes(), std::mem_fn(&Pass::name)),
                   ", "));
  PassRequest request{*pass};
  llvm::SmallVector<StringRef> options;
  llvm::SplitString(rest, options, " ,");
  for (StringRef option : options) {
    auto [key, value] = option.split('=');
    if (value.getAsInteger(10, request.options[key.str()]))
      fail({}, "expected an option of '{0}' as NAME=INTEGER, found '{1}'", name,
           option);
  }
  return request;
}

void PassRequest::run(Module &module, PassContext context) const {
  std::mutex mutex;
  std::map<std::string, std::set<int64_t>> offered;
  context.chooser = [&, others = context](StringRef site, StringRef name,
                                          ArrayRef<int64_t> candidates,
                                          int64_t preferred) {
    std::scoped_lock lock(mutex);
    std::set<int64_t> &all = offered[name.str()];
    all.insert(candidates.begin(), candidates.end());
    all.insert(preferred);
    auto option = options.find(name);
    if (option != options.end() && (option->second == preferred ||
                                    llvm::count(candidates, option->second)))
      return option->second;
    return others.choose(site, name, candidates, preferred);
  };
  pass.run(module, context);

  for (const auto &[name, value] : options) {
    auto all = offered.find(name);
    if (all == offered.end())
      fail({}, "'{0}' has no option '{1}' for this module; it has {2}",
           pass.name, name,
           offered.empty() ? "none"
                           : llvm::join(llvm::make_first_range(offered), ", "));
    if (!all->second.contains(value))
      fail({}, "the option '{0}' of '{1}' cannot be {2} here; it can be {3}",
           name, pass.name, value,
           llvm::make_range(all->second.begin(), all->second.end()));
  }
}

} // namespace plait
