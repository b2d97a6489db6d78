#pragma once

#include "codegen/Codegen.h"
#include "transforms/Pass.h"
#include "utils/driver/Follower.h"
#include "utils/driver/Load.h"
#include "utils/driver/Progress.h"

namespace plait {

/// The most threads that a user may ask for.
constexpr int maxThreads = 1024;

struct CompileOptions : LoadOptions {
  /// The thread count that work is split for. Zero stands for all cores.
  int threads = 0;
  /// As `targetsFor` takes them. Empty ones stand for the host.
  std::string cpu, triple;
  /// The path of a schedule file, or nothing.
  std::string schedule;
  /// What `schedule` holds, once a compiler has read it. Its plan and hashed
  /// scripts count by themselves too; its other scripts are then in the module.
  std::shared_ptr<const ScheduleFile> scheduleFile;
  StateFeeds state;
  /// Forbids changes of algorithm.
  bool precise = false;
  /// The seed of random answers to every choice, for testing.
  std::optional<uint64_t> shuffle;
};

/// What passes need to know in order to honour `options`. Of several CPUs, they
/// see the most capable.
PassContext contextFor(const CompileOptions &options);

/// The stages that have a name, as `--emit` gives it.
const std::map<std::string, Stage> &namedStages();

/// Takes one model from its source to native code. Each method goes on from
/// wherever the last one stopped.
class Compiler {
public:
  /// `source` is anything that `loadModel` takes.
  template <typename Source>
  Compiler(const Source &source, const CompileOptions &options)
      : given(options) {
    start([&] { return loadModel(source, options); });
  }

  /// The module at `stage`, or later if its source is already past that.
  const Module &lowerTo(Stage stage);
  /// The user's plan, and the scripts of its kernels: the user's, then the
  /// defaults.
  ScheduleFile schedules();
  /// Code for each CPU of the options. All but the first start from the source.
  std::shared_ptr<const Program> generate();

  const Module &current() const { return *module; }
  const CompileOptions &options() const { return given; }
  const Target &target() const { return context.target; }
  Progress &progress() { return steps; }

private:
  void start(function_ref<std::unique_ptr<Module>()> load);
  /// Prepares to compile the loaded module for `target`.
  void aimAt(const Target &target);
  /// Runs the passes of `pipeline` that have not run yet.
  void run(ArrayRef<const Pass *> pipeline);
  std::shared_ptr<const Program> generateForTarget();

  Progress steps;
  CompileOptions given;
  PassContext context;
  std::unique_ptr<Module> module;
  /// The module as it was loaded, if several CPUs need it.
  std::unique_ptr<Module> loaded;
  std::optional<Follower> follower;
  size_t passesDone = 0;
};

} // namespace plait
