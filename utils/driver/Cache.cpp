// An entry is a library, followed by a hash of its bytes. It is named after a
// hash of all that decides its code, and appears by one rename.

#include "utils/driver/Cache.h"

#include "codegen/Target.h"
#include "ir/text/Text.h"
#include "utils/driver/Load.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Threading.h"
#include "llvm/Support/xxhash.h"

#include <dlfcn.h>
#include <sys/time.h>
#include <unistd.h>

namespace plait {
namespace {

namespace fs = llvm::sys::fs;

constexpr size_t hashLength = 32;

std::string hashOf(StringRef bytes) {
  llvm::XXH128_hash_t hash =
      llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return format("{0:x-16}{1:x-16}", hash.high64, hash.low64);
}

/// Identifies the file that this code was loaded from. It is read at start-up,
/// before an upgrade can replace that file.
const std::string compilerBuild = [] {
  Dl_info info{};
  dladdr(&compilerBuild, &info);
  fs::file_status status;
  // Without that file, no other process can be known to have the same build.
  if (!info.dli_fname || fs::status(info.dli_fname, status))
    return format("{0} {1}", getpid(), time(nullptr));
  return format("{0} {1} {2}", LLVM_VERSION_STRING, status.getSize(),
                status.getLastModificationTime().time_since_epoch().count());
}();

/// The imported module shows the effect of all files and of most options.
std::string keyOf(const Compiler &compiler) {
  const Target &target = compiler.target();
  const CompileOptions &options = compiler.options();
  std::string text =
      format("{0} {1} {2} {3} {4} {5} {6} {7} {8}\n", compilerBuild,
             target.triple, target.cpu, target.features, target.l1Bytes,
             target.l2Bytes, target.threads, options.precise,
             options.shuffle ? std::to_string(*options.shuffle) : "");
  llvm::raw_string_ostream os(text);
  os << quoted(options.cpu);
  for (const auto &[past, present] : options.state)
    os << quoted(past) << quoted(present);
  if (options.scheduleFile)
    print(*options.scheduleFile, os);
  print(compiler.current(), os);
  for (const Value *value : compiler.current().constants())
    os << hashOf({static_cast<const char *>(value->constant->data()),
                  static_cast<size_t>(value->constant->bytes())});
  return hashOf(text);
}

/// Null if the entry is missing or damaged.
std::shared_ptr<const Executable> loadEntry(const std::string &path) try {
  std::unique_ptr<llvm::MemoryBuffer> file = readInput(path);
  StringRef bytes = file->getBuffer();
  if (bytes.size() < hashLength ||
      !bytes.ends_with(hashOf(bytes.drop_back(hashLength))))
    return nullptr;
  // Eviction goes by this time.
  utimes(path.c_str(), nullptr);
  return Executable::fromLibrary(path);
} catch (const Error &) {
  return nullptr;
}

std::string defaultFolder() {
  std::string given = llvm::sys::Process::GetEnv("PLAIT_CACHE").value_or("");
  if (!given.empty())
    return given;
  llvm::SmallString<128> folder;
  if (!llvm::sys::path::cache_directory(folder))
    fail({}, "there is no home folder for the cache; set PLAIT_CACHE");
  llvm::sys::path::append(folder, "plait", "models");
  return std::string(folder);
}

uint64_t cacheLimit() {
  uint32_t megabytes = 4096;
  if (auto given = llvm::sys::Process::GetEnv("PLAIT_CACHE_MB"))
    if (!llvm::to_integer(*given, megabytes, 10))
      fail({}, "PLAIT_CACHE_MB is {0}; expected a number", quoted(*given));
  return uint64_t{megabytes} << 20;
}

} // namespace

Cache::Cache(StringRef given)
    : folder(given.empty() ? defaultFolder() : given.str()),
      maxBytes(cacheLimit()) {
  fs::file_status status;
  std::error_code error =
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all);
  if (!error)
    error = fs::status(folder, status);
  if (error)
    fail({}, "cannot use '{0}' as a cache: {1}", folder, error.message());
  if (!fs::is_directory(status) || status.getUser() != geteuid() ||
      (status.permissions() & (fs::group_write | fs::others_write)))
    fail({},
         "cannot use '{0}' as a cache: it must be a folder of your own in "
         "which nobody else can write",
         folder);
}

std::shared_ptr<const Executable> Cache::get(Compiler &compiler) const {
  if (!isNative(compiler.target()))
    fail({}, "the cache holds only models that can run on this machine");
  std::string path = format("{0}/{1}.so", folder, keyOf(compiler));
  if (std::shared_ptr<const Executable> cached = loadEntry(path))
    return cached;
  std::shared_ptr<const Program> program = compiler.generate();
  try {
    store(*program, path);
    evictAllBut(path);
    return Executable::fromLibrary(path);
  } catch (const Error &) {
    // A full disk costs the next start a compile, but does not stop this one.
    return Executable::fromProgram(program);
  }
}

void Cache::store(const Program &program, StringRef path) const {
  std::string stem =
      format("{0}.{1}.{2}", path, getpid(), llvm::get_threadid());
  std::string library = stem + ".so";
  llvm::FileRemover removeLibrary(library), removeHeader(stem + ".h");
  saveLibrary(program, library, "cached");
  std::error_code error;
  llvm::raw_fd_ostream os(library, error, fs::OF_Append);
  if (!error) {
    os << hashOf(readInput(library)->getBuffer());
    os.close();
    error = os.error();
    os.clear_error();
  }
  if (!error)
    error = fs::rename(library, path);
  if (error)
    fail({}, "cannot write '{0}': {1}", path, error.message());
}

void Cache::evictAllBut(StringRef path) const {
  // The folder may hold the user's own files too.
  auto isEntry = [](StringRef name) {
    return name.substr(hashLength).starts_with(".so") &&
           llvm::all_of(name.take_front(hashLength), llvm::isHexDigit);
  };
  std::vector<std::tuple<llvm::sys::TimePoint<>, uint64_t, std::string>> files;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    auto status = file->status();
    StringRef name = llvm::sys::path::filename(file->path());
    if (!status || !isEntry(name))
      continue;
    total += status->getSize();
    if (name != llvm::sys::path::filename(path))
      files.emplace_back(status->getLastModificationTime(), status->getSize(),
                         file->path());
  }
  llvm::sort(files);
  for (const auto &[used, bytes, file] : files)
    if (total > maxBytes && !fs::remove(file))
      total -= bytes;
}

} // namespace plait
