#include "transforms/schedule/Request.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

std::string listed(ArrayRef<std::string> names) {
  std::string text;
  for (const std::string &name : names)
    text += format("{0}'{1}'", text.empty() ? "" : ", ", name);
  return text.empty() ? "none" : text;
}

static Site findBlock(const Kernel &kernel, StringRef name) {
  std::vector<std::string> known;
  for (Site &site : sitesOf(kernel.body)) {
    if (site.block->name == name)
      return std::move(site);
    known.push_back(site.block->name);
  }
  refuse("there is no block '{0}'; the blocks are {1}", name, listed(known));
}

static Path findLoopAround(const Site &site, StringRef var) {
  if (std::optional<size_t> depth = site.depthOf(var))
    return Path(site.loops.begin(), site.loops.begin() + *depth + 1);
  std::vector<std::string> known;
  known.reserve(site.loops.size());
  for (const For *loop : site.loops)
    known.push_back(loop->var);
  refuse("no loop '{0}' encloses block '{1}'; its loops are {2}", var,
         site.block->name, listed(known));
}

static Path findLoop(const Kernel &kernel, StringRef var) {
  std::vector<Path> found;
  std::vector<std::string> known;
  walkWithLoops(kernel.body, [&](const Stmt &stmt, const Path &outer) {
    const For *loop = stmt.as<For>();
    if (loop && loop->var == var)
      found.emplace_back(outer).push_back(loop);
    else if (loop && !llvm::is_contained(known, loop->var))
      known.push_back(loop->var);
  });
  if (found.empty())
    refuse("there is no loop '{0}'; the loops are {1}", var, listed(known));
  if (found.size() == 1)
    return found.front();

  std::vector<std::string> qualified;
  for (const Site &site : sitesOf(kernel.body))
    if (site.depthOf(var))
      qualified.push_back(format("{0}.{1}", site.block->name, var));
  refuse("{0} loops are named '{1}'; name a block inside the one you mean: {2}",
         found.size(), var, listed(qualified));
}

std::string Request::name(size_t position) const {
  const Attribute &argument = step.arguments[position];
  if (const auto *text = std::get_if<std::string>(&argument))
    return *text;
  if (const auto *index = std::get_if<Index>(&argument))
    if (const std::string *var = index->asVar())
      return *var;
  refuse("argument {0} must be a name", position + 1);
}

Path Request::loop(size_t position) const {
  std::string text = name(position);
  auto [block, var] = StringRef(text).rsplit('.');
  return var.empty() ? findLoop(kernel, text)
                     : findLoopAround(findBlock(kernel, block), var);
}

Site Request::block(size_t position) const {
  Site site = findBlock(kernel, name(position));
  walk(kernel.body, [&](const Stmt &stmt) {
    if (!isSequential(stmt))
      return;
    walk({stmt}, [&](const Stmt &inner) {
      if (inner.as<Block>() == site.block)
        refuse("whether or where block '{0}' stores depends on data or on a "
               "condition; only its loops can be scheduled",
               site.block->name);
    });
  });
  return site;
}

const Buffer &Request::buffer(size_t position) const {
  if (const Buffer *found = kernel.findBuffer(name(position)))
    return *found;
  std::vector<std::string> known;
  for (const auto *parameters : {&kernel.inputs, &kernel.outputs})
    for (const Buffer &parameter : *parameters)
      known.push_back(parameter.name);
  walk(kernel.body, [&](const Stmt &stmt) {
    if (const Alloc *alloc = stmt.as<Alloc>())
      known.push_back(alloc->buffer.name);
  });
  refuse("there is no buffer '{0}'; the buffers are {1}", name(position),
         listed(known));
}

void Request::requireKnown(const Index &index, const VarSet &variables) const {
  if (index.dependsOnData())
    refuse("{0} depends on data; use constants and symbols", index);
  std::vector<std::string> known = kernel.symbols();
  llvm::append_range(known, variables);
  for (const std::string &var : index.vars())
    if (!llvm::is_contained(known, var))
      refuse("'{0}' is not defined here; the variables are {1}", var,
             listed(known));
}

Index Request::index(size_t position, const VarSet &variables) const {
  const auto *index = std::get_if<Index>(&step.arguments[position]);
  if (!index)
    refuse("argument {0} must be an integer", position + 1);
  requireKnown(*index, variables);
  return *index;
}

const std::vector<Index> &Request::list(size_t position) const {
  if (const auto *items =
          std::get_if<std::vector<Index>>(&step.arguments[position]))
    return *items;
  refuse("argument {0} must be a list of indices, such as [i, j]",
         position + 1);
}

std::vector<Index> Request::indices(size_t position,
                                    const VarSet &variables) const {
  for (const Index &index : list(position))
    requireKnown(index, variables);
  return list(position);
}

std::vector<std::string> Request::names(size_t position) const {
  std::vector<std::string> result;
  for (const Index &index : list(position)) {
    const std::string *var = index.asVar();
    if (!var || llvm::is_contained(result, *var))
      refuse("argument {0} must list distinct names, such as [i, j]",
             position + 1);
    result.push_back(*var);
  }
  return result;
}

std::string Request::nextResult(StringRef hint) {
  if (made.size() >= step.results.size()) {
    NameSet taken = kernel.names();
    for (const std::string &name : made)
      taken.reserve(name);
    return made.emplace_back(taken.fresh(toIdentifier(hint)));
  }
  const std::string &name = step.results[made.size()];
  if (!isIdentifier(name) || llvm::is_contained(made, name))
    refuse("'{0}' cannot name a result; use distinct identifiers", name);
  return made.emplace_back(name);
}

std::string Request::nameLoop(StringRef hint, const VarSet &otherLoops) {
  std::string name = nextResult(hint);
  if (otherLoops.contains(name) || namesInScope(kernel, {}).contains(name))
    refuse("'{0}' already names a parameter or a loop of this nest; choose "
           "another name",
           name);
  return name;
}

std::string Request::nameBlock(StringRef hint) {
  std::string name = nextResult(hint);
  for (const Site &site : sitesOf(kernel.body))
    if (site.block->name == name)
      refuse("'{0}' already names a block; choose another name", name);
  return name;
}

std::vector<std::string> Request::results() const {
  if (!step.results.empty() && step.results.size() != made.size())
    refuse("it has {0} result{1}, not {2}; name all of them or none",
           made.size(), made.size() == 1 ? "" : "s", step.results.size());
  return made;
}

} // namespace plait::schedule
