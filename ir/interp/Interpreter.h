#pragma once

#include "ir/Module.h"

namespace plait {

/// Runs a kernel of any stage, one element at a time. `attributes` holds its
/// sizes and scalars. An access out of bounds or a failed requirement throws.
std::vector<Tensor> interpret(const Kernel &kernel, ArrayRef<Tensor> inputs,
                              const Attributes &attributes = {});

/// Runs a function of `module`.
std::vector<Tensor> interpret(const Module &module, const Func &func,
                              ArrayRef<Tensor> inputs);

} // namespace plait
