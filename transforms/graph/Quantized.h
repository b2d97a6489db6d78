#pragma once

#include "ir/graph/Builder.h"

#include "llvm/ADT/DenseMap.h"

namespace plait {

/// A value that equals `(integers - zero) * scale`. Both parameters broadcast
/// to the shape of the integers, and have rank 0 if they hold one element.
struct Quantized {
  /// `u8` or `i8`.
  Value *integers = nullptr;
  /// An `i32` within the range of the integers. Null stands for 0.
  Value *zero = nullptr;
  /// An `f32`. Null stands for 1.
  Value *scale = nullptr;

  bool isPerTensor() const;
  /// The zero point in the type of the integers.
  Value *fill(Builder &builder) const;
};

/// Follows 8-bit integers through the operators that dequantize them, and on
/// through data movement and pooling, which it repeats on the integers.
class QuantizedValues {
public:
  /// Takes the nodes in order. What it builds before `node` may stay unused.
  void add(const Node &node, Builder &builder);
  const Quantized *find(const Value *value) const;

  /// The integers that `node` yields, if it only undoes a dequantization.
  Value *integersOf(const Node &node) const;

private:
  std::optional<Quantized> moved(const Node &node, Quantized source,
                                 Builder &builder) const;

  llvm::DenseMap<const Value *, Quantized> known;
};

/// Whether `value` holds `u8` or `i8`.
bool isBytes(const Value *value);

struct Extremes {
  int64_t low = 0, high = 0;
};

/// Bounds that hold for the elements of an integer tensor, and for 0.
Extremes extremesOf(const Value *value);

/// The value of a constant with one element, if it is so far within the range
/// of `f32` that scaling by it keeps 8-bit integers apart and in order.
std::optional<double> stepOf(const Value *scale);

/// Whether the result holds only elements of the first operand.
bool onlyMovesElements(const Node &node);

} // namespace plait
