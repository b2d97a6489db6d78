#include "codegen/Program.h"
#include "codegen/runtime/Runtime.h"
#include "ir/support/Output.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <atomic>
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <mutex>

LLD_HAS_DRIVER(elf)

namespace plait {
namespace {

namespace fs = llvm::sys::fs;

template <typename T>
void writeRaw(llvm::raw_ostream &os, const T &value) {
  os.write(reinterpret_cast<const char *>(&value), sizeof value);
}

/// Streams an object file in which `weightDataSymbol` names the weights, and
/// gives the offset of each. LLVM's own writer would copy them several times.
std::vector<int64_t> writeWeights(llvm::raw_ostream &os,
                                  ArrayRef<Tensor> weights) {
  std::vector<int64_t> offsets;
  uint64_t bytes = 0;
  for (const Tensor &weight : weights) {
    offsets.push_back(bytes);
    bytes += llvm::alignTo(weight.bytes(), PlaitAlignment);
  }
  std::string names(1, '\0');
  auto addName = [&](StringRef name) -> uint32_t {
    return std::exchange(names, names + name.str() + '\0').size();
  };

  enum Section : uint8_t { None, Data, Symbols, Names, Count };
  constexpr uint64_t largeSection = 0x10000000;
  const Elf64_Sym symbols[] = {{},
                               {addName(weightDataSymbol),
                                ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                                STV_HIDDEN, Data, 0, bytes}};
  Elf64_Shdr sections[Count] = {};
  uint64_t dataStart = sizeof(Elf64_Ehdr) + sizeof sections;
  // The linker puts a large section where it parts no code from its data.
  sections[Data] = {.sh_name = addName(".lrodata"),
                    .sh_type = SHT_PROGBITS,
                    .sh_flags = SHF_ALLOC | largeSection,
                    .sh_offset = dataStart,
                    .sh_size = bytes,
                    .sh_addralign = PlaitAlignment};
  sections[Symbols] = {.sh_name = addName(".symtab"),
                       .sh_type = SHT_SYMTAB,
                       .sh_offset = dataStart + bytes,
                       .sh_size = sizeof symbols,
                       .sh_link = Names,
                       .sh_info = 1,
                       .sh_entsize = sizeof(Elf64_Sym)};
  sections[Names] = {.sh_name = addName(".strtab"),
                     .sh_type = SHT_STRTAB,
                     .sh_offset = dataStart + bytes + sizeof symbols,
                     .sh_size = names.size()};
  writeRaw(os, Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3,
                                      ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                          .e_type = ET_REL,
                          .e_machine = EM_X86_64,
                          .e_version = EV_CURRENT,
                          .e_shoff = sizeof(Elf64_Ehdr),
                          .e_ehsize = sizeof(Elf64_Ehdr),
                          .e_shentsize = sizeof(Elf64_Shdr),
                          .e_shnum = Count,
                          .e_shstrndx = Names});
  writeRaw(os, sections);
  for (const Tensor &weight : weights) {
    os.write(static_cast<const char *>(weight.data()), weight.bytes());
    os.write_zeros(llvm::alignTo(weight.bytes(), PlaitAlignment) -
                   weight.bytes());
  }
  writeRaw(os, symbols);
  os << names;
  return offsets;
}

/// A part of the C library that this process runs on. Linking against it needs
/// no development files.
class SystemLibrary {
public:
  explicit SystemLibrary(const char *name)
      : handle(dlopen(name, RTLD_LAZY), dlclose) {
    if (!handle)
      fail({}, "cannot find {0}: {1}", name, dlerror());
  }

  std::string path() const {
    link_map *map = nullptr;
    dlinfo(handle.get(), RTLD_DI_LINKMAP, static_cast<void *>(&map));
    return map->l_name;
  }
  bool defines(const std::string &symbol) const {
    return dlsym(handle.get(), symbol.c_str());
  }

private:
  std::unique_ptr<void, int (*)(void *)> handle;
};

std::unique_ptr<llvm::MemoryBuffer> mapFile(StringRef path) {
  auto contents = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                              /*RequiresNullTerminator=*/false);
  if (!contents)
    fail({}, "cannot read '{0}': {1}", path, contents.getError().message());
  return std::move(*contents);
}

