#pragma once

#include "ir/graph/Graph.h"
#include "ir/loop/Kernel.h"

namespace plait {

/// A kernel in its caller's symbols, and the values of its parameters.
struct BoundKernel {
  Kernel kernel;
  std::vector<Value *> operands, results;
};

/// One kernel with the blocks of all `parts`, in order. `results` are the
/// values that become outputs; all others that the parts compute become
/// allocations. Constants of one element become literals. Each part must be a
/// block list.
BoundKernel concatenateKernels(ArrayRef<BoundKernel> parts,
                               ArrayRef<Value *> results);

} // namespace plait
