#include "utils/driver/Load.h"

#include "ir/text/Text.h"
#include "utils/driver/Specialize.h"

#include "llvm/Support/Path.h"

namespace plait {
namespace {

enum class Format : uint8_t { Onnx, OnnxText, Plait };

Format formatOf(const SourceFile &source) {
  StringRef extension = llvm::sys::path::extension(source.name);
  if (extension == ".plait")
    return Format::Plait;
  if (extension == ".onnxtxt")
    return Format::OnnxText;
  // A serialized model starts with the tag of its IR version.
  if (extension == ".onnx" || source.text.starts_with('\x08'))
    return Format::Onnx;
  // ONNX's text starts with a comment or with a header in angle brackets.
  StringRef text = StringRef(source.text).ltrim();
  return text.starts_with('#') || text.starts_with('<') ? Format::OnnxText
                                                        : Format::Plait;
}

} // namespace

std::unique_ptr<llvm::MemoryBuffer> readInput(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    fail({}, "cannot read '{0}': {1}", path, buffer.getError().message());
  return std::move(*buffer);
}

std::shared_ptr<const SourceFile> readSource(StringRef path) {
  return std::make_shared<SourceFile>(
      SourceFile{path == "-" ? "<stdin>" : path.str(),
                 readInput(path)->getBuffer().str()});
}

std::unique_ptr<Module> loadModel(std::shared_ptr<const SourceFile> source,
                                  const ImportOptions &options) {
  StringRef folder = llvm::sys::path::parent_path(source->name);
  if (folder.empty())
    folder = ".";
  Format format = formatOf(*source);
  if (format == Format::Onnx)
    return importOnnxBytes(source->text, folder, options);
  if (format == Format::OnnxText)
    return importOnnxText(source, folder, options);
  return specialize(parseModule(source, folder), options);
}

std::unique_ptr<Module> loadModel(StringRef path,
                                  const ImportOptions &options) {
  // The importer maps such a file, which spares a copy of its weights.
  if (path.ends_with(".onnx"))
    return importOnnxFile(path, options);
  return loadModel(readSource(path), options);
}

} // namespace plait
