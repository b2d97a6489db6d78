#include "utils/driver/Compiler.h"

#include "codegen/Executable.h"
#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "utils/driver/Copy.h"

#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/xxhash.h"

namespace plait {
namespace {

/// An answer depends only on the seed and the question, so it is the same in
/// whatever order, and on whatever thread, the questions come.
Chooser shuffledChooser(uint64_t seed) {
  return [seed](StringRef site, StringRef name, ArrayRef<int64_t> candidates,
                int64_t preferred) {
    std::vector<int64_t> answers = candidates;
    if (!llvm::is_contained(answers, preferred))
      answers.push_back(preferred);
    uint64_t hash = llvm::xxh3_64bits(format("{0} {1} {2}", seed, name, site));
    return answers[hash % answers.size()];
  };
}

/// Compiles for the host, whatever the model's target is, and runs.
std::vector<Tensor> evaluateNatively(Module &module) {
  PassContext host{.target = targetFor(), .precise = true};
  // All of the module is constant, so folding would only come back here.
  for (const Pass *pass : pipelineTo(Stage::Lowered))
    if (pass->run != foldConstants && pass->run != hoistConstants)
      pass->run(module, host);
  auto program = generateCode(module, {host.target});
  return Context(Executable::fromProgram(program), 0).run({});
}

std::vector<Target> targetsOf(const CompileOptions &options) {
  std::vector<Target> targets = targetsFor(options.cpu, options.triple);
  if (options.threads > 0)
    for (Target &target : targets)
      target.threads = options.threads;
  return targets;
}

void warnUnlessSuited(const CompileOptions &options) {
  const ScheduleFile &file = *options.scheduleFile;
  std::vector<Target> targets = targetsOf(options);
  if (llvm::none_of(targets, std::bind_front(suits, std::cref(file))))
    llvm::errs() << format(
        "warning: '{0}' was tuned for --cpu {1} --threads {2}, not --cpu {3} "
        "--threads {4}, so what was tuned is left out\n",
        options.schedule, spelled(file.tunedFor->cpu), file.tunedFor->threads,
        targets.front().cpu, targets.front().threads);
}

} // namespace

PassContext contextFor(const CompileOptions &options) {
  PassContext context{.target = targetsOf(options).front(),
                      .precise = options.precise,
                      .evaluator = evaluateNatively};
  if (options.shuffle)
    context.chooser = shuffledChooser(*options.shuffle);
  return context;
}

const std::map<std::string, Stage> &namedStages() {
  static const std::map<std::string, Stage> stages = {
      {"graph", Stage::Graph},
      {"loops", Stage::Loops},
      {"scheduled", Stage::Scheduled},
  };
  return stages;
}

void Compiler::start(function_ref<std::unique_ptr<Module>()> load) {
  steps.step("load", [&] { module = load(); });
  if (!given.schedule.empty()) {
    given.scheduleFile = std::make_shared<const ScheduleFile>(
        parseScheduleFile(readSource(given.schedule)));
    llvm::append_range(module->scripts, given.scheduleFile->scripts);
    warnUnlessSuited(given);
  }
  steps.step("verify", [&] { verify(*module); });
  if (!given.state.empty())
    checkState(module->entry(), given.state);
  for (const auto &[past, present] : given.state)
    growStateInPlace(*module, past, present);
  if (targetsOf(given).size() > 1)
    loaded = copyModule(*module);
  aimAt(targetsOf(given).front());
}

void Compiler::aimAt(const Target &target) {
  context = contextFor(given);
  context.target = target;
  follower.reset();
  if (given.scheduleFile && suits(*given.scheduleFile, target))
    follower.emplace(*given.scheduleFile, *module, context);
}

void Compiler::run(ArrayRef<const Pass *> pipeline) {
  for (; passesDone < pipeline.size(); ++passesDone) {
    const Pass &pass = *pipeline[passesDone];
    if (follower && pass.run == applySchedules) {
      follower->addScripts(*module);
      if (context.defaultScripts)
        *context.defaultScripts = module->scripts;
    }
    steps.step(pass.name, [&] { pass.run(*module, context); });
    if (follower && passesDone + 1 == pipelineTo(Stage::Lowered).size())
      follower->checkPlan();
    if (pass.run == applySchedules)
      steps.step("verify", [&] { verify(*module); });
  }
}

const Module &Compiler::lowerTo(Stage stage) {
  run(pipelineTo(stage));
  return *module;
}

ScheduleFile Compiler::schedules() {
  std::vector<const Pass *> pipeline = pipelineTo(Stage::Scheduled);
  while (pipeline.back()->run != scheduleKernels)
    pipeline.pop_back();
  ScheduleFile file{.scripts = module->scripts};
  if (follower)
    file.plan = follower->plan();
  llvm::SaveAndRestore recording(context.defaultScripts, &file.scripts);
  run(pipeline);
  return file;
}

std::shared_ptr<const Program> Compiler::generateForTarget() {
  lowerTo(Stage::Lowered);
  std::shared_ptr<const Program> program;
  auto advance = [&](size_t done, size_t total) { steps.advance(done, total); };
  steps.step("generate-code", [&] {
    program = generateCode(*module, {target(), advance, given.state});
  });
  return program;
}

std::shared_ptr<const Program> Compiler::generate() {
  std::vector<std::shared_ptr<const Program>> programs;
  for (const Target &next : targetsOf(given)) {
    if (!programs.empty()) {
      module = copyModule(*loaded);
      aimAt(next);
      passesDone = 0;
    }
    programs.push_back(generateForTarget());
  }
  return joinPrograms(programs);
}

} // namespace plait
