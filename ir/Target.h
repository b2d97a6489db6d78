#pragma once

#include <cstdint>
#include <string>

namespace plait {

/// What schedules and code generation know of a machine.
struct Target {
  std::string triple;
  std::string cpu;
  /// LLVM's feature list, such as `+avx2,+fma`.
  std::string features;

  int64_t vectorBytes = 0;
  int64_t vectorRegisters = 0;
  int64_t cacheLineBytes = 64;
  /// The data caches that one core has to itself.
  int64_t l1Bytes = 0;
  int64_t l2Bytes = 0;
  /// Whether a streaming prefetch reads memory faster than plain loads do.
  bool favorsStreaming = false;
  /// The thread count that work is split for. Code is right for any count.
  int64_t threads = 1;
};

} // namespace plait
