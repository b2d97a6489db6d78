#pragma once

#include "frontend/Import.h"
#include "frontend/Model.h"

namespace plait::frontend {

/// The names and types of the inputs that a caller gives: those with no
/// initializer that `options` does not bind. A dimension that nothing fixes is
/// a symbol. Throws if `options` does not fit the graph.
std::vector<std::pair<std::string, Type>>
resolveInputs(const OnnxGraph &graph, const ImportOptions &options);

} // namespace plait::frontend
