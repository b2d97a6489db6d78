#pragma once

#include "ir/graph/Builder.h"

namespace plait::frontend {

/// A value with the builder that extends it, so that a converter reads as
/// arithmetic: `select(x < 0, x * slope, x)`. A number takes the element type
/// of the value that it meets.
class Val {
public:
  Val(Builder &builder, Value *value) : builder(&builder), held(value) {}

  Value *value() const { return held; }
  const Type &type() const { return held->type; }
  DType dtype() const { return held->type.dtype; }
  const Shape &shape() const { return held->type.shape; }
  size_t rank() const { return held->type.rank(); }
  const Index &dim(size_t axis) const { return held->type.shape[axis]; }

  /// The core operator `name` of this value and `others`.
  Val op(StringRef name, ArrayRef<Val> others = {},
         Attributes attributes = {}) const;
  /// Scalars of this value's element type.
  Val like(double number) const;
  Val likeSize(const Index &size) const;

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

  /// These keep the reduced axes as 1.
  Val reduce(StringRef reducer, ArrayRef<int64_t> axes) const;
  Val mean(ArrayRef<int64_t> axes) const;
  /// The quotient by a number of elements.
  Val divideBySize(const Index &size) const;

private:
  Builder *builder;
  Value *held;
};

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

inline Shape toShape(ArrayRef<int64_t> values) {
  return Shape(values.begin(), values.end());
}
/// The axes from `begin` to below `end`.
std::vector<int64_t> axisRange(size_t begin, size_t end);

} // namespace plait::frontend
