#pragma once

#include "ir/loop/Kernel.h"

namespace plait::schedule {

/// The most copies of a statement that nested unrolled loops may make.
constexpr int64_t maxCopies = 1 << 12;

/// Refuses annotations that lowering cannot honour. Any primitive can bring
/// one about, as when it moves a loop, so this follows each of them.
void checkAnnotations(const Kernel &kernel);

} // namespace plait::schedule
