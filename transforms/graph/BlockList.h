#pragma once

#include "ir/loop/Kernel.h"

namespace plait {

/// The block that `stmt` holds, if `nestInLoops` could have made `stmt` of it.
const Block *soleBlock(const Stmt &stmt);

/// Whether the body consists of allocations and such blocks, which is the form
/// of every operator's kernel.
bool isBlockList(const Kernel &kernel);

/// The targets of `block`, and then its loads.
std::vector<Access> accessesOf(const Block &block);

} // namespace plait
