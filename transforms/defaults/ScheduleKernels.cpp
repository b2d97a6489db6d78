// The default schedule, in three steps. Stages.h decides what is stored,
// Tasks.h how the work is cut for threads and caches, and Registers.h how each
// nest is cut for registers.

#include "ir/support/Parallel.h"
#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "transforms/defaults/Group.h"
#include "transforms/defaults/Stages.h"
#include "transforms/graph/BlockList.h"
#include "transforms/graph/Constness.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

using namespace defaults;

static Names plainBlocksOf(const Kernel &kernel) {
  Names blocks;
  for (const Stmt &stmt : kernel.body)
    if (const Block *block = soleBlock(stmt))
      blocks.push_back(block->name);
  return blocks;
}

static bool hasOneWriterEach(const Kernel &kernel) {
  VarSet written;
  for (const Site &site : sitesOf(kernel.body))
    for (const Access &target : site.block->targets)
      if (!written.insert(target.buffer).second)
        return false;
  return true;
}

static bool hasEmptyAxis(const Site &site) {
  return llvm::any_of(site.block->axes,
                      [](const Axis &axis) { return axis.extent == 0; });
}

/// Constant work runs once, at compile time, so little code matters most.
static void scheduleConstantWork(Editor &editor) {
  Names blocks = plainBlocksOf(editor.kernel());
  for (const std::string &block : llvm::reverse(blocks)) {
    if (editor.attempt("inline", {Editor::name(block)}))
      continue;
    Site site = editor.site(block);
    Names spatial, order;
    for (const Axis &axis : site.block->axes)
      (axis.isReduce() ? order : spatial).push_back(axis.name);
    if (spatial.empty())
      continue;
    order.insert(order.begin(), spatial.begin(), spatial.end() - 1);
    order.push_back(spatial.back());
    editor.reorder(block, order);
    if (spatial.size() > 1)
      editor.parallel(block, spatial.front());
    if (order.size() > spatial.size())
      editor.vectorize(block, spatial.back());
  }
}

/// Among loops that someone else has arranged, each plain nest is scheduled by
/// itself, as far as the primitives allow. Returns whether all were.
static bool scheduleEachBlock(Editor &editor, const Scenarios &scenarios) {
  bool isComplete = true;
  for (const std::string &block : plainBlocksOf(editor.kernel())) {
    if (hasEmptyAxis(editor.site(block)))
      continue;
    Editor before = editor;
    try {
      std::vector<Nest> nests = {formNest(editor, block, scenarios.large)};
      scheduleGroup(editor, nests, scenarios);
      if (!editor.kernel().symbols().empty())
        verify(editor.kernel());
    } catch (const Error &) {
      editor = std::move(before);
      isComplete = false;
    }
  }
  return isComplete;
}

static void takeSteps(Editor &editor, const Scenarios &scenarios,
                      bool fusesNests) {
  Kernel kernel = editor.kernel();
  if (!fusesNests || !isBlockList(kernel) || !hasOneWriterEach(kernel) ||
      llvm::any_of(sitesOf(kernel.body), hasEmptyAxis)) {
    if (!scheduleEachBlock(editor, scenarios) && !fusesNests)
      llvm::errs() << format(
          "warning: part of kernel @{0} keeps its plain loops, since no faster "
          "ones could be proved at all sizes; --dim or --shape may help\n",
          spelled(kernel.name));
  } else if (!kernel.inputs.empty() &&
             llvm::all_of(kernel.inputs, [&](const Buffer &input) {
               return editor.isConstant(input.name);
             })) {
    scheduleConstantWork(editor);
  } else {
    std::vector<Nest> nests = formNests(editor, scenarios.large);
    while (!nests.empty())
      scheduleGroup(editor, nests, scenarios);
  }
}

static std::vector<Step> scheduleKernel(Kernel &kernel,
                                        const std::vector<bool> &isConstant,
                                        const Scenarios &scenarios,
                                        const PassContext &context) {
  VarSet constants;
  for (auto [input, flag] : llvm::zip(kernel.inputs, isConstant))
    if (flag)
      constants.insert(input.name);
  // Proofs about intricate sizes are incomplete. Where one is missing, a
  // schedule with simpler indices serves, which is tiled and parallel too.
  Scenarios fixedTasks = scenarios;
  fixedTasks.balancesTasks = false;
  for (int attempt = 0;; ++attempt) {
    Editor editor(kernel, constants, context);
    try {
      takeSteps(editor, attempt == 0 ? scenarios : fixedTasks,
                /*fusesNests=*/attempt < 2);
      verify(editor.kernel());
    } catch (const Error &) {
      if (attempt == 2 || context.verifyEach || kernel.symbols().empty())
        throw;
      continue;
    }
    kernel.body = editor.kernel().body;
    kernel.stage = Kernel::Stage::Scheduled;
    return editor.steps();
  }
}

void scheduleKernels(Module &module, const PassContext &context) {
  Constness constness(module);
  llvm::StringMap<Scenarios> scenarios = scenariosOf(module, constness);
  std::vector<Kernel *> kernels;
  for (Kernel &kernel : module.kernels())
    if (kernel.stage == Kernel::Stage::Unscheduled)
      kernels.push_back(&kernel);

  std::vector<Script> scripts(kernels.size());
  parallelFor(kernels.size(), [&](size_t position) {
    Kernel &kernel = *kernels[position];
    scripts[position] = {
        .target = kernel.name,
        .steps = scheduleKernel(kernel, constness.constantInputs(kernel),
                                scenarios.lookup(kernel.name), context)};
  });
  if (context.defaultScripts)
    llvm::append_range(*context.defaultScripts, scripts);
}

} // namespace plait
