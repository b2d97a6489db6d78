#include "utils/driver/Load.h"

#include "ir/text/Text.h"
#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "transforms/schedule/ApplySchedules.h"
#include "utils/driver/Copy.h"
#include "utils/driver/Specialize.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace plait {
namespace {

[[noreturn]] void refuseTensorFlow(StringRef path, StringRef option,
                                   StringRef more = "") {
  fail({},
       "'{0}' is a TensorFlow model; convert it to ONNX with "
       "`python -m tf2onnx.convert {1} '{0}'{2} --output model.onnx`",
       path, option, more);
}

void refuseIfTensorFlow(const SourceFile &source) {
  StringRef path = source.name;
  if (llvm::sys::path::filename(path) == "saved_model.pb") {
    StringRef folder = llvm::sys::path::parent_path(path);
    refuseTensorFlow(folder.empty() ? "." : folder, "--saved-model");
  }
  // ONNX models go by this extension too. A GraphDef starts with a node's tag.
  if (path.ends_with(".pb") && source.text.starts_with('\x0a'))
    refuseTensorFlow(path, "--graphdef", " --inputs NAME:0 --outputs NAME:0");
  if (path.ends_with(".h5") || path.ends_with(".keras"))
    refuseTensorFlow(path, "--keras");
  if (path.ends_with(".tflite"))
    refuseTensorFlow(path, "--tflite");
}

std::unique_ptr<Module> applyOptions(std::unique_ptr<Module> module,
                                     const LoadOptions &options) {
  if (options.ops)
    fail({}, "custom operators implement ONNX nodes, but this model is a plait "
             "module; define the kernels in the module itself");
  return specialize(std::move(module), options);
}

bool hasKernelFor(const Script &script, const Module &module) {
  return llvm::any_of(module.kernels(), [&](const Kernel &kernel) {
    return appliesTo(script, kernel);
  });
}

/// The operators that the model does not use go, and so do their schedules.
std::unique_ptr<Module> importWithOperators(
    const LoadOptions &options,
    function_ref<std::unique_ptr<Module>(std::unique_ptr<Module>)> import) {
  if (!options.ops)
    return import(nullptr);
  std::unique_ptr<Module> module = copyModule(*options.ops);
  // A file of operators may have a `main` that tries them out.
  module->eraseFunc("main");
  if (module->findKernel("main"))
    fail(module->findKernel("main")->location,
         "an operator cannot be called @main, which is the model's name");
  module = import(std::move(module));
  inlineFuncs(*module, {});
  module->eraseUnused();
  llvm::erase_if(module->scripts, [&](const Script &script) {
    return hasKernelFor(script, *options.ops) && !hasKernelFor(script, *module);
  });
  return module;
}

} // namespace

Format formatOf(const SourceFile &source) {
  refuseIfTensorFlow(source);
  if (source.text.starts_with("\177ELF"))
    fail({},
         "'{0}' is already compiled; expected a .onnx, .onnxtxt or .plait file",
         source.name);
  StringRef extension = llvm::sys::path::extension(source.name);
  if (extension == ".plait")
    return Format::Plait;
  if (extension == ".onnxtxt")
    return Format::OnnxText;
  // A serialized model starts with the tag of its IR version.
  if (extension == ".onnx" || source.text.starts_with('\x08'))
    return Format::Onnx;
  // ONNX's text starts with a comment or with a header in angle brackets.
  StringRef text = source.text;
  text.consume_front("\xEF\xBB\xBF");
  text = text.ltrim();
  return text.starts_with('#') || text.starts_with('<') ? Format::OnnxText
                                                        : Format::Plait;
}

std::unique_ptr<llvm::MemoryBuffer> readInput(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    fail({}, "cannot read '{0}': {1}", path, buffer.getError().message());
  return std::move(*buffer);
}

std::shared_ptr<const SourceFile> readSource(StringRef path) {
  if (!path.empty() && llvm::sys::fs::exists(path + "/saved_model.pb"))
    refuseTensorFlow(path, "--saved-model");
  return std::make_shared<SourceFile>(
      SourceFile{path == "-" ? "<stdin>" : path.str(),
                 readInput(path)->getBuffer().str()});
}

std::unique_ptr<Module> loadModel(std::shared_ptr<const SourceFile> source,
                                  const LoadOptions &options) {
  std::string folder = frontend::folderOf(source->name);
  Format format = formatOf(*source);
  if (format == Format::Plait)
    return applyOptions(parseModule(std::move(source), folder), options);
  return importWithOperators(options, [&](std::unique_ptr<Module> ops) {
    return format == Format::Onnx
               ? importOnnxBytes(source->text, folder, options, std::move(ops))
               : importOnnxText(source, folder, options, std::move(ops));
  });
}

std::unique_ptr<Module> loadModel(StringRef path, const LoadOptions &options) {
  if (!path.ends_with(".onnx"))
    return loadModel(readSource(path), options);
  // The importer maps such a file, which spares a copy of its weights.
  return importWithOperators(options, [&](std::unique_ptr<Module> ops) {
    return importOnnxFile(path, options, std::move(ops));
  });
}

std::unique_ptr<Module> loadModel(const std::shared_ptr<const Module> &module,
                                  const LoadOptions &options) {
  return applyOptions(copyModule(*module), options);
}

std::shared_ptr<const Module> loadOperators(StringRef path) {
  std::shared_ptr<const Module> ops =
      parseModule(readSource(path), frontend::folderOf(path));
  verify(*ops);
  return ops;
}

std::optional<frontend::OnnxModel>
readOnnx(const std::shared_ptr<const SourceFile> &source) {
  std::string folder = frontend::folderOf(source->name);
  Format format = formatOf(*source);
  if (format == Format::Plait)
    return std::nullopt;
  // An error then names the file.
  if (source->name.ends_with(".onnx"))
    return frontend::readModelFile(source->name, folder);
  return format == Format::Onnx ? frontend::readModelBytes(source->text, folder)
                                : frontend::readModelText(source, folder);
}

} // namespace plait
