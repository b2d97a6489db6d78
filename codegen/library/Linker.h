#pragma once

#include "codegen/Target.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace plait {

/// Links object files in this process, with no toolchain and no files of the
/// target's system. Files go by their paths, and last as long as the linker.
class Linker {
public:
  explicit Linker(const Architecture &architecture);
  Linker(const Linker &) = delete;
  Linker &operator=(const Linker &) = delete;
  ~Linker();

  std::string add(function_ref<void(llvm::raw_ostream &)> write);
  std::string add(StringRef object);

  /// One object whose hidden symbols are local, so that they clash with none
  /// of another. Each key of `renames` takes its value as its name.
  std::string merge(ArrayRef<std::string> objects,
                    const llvm::StringMap<StringRef> &renames = {});

  /// A shared library that takes from glibc what `objects` leave undefined.
  std::string linkShared(ArrayRef<std::string> objects);

private:
  std::string freshPath();
  std::string link(std::vector<const char *> arguments,
                   ArrayRef<std::string> inputs);
  std::string addStub(const char *library, std::vector<std::string> &symbols);

  const Architecture &architecture;
  llvm::SmallString<128> folder;
  size_t files = 0;
};

/// Whether a part of this process's C library, such as `LIBC_SO`, defines it.
bool systemDefines(const char *library, const std::string &symbol);

std::unique_ptr<llvm::MemoryBuffer> mapFile(StringRef path);

/// Throws for a failure of one of LLVM's tools for object files.
void checkLinking(llvm::Error error);

} // namespace plait
