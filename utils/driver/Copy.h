#pragma once

#include "ir/Module.h"

namespace plait {

/// An independent module that equals `source`. The two share the elements of
/// their constants.
std::unique_ptr<Module> copyModule(const Module &source);

} // namespace plait
