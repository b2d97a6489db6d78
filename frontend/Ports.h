#pragma once

#include "frontend/NodeView.h"

// A sequence or an optional enters and leaves a model as several tensors, which
// ir/Ports.h names.

namespace plait::frontend {

/// The tensors that make up `inputs`.
std::vector<OnnxPort> tensorPortsOf(ArrayRef<OnnxPort> inputs);

/// The value of an input, given the tensor that has each name.
Val joinInput(NodeView &node, const OnnxPort &input,
              function_ref<Val(const std::string &name)> tensorNamed);

/// The tensors that make up an output, with their names.
std::vector<std::pair<std::string, Val>>
splitOutput(NodeView &node, const std::string &name, const Val &value);

} // namespace plait::frontend
