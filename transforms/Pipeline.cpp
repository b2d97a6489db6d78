#include "transforms/Passes.h"
#include "transforms/quantize/Quantize.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {
namespace {

constexpr Pass passes[] = {
    {"inline-funcs", "Replace calls of functions by their bodies", inlineFuncs},
    {"fold", "Replace what depends only on constants by its value",
     foldConstants},
    {"quantize", "Quantize activations and weights to 8 bits, on samples",
     quantizePass},
    {"quantize-weights", "Quantize the weights alone", quantizeWeightsPass},
    {"use-integers", "Multiply quantized operands as integers", useIntegers},
    {"keep-packed", "Expand quantized weights inside their kernels",
     keepPacked},
    {"simplify", "Apply identities and merge equal nodes", simplifyGraph},
    {"hoist-invariants", "Move and batch the work that loops repeat",
     hoistInvariants},
    {"merge-products", "Multiply a value by all its weights at once",
     mergeProducts},
    {"grow-in-place", "Append to the carried values that grow",
     growCarriedInPlace},
    {"choose-layouts", "Make convolutions channels-last", chooseLayouts},
    {"choose-algorithms", "Use cheaper algorithms, such as Winograd's",
     chooseAlgorithms},
    {"fuse", "Turn groups of operators into kernels", fuseKernels},
    {"apply-schedules", "Run the module's schedule scripts", applySchedules},
    {"schedule", "Give each kernel its default schedule", scheduleKernels},
    {"hoist-constants", "Move constant work out of kernels", hoistConstants},
    {"compact-buffers", "Sink and shrink each allocation to its live tile",
     compactBuffers},
    {"pair-loops", "Put independent loops side by side", pairLoops},
    {"plan-memory", "Share storage among intermediate tensors", planMemory},
    {"lower-blocks", "Erase blocks into loops, branches and stores",
     lowerBlocks},
    {"peel", "Give full tiles and tails bodies without conditions", peelTiles},
    {"unroll", "Replace unrolled loops by copies of their bodies", unrollLoops},
    {"vectorize", "Cut vectorized loops into vectors and a masked tail",
     vectorizeLoops},
};

/// The passes that lead to each stage from the one before.
const std::vector<StringRef> pipeline[] = {
    // Stage::Graph
    {"inline-funcs", "fold", "use-integers", "keep-packed", "simplify",
     "hoist-invariants", "merge-products", "grow-in-place", "choose-layouts",
     "choose-algorithms", "fold", "simplify"},
    // Stage::Loops
    {"fuse"},
    // Stage::Scheduled
    {"apply-schedules", "schedule", "hoist-constants", "fold",
     "compact-buffers"},
    // Stage::Lowered. Planning precedes `lower-blocks`, since only blocks show
    // which kernels can work in place.
    {"pair-loops", "plan-memory", "lower-blocks", "peel", "unroll",
     "vectorize"},
};

} // namespace

ArrayRef<Pass> allPasses() { return passes; }

const Pass *findPass(StringRef name) {
  const Pass *found = llvm::find_if(
      passes, [&](const Pass &pass) { return pass.name == name; });
  return found == std::end(passes) ? nullptr : found;
}

std::vector<const Pass *> pipelineTo(Stage last) {
  std::vector<const Pass *> result;
  for (size_t stage = 0; stage <= static_cast<size_t>(last); ++stage)
    for (StringRef name : pipeline[stage])
      result.push_back(findPass(name));
  return result;
}

} // namespace plait
