#include "transforms/schedule/Tidy.h"

#include "ir/arith/Division.h"
#include "transforms/schedule/Tree.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

/// Whether `index` holds none of `vars` under a division, minimum or the like.
static bool isAffine(const Index &index, const VarSet &vars) {
  for (const Term &term : index.terms())
    for (const Atom &atom : term.factors)
      if (atom.kind() != Atom::Kind::Var && Index(atom).usesAny(vars))
        return false;
  return true;
}

/// Appends `guard`, with `x < min(a, b)` taken apart into `x < a` and `x < b`.
static void appendConjuncts(const Index &guard, std::vector<Index> &guards) {
  for (const Term &term : guard.terms()) {
    const Atom &atom = term.factors.front();
    auto kind = term.coefficient > 0 ? Atom::Kind::Min : Atom::Kind::Max;
    if (term.factors.size() > 1 || atom.kind() != kind || isBalancedStep(atom))
      continue;
    for (const Index &operand : {atom.lhs(), atom.rhs()})
      appendConjuncts(guard - Index(term) + operand * term.coefficient, guards);
    return;
  }
  if (!llvm::is_contained(guards, guard))
    guards.push_back(guard);
}

namespace {

class Tidier {
public:
  explicit Tidier(const Kernel &old) : base(factsOf(old)) {
    walk(old.body, [&](const Stmt &stmt) {
      if (const Block *block = stmt.as<Block>())
        oldBlocks[block->name] = block;
    });
    for (const auto *parameters : {&old.inputs, &old.outputs})
      for (const Buffer &parameter : *parameters)
        buffers.push_back(parameter.name);
  }

  Body tidy(const Body &body);

private:
  std::optional<Stmt> tidy(const Stmt &stmt);
  Block tidyBlock(Block block) const;
  void pruneGuards(Block &block, const Block &old, const Facts &facts) const;
  void simplifyInside(Block &block) const;

  Facts base;
  llvm::StringMap<const Block *> oldBlocks;
  /// What is in scope.
  Path loops;
  std::vector<StringRef> buffers;
};

} // namespace

Body Tidier::tidy(const Body &body) {
  size_t outerBuffers = buffers.size();
  Body result;
  for (const Stmt &stmt : body)
    if (std::optional<Stmt> kept = tidy(stmt))
      result.push_back(*kept);
  buffers.resize(outerBuffers);
  return result;
}

std::optional<Stmt> Tidier::tidy(const Stmt &stmt) {
  if (const Block *block = stmt.as<Block>())
    return stmt.with(tidyBlock(*block));
  if (const Alloc *alloc = stmt.as<Alloc>())
    buffers.push_back(alloc->buffer.name);
  if (const Prefetch *hint = stmt.as<Prefetch>()) {
    if (!llvm::is_contained(buffers, hint->address.buffer))
      return std::nullopt;
    Prefetch simpler = *hint;
    Facts facts = factsWithin(loops, base);
    for (Index &index : simpler.address.indices)
      index = facts.simplify(index);
    return stmt.with(simpler);
  }
  const For *loop = stmt.as<For>();
  if (!loop)
    return mapBodies(stmt, [&](const Body &inner) { return tidy(inner); });

  loops.push_back(loop);
  Body body = tidy(loop->body);
  loops.pop_back();
  if (llvm::all_of(body, [](const Stmt &inner) {
        return inner.as<Alloc>() || inner.as<Prefetch>();
      }))
    return std::nullopt;
  return stmt.with(For{loop->var, loop->extent, loop->kind, std::move(body)});
}

Block Tidier::tidyBlock(Block block) const {
  static const Block none;
  const Block *found = oldBlocks.lookup(block.name);
  const Block &old = found ? *found : none;
  if (block.axes != old.axes || block.guards != old.guards) {
    Facts facts = factsWithin(loops, base);
    VarSet vars = varsOf(loops);
    for (Axis &axis : block.axes)
      if (!isAffine(axis.binding, vars))
        axis.binding = facts.simplify(axis.binding);
    std::vector<Index> guards;
    for (const Index &guard : block.guards)
      appendConjuncts(isAffine(guard, vars) ? guard : facts.simplify(guard),
                      guards);
    block.guards = std::move(guards);
    pruneGuards(block, old, facts);
  }
  if (block.values != old.values || block.targets != old.targets)
    simplifyInside(block);
  return block;
}

/// Drops each new guard that the loops and the other guards imply. A guard that
/// divides does not stand in for another, as covers are found from the bounds
/// of dividends. Nor does one of a reduce loop, as initialization ignores it.
void Tidier::pruneGuards(Block &block, const Block &old,
                         const Facts &facts) const {
  VarSet vars = varsOf(loops), reduceLoops;
  for (const Axis &axis : block.axes)
    if (axis.isReduce())
      axis.binding.collectVars(reduceLoops);
  std::erase_if(reduceLoops, [&](auto &var) { return !vars.contains(var); });

  for (size_t i = block.guards.size(); i-- > 0;) {
    Index guard = block.guards[i];
    if (llvm::is_contained(old.guards, guard))
      continue;
    Facts others = facts;
    for (const Index &other : block.guards)
      if (other != guard && isAffine(other, vars) &&
          other.usesAny(reduceLoops) == guard.usesAny(reduceLoops))
        others.assume(other);
    if (others.proves(guard))
      block.guards.erase(block.guards.begin() + i);
  }
}

void Tidier::simplifyInside(Block &block) const {
  VarSet axes;
  for (const Axis &axis : block.axes)
    axes.insert(axis.name);
  // An extent that names a hidden loop would be misread as naming the axis.
  Facts facts = base;
  for (const For *loop : loops)
    if (!axes.contains(loop->var) && !loop->extent.usesAny(axes))
      facts.addLoop(loop->var, loop->extent);
  for (const Axis &axis : block.axes)
    if (!axis.extent.usesAny(axes))
      facts.addLoop(axis.name, axis.extent);

  for (Access &target : block.targets)
    for (Index &index : target.indices)
      if (!isAffine(index, axes))
        index = facts.simplify(index);
  for (Expr &value : block.values)
    value = facts.simplify(value);
}

Body tidy(const Body &body, const Kernel &old) {
  return Tidier(old).tidy(body);
}

} // namespace plait::schedule
