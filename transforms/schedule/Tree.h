#pragma once

#include "ir/loop/Site.h"

#include "llvm/ADT/DenseMap.h"

namespace plait::schedule {

/// Nested loops, outermost first.
using Path = std::vector<const For *>;

/// Visits every statement, parents first, with the loops around it.
void walkWithLoops(const Body &body,
                   function_ref<void(const Stmt &, const Path &)> visit);

VarSet varsOf(ArrayRef<const For *> loops);
/// `base`, and the ranges of `loops`.
Facts factsWithin(ArrayRef<const For *> loops, Facts base);
/// The names that a new loop inside `loops` cannot take.
NameSet namesInScope(const Kernel &kernel, ArrayRef<const For *> loops);
bool startsWith(const Path &path, const Path &prefix);

/// Whether the order of `stmt` matters in ways that no block declares: it is a
/// plain store or control flow, or data decides where it runs or writes.
bool isSequential(const Stmt &stmt);

/// Where a buffer is declared. A parameter has no `alloc` and no loops.
struct Declaration {
  const Stmt *alloc = nullptr;
  Path loops;
};
Declaration declarationOf(const Kernel &kernel, StringRef buffer);

/// Changes to a body that are all made at once, so that pointers into the old
/// body stay valid while they are gathered.
class Edits {
public:
  /// A statement of the old body, by the address of what it holds.
  class Anchor {
  public:
    Anchor(const Stmt *stmt);
    Anchor(const For *loop) : address(loop) {}
    Anchor(const Block *block) : address(block) {}
    /// The statement that holds `site` and stands inside `depth` loops.
    Anchor(const Site &site, size_t depth);

  private:
    friend class Edits;
    const void *address;
  };

  /// The new statement keeps the location of the old one.
  Edits &replace(Anchor old, Stmt::Node node);
  Edits &erase(Anchor old);
  /// Inserts ahead of the allocations that stand directly before `next`, too.
  Edits &insertBefore(Anchor next, const Body &statements);
  Edits &insertAfter(Anchor previous, const Body &statements);

  Body applyTo(const Body &body) const;

private:
  struct Change {
    Body before, after;
    std::optional<Stmt::Node> replacement;
    bool isErased = false;
  };
  llvm::DenseMap<const void *, Change> changes;
};

/// Renames a buffer in the accesses and the allocations of `body`.
Body renameBuffer(const Body &body, StringRef from, StringRef to);

/// Adds `guard` to every block of `body`.
Body guardBlocks(const Body &body, const Index &guard);

/// Substitutes in the targets and values of `block`, where its axes are seen.
Block substituteInside(Block block, const Substitution &values);

/// Gives the axes that are among `vars` fresh names.
Block renameAxes(Block block, const VarSet &vars, const Kernel &kernel);

/// Renames axes so that, inside `block`, each of `loops` has that loop's value.
Block exposeLoops(Block block, VarSet loops, const Kernel &kernel);

/// Replaces the loads in the values of `block`.
Block mapLoads(Block block, function_ref<Expr(const Expr &)> replace);

} // namespace plait::schedule
