#pragma once

#include "ir/loop/Kernel.h"

namespace plait::schedule {

/// Refuses annotations that lowering cannot honour. Any primitive can bring
/// one about, as when it moves a loop, so this follows each of them.
void checkAnnotations(const Kernel &kernel);

} // namespace plait::schedule
