#include "codegen/library/Linker.h"

#include "ir/support/Output.h"

#include "lld/Common/Driver.h"
#include "llvm/InterfaceStub/ELFObjHandler.h"
#include "llvm/InterfaceStub/IFSStub.h"
#include "llvm/ObjCopy/CommonConfig.h"
#include "llvm/ObjCopy/ELF/ELFConfig.h"
#include "llvm/ObjCopy/ELF/ELFObjcopy.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <mutex>
#include <set>

LLD_HAS_DRIVER(elf)

namespace plait {
namespace {

namespace fs = llvm::sys::fs;
using llvm::object::ELF64LEObjectFile;

template <typename T>
T checked(llvm::Expected<T> result) {
  checkLinking(result.takeError());
  return std::move(*result);
}

std::vector<std::string> undefinedSymbols(ArrayRef<std::string> objects) {
  std::set<std::string> names;
  for (const std::string &path : objects) {
    std::unique_ptr<llvm::MemoryBuffer> file = mapFile(path);
    ELF64LEObjectFile object = checked(ELF64LEObjectFile::create(*file));
    for (llvm::object::SymbolRef symbol : object.symbols())
      if (checked(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined)
        names.emplace(checked(symbol.getName()));
  }
  return {names.begin(), names.end()};
}

} // namespace

void checkLinking(llvm::Error error) {
  if (error)
    fail({}, "cannot link the library: {0}", llvm::toString(std::move(error)));
}

bool systemDefines(const char *library, const std::string &symbol) {
  std::unique_ptr<void, int (*)(void *)> handle(dlopen(library, RTLD_LAZY),
                                                dlclose);
  if (!handle)
    fail({}, "cannot find {0}: {1}", library, dlerror());
  return dlsym(handle.get(), symbol.c_str());
}

std::unique_ptr<llvm::MemoryBuffer> mapFile(StringRef path) {
  auto contents = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                              /*RequiresNullTerminator=*/false);
  if (!contents)
    fail({}, "cannot read '{0}': {1}", path, contents.getError().message());
  return std::move(*contents);
}

Linker::Linker(const Architecture &architecture) : architecture(architecture) {
  if (std::error_code error = fs::createUniqueDirectory("plait", folder))
    fail({}, "cannot make a temporary folder: {0}", error.message());
}

Linker::~Linker() { std::ignore = fs::remove_directories(folder); }

std::string Linker::freshPath() { return format("{0}/{1}", folder, files++); }

std::string Linker::add(function_ref<void(llvm::raw_ostream &)> write) {
  std::string path = freshPath();
  writeFile(path, write);
  return path;
}

std::string Linker::add(StringRef object) {
  return add([&](llvm::raw_ostream &os) { os << object; });
}

std::string Linker::link(std::vector<const char *> arguments,
                         ArrayRef<std::string> inputs) {
  std::string output = freshPath();
  // A mapped output would turn a full disk into a signal.
  arguments.insert(arguments.begin(),
                   {"ld.lld", "--threads=1", "--no-mmap-output-file",
                    "-znoexecstack", "-o", output.c_str()});
  for (const std::string &input : inputs)
    arguments.push_back(input.c_str());
  std::string complaints;
  llvm::raw_string_ostream errors(complaints);
  // The linker has global state.
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (lld::lldMain(arguments, errors, errors, {{lld::Gnu, lld::elf::link}})
          .retCode)
    fail({}, "cannot link the library: {0}", StringRef(complaints).trim());
  return output;
}

std::string Linker::merge(ArrayRef<std::string> objects,
                          const llvm::StringMap<StringRef> &renames) {
  std::unique_ptr<llvm::MemoryBuffer> file = mapFile(link({"-r"}, objects));
  ELF64LEObjectFile merged = checked(ELF64LEObjectFile::create(*file));
  llvm::objcopy::CommonConfig common;
  common.SymbolsToRename = renames;
  return add([&](llvm::raw_ostream &os) {
    checkLinking(llvm::objcopy::elf::executeObjcopyOnBinary(
        common, {.LocalizeHidden = true}, merged, os));
  });
}

/// Stands in for a part of glibc, with those of `symbols` that the host's has,
/// which it takes out. Every architecture has these functions under the same
/// names. The stub gives them no versions, so no release of glibc is too old.
std::string Linker::addStub(const char *library,
                            std::vector<std::string> &symbols) {
  llvm::ifs::IFSStub stub;
  stub.SoName = library;
  stub.Target = {.Arch = architecture.elfMachine,
                 .Endianness = llvm::ifs::IFSEndiannessType::Little,
                 .BitWidth = llvm::ifs::IFSBitWidthType::IFS64};
  llvm::erase_if(symbols, [&](const std::string &name) {
    if (!systemDefines(library, name))
      return false;
    stub.Symbols.emplace_back(name).Type = llvm::ifs::IFSSymbolType::Func;
    return true;
  });
  std::string path = freshPath();
  checkLinking(llvm::ifs::writeBinaryStub(path, stub));
  return path;
}

std::string Linker::linkShared(ArrayRef<std::string> objects) {
  std::vector<std::string> inputs = objects, needed = undefinedSymbols(objects);
  for (const char *library : {LIBC_SO, LIBM_SO})
    inputs.push_back(addStub(library, needed));
  // Several models in one process each bind to their own descriptor.
  return link({"--shared", "-Bsymbolic", "--no-undefined", "--as-needed",
               "-znow", "--eh-frame-hdr"},
              inputs);
}

} // namespace plait
