#include "codegen/Program.h"
#include "codegen/library/Linker.h"
#include "codegen/runtime/Runtime.h"

#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"

#include <atomic>
#include <dlfcn.h>

namespace plait {
namespace {

namespace fs = llvm::sys::fs;

/// The loader runs a library's code, and crashes on a truncated file, so a file
/// has to pass this check first.
void checkLibrary(llvm::MemoryBufferRef contents, StringRef path) {
  std::optional<llvm::object::ELF64LEObjectFile> object;
  if (contents.getBuffer().starts_with(llvm::ELF::ElfMagic))
    if (auto parsed = llvm::expectedToOptional(
            llvm::object::ELF64LEObjectFile::create(contents)))
      object.emplace(std::move(*parsed));
  if (!object ||
      llvm::none_of(object->getDynamicSymbolIterators(), [](auto symbol) {
        return llvm::expectedToOptional(symbol.getName()) ==
               StringRef(librarySymbol);
      }))
    fail({}, "'{0}' is not a library that plait compiled, or is damaged", path);
  if (object->getArch() != llvm::Triple::x86_64)
    fail({}, "'{0}' is compiled for {1}, so it cannot run here", path,
         llvm::Triple::getArchTypeName(object->getArch()));
}

/// A spelling of `path` that no earlier call gave. The loader would answer one
/// that it has seen with the file that was there at the time.
std::string freshSpelling(StringRef path) {
  static std::atomic<uint64_t> calls;
  std::string spelling = path.starts_with("/") ? "/" : "./";
  for (uint64_t bits = ++calls; bits; bits >>= 1)
    spelling += bits & 1 ? "./" : ".//";
  return spelling + path.ltrim('/').str();
}

} // namespace

std::shared_ptr<const void> loadLibrary(StringRef path) {
  fs::file_status status;
  if (std::error_code error = fs::status(path, status))
    fail({}, "cannot read '{0}': {1}", path, error.message());
  if (!fs::is_regular_file(status))
    fail({}, "cannot read '{0}': it is not a regular file", path);
  checkLibrary(*mapFile(path), path);

  void *handle = dlopen(freshSpelling(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    fail({}, "cannot load '{0}': {1}", path, dlerror());
  std::shared_ptr<void> owner(handle, dlclose);
  const auto *library =
      static_cast<const plait_library *>(dlsym(handle, librarySymbol));
  if (!library)
    fail({}, "cannot load '{0}': {1}", path, dlerror());
  if (library->version != PlaitFormatVersion)
    unsupported({},
                "{0} has format version {1}, but this plait reads version {2}; "
                "compile the model again",
                quoted(path), library->version, int(PlaitFormatVersion));
  return {owner, library->pick(library)};
}

} // namespace plait
