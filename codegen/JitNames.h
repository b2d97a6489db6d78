#pragma once

#include <memory>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace plait {

/// Tells debuggers the names of the functions that `jit` links from now on. If
/// `PLAIT_PERF_MAP` is 1, it tells `perf` too, and `jit` is never destroyed.
void nameLinkedCode(const std::shared_ptr<llvm::orc::LLJIT> &jit);

} // namespace plait
