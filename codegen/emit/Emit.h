#pragma once

#include "codegen/Plan.h"

namespace llvm {
class Function;
} // namespace llvm

namespace plait {

class Unit;

/// Registers the back ends. Any thread may call it, any number of times.
void initializeLlvm();

/// Defines a kernel. Its arguments are the context, the inputs, the outputs,
/// the symbols and the scalars. It may leave a failure in the context.
void emitKernel(Unit &unit, const PlannedKernel &kernel);

/// Defines `plait_model::entry`.
llvm::Function *emitEntry(Unit &unit, const Plan &plan);

/// Defines the `plait_model`.
void emitDescriptor(Unit &unit, const Plan &plan, llvm::Function *entry);

/// Defines what `compileExports` describes.
void emitExports(Unit &unit, StringRef prefix, ArrayRef<int64_t> offsets);

} // namespace plait
