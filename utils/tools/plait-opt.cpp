// Reads a module, runs the passes that the flags name, and prints the result.

#include "ir/text/Text.h"
#include "ir/verify/Verifier.h"
#include "utils/driver/Diagnostics.h"
#include "utils/driver/PassRequests.h"
#include "utils/driver/Samples.h"
#include "utils/tools/Tool.h"

using namespace plait;

namespace {

struct Options {
  CompileOptions compile;
  std::string input = "-";
  std::string output = "-";
  std::vector<PassRequest> passes;
  std::optional<std::string> calibration;
  bool splitInputFile = false;
  bool verifyDiagnostics = false;
  bool noVerify = false;
  bool printAfterAll = false;
  bool timePasses = false;
  bool listPasses = false;
};

std::string listPasses(const PassRegistry &registry, StringRef indent) {
  std::string list;
  for (const Pass &pass : registry.passes())
    list += format("{0}--{1,-23} {2}\n", indent, pass.name, pass.summary);
  return list;
}

PassRequest passOfFlag(const std::string &flag, const PassRegistry &registry) {
  StringRef text = flag;
  if (!text.consume_front("--") || !registry.find(text.split('=').first))
    throw CLI::ValidationError(flag, "no such option or pass");
  try {
    return PassRequest::parse(text, registry);
  } catch (const Error &error) {
    throw CLI::ValidationError(error.message);
  }
}

/// Takes each part of the input through the passes and gathers the output.
class Optimizer {
public:
  explicit Optimizer(const Options &options) : options(options) {
    if (!options.passes.empty())
      context = contextFor(options.compile);
    context.verifyEach = !options.noVerify;
    if (options.calibration)
      context.calibration = &calibration.emplace(
          openSamples(*options.calibration), options.compile);
  }

  ExitStatus run() {
    ExitStatus status = Success;
    if (options.splitInputFile || options.verifyDiagnostics)
      status = processParts(readSource(options.input));
    else
      process([&] { return loadModel(options.input, options.compile); });
    if (options.output == "-" || (status == Success && !savesModule()))
      writeText(options.output, text);
    if (options.timePasses)
      llvm::errs() << progress.report();
    return status;
  }

private:
  /// Only a single module can have a file of weights beside it.
  bool savesModule() const {
    return options.output.ends_with(".plait") && !options.splitInputFile;
  }

  ExitStatus processParts(const std::shared_ptr<const SourceFile> &source) {
    ExitStatus status = Success;
    llvm::ListSeparator separator("// -----\n");
    for (const auto &part :
         options.splitInputFile ? splitSource(*source) : std::vector{source}) {
      text += StringRef(separator);
      auto work = [&] {
        process([&] { return loadModel(part, options.compile); });
      };
      status = std::max(status, reportErrors([&] {
                          options.verifyDiagnostics
                              ? verifyDiagnostics(part, work)
                              : work();
                        }));
    }
    return status;
  }

  void process(function_ref<std::unique_ptr<Module>()> load) {
    std::unique_ptr<Module> module;
    progress.step("load", [&] { module = load(); });
    check(*module);
    for (const PassRequest &request : options.passes) {
      progress.step(request.pass.name, [&] { request.run(*module, context); });
      if (options.printAfterAll) {
        llvm::errs() << "// After --" << request.pass.name << "\n";
        print(*module, llvm::errs());
      }
      check(*module);
    }
    llvm::raw_string_ostream os(text);
    if (savesModule())
      saveModule(*module, options.output);
    else
      print(*module, os);
  }

  void check(const Module &module) {
    if (!options.noVerify)
      progress.step("verify", [&] { verify(module); });
  }

  const Options &options;
  std::optional<NativeCalibration> calibration;
  PassContext context;
  Progress progress;
  std::string text;
};

} // namespace

int main(int argc, char **argv) {
  Options options;
  PassRegistry registry;
  CLI::App app("Runs passes on a module and prints the result.", "plait-opt");
  app.add_option("input", options.input,
                 "A .plait, .onnx or .onnxtxt file (default: standard input)")
      ->type_name("FILE");
  app.add_option("-o", options.output,
                 "Write here; large constants of X.plait go into X.weights")
      ->type_name("FILE");
  addCompileOptions(app, options.compile);
  addCalibrationOption(app, options.calibration);
  app.add_flag("--split-input-file", options.splitInputFile,
               "Treat the parts between lines of // ----- separately");
  app.add_flag("--verify-diagnostics", options.verifyDiagnostics,
               "Check errors against expected-error comments");
  app.add_flag("--no-verify", options.noVerify, "Do not run the verifier");
  app.add_flag("--print-after-all", options.printAfterAll,
               "Print the module to the standard error after each pass");
  app.add_flag("--time-passes", options.timePasses,
               "Report the time of each pass");
  app.add_flag("--list-passes", options.listPasses, "List the passes");
  addRepeated(app, "--load-pass-plugin", "FILE", "Add this library's passes",
              [&](const auto &paths) {
                for (const std::string &path : paths)
                  registry.loadPlugin(path);
              });
  app.allow_extras();
  app.footer([&] {
    return "Passes, run in the order given:\n" + listPasses(registry, "  ") +
           "\nA pass takes options as in --fuse=\"prologue=0 epilogue=1\".";
  });

  return runTool(app, argc, argv, [&] {
    for (const std::string &flag : app.remaining())
      options.passes.push_back(passOfFlag(flag, registry));
    if (!options.listPasses)
      return Optimizer(options).run();
    llvm::outs() << listPasses(registry, "");
    return Success;
  });
}
