#include "transforms/Passes.h"
#include "transforms/loop/Simplify.h"

namespace plait {

using namespace lowering;

void unrollLoops(Module &module, const PassContext &) {
  forEachKernel(module, [](Kernel &kernel) {
    if (kernel.stage == Kernel::Stage::Lowered)
      kernel.body = simplify(kernel.body, factsOf(kernel), Unrolling::Expand);
  });
}

} // namespace plait
