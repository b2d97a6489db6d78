#include "transforms/schedule/Annotations.h"

#include "transforms/schedule/Request.h"
#include "transforms/schedule/Rolling.h"

namespace plait::schedule {

static void checkUnrolled(const For &loop, const Path &outer) {
  if (!loop.extent.isConstant())
    refuse("the extent {0} of the unrolled loop '{1}' is not constant; split "
           "the loop and unroll the inner one",
           loop.extent, loop.var);
  Index copies = loop.extent;
  for (const For *other : outer)
    if (other->kind == LoopKind::Unrolled)
      copies = copies * other->extent;
  if (copies.constantTerm() > maxCopies)
    refuse("the body of the unrolled loop '{0}' would be copied {1} times; "
           "unroll fewer iterations, at most {2}",
           loop.var, copies, maxCopies);
}

static void requireNoLanes(StringRef what, StringRef name, const Path &outer) {
  for (const For *loop : outer)
    if (loop->kind == LoopKind::Vectorized)
      refuse("{0} '{1}' would be inside the vectorized loop '{2}', which can "
             "hold only blocks and serial or unrolled loops; vectorize a loop "
             "further in",
             what, name, loop->var);
}

static void checkReduction(const Block &block, const Path &loops) {
  for (const For *loop : loops) {
    if (loop->kind == LoopKind::Serial || loop->kind == LoopKind::Unrolled)
      continue;
    for (const Axis &axis : block.axes)
      if (axis.isReduce() && axis.binding.uses(loop->var))
        refuse("loop '{0}' feeds the reduce axis '{1}' of block '{2}', so its "
               "iterations would race on the '{3}' into '{4}'; apply "
               "rfactor({0}) first",
               loop->var, axis.name, block.name, block.reducer->name,
               block.targets.front().buffer);
  }
}

void checkAnnotations(const Kernel &kernel) {
  walkWithLoops(kernel.body, [](const Stmt &stmt, const Path &outer) {
    if (const Block *block = stmt.as<Block>(); block && block->reducer)
      checkReduction(*block, outer);
    const For *loop = stmt.as<For>();
    if (loop && loop->kind == LoopKind::Unrolled)
      checkUnrolled(*loop, outer);
    else if (loop && loop->kind != LoopKind::Serial)
      requireNoLanes("loop", loop->var, outer);
    else if (const Alloc *alloc = stmt.as<Alloc>())
      requireNoLanes("buffer", alloc->buffer.name, outer);
  });
  checkRolling(kernel);
}

} // namespace plait::schedule
