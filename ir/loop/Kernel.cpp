#include "ir/loop/Kernel.h"

namespace plait {

static std::vector<std::string> symbolsBoundBy(ArrayRef<Buffer> inputs) {
  std::vector<std::string> names;
  for (const Buffer &input : inputs)
    for (const Index &dim : input.type.shape)
      if (const std::string *name = dim.asVar())
        if (!llvm::is_contained(names, *name))
          names.push_back(*name);
  return names;
}

std::vector<std::string> Kernel::symbols() const {
  std::vector<std::string> names = symbolsBoundBy(inputs);
  llvm::append_range(names, sizes);
  return names;
}

void Kernel::declareFreeSymbols() {
  VarSet candidates, used;
  for (const Buffer &parameter : llvm::concat<const Buffer>(inputs, outputs))
    for (const Index &dim : parameter.type.shape)
      dim.collectVars(used);
  for (const Requirement &requirement : requirements)
    requirement.condition.collectVars(used);
  walk(body, [&](const Stmt &stmt) {
    forEachExpr(stmt, [&](const Expr &expr) { expr.collectVars(candidates); });
  });
  // A name that only loops and axes give a meaning to is not free.
  for (const std::string &name : candidates)
    if (uses(body, name))
      used.insert(name);
  for (const std::string &name : symbolsBoundBy(inputs))
    used.erase(name);
  sizes.assign(used.begin(), used.end());
}

static const Buffer *findIn(ArrayRef<Buffer> buffers, StringRef name) {
  const Buffer *found = llvm::find_if(
      buffers, [&](const Buffer &buffer) { return buffer.name == name; });
  return found == buffers.end() ? nullptr : found;
}

const Buffer *Kernel::findBuffer(StringRef buffer) const {
  const Buffer *found = findIn(inputs, buffer);
  if (!found)
    found = findIn(outputs, buffer);
  if (!found)
    walk(body, [&](const Stmt &stmt) {
      const auto *alloc = stmt.as<Alloc>();
      if (!found && alloc && alloc->buffer.name == buffer)
        found = &alloc->buffer;
    });
  return found;
}

bool Kernel::isInput(StringRef buffer) const { return findIn(inputs, buffer); }

bool Kernel::isOutput(StringRef buffer) const {
  return findIn(outputs, buffer);
}

NameSet Kernel::names() const {
  NameSet taken;
  for (const std::string &symbol : symbols())
    taken.reserve(symbol);
  for (const ScalarParameter &scalar : scalars)
    taken.reserve(scalar.name);
  for (const Buffer &parameter : llvm::concat<const Buffer>(inputs, outputs))
    taken.reserve(parameter.name);
  walk(body, [&](const Stmt &stmt) {
    if (const auto *loop = stmt.as<For>()) {
      taken.reserve(loop->var);
    } else if (const auto *alloc = stmt.as<Alloc>()) {
      taken.reserve(alloc->buffer.name);
    } else if (const auto *block = stmt.as<Block>()) {
      taken.reserve(block->name);
      for (const Axis &axis : block->axes)
        taken.reserve(axis.name);
    }
  });
  return taken;
}

} // namespace plait
