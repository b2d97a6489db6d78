#pragma once

#include "ir/arith/Cover.h"
#include "ir/loop/Kernel.h"

namespace plait {

/// What holds throughout `kernel`: its requirements, and that its symbols and
/// the dimensions of its parameters are at least zero.
Facts factsOf(const Kernel &kernel);

/// A load, with the conditions of the `select`s that lead to it.
struct Read {
  Access access;
  DType dtype;
  std::vector<std::pair<Expr, bool>> conditions;

  /// `facts`, and what the conditions add.
  Facts under(Facts facts) const;
};

/// The loads of `values`, those inside indices too.
std::vector<Read> readsOf(ArrayRef<Expr> values);

/// A block in its place. It points into the kernel's body, and stays valid for
/// as long as a copy of that body lives.
struct Site {
  const Stmt *stmt = nullptr;
  const Block *block = nullptr;
  /// The enclosing loops, outermost first.
  std::vector<const For *> loops;

  /// The targets and loads of the block in terms of the loops.
  std::vector<Access> writes() const;
  std::vector<Read> reads() const;
  bool readsBuffer(StringRef buffer) const;
  bool writesBuffer(StringRef buffer) const;

  /// Whether the binding of a reduce axis uses the loop.
  bool isReduceLoop(StringRef var) const;
  /// The position in `loops` of the loop of that name.
  std::optional<size_t> depthOf(StringRef var) const;
  /// How many loops enclose both blocks.
  size_t sharedDepth(const Site &other) const;
  /// The loops from `depth` inward.
  std::vector<Range> rangesFrom(size_t depth) const;
  VarSet varsFrom(size_t depth) const;

  /// `base`, and the ranges of the outermost `depth` loops.
  Facts factsAt(size_t depth, Facts base) const;
  /// `base`, the ranges of all loops, and the guards.
  Facts factsInside(Facts base) const;
};

/// Every block, in program order.
std::vector<Site> sitesOf(const Body &body);

} // namespace plait
