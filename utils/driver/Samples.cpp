#include "utils/driver/Samples.h"

#include "codegen/Executable.h"
#include "ir/support/Output.h"
#include "utils/driver/Copy.h"
#include "utils/driver/Npy.h"
#include "utils/driver/Zip.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <cmath>
#include <sys/mman.h>

namespace plait {
namespace {

namespace fs = llvm::sys::fs;

/// Keeps what has been read of a mapped file from adding up in memory.
void releasePages(const llvm::MemoryBuffer &file) {
  if (file.getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap)
    madvise(const_cast<char *>(file.getBufferStart()), file.getBufferSize(),
            MADV_DONTNEED);
}

Samples openFolder(StringRef path) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error))
    if (entry->path().ends_with(".npz"))
      files.push_back(entry->path());
  if (error)
    fail({}, "cannot read '{0}': {1}", path, error.message());
  if (files.empty())
    fail({}, "the calibration folder '{0}' is empty: it has no .npz file",
         path);
  llvm::sort(files);
  return {files.size(),
          [files](size_t index) { return readFeeds(files[index]); }, files};
}

/// The `.npy` files of some inputs, one after another in a mapped file.
struct Stacks {
  struct Array {
    std::string name, label;
    size_t offset, size;
  };

  std::shared_ptr<llvm::MemoryBuffer> file;
  std::vector<Array> arrays;

  StringRef bytesOf(const Array &array) const {
    return file->getBuffer().substr(array.offset, array.size);
  }

  Feeds operator()(size_t index) const {
    Feeds feeds;
    for (const Array &array : arrays)
      feeds[array.name] = parseNpy(bytesOf(array), array.label, index);
    releasePages(*file);
    return feeds;
  }
};

/// Copies the members into a temporary file, since they may be deflated.
Stacks unzip(const llvm::MemoryBuffer &archive, StringRef path) {
  llvm::SmallString<128> temporary;
  if (std::error_code error =
          fs::createTemporaryFile("plait-samples", "npy", temporary))
    fail({}, "cannot make a temporary file: {0}", error.message());
  llvm::scope_exit remove([&] { std::ignore = fs::remove(temporary); });
  Stacks stacks;
  writeFile(temporary, [&](llvm::raw_ostream &os) {
    forEachZipPiece(
        archive.getBuffer(), path, [&](StringRef name, StringRef piece) {
          std::string label = format("{0}:{1}", path, name);
          name.consume_back(".npy");
          if (stacks.arrays.empty() || stacks.arrays.back().label != label)
            stacks.arrays.push_back({name.str(), label, os.tell(), 0});
          stacks.arrays.back().size += piece.size();
          os << piece;
          releasePages(archive);
        });
  });
  stacks.file = readInput(temporary);
  return stacks;
}

Samples openStacks(StringRef path) {
  std::shared_ptr<llvm::MemoryBuffer> file = readInput(path);
  Stacks stacks =
      path.ends_with(".npz")
          ? unzip(*file, path)
          : Stacks{file, {{"", path.str(), 0, file->getBufferSize()}}};
  std::optional<int64_t> count;
  for (const Stacks::Array &array : stacks.arrays) {
    std::vector<int64_t> shape = npyShape(stacks.bytesOf(array), array.label);
    if (shape.empty())
      fail({}, "'{0}' is a scalar, but must stack the samples on a first axis",
           array.label);
    if (count && count != shape.front())
      fail({}, "'{0}' stacks {1} samples, but '{2}' stacks {3}", array.label,
           shape.front(), stacks.arrays.front().label, *count);
    count = shape.front();
  }
  return {static_cast<size_t>(count.value_or(0)), stacks, {path.str()}};
}

std::optional<Scalar> findNonFinite(const Tensor &tensor) {
  int64_t elements = isFloat(tensor.dtype()) ? tensor.elements() : 0;
  for (int64_t i = 0; i < elements; ++i)
    if (Scalar element = tensor.at(i); !std::isfinite(element.toDouble()))
      return element;
  return std::nullopt;
}

/// The running program checks the symbolic sizes.
void checkInput(const Value &input, const Tensor &tensor) {
  const Type &type = input.type;
  auto fits = [](const Index &dim, int64_t size) {
    return dim.asConstant().value_or(size) == size;
  };
  if (tensor.dtype() != type.dtype ||
      !llvm::all_of_zip(type.shape, tensor.shape(), fits))
    fail({}, "input '{0}' is {1}; expected {2}{3}", input.name, tensor.type(),
         type,
         tensor.shape().size() + 1 == type.rank()
             ? " (stacked samples need a new first axis of their own)"
             : "");
  if (std::optional<Scalar> element = findNonFinite(tensor))
    fail({}, "input '{0}' holds {1}; expected finite numbers", input.name,
         element->str());
}

} // namespace

Samples openSamples(StringRef path) {
  if (fs::is_directory(path))
    return openFolder(path);
  if (fs::exists(path) && !path.ends_with(".npz") && !path.ends_with(".npy"))
    fail({}, "cannot read '{0}': expected a .npz or .npy file, or a folder",
         path);
  return openStacks(path);
}

NativeCalibration::NativeCalibration(Samples given,
                                     const CompileOptions &wanted)
    : samples(std::move(given)) {
  if (samples.count == 0)
    fail({}, "the calibration data{0} is empty: it has no sample",
         samples.files.empty() ? "" : " '" + samples.files.front() + "'");
  options.threads = wanted.threads;
  options.precise = wanted.precise;
}

void NativeCalibration::forEachSample(
    StringRef step, const Func &entry, size_t count,
    function_ref<void(std::vector<Tensor>)> visit) const {
  std::vector<Port> ports = inputsOf(entry);
  auto take = [&](size_t index) {
    std::vector<Tensor> inputs = orderFeeds(ports, samples.read(index));
    for (auto [input, tensor] : llvm::zip(entry.body.parameters(), inputs))
      checkInput(*input, tensor);
    if (!inputs.empty() && llvm::all_of(inputs, [](const Tensor &tensor) {
          return tensor.elements() == 0;
        }))
      fail({}, "it is empty: no input has an element");
    visit(std::move(inputs));
  };
  Progress progress("quantizing");
  progress.step(step, [&] {
    for (size_t index = 0; index < count; ++index) {
      progress.advance(index, count);
      try {
        take(index);
      } catch (const Error &error) {
        ArrayRef<std::string> files = samples.files;
        std::string file =
            files.empty()
                ? ""
                : format(" ('{0}')", files[std::min(index, files.size() - 1)]);
        throw Error(error.location,
                    format("calibration sample {0}{1}: {2}", index, file,
                           error.message),
                    error.kind);
      }
    }
  });
}

Calibration::Runner
NativeCalibration::compile(const Module &module,
                           function_ref<void(Module &)> edit) const {
  std::shared_ptr<Module> copy = copyModule(module);
  // A script would miss its kernel, which the edit may fuse otherwise.
  copy->scripts.clear();
  edit(*copy);
  Compiler compiler(std::shared_ptr<const Module>(copy), options);
  auto context = std::make_shared<Context>(
      Executable::fromProgram(compiler.generate()), options.threads);
  return [context](ArrayRef<Tensor> inputs) { return context->run(inputs); };
}

} // namespace plait
