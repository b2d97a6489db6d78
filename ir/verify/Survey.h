#pragma once

#include "ir/loop/Site.h"

#include <deque>

namespace plait::verifier {

/// How the names begin that stand for data in the extents of loops.
constexpr StringRef unknownPrefix = "data#";

/// The iterations of some loops at which all guards and conditions hold.
struct Domain {
  std::vector<Range> loops;
  std::vector<Index> guards;
  std::vector<std::pair<Expr, bool>> conditions;

  Facts addTo(Facts facts) const;
  Domain substitute(const Substitution &values) const;
};

/// A statement in its place. Unlike a `Site`, it need not be a block.
struct Place : Site {
  /// The position in program order.
  size_t order = 0;
  /// Where it runs. What a loop's extent takes from data is an unknown here.
  Domain domain;
  /// One guard for each enclosing `if` and `while`, over an unknown that says
  /// which way that went.
  std::vector<Index> branches;
  /// How many loops enclose the innermost `if` or `while`.
  size_t branchDepth = 0;

  /// The depth of the outermost loop that feeds a reduce axis.
  std::optional<size_t> reductionDepth() const;
  VarSet reduceLoops() const;
  /// `block 'name'`, or what else the statement is.
  std::string title() const;
};

/// A read or a write, in terms of the loops.
struct Use {
  const Place *place = nullptr;
  Access access;
  /// For a block's write, the same access in terms of the axes.
  const Access *target = nullptr;
  /// Where it happens. A reduction writes once per spatial point, even if its
  /// reduce loops are empty, so those are left out.
  Domain domain;
  /// What holds there.
  Facts facts;
  /// How many loops around a write start it afresh: those around the buffer's
  /// `alloc`, or around a branch that holds the write.
  size_t instanceDepth = 0;
  /// In a block, the access and its conditions in terms of the axes.
  std::optional<Read> source;

  /// The loops of `domain` that are outside the place's loop at `depth`, and
  /// the others.
  std::vector<Range> loopsOutside(size_t depth) const;
  std::vector<Range> loopsFrom(size_t depth) const;
};

/// A buffer and all its uses, in program order.
struct Storage {
  enum class Kind : uint8_t { Input, Output, Local };

  const Buffer *buffer = nullptr;
  Kind kind = Kind::Local;
  /// How many loops enclose the `alloc`.
  size_t depth = 0;
  std::vector<Use> reads, writes;

  const std::string &name() const { return buffer->name; }
};

/// A well-formed kernel, laid out for the rules to go through.
struct Survey {
  explicit Survey(const Kernel &kernel);

  /// What holds at `place` before it enters its loop at `depth`, which is
  /// inside every branch.
  Facts factsOutside(const Place &place, size_t depth) const;

  const Kernel &kernel;
  Facts base;
  std::deque<Place> places;
  std::vector<Storage> buffers;
};

/// The variables of `loops`.
VarSet varsOf(ArrayRef<Range> loops);

/// `'a', 'b'`.
std::string listed(ArrayRef<std::string> names);

/// Refuses with `rule: claim: example; advice`. An empty example is reported
/// as a failure to prove the opposite.
[[noreturn]] void refuse(const Location &location, StringRef rule,
                         StringRef claim, StringRef example, StringRef advice);

} // namespace plait::verifier
