#pragma once

#include "codegen/Codegen.h"
#include "frontend/Import.h"
#include "transforms/Pass.h"
#include "utils/driver/Progress.h"

namespace plait {

/// The most threads that a user may ask for.
constexpr int maxThreads = 1024;

struct CompileOptions : ImportOptions {
  /// The thread count that work is split for. Zero stands for all cores.
  int threads = 0;
  /// Empty stands for the host.
  std::string cpu;
  /// The path of a file of `schedule` scripts, or nothing.
  std::string schedule;
  /// Forbids changes of algorithm.
  bool precise = false;
  /// The seed of random answers to every choice, for testing.
  std::optional<uint64_t> shuffle;
};

/// What passes need to know in order to honour `options`.
PassContext contextFor(const CompileOptions &options);

/// Takes one model from its source to native code. Each method goes on from
/// wherever the last one stopped.
class Compiler {
public:
  Compiler(StringRef path, const CompileOptions &options);
  Compiler(std::shared_ptr<const SourceFile> source,
           const CompileOptions &options);

  /// The module at `stage`, or later if its source is already past that.
  const Module &lowerTo(Stage stage);
  /// The scripts that schedule its kernels: the user's, then the defaults.
  std::vector<Script> schedules();
  std::shared_ptr<const Program> generate();

  const Target &target() const { return context.target; }
  Progress &progress() { return steps; }

private:
  Compiler(function_ref<std::unique_ptr<Module>()> load,
           const CompileOptions &options);
  /// Runs the passes of `pipeline` that have not run yet.
  void run(ArrayRef<const Pass *> pipeline);

  Progress steps;
  PassContext context;
  std::unique_ptr<Module> module;
  size_t passesDone = 0;
};

} // namespace plait
