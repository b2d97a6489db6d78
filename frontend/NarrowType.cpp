#include "frontend/NarrowType.h"

#include <cmath>

namespace plait::frontend {

int NarrowType::greatest() const {
  int magnitudes = 1 << (bits - 1);
  switch (kind) {
  case Kind::Unsigned:
    return 2 * magnitudes - 1;
  case Kind::PowerOfTwo:
    return 2 * magnitudes - 2;
  case Kind::Ieee:
    return magnitudes - 1 - (1 << mantissaBits);
  case Kind::OnesAreNan:
    return magnitudes - 2;
  default:
    return magnitudes - 1;
  }
}

double NarrowType::valueOf(int pattern) const {
  int signBit = 1 << (bits - 1);
  pattern &= 2 * signBit - 1;
  if (isInteger())
    return pattern > greatest() ? pattern - 2 * signBit : pattern;
  if (kind == Kind::PowerOfTwo)
    return pattern > greatest() ? NAN : std::ldexp(1.0, pattern - bias);
  if (kind == Kind::MinusZeroIsNan && pattern == signBit)
    return NAN;
  if (pattern & signBit)
    return -valueOf(pattern - signBit);
  if (pattern > greatest())
    return kind == Kind::Ieee && pattern == greatest() + 1 ? INFINITY : NAN;
  int exponent = std::max(pattern >> mantissaBits, 1);
  return std::ldexp(pattern - ((exponent - 1) << mantissaBits),
                    exponent - bias - mantissaBits);
}

std::optional<ElementType> findElementType(int64_t code) {
  using enum NarrowType::Kind;
  static constexpr NarrowType narrowTypes[] = {
      {17, "float8e4m3fn", OnesAreNan, 8, 3, 7},
      {18, "float8e4m3fnuz", MinusZeroIsNan, 8, 3, 8},
      {19, "float8e5m2", Ieee, 8, 2, 15},
      {20, "float8e5m2fnuz", MinusZeroIsNan, 8, 2, 16},
      {21, "uint4", Unsigned, 4},
      {22, "int4", Signed, 4},
      {23, "float4e2m1", Finite, 4, 1, 1},
      {24, "float8e8m0", PowerOfTwo, 8, 0, 127},
      {25, "uint2", Unsigned, 2},
      {26, "int2", Signed, 2},
  };
  for (const NarrowType &narrow : narrowTypes)
    if (narrow.code == code)
      return narrow;
  return dtypeWithCode(code);
}

} // namespace plait::frontend
