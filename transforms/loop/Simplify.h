#pragma once

#include "transforms/loop/Lowering.h"

namespace plait::lowering {

enum class Unrolling : uint8_t { Keep, Expand };

/// Simplifies a body without blocks under `facts`. Branches that are decided,
/// statements without effect and loops of extent 1 vanish.
Body simplify(const Body &body, const Facts &facts,
              Unrolling unrolling = Unrolling::Keep);

} // namespace plait::lowering
