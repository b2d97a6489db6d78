#pragma once

#include "ir/Target.h"
#include "ir/support/Error.h"

namespace plait {

/// What code generation knows of an instruction set.
struct Architecture {
  StringRef triple;
  /// With this CPU, LLVM uses only the features that a target lists.
  StringRef baselineCpu;
  uint16_t elfMachine;
  /// The object file of the runtime. It is empty if this build lacks it.
  StringRef runtime;
};

const Architecture &architectureOf(const Target &target);

/// Whether code for `target` is of the architecture of this process.
bool isNative(const Target &target);

/// Whether code for `target` may use the feature that LLVM calls so.
bool hasFeature(const Target &target, StringRef feature);

/// The features of `target` as positions in `plait_features`.
uint64_t featureMask(const Target &target);

} // namespace plait
