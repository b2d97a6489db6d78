#pragma once

#include "ir/Type.h"

namespace plait {

/// One value of an element type. Construction converts as `cast` does, so a
/// scalar always holds a value that its type can represent.
class Scalar {
public:
  Scalar() = default;
  /// Rounds to a float type. To an integer type it truncates and saturates,
  /// with NaN becoming 0.
  static Scalar fromDouble(DType dtype, double value);
  /// Wraps to an integer type.
  static Scalar fromInt(DType dtype, int64_t value);
  /// The least and greatest values, which for floats are the infinities.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);
  static Scalar load(DType dtype, const void *address);

  DType dtype() const { return type; }
  double toDouble() const;
  /// For `U64` this is the bit pattern.
  int64_t toInt() const;
  Scalar cast(DType to) const;
  void store(void *address) const;

  /// Equality of representation: NaN equals NaN, and 0.0 differs from -0.0.
  bool operator==(const Scalar &) const = default;
  /// The shortest text that reads back the same: `3`, `0.5`, `-inf`, `true`.
  std::string str() const;

private:
  Scalar(DType type, int64_t bits) : type(type), bits(bits) {}

  DType type = DType::I64;
  /// An integer, or the bits of a double.
  int64_t bits = 0;
};

} // namespace plait
