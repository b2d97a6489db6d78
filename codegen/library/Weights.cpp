#include "codegen/library/Weights.h"

#include "codegen/Program.h"
#include "codegen/runtime/Runtime.h"

#include <elf.h>

namespace plait {

template <typename T>
static void writeRaw(llvm::raw_ostream &os, const T &value) {
  os.write(reinterpret_cast<const char *>(&value), sizeof value);
}

std::vector<int64_t> WeightPool::add(ArrayRef<Tensor> weights) {
  std::vector<int64_t> result;
  for (const Tensor &weight : weights) {
    StringRef contents(static_cast<const char *>(weight.data()),
                       weight.bytes());
    auto [entry, isNew] = offsets.try_emplace(contents, bytes);
    if (isNew)
      bytes += llvm::alignTo(weight.bytes(), PlaitAlignment);
    result.push_back(entry->second);
  }
  return result;
}

void WeightPool::write(const Architecture &architecture,
                       llvm::raw_ostream &os) const {
  std::string names(1, '\0');
  auto addName = [&](StringRef name) -> uint32_t {
    return std::exchange(names, names + name.str() + '\0').size();
  };

  enum Section : uint8_t { None, Data, Symbols, Names, Count };
  const Elf64_Sym symbols[] = {{},
                               {addName(weightDataSymbol),
                                ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                                STV_HIDDEN, Data, 0, bytes}};
  Elf64_Shdr sections[Count] = {};
  uint64_t dataStart = sizeof(Elf64_Ehdr) + sizeof sections;
  // The linker puts a large section where it parts no code from its data.
  uint64_t largeSection = architecture.elfMachine == EM_X86_64 ? 0x10000000 : 0;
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
                          .e_machine = architecture.elfMachine,
                          .e_version = EV_CURRENT,
                          .e_shoff = sizeof(Elf64_Ehdr),
                          .e_ehsize = sizeof(Elf64_Ehdr),
                          .e_shentsize = sizeof(Elf64_Shdr),
                          .e_shnum = Count,
                          .e_shstrndx = Names});
  writeRaw(os, sections);
  for (StringRef weight : offsets.keys()) {
    os << weight;
    os.write_zeros(llvm::alignTo(weight.size(), PlaitAlignment) -
                   weight.size());
  }
  writeRaw(os, symbols);
  os << names;
}

} // namespace plait
