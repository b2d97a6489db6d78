#pragma once

#include "codegen/Codegen.h"
#include "utils/python/Arrays.h"

namespace plait::python {

/// An input or output as Python sees it: an array, a list of arrays for a
/// sequence, or `None` for an optional that is absent.
struct JoinedPort {
  /// Of its first tensor.
  Port port;
  bool isSequence = false, isOptional = false;

  /// Replaces its entry in `feeds`, if there is one, by its tensors.
  void split(nb::dict &feeds) const;
  /// The value of its tensors, which start at `next` and which `next` passes.
  nb::object join(nb::handle arrays, size_t &next) const;
};

std::vector<JoinedPort> joinPorts(ArrayRef<Port> tensors);

} // namespace plait::python
