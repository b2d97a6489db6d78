#include "ir/support/Output.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

namespace plait {

namespace fs = llvm::sys::fs;

bool isStream(StringRef path) {
  fs::file_status status;
  return path == "-" || (!fs::status(path, status) && fs::is_other(status));
}

static void check(std::error_code error, StringRef path) {
  if (error)
    fail({}, "cannot write '{0}': {1}", path, error.message());
}

static void writeAndFlush(llvm::raw_fd_ostream &os, StringRef path,
                          function_ref<void(llvm::raw_ostream &)> write) {
  // A stream that is destroyed with an error ends the process.
  llvm::scope_exit forgetError([&] {
    os.flush();
    os.clear_error();
  });
  write(os);
  os.flush();
  check(os.error(), path);
}

void writeFiles(ArrayRef<OutputFile> files) {
  std::vector<std::pair<fs::TempFile, StringRef>> drafts;
  size_t placed = 0;
  llvm::scope_exit discardTheRest([&] {
    for (auto &[draft, path] : llvm::drop_begin(drafts, placed))
      llvm::consumeError(draft.discard());
  });
  for (auto [path, write] : files) {
    if (isStream(path)) {
      std::error_code error;
      llvm::raw_fd_ostream os(path, error);
      check(error, path);
      writeAndFlush(os, path, write);
      continue;
    }
    // The rename would find this only once earlier files are in place.
    if (fs::is_directory(path))
      check(std::make_error_code(std::errc::is_a_directory), path);
    llvm::Expected<fs::TempFile> draft = fs::TempFile::create(path + ".%%%%%%");
    check(llvm::errorToErrorCode(draft.takeError()), path);
    llvm::raw_fd_ostream os(draft->FD, /*shouldClose=*/false);
    drafts.emplace_back(std::move(*draft), path);
    writeAndFlush(os, path, write);
  }
  for (auto &[draft, path] : drafts) {
    check(fs::rename(draft.TmpName, path), path);
    ++placed;
    check(llvm::errorToErrorCode(draft.keep()), path);
  }
}

void writeFile(StringRef path, function_ref<void(llvm::raw_ostream &)> write) {
  writeFiles({{path, write}});
}

} // namespace plait
