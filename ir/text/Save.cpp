#include "ir/support/Output.h"
#include "ir/text/Printer.h"
#include "ir/text/Text.h"
#include "ir/text/Weights.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Path.h"

namespace plait {

std::string versionLine() { return format("version {0}\n", textVersion); }

void saveModule(const Module &module, StringRef path) {
  WeightsWriter weights;
  std::string text;
  llvm::raw_string_ostream textStream(text);
  printModule(module, &weights, textStream);
  if (weights.empty())
    return writeFile(path, [&](llvm::raw_ostream &os) {
      os << versionLine() << "\n" << text;
    });

  llvm::SmallString<128> weightsPath(path);
  llvm::sys::path::replace_extension(weightsPath, "weights");
  if (isStream(path) || weightsPath == path)
    fail({},
         "there is no place beside '{0}' for the module's large constants; "
         "write it to a file such as model.plait",
         path);

  auto writeWeights = [&](llvm::raw_ostream &os) { weights.write(os); };
  auto writeText = [&](llvm::raw_ostream &os) {
    os << versionLine() << "weights "
       << quoted(llvm::sys::path::filename(weightsPath)) << " hash "
       << quoted(weights.hash()) << "\n\n"
       << text;
  };
  writeFiles({{weightsPath, writeWeights}, {path, writeText}});
}

} // namespace plait
