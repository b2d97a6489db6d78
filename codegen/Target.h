#pragma once

#include "ir/Target.h"
#include "ir/support/Error.h"

namespace plait {

/// Whether code for `target` may use the feature that LLVM calls so.
bool hasFeature(const Target &target, StringRef feature);

/// The features of `target` as positions in `plait_features`.
uint64_t featureMask(const Target &target);

} // namespace plait
