#include "utils/driver/Quantize.h"

#include "ir/Structural.h"
#include "ir/text/Text.h"
#include "utils/driver/Copy.h"

namespace plait {
namespace {

using frontend::Document;

/// Whether `path` asks for ONNX. Throws if it names neither format.
bool namesOnnx(StringRef path) {
  if (!path.ends_with(".onnx") && !path.ends_with(".plait"))
    fail({}, "cannot write '{0}': expected a .onnx or .plait file", path);
  return path.ends_with(".onnx");
}

/// One sample of random numbers, with a small size for each symbol.
Samples madeUpSample(const Func &entry) {
  constexpr int64_t anySize = 8;
  Feeds feeds;
  for (const Port &input : inputsOf(entry)) {
    ImportOptions sizes;
    for (const auto &dim : input.shape)
      if (const auto *symbol = std::get_if<std::string>(&dim))
        sizes.dims[*symbol] = anySize;
    feeds[input.name] = randomInput(input, sizes);
  }
  return {1, [feeds](size_t) { return feeds; }};
}

class Task {
public:
  explicit Task(const QuantizeJob &job)
      : job(job), options(job.quantize),
        needsOnnx(job.output && namesOnnx(*job.output)) {
    job.check(job.samples.has_value());
    if (job.samples)
      calibration.emplace(*job.samples, job.compile);
  }

  template <typename Source>
  void load(const Source &source) {
    module = read(source);
  }

  /// Goes on from the ONNX model that the recipe will edit, if it can have one.
  void prepareOnnx(const std::shared_ptr<const SourceFile> &source,
                   bool isText) try {
    bool isBlocked = options.block() != 0 || options.weightsOnly == 4;
    Document document = Document(source, isText, job.compile.ops.get())
                            .raisedTo(isBlocked ? 21 : 13);
    std::unique_ptr<Module> converted = read(document.asSource());
    if (document.isConverted() && !computesAlike(*converted))
      unsupported({},
                  "ONNX's conversion of the model to opset {0} changes its "
                  "results",
                  document.opset());
    module = std::move(converted);
    options.canReferTo = [document](StringRef node, StringRef name) {
      return document.has(node, name);
    };
    onnx = document;
  } catch (const Error &error) {
    onnx = Error(error.location,
                 error.message + "; a .plait file can be written", error.kind);
  }

  QuantizedModel run() {
    if (const Error *error = std::get_if<Error>(&onnx); error && needsOnnx)
      throw error->at({});
    PassContext context = contextFor(job.compile);
    context.calibration = calibration ? &*calibration : nullptr;
    auto [recipe, report] = quantize(*module, options, context);
    if (const auto *document = std::get_if<Document>(&onnx))
      onnx =
          document->quantized(recipe).specialized(job.compile, module->entry());
    QuantizedModel result{std::move(module), std::move(onnx),
                          std::move(report)};
    if (job.output)
      result.save(*job.output);
    return result;
  }

private:
  template <typename Source>
  std::unique_ptr<Module> read(const Source &source) const {
    CompileOptions given = job.compile;
    given.keepsWeights = true;
    return copyModule(Compiler(source, given).current());
  }

  /// ONNX's converter has faults, so its work is tried on one sample. Where the
  /// model itself refuses that, it tells nothing.
  bool computesAlike(const Module &converted) const {
    constexpr double tolerance = 5e-3;
    if (structurallyEqual(*module, converted))
      return true;
    const Func &entry = module->entry();
    NativeCalibration trial(job.samples ? *job.samples : madeUpSample(entry),
                            job.compile);
    auto resultsOf = [&](const Module &model) {
      Calibration::Runner runner = trial.compile(model, [](Module &) {});
      std::optional<std::vector<Tensor>> results;
      try {
        trial.forEachSample(
            "checking the conversion", entry, 1,
            [&](const auto &inputs) { results = runner(inputs); });
      } catch (const Error &) {
        results.reset();
      }
      return results;
    };
    auto expected = resultsOf(*module);
    if (!expected)
      return true;
    auto found = resultsOf(converted);
    return found && outputError(*found, *expected) <= tolerance;
  }

  const QuantizeJob &job;
  QuantizeOptions options;
  bool needsOnnx;
  std::optional<NativeCalibration> calibration;
  std::unique_ptr<Module> module;
  std::variant<Error, Document> onnx =
      Error({},
            "only an ONNX model can be written as ONNX; a .plait file can be "
            "written",
            Error::Kind::Unsupported);
};

} // namespace

void QuantizeJob::check(bool hasSamples) const {
  quantize.check(hasSamples);
  if (output)
    namesOnnx(*output);
}

const Document &QuantizedModel::document() const {
  if (const Error *error = std::get_if<Error>(&onnx))
    throw error->at({});
  return std::get<Document>(onnx);
}

void QuantizedModel::save(StringRef path) const {
  if (namesOnnx(path))
    document().save(path);
  else
    saveModule(*module, path);
}

QuantizedModel quantizeModel(const std::shared_ptr<const SourceFile> &source,
                             const QuantizeJob &job) {
  Task task(job);
  task.load(source);
  if (Format format = formatOf(*source); format != Format::Plait)
    task.prepareOnnx(source, format == Format::OnnxText);
  return task.run();
}

QuantizedModel quantizeModel(const std::shared_ptr<const Module> &module,
                             const QuantizeJob &job) {
  Task task(job);
  task.load(module);
  return task.run();
}

QuantizedModel quantizeModel(const std::string &path, const QuantizeJob &job) {
  return quantizeModel(readSource(path), job);
}

} // namespace plait
