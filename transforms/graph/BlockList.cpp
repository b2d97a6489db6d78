#include "transforms/graph/BlockList.h"

#include "ir/loop/Site.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

const Block *soleBlock(const Stmt &stmt) {
  std::vector<const For *> loops;
  VarSet vars;
  const Stmt *inner = &stmt;
  while (const For *loop = inner->as<For>()) {
    if (loop->kind != LoopKind::Serial || loop->body.size() != 1 ||
        loop->extent.usesAny(vars))
      return nullptr;
    loops.push_back(loop);
    vars.insert(loop->var);
    inner = &loop->body.front();
  }
  const Block *block = inner->as<Block>();
  if (!block || !block->guards.empty() || block->axes.size() != loops.size())
    return nullptr;
  for (auto [axis, loop] : llvm::zip(block->axes, loops))
    if (axis.name != loop->var || axis.extent != loop->extent ||
        axis.binding != Index::var(loop->var))
      return nullptr;
  return block;
}

bool isBlockList(const Kernel &kernel) {
  return llvm::all_of(kernel.body, [](const Stmt &stmt) {
    return stmt.as<Alloc>() || soleBlock(stmt);
  });
}

std::vector<Access> accessesOf(const Block &block) {
  std::vector<Access> accesses = block.targets;
  std::vector<Expr> values = block.values;
  for (const Access &target : block.targets)
    for (const Index &index : target.indices)
      if (index.dependsOnData())
        values.push_back(Expr::index(index));
  for (Read &read : readsOf(values))
    accesses.push_back(std::move(read.access));
  return accesses;
}

} // namespace plait
