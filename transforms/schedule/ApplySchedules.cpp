#include "transforms/schedule/ApplySchedules.h"

#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "transforms/schedule/Schedule.h"

#include "llvm/ADT/STLExtras.h"

#include <re2/re2.h>

namespace plait {

static bool matches(const Kernel &kernel, const RE2 &pattern) {
  return RE2::FullMatch(kernel.name, pattern) ||
         llvm::any_of(kernel.location.nodes, [&](const Location::Node &node) {
           return RE2::FullMatch(node.name, pattern);
         });
}

bool appliesTo(const Script &script, const Kernel &kernel) {
  return script.isPattern ? matches(kernel, RE2(script.target, RE2::Quiet))
                          : script.target == kernel.name;
}

static std::vector<Kernel *> selectKernels(Module &module,
                                           const Script &script) {
  if (!script.isPattern) {
    if (Kernel *kernel = module.findKernel(script.target))
      return {kernel};
    fail(
        script.location,
        "there is no kernel @{0} to schedule; '--emit loops' shows the kernels",
        spelled(script.target));
  }
  RE2 pattern(script.target, RE2::Quiet);
  if (!pattern.ok())
    fail(script.location, "{0} is no RE2 pattern: {1}", quoted(script.target),
         pattern.error());
  std::vector<Kernel *> selected;
  for (Kernel &kernel : module.kernels())
    if (matches(kernel, pattern))
      selected.push_back(&kernel);
  if (selected.empty())
    fail(script.location,
         "the pattern {0} matches the whole name of no kernel or source node; "
         "'--emit loops' shows the kernels",
         quoted(script.target));
  return selected;
}

static Kernel run(const Script &script, const Kernel &kernel, bool verifyEach) {
  Schedule schedule(kernel, verifyEach);
  for (const Step &step : script.steps)
    schedule.apply(step);
  Kernel result = schedule.kernel();
  result.stage = std::max(result.stage, Kernel::Stage::Scheduled);
  return result;
}

/// Verifies once, and runs a script that fails again step by step, to blame the
/// first step at fault.
static Kernel runVerified(const Script &script, const Kernel &kernel) {
  try {
    Kernel result = run(script, kernel, /*verifyEach=*/false);
    verify(result);
    return result;
  } catch (const Error &) {
    verify(kernel);
    return run(script, kernel, /*verifyEach=*/true);
  }
}

void applySchedules(Module &module, const PassContext &context) {
  for (const Script &script : module.scripts)
    for (Kernel *kernel : selectKernels(module, script))
      *kernel = context.verifyEach ? run(script, *kernel, /*verifyEach=*/true)
                                   : runVerified(script, *kernel);
  module.scripts.clear();
}

} // namespace plait
