#pragma once

#include "ir/support/Error.h"

#include "llvm/Support/MemoryBuffer.h"

namespace plait {

/// The bytes of a file, or of the standard input for `-`.
std::unique_ptr<llvm::MemoryBuffer> readInput(StringRef path);

/// Writes `parts` to a file, which appears whole or not at all, or to the
/// standard output for `-`.
void writeOutput(StringRef path, ArrayRef<StringRef> parts);

} // namespace plait
