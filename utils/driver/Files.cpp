#include "utils/driver/Files.h"

#include "llvm/Support/Error.h"

namespace plait {

std::unique_ptr<llvm::MemoryBuffer> readInput(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    fail({}, "cannot read '{0}': {1}", path, buffer.getError().message());
  return std::move(*buffer);
}

void writeOutput(StringRef path, ArrayRef<StringRef> parts) {
  llvm::Error error = llvm::writeToOutput(path, [&](llvm::raw_ostream &os) {
    for (StringRef part : parts)
      os << part;
    return llvm::Error::success();
  });
  if (error)
    fail({}, "cannot write {0}", llvm::toString(std::move(error)));
}

} // namespace plait
