#pragma once

#include "ir/support/Error.h"

namespace plait {

/// Whether `path` is `-`, a device or a pipe, which no file can replace.
bool isStream(StringRef path);

/// Gives the file `path` what `write` puts out. The file appears whole, or
/// stays as it was if `write` throws or the disk is full. A stream is written
/// directly, and `-` is the standard output.
void writeFile(StringRef path, function_ref<void(llvm::raw_ostream &)> write);

struct OutputFile {
  StringRef path;
  function_ref<void(llvm::raw_ostream &)> write;
};

/// The same for files that belong together. They appear in order, once all of
/// them are written.
void writeFiles(ArrayRef<OutputFile> files);

} // namespace plait
