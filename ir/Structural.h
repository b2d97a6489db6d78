#pragma once

#include "ir/Module.h"

namespace plait {

/// Structural equality and hashing treat symbols, loops, axes, buffers and
/// values by position. Their names, a kernel's own name and all locations do
/// not count. A hash is the same in every process.
bool structurallyEqual(const Kernel &lhs, const Kernel &rhs);
bool structurallyEqual(const Module &lhs, const Module &rhs);
uint64_t structuralHash(const Kernel &kernel);

} // namespace plait
