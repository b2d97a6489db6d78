#include "transforms/schedule/Tree.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

static void walkFrom(const Body &body, Path &loops,
                     function_ref<void(const Stmt &, const Path &)> visit) {
  for (const Stmt &stmt : body) {
    visit(stmt, loops);
    if (const For *loop = stmt.as<For>()) {
      loops.push_back(loop);
      walkFrom(loop->body, loops, visit);
      loops.pop_back();
    } else if (const If *branch = stmt.as<If>()) {
      walkFrom(branch->thenBody, loops, visit);
      walkFrom(branch->elseBody, loops, visit);
    } else if (const While *repeat = stmt.as<While>()) {
      walkFrom(repeat->body, loops, visit);
    }
  }
}

void walkWithLoops(const Body &body,
                   function_ref<void(const Stmt &, const Path &)> visit) {
  Path loops;
  walkFrom(body, loops, visit);
}

VarSet varsOf(ArrayRef<const For *> loops) {
  VarSet vars;
  for (const For *loop : loops)
    vars.insert(loop->var);
  return vars;
}

Facts factsWithin(ArrayRef<const For *> loops, Facts base) {
  for (const For *loop : loops)
    base.addLoop(loop->var, loop->extent);
  return base;
}

NameSet namesInScope(const Kernel &kernel, ArrayRef<const For *> loops) {
  NameSet names;
  for (const std::string &symbol : kernel.symbols())
    names.reserve(symbol);
  for (const ScalarParameter &scalar : kernel.scalars)
    names.reserve(scalar.name);
  for (const For *loop : loops)
    names.reserve(loop->var);
  return names;
}

bool startsWith(const Path &path, const Path &prefix) {
  return path.size() >= prefix.size() &&
         std::equal(prefix.begin(), prefix.end(), path.begin());
}

bool isSequential(const Stmt &stmt) {
  if (const For *loop = stmt.as<For>())
    return loop->extent.dependsOnData();
  if (const Block *block = stmt.as<Block>())
    return llvm::any_of(block->targets, std::mem_fn(&Access::dependsOnData)) ||
           llvm::any_of(block->guards, std::mem_fn(&Index::dependsOnData));
  return stmt.as<Store>() || stmt.as<If>() || stmt.as<While>();
}

Declaration declarationOf(const Kernel &kernel, StringRef buffer) {
  Declaration found;
  walkWithLoops(kernel.body, [&](const Stmt &stmt, const Path &loops) {
    const Alloc *alloc = stmt.as<Alloc>();
    if (alloc && alloc->buffer.name == buffer)
      found = {&stmt, loops};
  });
  return found;
}

Edits::Anchor::Anchor(const Stmt *stmt)
    : address(std::visit([](const auto &node) -> const void * { return &node; },
                         stmt->node())) {}

Edits::Anchor::Anchor(const Site &site, size_t depth)
    : Anchor(depth < site.loops.size() ? Anchor(site.loops[depth])
                                       : Anchor(site.block)) {}

Edits &Edits::replace(Anchor old, Stmt::Node node) {
  changes[old.address].replacement = std::move(node);
  return *this;
}

Edits &Edits::erase(Anchor old) {
  changes[old.address].isErased = true;
  return *this;
}

Edits &Edits::insertBefore(Anchor next, const Body &statements) {
  llvm::append_range(changes[next.address].before, statements);
  return *this;
}

Edits &Edits::insertAfter(Anchor previous, const Body &statements) {
  llvm::append_range(changes[previous.address].after, statements);
  return *this;
}

Body Edits::applyTo(const Body &body) const {
  static const Change unchanged;
  Body result;
  for (const Stmt &stmt : body) {
    auto found = changes.find(Anchor(&stmt).address);
    const Change &change = found == changes.end() ? unchanged : found->second;
    if (!change.before.empty()) {
      auto position = result.end();
      while (position != result.begin() && position[-1].as<Alloc>())
        --position;
      result.insert(position, change.before.begin(), change.before.end());
    }
    if (change.replacement)
      result.push_back(stmt.with(*change.replacement));
    else if (!change.isErased)
      result.push_back(
          mapBodies(stmt, [&](const Body &inner) { return applyTo(inner); }));
    llvm::append_range(result, change.after);
  }
  return result;
}

Body renameBuffer(const Body &body, StringRef from, StringRef to) {
  Body declared = rewrite(body, [&](const Stmt &stmt) -> Body {
    const Alloc *old = stmt.as<Alloc>();
    if (!old || old->buffer.name != from)
      return {stmt};
    return {stmt.with(Alloc{{to.str(), old->buffer.type}, old->isRolling})};
  });
  return mapAccesses(declared, [&](const Access &access) {
    return access.buffer == from ? Access{to.str(), access.indices} : access;
  });
}

Body guardBlocks(const Body &body, const Index &guard) {
  return rewrite(body, [&](const Stmt &stmt) -> Body {
    if (!stmt.as<Block>())
      return {stmt};
    Block block = *stmt.as<Block>();
    block.guards.push_back(guard);
    return {stmt.with(std::move(block))};
  });
}

Block substituteInside(Block block, const Substitution &values) {
  for (Access &target : block.targets)
    target = substitute(target, values);
  for (Expr &value : block.values)
    value = value.substitute(values);
  return block;
}

Block renameAxes(Block block, const VarSet &vars, const Kernel &kernel) {
  auto clashes = [&](const Axis &axis) { return vars.contains(axis.name); };
  if (llvm::none_of(block.axes, clashes))
    return block;
  NameSet taken = kernel.names();
  for (const std::string &var : vars)
    taken.reserve(var);
  for (const Axis &axis : block.axes)
    taken.reserve(axis.name);
  Substitution renamed;
  for (Axis &axis : llvm::make_filter_range(block.axes, clashes)) {
    std::string name = taken.fresh(axis.name);
    renamed[axis.name] = Index::var(name);
    axis.name = name;
  }
  return substituteInside(std::move(block), renamed);
}

Block exposeLoops(Block block, VarSet loops, const Kernel &kernel) {
  for (const Axis &axis : block.axes)
    if (axis.binding == Index::var(axis.name))
      loops.erase(axis.name);
  return renameAxes(std::move(block), loops, kernel);
}

Block mapLoads(Block block, function_ref<Expr(const Expr &)> replace) {
  for (Expr &value : block.values)
    value = value.rewrite(
        [&](const Expr &node) { return node.asLoad() ? replace(node) : node; });
  return block;
}

} // namespace plait::schedule
