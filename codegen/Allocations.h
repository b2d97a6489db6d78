#pragma once

#include "ir/loop/Kernel.h"

namespace plait {

/// Where the buffer of one `Alloc` lives.
struct Allocation {
  enum class Kind : uint8_t { Stack, SharedScratch, ThreadScratch };

  Kind kind;
  /// On the stack, rows are padded to whole vectors.
  Type type;
  /// For scratch. Buffers that are never live together share a slot.
  size_t slot = 0;
  /// Whether it is on the stack and has only constant indices but for lanes.
  bool isTile = false;
};

struct Allocations {
  /// One for each `Alloc`, in the order of the text.
  std::vector<Allocation> list;
  /// For each slot, the distinct sizes in bytes of its buffers.
  std::vector<std::vector<Index>> sharedSlots, threadSlots;
};

/// Throws if the loops of the kernel are not in the lowered form.
Allocations planAllocations(const Kernel &kernel);

} // namespace plait
