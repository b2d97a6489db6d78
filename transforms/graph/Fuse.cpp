#include "ir/support/Parallel.h"
#include "transforms/Passes.h"
#include "transforms/graph/BlockList.h"
#include "transforms/graph/Collapse.h"
#include "transforms/graph/Concatenate.h"
#include "transforms/graph/FusionGroups.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/KernelCache.h"
#include "transforms/schedule/ApplySchedules.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace plait {
namespace {

constexpr size_t maxSliceUsers = 4;
/// The kernels of all groups would take more memory than the graph.
constexpr size_t groupsAtOnce = 256;

class Fuser {
public:
  Fuser(Module &module, const PassContext &context)
      : module(module), context(context), constness(module), cache(module) {
    for (const Kernel &kernel : module.kernels())
      if (kernel.stage == Kernel::Stage::Unscheduled && !isScripted(kernel))
        fusible.insert(kernel.name);
  }

  void run(Region &region) {
    giveEachUserItsSlice(region);
    std::vector<Node *> nodes = region.nodes();
    std::vector<FusionTraits> traits(nodes.size());
    parallelFor(nodes.size(), [&](size_t position) {
      traits[position] = classify(*nodes[position]);
    });

    std::vector<FusionGroup> groups =
        formFusionGroups(nodes, traits, constness, context);
    std::vector<Call> calls(groups.size());
    for (size_t first = 0; first < groups.size(); first += groupsAtOnce) {
      size_t count = std::min(groupsAtOnce, groups.size() - first);
      parallelFor(count, [&](size_t offset) {
        calls[first + offset] = plan(groups[first + offset]);
      });
      for (Call &call : llvm::MutableArrayRef(calls).slice(first, count))
        intern(call);
    }
    // Going backward, each call still finds its operands under their old names.
    for (const Call &call : llvm::reverse(calls))
      emit(region, call);
  }

private:
  struct Call {
    Node *place;
    BoundKernel fused;
    const Kernel *callee;
  };

  /// A dense slice costs only an address inside the kernel that reads it, so
  /// several users need not share a copy.
  void giveEachUserItsSlice(Region &region) {
    std::vector<Node *> nodes = region.nodes();
    for (Node *node : llvm::reverse(nodes)) {
      if (!node->is("slice") || !allEqual(*node, "steps", 1) ||
          constness.isConstant(*node))
        continue;
      std::vector<Node *> users = node->result()->users();
      if (users.size() > maxSliceUsers ||
          !llvm::all_of(users, [&](const Node *user) {
            return user->parent() == &region && user->op && !isBuiltIn(*user);
          }))
        continue;
      for (Node *user : llvm::drop_begin(users)) {
        if (user == users.front())
          continue;
        Builder builder = builderAt(module, region, *node);
        user->setOperand(
            llvm::find(user->operands(), node->result()) -
                user->operands().begin(),
            cloneNode(builder, *node, node->operands(), node->attributes)
                ->result());
      }
    }
  }

  bool isScripted(const Kernel &kernel) const {
    return llvm::any_of(module.scripts, [&](const Script &script) {
      return appliesTo(script, kernel);
    });
  }

  FusionTraits classify(const Node &node) const {
    if (node.isControl() || node.is("append") ||
        (node.isCall() && !fusible.contains(node.callee)))
      return {};
    return classifyForFusion(node, partOf(node).kernel);
  }

  BoundKernel partOf(const Node &node) const {
    Kernel kernel = kernelOf(node, module);
    kernel.location = node.location;
    return {std::move(kernel), node.operands(), node.results()};
  }

  static std::string nameOf(const FusionGroup &group) {
    llvm::SetVector<StringRef> words;
    for (const Node *node : group)
      if (!isView(*node))
        words.insert(node->isCall() ? StringRef(node->callee) : node->op->name);
    return toIdentifier(llvm::join(words, "_"));
  }

  Call plan(const FusionGroup &group) const {
    std::vector<BoundKernel> members;
    for (const Node *node : group)
      members.push_back(partOf(*node));
    BoundKernel fused = members.front();
    if (isBlockList(fused.kernel)) {
      fused = concatenateKernels(members, group.back()->results());
      fused.kernel = collapseDimensions(std::move(fused.kernel));
    }
    fused.kernel.name = nameOf(group);
    return {group.back(), std::move(fused), nullptr};
  }

  void intern(Call &call) {
    std::vector<bool> constantInputs;
    for (const Value *operand : call.fused.operands)
      constantInputs.push_back(constness.isConstant(operand));
    call.callee = &cache.intern(call.fused.kernel, constantInputs);
    call.fused.kernel.body.clear();
  }

  void emit(Region &region, const Call &call) {
    const auto &[kernel, operands, results] = call.fused;
    Builder builder = builderAt(module, region, *call.place);
    builder.location = kernel.location;
    std::vector<Value *> views;
    for (auto [operand, input] : llvm::zip(operands, kernel.inputs))
      views.push_back(view(builder, operand, input.type.shape, operand->name));
    Node *node = builder.call(call.callee->name, std::move(views),
                              sizeAttributes(*call.callee, kernel));
    for (auto [old, result] : llvm::zip(results, node->results())) {
      result->name = old->name;
      old->replaceAllUsesWith(
          view(builder, result, old->type.shape, old->name));
    }
  }

  static Value *view(Builder builder, Value *value, const Shape &shape,
                     StringRef name) {
    builder.name = name;
    builder.location.nodes.clear();
    // Folding the view of a symbolic list would bring an operator back.
    return value->type.shape == shape
               ? value
               : builder.create("reshape", {value}, {{"shape", shape}})
                     ->result();
  }

  Module &module;
  const PassContext &context;
  Constness constness;
  KernelCache cache;
  /// The kernels of the module that neither have a schedule nor await one.
  llvm::StringSet<> fusible;
};

bool needsKernel(const Node *node) {
  return !node->isCall() && !isBuiltIn(*node);
}

/// Whether `node` calls a kernel that fusion did not make for it: that of a
/// custom operator, or one whose parameters the call fixes.
bool callsGeneralKernel(const Node &node, const Module &module) {
  const Kernel *callee = module.findKernel(node.callee);
  if (!callee || callee->stage != Kernel::Stage::Unscheduled)
    return false;
  if (callee->location.nodes.empty() && !node.location.nodes.empty())
    return true;
  return !callee->scalars.empty() ||
         kernelOf(node, module).symbols().size() < callee->symbols().size();
}

} // namespace

void fuseKernels(Module &module, const PassContext &context) {
  module.eraseUnused();
  auto needsWork = [&](const Node *node) {
    return needsKernel(node) || callsGeneralKernel(*node, module);
  };
  // A function of only calls and views is at the loop level already.
  std::vector<Region *> regions;
  for (Func &func : module.funcs())
    if (llvm::any_of(func.body.nestedNodes(), needsWork))
      llvm::append_range(regions, func.body.nestedRegions());
  if (regions.empty())
    return;
  Fuser fuser(module, context);
  // An inner region comes first, while the outer values are those it knows.
  for (Region *region : llvm::reverse(regions))
    fuser.run(*region);
  // The views around the calls now form chains.
  simplifyGraph(module, context);
}

} // namespace plait
