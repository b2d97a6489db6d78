#pragma once

#include "utils/driver/Load.h"

namespace plait {

/// Prints a model's inputs, outputs, operators and cost. If it cannot be
/// imported, this prints what its file declares and then throws the reason.
void inspect(const std::shared_ptr<const SourceFile> &source,
             const LoadOptions &options, llvm::raw_ostream &os);

/// Prints the entry function for Graphviz, with a box for each call or
/// operator but the views.
void printDot(const Module &module, llvm::raw_ostream &os);

} // namespace plait
