#pragma once

#include "frontend/NarrowType.h"
#include "ir/graph/Builder.h"

namespace plait::frontend {

struct Container;

/// A value with the builder that extends it, so that a converter reads as
/// arithmetic: `select(x < 0, x * slope, x)`. A number takes the element type
/// of the value that it meets.
class Val {
public:
  Val(Builder &builder, Value *value) : builder(&builder), held(value) {}

  /// Set for a sequence or an optional, whose value only lends its name and its
  /// element type.
  const Container *container = nullptr;

  Value *value() const { return held; }
  const Type &type() const { return held->type; }
  DType dtype() const { return held->type.dtype; }
  const Shape &shape() const { return held->type.shape; }
  size_t rank() const { return held->type.rank(); }
  const Index &dim(size_t axis) const { return held->type.shape[axis]; }

  /// What the elements stand for. No result of an operation is narrow.
  ElementType element() const {
    return narrow ? ElementType(*narrow) : dtype();
  }
  /// The same bytes, as elements of `type` or, if that is null, as integers.
  Val holding(const NarrowType *type) const;

  /// The core operator `name` of this value and `others`.
  Val op(StringRef name, ArrayRef<Val> others = {},
         Attributes attributes = {}) const;
  /// Scalars of this value's element type.
  Val like(double number) const;
  Val likeSize(const Index &size) const;
  /// A list of numbers of this value's element type.
  Val likeList(ArrayRef<double> numbers) const;
  /// The `i64` positions along `axis`, which broadcast to this value.
  Val positions(size_t axis) const;

  /// These give the value itself where they would change nothing.
  Val cast(DType to) const;
  /// In the type that sums accumulate in: `f32` for the narrow floats.
  Val widen() const;
  Val reshape(Shape to) const;
  Val transpose(ArrayRef<int64_t> permutation) const;
  /// Broadcasts to a shape of the same rank or a higher one.
  Val expand(const Shape &to) const;
  Val slice(const Shape &starts, const Shape &steps, const Shape &to) const;
  Val sliceAxis(size_t axis, const Index &start, const Index &count) const;
  /// The elements at `position` of `axis`, without that axis.
  Val at(size_t axis, const Index &position) const;
  /// Cuts `axis` to `size`, or fills it up with zeros.
  Val fitAxis(size_t axis, const Index &size) const;
  Val insertAxis(size_t axis) const;
  Val moveAxis(size_t from, size_t to) const;
  Val reverse(size_t axis) const;
  Val padZeros(const Shape &before, const Shape &after) const;
  /// Repeats each axis as a whole, or each of its elements in place.
  Val repeat(const Shape &counts, bool eachElement) const;
  /// Appends dimensions of 1, so that the first axis lines up with `axis` of a
  /// tensor of rank `outerRank`.
  Val alignAt(size_t axis, size_t outerRank) const;
  /// Splits the dimensions into `parts`, and then merges each of `groups`,
  /// which are lists of parts, into one dimension.
  Val rearrange(const Shape &parts,
                ArrayRef<std::vector<int64_t>> groups) const;

  /// Looks up elements by positions that depend on data. `take` has a list of
  /// them and `gather` any tensor. `pick` has a tensor of this rank for each
  /// axis from `firstAxis` on, and they broadcast with the other axes.
  Val take(size_t axis, Val indices) const;
  Val gather(size_t axis, Val indices) const;
  Val pick(size_t firstAxis, ArrayRef<Val> tables) const;
  /// Stores or combines `updates` at the places that `pick` would read.
  Val scatter(size_t firstAxis, ArrayRef<Val> tables, Val updates,
              StringRef reducer = "none") const;

  /// These keep the reduced axes as 1.
  Val reduce(StringRef reducer, ArrayRef<int64_t> axes) const;
  Val mean(ArrayRef<int64_t> axes) const;
  /// The quotient by a number of elements.
  Val divideBySize(const Index &size) const;

private:
  Builder *builder;
  Value *held;
  const NarrowType *narrow = nullptr;
};

/// The inputs or outputs of a node. One that is left out is absent.
using Vals = std::vector<std::optional<Val>>;

Val concatenate(ArrayRef<Val> parts, size_t axis);
/// Joins values of one shape along a new axis.
Val stack(ArrayRef<Val> parts, size_t axis);

/// A value or a number, on either side of an operator.
struct Operand {
  Operand(Val value) : value(value) {}
  Operand(double number) : number(number) {}

  std::optional<Val> value;
  double number = 0;
};

/// An elementwise operator. One operand at least is a value.
Val apply(StringRef op, const Operand &lhs, const Operand &rhs);
Val select(Val condition, const Operand &ifTrue, const Operand &ifFalse);
inline Val clamp(Val x, const Operand &low, const Operand &high) {
  return apply("min", apply("max", x, low), high);
}
inline Val operator+(const Operand &lhs, const Operand &rhs) {
  return apply("add", lhs, rhs);
}
inline Val operator-(const Operand &lhs, const Operand &rhs) {
  return apply("sub", lhs, rhs);
}
inline Val operator*(const Operand &lhs, const Operand &rhs) {
  return apply("mul", lhs, rhs);
}
inline Val operator/(const Operand &lhs, const Operand &rhs) {
  return apply("div", lhs, rhs);
}
inline Val operator<(const Operand &lhs, const Operand &rhs) {
  return apply("lt", lhs, rhs);
}
inline Val operator>(const Operand &lhs, const Operand &rhs) {
  return apply("gt", lhs, rhs);
}
inline Val operator<=(const Operand &lhs, const Operand &rhs) {
  return apply("le", lhs, rhs);
}
inline Val operator>=(const Operand &lhs, const Operand &rhs) {
  return apply("ge", lhs, rhs);
}
inline Val equals(const Operand &lhs, const Operand &rhs) {
  return apply("eq", lhs, rhs);
}
inline Val operator&(Val lhs, Val rhs) { return lhs.op("and", rhs); }
inline Val operator|(Val lhs, Val rhs) { return lhs.op("or", rhs); }
inline Val operator-(Val value) { return value.op("neg"); }

/// Joins `next` to a running result by the operator `op`, or starts with it.
inline void accumulate(std::optional<Val> &result, StringRef op, Val next) {
  result = result ? result->op(op, next) : next;
}

inline Shape toShape(ArrayRef<int64_t> values) {
  return Shape(values.begin(), values.end());
}
/// The axes from `begin` to below `end`.
std::vector<int64_t> axisRange(size_t begin, size_t end);

} // namespace plait::frontend
