#pragma once

#include "ir/Module.h"

namespace plait {

/// Parses a module, without verifying its kernels. Weight files are looked up
/// in `folder`. Throws an `Error` with the position of the first fault.
std::unique_ptr<Module> parseModule(std::shared_ptr<const SourceFile> source,
                                    StringRef folder = ".");

/// Prints with large constants elided, which does not parse back.
void print(const Module &module, llvm::raw_ostream &os);
void print(const Kernel &kernel, llvm::raw_ostream &os);
void print(const Script &script, llvm::raw_ostream &os);

/// Writes `X.plait`, and its large constants to `X.weights` beside it. Each
/// file appears whole or not at all.
void saveModule(const Module &module, StringRef path);

} // namespace plait
