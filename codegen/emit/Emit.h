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

/// Defines the table of the weights that lie at `offsets` from
/// `weightDataSymbol`.
void emitWeightTable(Unit &unit, ArrayRef<int64_t> offsets);

/// Defines the C interface of a library whose `plait_model`s have the names
/// `models`. Only a shared one shows its `plait_library` too.
void emitExports(Unit &unit, StringRef prefix, ArrayRef<std::string> models,
                 bool isShared);

} // namespace plait
