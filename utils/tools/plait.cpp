// The driver: compiles, runs, times, checks, describes, tunes and quantizes
// models.

#include "ir/text/Text.h"
#include "utils/driver/Bench.h"
#include "utils/driver/Check.h"
#include "utils/driver/Inspect.h"
#include "utils/driver/Outputs.h"
#include "utils/driver/Quantize.h"
#include "utils/tools/Tool.h"
#include "utils/tuner/Tuner.h"

#include "llvm/Support/Path.h"

using namespace plait;

namespace {

struct Options {
  CompileOptions compile;
  std::string model;
  bool timePasses = false;

  std::string output = "-";
  std::string emit;
  std::string prefix;

  std::vector<std::string> inputs;
  bool randomInputs = false;
  std::string outputFolder;

  double seconds = 1;
  bool profile = false;
  bool json = false;

  QuantizeOptions quantize;
  std::optional<std::string> calibration;

  CheckOptions check;
  TuneOptions tune;
  std::vector<std::string> shardFiles;
  bool dot = false;
};

void withCompiler(const Options &options, function_ref<void(Compiler &)> work) {
  std::string times;
  {
    // The progress line goes away with the compiler, so printing waits.
    Compiler compiler(options.model, options.compile);
    work(compiler);
    times = compiler.progress().report();
  }
  if (options.timePasses)
    llvm::errs() << times;
}

void printStage(Compiler &compiler, const std::string &stage,
                llvm::raw_ostream &os) {
  if (namedStages().contains(stage))
    return print(compiler.lowerTo(namedStages().at(stage)), os);
  if (stage == "schedule")
    return print(compiler.schedules(), os);
  const Module &module = compiler.lowerTo(Stage::Lowered);
  compiler.progress().step("generate-code", [&] {
    (stage == "llvm" ? printLlvm : printAssembly)(module, compiler.target(),
                                                  os);
  });
}

void emitStage(const Options &options) {
  if (StringRef(options.compile.cpu).contains(','))
    throw CLI::ValidationError("--emit", "a stage is for one CPU, not several");
  auto stage = namedStages().find(options.emit);
  if (stage != namedStages().end() && options.output.ends_with(".plait"))
    return withCompiler(options, [&](Compiler &compiler) {
      saveModule(compiler.lowerTo(stage->second), options.output);
    });
  std::string text;
  llvm::raw_string_ostream os(text);
  if (options.emit == "schedule" && options.output != "-")
    os << versionLine() << "\n";
  withCompiler(options, [&](Compiler &compiler) {
    printStage(compiler, options.emit, os);
  });
  writeText(options.output, text);
}

void compileCommand(const Options &options) {
  if (!options.emit.empty())
    return emitStage(options);
  if (!llvm::is_contained({".so", ".a", ".o"},
                          llvm::sys::path::extension(options.output)))
    throw CLI::ValidationError(
        "give -o NAME.so, NAME.a or NAME.o for a library, or --emit STAGE");
  withCompiler(options, [&](Compiler &compiler) {
    std::shared_ptr<const Program> program = compiler.generate();
    compiler.progress().step(
        "link", [&] { saveLibrary(*program, options.output, options.prefix); });
  });
}

std::shared_ptr<const Executable> loadExecutable(const Options &options,
                                                 const CLI::App &command) {
  if (options.model.ends_with(".so")) {
    for (const char *flag :
         {"--bind", "--state", "--ops", "--cpu", "--triple", "--precise",
          "--shuffle", "--schedule", "--time-passes"})
      if (command.count(flag) > 0)
        throw CLI::ValidationError(flag, "a library is already compiled");
    return Executable::fromLibrary(options.model);
  }
  std::shared_ptr<const Executable> executable;
  withCompiler(options, [&](Compiler &compiler) {
    executable = Executable::fromProgram(compiler.generate());
  });
  return executable;
}

/// A model that is ready to run, and what to run it on.
struct Job {
  std::shared_ptr<const Executable> executable;
  std::vector<Tensor> inputs;

