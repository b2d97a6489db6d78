#pragma once

#include "transforms/defaults/Nest.h"

namespace plait::defaults {

/// Decides what is stored and what is recomputed. It inlines the cheap blocks,
/// copies the operands that a contraction could not read in vectors, and gives
/// each reduction a block that finishes it. The nests that remain come
/// producers first, each with the dimensions of its register tile.
std::vector<Nest> formNests(Editor &editor, const Scenario &scenario);

/// The same for one block alone, which leaves the others as they are.
Nest formNest(Editor &editor, StringRef block, const Scenario &scenario);

} // namespace plait::defaults
