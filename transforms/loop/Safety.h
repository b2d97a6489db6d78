#pragma once

#include "transforms/loop/Lowering.h"

/// What the verifier leaves for the running program to make safe.
namespace plait::lowering {

/// Fills with zeros each buffer that a plain store writes, unless its first use
/// is proved to write all of it.
Body fillWithZeros(const Kernel &kernel);

/// Makes each access whose indices depend on data fail when they are out of
/// range. The kernel must have no blocks.
Body checkAccesses(const Kernel &kernel);

} // namespace plait::lowering