  Job(const Options &options, const CLI::App &command, bool makesUpInputs) {
    // A bad file is reported before the compile, not after it.
    Feeds feeds = readFeeds(options.inputs);
    executable = loadExecutable(options, command);
    auto makeUp = [&](const Port &input) {
      return randomInput(input, options.compile);
    };
    inputs = makesUpInputs ? orderFeeds(executable->inputs(), feeds, makeUp)
                           : orderFeeds(executable->inputs(), feeds);
  }
};

void runCommand(const Options &options, const CLI::App &command) {
  Job job(options, command, options.randomInputs);
  ArrayRef<Port> outputs = job.executable->outputs();
  std::vector<Tensor> results =
      Context(job.executable, options.compile.threads).run(job.inputs);
  std::vector<std::string> paths;
  if (!options.outputFolder.empty())
    paths = saveOutputs(outputs, results, options.outputFolder);
  for (size_t i = 0; i < results.size(); ++i)
    llvm::outs() << summarize(outputs[i].name, results[i])
                 << (paths.empty() ? "" : "  -> " + paths[i]) << "\n";
}

void benchCommand(const Options &options, const CLI::App &command) {
  Job job(options, command, /*makesUpInputs=*/true);
  Measurement measurement =
      measure(job.executable, job.inputs, options.compile.threads,
              options.seconds, options.profile);
  (options.json ? printJson : printTable)(measurement, llvm::outs());
}

void inspectCommand(const Options &options) {
  if (!options.dot)
    return inspect(readSource(options.model), options.compile, llvm::outs());
  std::string text;
  llvm::raw_string_ostream os(text);
  withCompiler(options, [&](Compiler &compiler) {
    printDot(compiler.lowerTo(Stage::Loops), os);
  });
  llvm::outs() << text;
}

void quantizeCommand(const Options &options) {
  QuantizeJob job{options.compile, options.quantize, {}, options.output};
  try {
    job.check(options.calibration.has_value());
  } catch (const Error &error) {
    throw CLI::ValidationError(error.message);
  }
  if (options.calibration)
    job.samples = openSamples(*options.calibration);
  llvm::outs() << quantizeModel(options.model, job).report.str();
}

CLI::Option *addInputOption(CLI::App &command, Options &options) {
  return addRepeated(
      command, "-i,--input", "[NAME=]FILE",
      "Read inputs from .npy, .npz or .pb",
      [&](const auto &arguments) { options.inputs = arguments; });
}

CLI::App &addCommand(CLI::App &app, const std::string &name,
                     const std::string &summary, Options &options,
                     bool takesLibrary = false) {
  CLI::App &command = *app.add_subcommand(name, summary);
  command
      .add_option("MODEL", options.model,
                  takesLibrary ? "A .onnx, .onnxtxt, .plait or .so file"
                               : "A .onnx, .onnxtxt or .plait file")
      ->type_name("")
      ->required();
  addCompileOptions(command, options.compile);
  command
      .add_option("--schedule", options.compile.schedule,
                  "Apply this file's plan and schedule scripts")
      ->type_name("FILE");
  return command;
}

/// For the commands that compile the model once.
void addBuildOptions(CLI::App &command, Options &options) {
  addAssignments(command, "--state", "PAST=PRESENT",
                 "Feed an input from an output of the call before",
                 [&](const std::string &past, StringRef present) {
                   return options.compile.state.emplace(past, present).second;
                 });
  command.add_flag("--time-passes", options.timePasses,
                   "Report the time of each step of the compile");
}

void addCompile(CLI::App &app, Options &options) {
  CLI::App &command =
      addCommand(app, "compile", "Write a library, or print a stage", options);
  addBuildOptions(command, options);
  command
      .add_option(
          "-o", options.output,
          "NAME.so, .a or .o, with NAME.h beside it; or where --emit writes")
      ->type_name("FILE");
  CLI::Option *emit =
      command.add_option("--emit", options.emit, "Print this stage instead")
          ->type_name("STAGE")
          ->check(CLI::IsMember(
              {"graph", "loops", "schedule", "scheduled", "llvm", "asm"}));
  command
      .add_option("--prefix", options.prefix,
                  "What the C functions start with (default: NAME)")
      ->type_name("NAME")
      ->excludes(emit);
  command.callback([&] { compileCommand(options); });
}

void addRun(CLI::App &app, Options &options) {
  CLI::App &command = addCommand(app, "run", "Run a model and show its outputs",
                                 options, /*takesLibrary=*/true);
  addBuildOptions(command, options);
  addInputOption(command, options);
  command.add_flag("--random-inputs", options.randomInputs,
                   "Make up the inputs that are not given");
  command
      .add_option("--output-dir", options.outputFolder,
                  "Save each output here as .npy")
      ->type_name("DIR");
  command.callback([&] { runCommand(options, command); });
}

void addBench(CLI::App &app, Options &options) {
  CLI::App &command =
      addCommand(app, "bench", "Time a model, on random inputs by default",
                 options, /*takesLibrary=*/true);
  addBuildOptions(command, options);
  addInputOption(command, options);
  command.add_option("--seconds", options.seconds, "How long (default: 1)")
      ->type_name("S")
      ->check(CLI::Range(0.0, 3600.0).description(""));
  command.add_flag("--profile", options.profile, "Time each kernel too");
  command.add_flag("--json", options.json, "Print JSON");
  command.callback([&] { benchCommand(options, command); });
}

void addCheck(CLI::App &app, Options &options) {
  CLI::App &command = addCommand(
      app, "check", "Compare with the interpreter, or find a NaN", options);
  CLI::Option *inputs = addInputOption(command, options);
  CLI::Option *against = command
                             .add_option("--against", options.check.against,
                                         "Compare with this model instead")
                             ->type_name("MODEL");
  command
      .add_option("--data", options.check.data,
                  "Compare with this ONNX test data instead")
      ->type_name("DIR")
      ->excludes(inputs, against);
  command
      .add_option("--tolerance", options.check.tolerance,
                  "The share of a tensor's largest magnitude by which its "
                  "elements may differ (default: 0.001)")
      ->type_name("X")
      ->check(CLI::Range(0.0, 1.0).description(""));
  command.callback([&] {
    check(options.model, options.compile, readFeeds(options.inputs),
          options.check, llvm::outs());
  });
}

void tuneCommand(Options &options) {
  options.tune.feeds = readFeeds(options.inputs);
  TuneResult result = tune(
      [&] {
        return std::make_unique<Compiler>(options.model, options.compile);
      },
      options.tune);
  printTuning(result, llvm::outs());
  llvm::outs().flush();
  for (const std::string &candidate : result.dropped)
    llvm::errs() << "warning: dropped " << candidate << "\n";
}

void addTune(CLI::App &app, Options &options) {
  CLI::App &command = addCommand(
      app, "tune", "Search for faster schedules, layouts and algorithms",
      options);
  TuneOptions &tune = options.tune;
  command
      .add_option("-o", tune.output,
                  "The schedule file to write, or to go on from")
      ->type_name("FILE")
      ->required();
  command.add_option("--budget", tune.budget, "Wall time in all (default: 60)")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 1e9).description(""));
  command
      .add_option("--trials", tune.trials, "Also stop after this many trials")
      ->type_name("N");
  addInputOption(command, options);
  addAssignments(command, "--at", "NAME=SIZE",
                 "Measure at this size of a dimension, which stays symbolic",
                 [&](const std::string &name, StringRef text) {
                   return parseSize(text, tune.sizes[name]);
                 });
  auto takeShard = [&](const std::string &text) {
    auto [shard, shards] = StringRef(text).split('/');
    if (shard.getAsInteger(10, tune.shard) ||
        shards.getAsInteger(10, tune.shards) ||
        tune.shards < std::max<size_t>(tune.shard, 1))
      throw CLI::ValidationError(
          "--shard", format("expected I/N with I up to N, found '{0}'", text));
  };
  command
      .add_option_function<std::string>("--shard", takeShard,
                                        "Search one of N parts of the model")
      ->type_name("I/N");
  command.callback([&] { tuneCommand(options); });
}

