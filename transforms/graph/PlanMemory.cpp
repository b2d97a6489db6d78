#include "ir/loop/Site.h"
#include "transforms/Passes.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace plait {
namespace {

/// Whether `output` may share its memory with `input`: one block writes it, and
/// nothing reads the input but that block, at the element that it then stores.
bool canOverwrite(const Kernel &kernel, const Buffer &input,
                  const Buffer &output) {
  bool hasOnlyBlocks = kernel.stage != Kernel::Stage::Lowered;
  walk(kernel.body, [&](const Stmt &stmt) {
    hasOnlyBlocks &= !stmt.as<Store>() && !stmt.as<If>() && !stmt.as<While>();
  });
  if (!hasOnlyBlocks || input.type != output.type)
    return false;

  size_t writers = 0;
  for (const Site &site : sitesOf(kernel.body)) {
    if (!site.writesBuffer(output.name)) {
      if (site.readsBuffer(input.name))
        return false;
      continue;
    }
    if (++writers > 1 || site.block->reducer || site.block->targets.size() != 1)
      return false;
    Access target = site.writes().front();
    for (const Read &read : site.reads())
      if (read.access.buffer == input.name &&
          read.access.indices != target.indices)
        return false;
  }
  return true;
}

/// Slots and their typical sizes. Any assignment is right at every size, since
/// the running program gives a slot the size of its largest value.
class SlotPool {
public:
  /// The free slot that was used last and fits, since it is warm in the cache.
  /// Otherwise the largest that is too small grows, or a new one is added.
  int64_t take(double bytes) {
    auto best = free.rend();
    auto end = free.rbegin() + std::min(free.size(), maxCandidates);
    for (auto slot = free.rbegin(); slot != end; ++slot) {
      if (sizes[*slot] > std::max(bytes * maxWaste, negligibleBytes))
        continue;
      if (best == free.rend() || sizes[*slot] > sizes[*best])
        best = slot;
      if (sizes[*slot] >= bytes)
        break;
    }
    if (best == free.rend()) {
      sizes.push_back(bytes);
      return sizes.size() - 1;
    }
    int64_t slot = *best;
    free.erase(std::next(best).base());
    sizes[slot] = std::max(sizes[slot], bytes);
    return slot;
  }

  void release(int64_t slot) { free.push_back(slot); }

private:
  /// A small value stays out of a much larger slot, or the next large value
  /// would need a second one.
  static constexpr double maxWaste = 4;
  static constexpr double negligibleBytes = 4096;
  /// It keeps the time linear where many values die together.
  static constexpr size_t maxCandidates = 64;

  std::vector<double> sizes;
  /// In the order of their release.
  std::vector<int64_t> free;
};

class Planner {
public:
  Planner(const Module &module, const PassContext &context)
      : module(module), context(context) {}

  void run(const Region &body) {
    std::vector<Node *> nodes = body.nodes();
    for (Node *node : nodes) {
      for (Value *result : node->results()) {
        result->slot.reset();
        owners[result] = isView(*node) ? ownerOf(node->operand(0)) : result;
        lastUsers[result] = node;
      }
      noteUses(*node);
    }
    noteUses(body.terminator());
    for (Node *node : nodes)
      if (!isView(*node))
        place(*node);
  }

private:
  /// The value whose memory `value` is, or is a view of.
  Value *ownerOf(Value *value) const { return owners.lookup_or(value, value); }

  /// A value from outside a region lives through the node that holds that.
  void noteUses(const Node &node) {
    if (!isView(node))
      for (Value *operand : node.usedValues())
        if (Value *owner = ownerOf(operand); owner->region() == node.parent())
          lastUsers[owner] = &node;
  }

  void place(const Node &node) {
    std::vector<Value *> dying;
    for (Value *operand : node.usedValues())
      if (Value *owner = ownerOf(operand); owner->slot &&
                                           lastUsers.at(owner) == &node &&
                                           !llvm::is_contained(dying, owner))
        dying.push_back(owner);

    if (const Kernel *kernel = module.findKernel(node.callee))
      for (auto [result, output] : llvm::zip(node.results(), kernel->outputs)) {
        if (lastUsers.at(result)->isTerminator())
          continue;
        Value *reused = findInPlace(node, *kernel, output, dying);
        llvm::erase(dying, reused);
        result->slot =
            reused ? *reused->slot : pool.take(typicalBytes(result->type));
      }
    if (node.isControl())
      placeControl(node);

    for (Value *result : node.results())
      if (result->slot && lastUsers.at(result) == &node)
        dying.push_back(result);
    for (const Value *value : dying)
      pool.release(*value->slot);
  }

  void placeControl(const Node &node) {
    for (Value *result : node.results())
      if (!lastUsers.at(result)->isTerminator())
        result->slot = pool.take(typicalBytes(result->type));
    for (const Region *region : node.regions())
      run(*region);
  }

  /// The one of `dying` that `output` can overwrite, or null.
  Value *findInPlace(const Node &call, const Kernel &kernel,
                     const Buffer &output, ArrayRef<Value *> dying) const {
    for (auto [operand, input] : llvm::zip(call.operands(), kernel.inputs)) {
      Value *owner = ownerOf(operand);
      auto sharesMemory = [&](Value *other) { return ownerOf(other) == owner; };
      if (llvm::is_contained(dying, owner) &&
          llvm::count_if(call.operands(), sharesMemory) == 1 &&
          canOverwrite(kernel, input, output) &&
          context.choose(siteOf(call), "in_place", {0, 1}, 1))
        return owner;
    }
    return nullptr;
  }

  const Module &module;
  const PassContext &context;
  SlotPool pool;
  llvm::DenseMap<const Value *, Value *> owners;
  /// The last node that reads the memory of a value, or else its producer.
  llvm::DenseMap<const Value *, const Node *> lastUsers;
};

/// Lowered kernels no longer show where they work in place, so a plan that was
/// made before lowering cannot be made again.
bool hasFinalPlan(const Module &module, const Func &func) {
  bool hasSlots = false;
  for (const Node *node : func.body.nestedNodes()) {
    const Kernel *kernel = module.findKernel(node->callee);
    if (!isBuiltIn(*node) &&
        (!kernel || kernel->stage != Kernel::Stage::Lowered))
      return false;
    for (const Value *result : node->results())
      hasSlots |= result->slot.has_value();
  }
  return hasSlots;
}

} // namespace

void planMemory(Module &module, const PassContext &context) {
  for (Func &func : module.funcs())
    if (!hasFinalPlan(module, func))
      Planner(module, context).run(func.body);
}

} // namespace plait
