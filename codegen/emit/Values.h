#pragma once

#include "codegen/emit/Num.h"
#include "ir/arith/Facts.h"
#include "ir/loop/Stmt.h"

#include <unordered_map>

namespace plait {

/// Where the code that is being emitted takes effect. It needs no branch.
struct Predicate {
  /// A condition that all lanes share, and one for each lane. Null holds.
  llvm::Value *uniform = nullptr, *mask = nullptr;
  /// How many of the enclosing loops can change the conditions.
  size_t depth = 0;
  /// Whether the mask is known to hold in some lane.
  bool hasActiveLane = true;
  /// Equal for predicates that come from equal conditions.
  size_t hash = 0;
};

/// Emits indices, expressions and accesses at the builder's position, where its
/// public members say what the names mean. What varies with the lane of a
/// vectorized loop comes out as a vector, and all else as a scalar.
class ValueEmitter {
public:
  struct Variable {
    llvm::Value *value = nullptr;
    /// How many of the enclosing loops can change it.
    size_t depth = 0;
  };

  struct Memory {
    llvm::Value *base = nullptr;
    Type type;
    /// Accesses with different tags never overlap.
    llvm::MDNode *tag = nullptr;
    /// Whether it is on the stack and has only constant indices but for lanes.
    bool isTile = false;
  };

  explicit ValueEmitter(Unit &unit) : unit(unit), builder(unit.builder) {}

  Unit &unit;
  llvm::IRBuilder<> &builder;
  /// The `plait_context`.
  llvm::Value *context = nullptr;
  std::map<std::string, Variable> variables;
  std::map<std::string, llvm::Value *> parameters;
  std::map<std::string, Memory> buffers;
  /// The block before each enclosing loop of this function, outermost first.
  std::vector<llvm::BasicBlock *> preheaders;
  /// The variable and the extent of the enclosing vectorized loop, if any.
  std::string lane;
  unsigned lanes = 0;
  /// They hold in every lane, whatever the predicate says.
  Facts facts;
  Predicate predicate;

  // Indices.cpp

  Num index(const Index &value) { return sum(value, 64); }
  /// Whether some part of `value` exceeds the largest size that memory can
  /// have.
  Num overflows(const Index &value);
  /// Lays out slots that each hold the largest of their sizes in bytes. Gives
  /// each offset and then the total, which is huge if a size overflows.
  std::vector<llvm::Value *> layOut(ArrayRef<std::vector<Index>> slots);

  // Exprs.cpp

  /// Forgets the values of expressions, which a store may have changed.
  void beginStatement() { known.clear(); }
  Num expr(const Expr &value);
  /// Evaluates a condition into its uniform and its varying part.
  Predicate test(const Expr &condition);
  Predicate negate(const Predicate &condition);
  Predicate intersect(const Predicate &first, const Predicate &second);
  /// Adds to the facts what a branch on `condition` shows.
  void assume(const Expr &condition, bool truth);

  // Accesses.cpp

  void store(const Access &access, Num value);
  void prefetch(const Prefetch &request);

private:
  /// The elements that an access names.
  struct Place {
    const Access &access;
    const Memory &memory;
    llvm::Type *element;
    /// The position in the buffer, and the terms of it that vary with the lane.
    Index flat, varying;
    /// The value of `varying` in each lane, if that is constant.
    std::optional<llvm::SmallVector<int64_t, 16>> offsets;

    bool isGather() const { return !offsets; }
  };

  /// A value, and whether it is zero wherever the predicate fails.
  struct Guarded {
    Num value;
    bool isZeroed;
  };

  bool varies(const Index &value) const { return lanes && value.uses(lane); }
  /// The sum of the terms that vary.
  Index varyingPart(const Index &value) const;
  /// The value in each lane, if nothing else decides it.
  std::optional<llvm::SmallVector<int64_t, 16>>
  laneValues(const Index &value) const;
  size_t depthOf(const VarSet &vars) const;
  size_t depthOf(const Index &value) const;
  /// 32 if `value` varies and is known to fit in so many bits, else 64.
  unsigned bitsFor(const Index &value) const;
  /// The lowest bits of `value`.
  Num sum(const Index &value, unsigned bits);
  Num atom(const Atom &value, unsigned bits);
  Num division(const Atom &value, unsigned bits);
  /// An equivalent guard, which is uniform if the lanes never disagree.
  Index withoutIdleLanes(const Index &guard) const;
  /// A number with the sign of `value`, in as few bits as serve.
  Num signOf(const Index &value);

  Num compute(const Expr &value);
  Num operation(const Expr &value);
  std::optional<Num> fuse(const Expr &value);
  /// Emits `value` in an `i32`, if it casts `round(x)` plus a whole number to
  /// a byte.
  std::optional<Num> quantize(const Expr &value);
  Guarded select(const Expr &value, bool prefersZeros);
  Num branch(llvm::Value *condition, const Expr &ifTrue, const Expr &ifFalse);
  /// Whether guarding its loads makes `value` zero.
  bool canBeZeroed(const Expr &value) const;
  /// `prefersZeros` is for a value that can be zeroed.
  Guarded under(const Predicate &condition, const Expr &value,
                bool prefersZeros);
  /// One unsigned comparison, if `parts` bound a loaded index on both sides.
  std::optional<Num> testRange(ArrayRef<Expr> parts);
  bool isCheap(const Expr &value, int &budget) const;
  void raise(StringRef message);
  /// The conjunction of two conditions, either of which may be null.
  llvm::Value *both(llvm::Value *first, llvm::Value *second);
  /// Whether `condition` holds in some lane, or null if it is known to.
  llvm::Value *holdsAnywhere(const Predicate &condition);

  // Dots.cpp

  /// Emits `value` if it adds the definition of an intrinsic to something.
  std::optional<Num> addDot(const Expr &value);
  /// The `i32` that holds the bits of `parts`, the first one lowest.
  Expr wordOf(ArrayRef<Expr> parts);
  /// The same as one load, if they fill an aligned word of a buffer.
  std::optional<Expr> loadWord(ArrayRef<Expr> parts);

  Place locate(const Access &access) const;
  /// Whether quick bounds show that no lane can leave the buffer.
  bool isInBounds(const Place &place) const;
  llvm::Value *address(const Place &place, llvm::Value *pointer,
                       const Index &offset);
  llvm::Value *addressOrZeros(const Place &place, llvm::Value *condition);
  llvm::Value *addresses(const Place &place);
  /// With `prefersZeros` it is guarded even where it could not fault.
  Guarded load(const Access &access, bool prefersZeros);

  /// The expressions of this statement, and the order in which they came.
  struct Known {
    std::unordered_map<Expr, llvm::Value *> values;
    std::vector<Expr> order;

    void clear() { truncate(0); }
    void truncate(size_t size) {
      for (; order.size() > size; order.pop_back())
        values.erase(order.back());
    }
  } known;
  /// The constant offset that guarded loads with one hash share a pointer at.
  std::map<size_t, int64_t> anchors;
};

} // namespace plait
