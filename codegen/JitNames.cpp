// LLVM's plug-ins do not serve here. The one for GDB frees an object without
// withdrawing it, and every compile drops the code that folded its weights. The
// one for perf misses local functions, such as the body of a parallel loop.

#include "codegen/JitNames.h"

#include "llvm/ExecutionEngine/JITLink/JITLink.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/TargetProcess/JITLoaderGDB.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

#include <fcntl.h>
#include <list>
#include <mutex>
#include <unistd.h>

// GDB's interface for generated code, which LLVM defines. A debugger reads the
// list when it attaches, and hears of each change by a breakpoint in the
// function.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" jit_descriptor __jit_debug_descriptor;
extern "C" void __jit_debug_register_code();
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace plait {
namespace {

namespace jitlink = llvm::jitlink;
namespace orc = llvm::orc;
using llvm::StringRef;
using llvm::object::ELF64LEObjectFile;

ELF64LEObjectFile parseObject(StringRef bytes) {
  return llvm::cantFail(
      ELF64LEObjectFile::create(llvm::MemoryBufferRef(bytes, "plait")));
}

/// A copy of `object` whose sections have the addresses that `graph` gave them.
std::string withAddresses(StringRef object, jitlink::LinkGraph &graph) {
  std::string copy = object.str();
  ELF64LEObjectFile file = parseObject(copy);
  for (const llvm::object::SectionRef &section : file.sections()) {
    auto *header = const_cast<llvm::object::ELF64LE::Shdr *>(
        file.getSection(section.getRawDataRefImpl()));
    const jitlink::Section *placed =
        graph.findSectionByName(llvm::cantFail(section.getName()));
    if (placed && (header->sh_flags & llvm::ELF::SHF_ALLOC))
      header->sh_addr = jitlink::SectionRange(*placed).getStart().getValue();
  }
  return copy;
}

/// Guards the debugger's list.
std::mutex debuggerMutex;

/// An object file that debuggers see for as long as this lives.
class DebugObject {
public:
  explicit DebugObject(std::string object)
      : bytes(std::move(object)),
        entry{nullptr, nullptr, bytes.data(), bytes.size()} {
    std::lock_guard lock(debuggerMutex);
    entry.next_entry = __jit_debug_descriptor.first_entry;
    if (entry.next_entry)
      entry.next_entry->prev_entry = &entry;
    __jit_debug_descriptor.first_entry = &entry;
    notify(JIT_REGISTER_FN);
  }
  DebugObject(const DebugObject &) = delete;
  DebugObject &operator=(const DebugObject &) = delete;

  ~DebugObject() {
    std::lock_guard lock(debuggerMutex);
    if (entry.next_entry)
      entry.next_entry->prev_entry = entry.prev_entry;
    if (entry.prev_entry)
      entry.prev_entry->next_entry = entry.next_entry;
    else
      __jit_debug_descriptor.first_entry = entry.next_entry;
    notify(JIT_UNREGISTER_FN);
  }

  StringRef contents() const { return bytes; }

private:
  void notify(jit_actions_t action) {
    __jit_debug_descriptor.action_flag = action;
    __jit_debug_descriptor.relevant_entry = &entry;
    __jit_debug_register_code();
  }

  std::string bytes;
  jit_code_entry entry;
};

/// Adds a line for each function to the file that `perf` reads for this
/// process. Other runtimes may add to it too.
llvm::Error addToPerfMap(StringRef object) {
  std::string lines;
  llvm::raw_string_ostream os(lines);
  ELF64LEObjectFile file = parseObject(object);
  for (const llvm::object::ELFSymbolRef &symbol : file.symbols())
    if (symbol.getELFType() == llvm::ELF::STT_FUNC && symbol.getSize() > 0)
      os << llvm::formatv("{0:x-} {1:x-} {2}\n",
                          llvm::cantFail(symbol.getAddress()), symbol.getSize(),
                          llvm::cantFail(symbol.getName()));

  std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  // Anyone can put a link in that folder.
  int descriptor =
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
           S_IRUSR | S_IWUSR);
  if (descriptor < 0)
    return llvm::createFileError(path, llvm::errnoAsErrorCode());
  llvm::raw_fd_ostream map(descriptor, /*shouldClose=*/true);
  map << lines;
  map.close();
  std::error_code error = map.error();
  map.clear_error();
  if (error)
    return llvm::createFileError(path, error);
  return llvm::Error::success();
}

/// The JIT links on one thread, and removes no code before it is destroyed.
class NamingPlugin final : public orc::ObjectLinkingLayer::Plugin {
public:
  explicit NamingPlugin(std::shared_ptr<orc::LLJIT> profiled)
      : profiled(std::move(profiled)) {}

  void notifyMaterializing(orc::MaterializationResponsibility &,
                           jitlink::LinkGraph &graph, jitlink::JITLinkContext &,
                           llvm::MemoryBufferRef object) override {
    sources[&graph] = object.getBuffer();
  }

  void modifyPassConfig(orc::MaterializationResponsibility &,
                        jitlink::LinkGraph &,
                        jitlink::PassConfiguration &passes) override {
    passes.PostFixupPasses.emplace_back(
        [this](jitlink::LinkGraph &graph) { return announce(graph); });
  }

  llvm::Error notifyFailed(orc::MaterializationResponsibility &) override {
    return llvm::Error::success();
  }
  llvm::Error notifyRemovingResources(orc::JITDylib &,
                                      orc::ResourceKey) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(orc::JITDylib &, orc::ResourceKey,
                                   orc::ResourceKey) override {}

private:
  llvm::Error announce(jitlink::LinkGraph &graph) {
    StringRef source = sources.lookup(&graph);
    if (source.empty())
      return llvm::Error::success();
    objects.emplace_back(withAddresses(source, graph));
    if (!profiled)
      return llvm::Error::success();
    return addToPerfMap(objects.back().contents());
  }

  /// The JIT that owns this plug-in, if `perf` is told, and else null. A map
  /// cannot take a name back, so the cycle keeps the addresses from new code.
  std::shared_ptr<orc::LLJIT> profiled;
  llvm::DenseMap<const jitlink::LinkGraph *, StringRef> sources;
  std::list<DebugObject> objects;
};

} // namespace

void nameLinkedCode(const std::shared_ptr<llvm::orc::LLJIT> &jit) {
  bool isProfiled =
      llvm::sys::Process::GetEnv("PLAIT_PERF_MAP").value_or("") == "1";
  llvm::cast<orc::ObjectLinkingLayer>(jit->getObjLinkingLayer())
      .addPlugin(std::make_shared<NamingPlugin>(isProfiled ? jit : nullptr));
}

} // namespace plait
