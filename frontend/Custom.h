#pragma once

#include "frontend/NodeView.h"

namespace plait::frontend {

/// The names of the kernels and functions of `module`, each of which implements
/// the operator that has it as its qualified type.
VarSet customOperatorsOf(const Module &module);

/// Calls the kernel or function that implements `node`.
Vals callCustomOperator(const OnnxNode &node, Vals inputs, Builder &builder);

} // namespace plait::frontend
