#pragma once

#include "codegen/Codegen.h"

namespace plait {

/// The positions of a function's parameters and results: first those that
/// callers see, and then the pairs that hold state.
struct PortOrder {
  std::vector<size_t> inputs, outputs;
};

/// Throws as `checkState` does.
PortOrder orderPorts(const Func &func, const StateFeeds &state);

} // namespace plait
