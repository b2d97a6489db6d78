#pragma once

#include "ir/loop/Kernel.h"

// The words on which the parser and the printer agree.

namespace plait {

/// What stands before `for`. A serial loop has no word.
inline constexpr std::pair<LoopKind, StringRef> loopKindWords[] = {
    {LoopKind::Parallel, "parallel"},
    {LoopKind::Vectorized, "vectorized"},
    {LoopKind::Unrolled, "unrolled"}};

/// What stands before `kernel`. An unscheduled kernel has no word.
inline constexpr std::pair<Kernel::Stage, StringRef> stageWords[] = {
    {Kernel::Stage::Scheduled, "scheduled"},
    {Kernel::Stage::Lowered, "lowered"}};

} // namespace plait
