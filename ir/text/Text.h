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

/// Changes whenever a text of an earlier plait would be refused or misread.
inline constexpr int64_t textVersion = 1;
/// The line that states it, which starts each file that plait writes.
std::string versionLine();

/// Writes `X.plait`, and its large constants to `X.weights` beside it. Both
/// files appear, or neither.
void saveModule(const Module &module, StringRef path);

} // namespace plait
