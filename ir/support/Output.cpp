#include "ir/support/Output.h"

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

void writeFile(StringRef path, function_ref<void(llvm::raw_ostream &)> write) {
  if (isStream(path)) {
    std::error_code error;
    llvm::raw_fd_ostream os(path, error);
    check(error, path);
    return writeAndFlush(os, path, write);
  }

  llvm::Expected<fs::TempFile> file = fs::TempFile::create(path + ".%%%%%%");
  check(llvm::errorToErrorCode(file.takeError()), path);
  try {
    llvm::raw_fd_ostream os(file->FD, /*shouldClose=*/false);
    writeAndFlush(os, path, write);
    check(fs::rename(file->TmpName, path), path);
  } catch (...) {
    llvm::consumeError(file->discard());
    throw;
  }
  check(llvm::errorToErrorCode(file->keep()), path);
}

} // namespace plait
