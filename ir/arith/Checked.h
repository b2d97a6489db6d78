#pragma once

#include "ir/support/Error.h"

/// Integer arithmetic as indices define it.
namespace plait::checked {

[[noreturn]] inline void overflow() {
  fail({}, "a size or index overflows 64 bits");
}

inline int64_t add(int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  if (__builtin_add_overflow(lhs, rhs, &result))
    overflow();
  return result;
}

inline int64_t mul(int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  if (__builtin_mul_overflow(lhs, rhs, &result))
    overflow();
  return result;
}

inline int64_t floorDiv(int64_t lhs, int64_t rhs) {
  if (rhs == 0 || rhs == -1)
    return mul(lhs, rhs);
  return lhs / rhs - (lhs % rhs != 0 && (lhs < 0) != (rhs < 0));
}

inline int64_t floorMod(int64_t lhs, int64_t rhs) {
  if (rhs == 0 || rhs == -1)
    return 0;
  int64_t rest = lhs % rhs;
  return rest != 0 && (rest < 0) != (rhs < 0) ? rest + rhs : rest;
}

} // namespace plait::checked