void addMerge(CLI::App &app, Options &options) {
  CLI::App &command = *app.add_subcommand(
      "merge", "Join the files that shards of a search wrote");
  command.add_option("FILES", options.shardFiles, "Files from 'plait tune'")
      ->type_name("")
      ->required();
  command
      .add_option("-o", options.output,
                  "The schedule file to write (default: standard output)")
      ->type_name("FILE");
  command.callback(
      [&] { mergeTunedFiles(options.shardFiles, options.output); });
}

void addInspect(CLI::App &app, Options &options) {
  CLI::App &command = addCommand(
      app, "inspect", "Show inputs, outputs, operators and cost", options);
  command.add_flag("--dot", options.dot,
                   "Print the graph of fused kernels for Graphviz");
  command.callback([&] { inspectCommand(options); });
}

void addQuantize(CLI::App &app, Options &options) {
  CLI::App &command =
      addCommand(app, "quantize",
                 "Quantize a model to 8 bits, or its weights alone", options);
  QuantizeOptions &quantize = options.quantize;
  command
      .add_option("-o", options.output, "NAME.onnx in QDQ form, or NAME.plait")
      ->type_name("FILE")
      ->required();
  addCalibrationOption(command, options.calibration);
  command
      .add_option_function<std::string>(
          "--method",
          [&](const std::string &name) {
            quantize.method = namedRangeMethods().at(name);
          },
          "How ranges follow from the samples (default: mse)")
      ->type_name("NAME")
      ->check(CLI::IsMember(namedRangeMethods()));
  command
      .add_option("--percentile", quantize.percentile,
                  "What the method percentile keeps (default: 99.999)")
      ->type_name("P");
  addRepeated(command, "--keep-float", "PATTERN",
              "Leave the nodes of such a name or operator in float",
              [&](const auto &patterns) { quantize.keepFloat = patterns; });
  command
      .add_option("--max-error", quantize.maxError,
                  "Leave layers in float until the outputs differ by at most "
                  "this share of their largest magnitude")
      ->type_name("X");
  command
      .add_option("--weights-only", quantize.weightsOnly,
                  "Quantize only the weights, which needs no data")
      ->type_name("8|4");
  command
      .add_option("--block-size", quantize.blockSize,
                  "How many of those share a scale; 0 is a channel (default: 0 "
                  "for 8 bits, 32 for 4)")
      ->type_name("N");
  command
      .add_option(
          "--weight-bits", quantize.weightBits,
          "Of integer products (default: 7 for x86 without VNNI, else 8)")
      ->type_name("8|7");
  command.callback([&] { quantizeCommand(options); });
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  CLI::App app("Compiles ONNX models to native code.", "plait");
  app.require_subcommand(0, 1);
  addCompile(app, options);
  addRun(app, options);
  addBench(app, options);
  addCheck(app, options);
  addInspect(app, options);
  addTune(app, options);
  addMerge(app, options);
  addQuantize(app, options);
  // Parsing calls the chosen command.
  return runTool(app, argc, argv, [&] {
    if (app.get_subcommands().empty())
      throw CLI::RequiredError::Subcommand(1);
    return Success;
  });
}