void link(ArrayRef<std::string> inputs, const std::string &output) {
  // Several models in one process each bind to their own descriptor.
  std::vector<const char *> arguments = {"ld.lld",
                                         "--shared",
                                         "-Bsymbolic",
                                         "--no-undefined",
                                         "--as-needed",
                                         "-znow",
                                         "--eh-frame-hdr",
                                         "-znoexecstack",
                                         "--threads=1",
                                         "--no-mmap-output-file",
                                         "-o",
                                         output.c_str()};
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
}

void writeLibrary(const Program &program, StringRef prefix,
                  llvm::raw_ostream &os) {
  llvm::SmallString<128> folder;
  if (std::error_code error = fs::createUniqueDirectory("plait", folder))
    fail({}, "cannot make a temporary folder: {0}", error.message());
  llvm::scope_exit cleanUp(
      [&] { std::ignore = fs::remove_directories(folder); });
  std::vector<std::string> inputs;
  auto addInput = [&](function_ref<void(llvm::raw_ostream &)> write) {
    inputs.push_back(format("{0}/{1}.o", folder, inputs.size()));
    writeFile(inputs.back(), write);
  };
  for (const std::string &object : program.objects)
    addInput([&](llvm::raw_ostream &file) { file << object; });
  std::vector<int64_t> offsets;
  addInput([&](llvm::raw_ostream &file) {
    offsets = writeWeights(file, program.weights);
  });
  addInput([&](llvm::raw_ostream &file) {
    file << compileExports(program.target, prefix, offsets);
  });
  for (const char *name : {LIBC_SO, LIBM_SO})
    inputs.push_back(SystemLibrary(name).path());
  std::string output = format("{0}/library.so", folder);
  link(inputs, output);
  os << mapFile(output)->getBuffer();
}

/// The loader runs a library's code, and crashes on a truncated file, so a file
/// has to pass this check first.
bool definesDescriptor(llvm::MemoryBufferRef contents) {
  if (!contents.getBuffer().starts_with(ELFMAG))
    return false;
  auto object = llvm::expectedToOptional(
      llvm::object::ELF64LEObjectFile::create(contents));
  return object &&
         llvm::any_of(object->getDynamicSymbolIterators(), [](auto symbol) {
           return llvm::expectedToOptional(symbol.getName()) ==
                  StringRef(descriptorSymbol);
         });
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

void saveLibrary(const Program &program, StringRef path, StringRef prefix) {
  std::string name =
      prefix.empty() ? toIdentifier(llvm::sys::path::stem(path)) : prefix.str();
  if (!isIdentifier(name))
    fail({}, "the prefix {0} is not a C identifier", quoted(name));
  if (SystemLibrary(LIBC_SO).defines(name + "_create"))
    fail({}, "the C library has a function {0}_create; give another prefix",
         name);
  llvm::SmallString<128> header(path);
  llvm::sys::path::replace_extension(header, "h");
  if (header == path)
    fail({}, "cannot write a library to '{0}', where its header goes", path);
  writeFile(path, [&](llvm::raw_ostream &library) {
    writeLibrary(program, name, library);
    writeFile(header,
              [&](llvm::raw_ostream &os) { os << headerFor(program, name); });
  });
}

std::shared_ptr<const void> loadLibrary(StringRef path) {
  fs::file_status status;
  if (std::error_code error = fs::status(path, status))
    fail({}, "cannot read '{0}': {1}", path, error.message());
  if (!fs::is_regular_file(status))
    fail({}, "cannot read '{0}': it is not a regular file", path);
  if (!definesDescriptor(*mapFile(path)))
    fail({}, "'{0}' is not a library that plait compiled, or is damaged", path);

  void *handle = dlopen(freshSpelling(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    fail({}, "cannot load '{0}': {1}", path, dlerror());
  std::shared_ptr<void> library(handle, dlclose);
  const void *model = dlsym(handle, descriptorSymbol);
  if (!model)
    fail({}, "cannot load '{0}': {1}", path, dlerror());
  return {library, model};
}

} // namespace plait
