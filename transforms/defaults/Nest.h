#pragma once

#include "ir/scalar/Intrinsic.h"
#include "transforms/defaults/Editor.h"
#include "transforms/defaults/Sizes.h"

namespace plait::defaults {

struct Dim {
  std::string var;
  Index extent;
  bool isReduce = false;
  /// It chooses among formulas, so it is unrolled.
  bool isSelector = false;
  /// It is a selector here or in a producer, so no tile may cut it.
  bool isWhole = false;
  /// It is reduced, and slides along a spatial dimension.
  bool isWindow = false;
};

struct Operand {
  enum class Source : uint8_t { Constant, Parameter, Scratch };
  /// A term is read in each step of the reduction, an input once per result.
  enum class Role : uint8_t { Term, Input, Result };

  Access access;
  Type type;
  Source source;
  Role role;
  /// The buffer that stands in for it, once it is packed.
  std::string packed;

  bool uses(const Dim &dim) const;
  /// The one dimension whose index uses `dim`, if it moves there in steps of 1.
  std::optional<size_t> dimensionOf(const Dim &dim) const;
  /// How far apart the elements in neighbouring lanes are, if that is constant.
  std::optional<int64_t> stride(const Dim &dim, int64_t lanes) const;
};

/// What shares a register tile: a block without a reducer, and perhaps the
/// reduction whose results it finishes. Everything is in terms of `dims`, which
/// are the block's loops and then the reduce axes.
struct Nest {
  std::string block, reduction;
  std::vector<Dim> dims;
  /// The value of each axis of the reduction.
  std::vector<Index> axes;
  std::vector<Operand> operands;
  /// Vector instructions for one step of the reduction, and for one result.
  double stepCost = 0, finishCost = 0;
  /// The part of a step that expands weights, which all rows share, and how
  /// many values that gives.
  double expandCost = 0;
  int64_t expanded = 0;
  int64_t lanes = 1, accumulators = 1;
  /// What can take the last reduce dimension, or null.
  const Intrinsic *intrinsic = nullptr;
  /// The dimensions of the register tile.
  std::optional<size_t> vectorDim, rowDim;

  /// What questions call it, which no change of the epilogue affects.
  StringRef name() const { return reduction.empty() ? block : reduction; }
  bool reads(StringRef buffer) const;
  /// The buffers that the block writes.
  Names results() const;
  /// How many copies of its blocks the selectors make.
  int64_t selectorCopies() const;
  /// Whether a term is the same in all lanes, as in a matrix product.
  bool isContraction() const;
  /// Whether `dim` picks one of several products of run-time matrices, as the
  /// heads of an attention layer do.
  bool isBatch(size_t dim) const;
  bool hasBatch() const;
  /// The axis of the reduction that moves with `dim` in steps of 1.
  std::optional<size_t> axisOf(size_t dim) const;
};

/// A size for each dimension of a nest.
using Extents = std::vector<int64_t>;

Extents extentsOf(const Nest &nest, const Scenario &scenario);

/// The vector instructions that `values` take, each shared one counted once.
/// A choice that depends on no data is free, and costs its dearer side.
double costOf(ArrayRef<Expr> values);

/// The distinct loads of the block at `site`, in terms of its loops.
std::vector<Access> distinctReads(const Site &site, const Kernel &kernel);

/// A loop of `loops` that one of `indices` divides by a constant of at least
/// `least`, with the smallest such divisor.
std::optional<std::pair<std::string, int64_t>>
findDividedLoop(ArrayRef<Index> indices, const VarSet &loops, int64_t least);

/// The reduction that the block reads once at each of its points, if any.
std::optional<std::string> reductionFinishedBy(const Editor &editor,
                                               StringRef block);

/// `reduction` may be empty. The dimensions of the tile are left to choose.
Nest describeNest(const Editor &editor, StringRef block, StringRef reduction);

} // namespace plait::defaults
