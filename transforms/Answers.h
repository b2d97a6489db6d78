#pragma once

#include "ir/support/Error.h"

namespace plait {

/// An answer to `PassContext::choose` says what it chooses, and not where that
/// stands in a list, so it means the same in another kernel or release. One of
/// several parts gives each part three decimal digits: 6064 is 6 by 64.
constexpr int64_t answerBase = 1000;

/// Parts that are too large or too many overlap, which at worst makes two
/// candidates one.
inline int64_t answerOf(ArrayRef<int64_t> parts) {
  uint64_t answer = 0;
  for (int64_t part : parts)
    answer = answer * answerBase + part;
  return static_cast<int64_t>(answer & INT64_MAX);
}

} // namespace plait
