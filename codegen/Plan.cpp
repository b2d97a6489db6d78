#include "codegen/Plan.h"

#include "llvm/ADT/STLExtras.h"

#include <unordered_set>

namespace plait {
namespace {

Port portOf(StringRef name, const Type &type) {
  Port port{name.str(), type.dtype, {}};
  for (const Index &dimension : type.shape) {
    if (std::optional<int64_t> size = dimension.asConstant())
      port.shape.emplace_back(*size);
    else
      port.shape.emplace_back(dimension.str());
  }
  return port;
}

bool isView(const Node &node) {
  return node.op && node.op->kind == OpDef::Kind::View;
}

/// The model's nodes mean more to a user than a position in generated text.
std::string placeOf(const Location &location, StringRef fallback) {
  Location nodes{.nodes = location.nodes};
  if (nodes.isKnown())
    return nodes.str();
  return location.isKnown() ? location.str() : fallback.str();
}

class Planner {
public:
  explicit Planner(const Module &module) : module(module) {}

  Plan run() {
    plan.func = &module.entry();
    addInputs();
    addOutputs();
    for (const Node *node : plan.func->body.nodes()) {
      if (isView(*node))
        addView(*node);
      else
        addCall(*node);
    }
    for (const Value *result : plan.func->body.results())
      storageOf(result);
    return std::move(plan);
  }

private:
  void addInputs() {
    VarSet bound;
    for (const Value *input : plan.func->body.parameters()) {
      plan.storage[input] = {Storage::Kind::Input,
                             plan.description.inputs.size()};
      plan.description.inputs.push_back(portOf(input->name, input->type));
      for (const Index &dimension : input->type.shape)
        if (const std::string *name = dimension.asVar())
          if (bound.insert(*name).second)
            plan.symbols.push_back(*name);
      checkType(input->type, "input " + quoted(input->name));
    }
  }

  /// Has each call that computes a result write it into its first output.
  void addOutputs() {
    const Func &func = *plan.func;
    for (auto [position, result] : llvm::enumerate(func.body.results())) {
      std::string name = position < func.resultNames.size()
                             ? func.resultNames[position]
                             : result->name;
      plan.description.outputs.push_back(portOf(name, result->type));
      const Value *source = result;
      while (source->producer() && isView(*source->producer()))
        source = source->producer()->operand(0);
      if (source->producer())
        plan.storage.insert({source, {Storage::Kind::Output, position}});
    }
  }

  /// Decides the storage of a constant or of a call's result at its first use.
  Storage storageOf(const Value *value) {
    if (auto known = plan.storage.find(value); known != plan.storage.end())
      return known->second;
    if (value->constant) {
      plan.weights.push_back(*value->constant);
      return plan.storage[value] = {Storage::Kind::Weight,
                                    plan.weights.size() - 1};
    }
    size_t slot = plan.slots.size();
    if (value->slot)
      slot = slotPositions.try_emplace(*value->slot, slot).first->second;
    if (slot == plan.slots.size())
      plan.slots.emplace_back();
    if (Index bytes = value->type.bytes();
        !llvm::is_contained(plan.slots[slot], bytes))
      plan.slots[slot].push_back(bytes);
    return plan.storage[value] = {Storage::Kind::Slot, slot};
  }

  void addView(const Node &node) {
    Storage storage = storageOf(node.operand(0));
    plan.storage[node.result()] = storage;
    std::string place = placeOf(node.location, node.op->name);
    check(kernelOf(node, module).requirements, place);
    checkType(node.result()->type, place);
  }

  size_t calleeOf(const Node &node) {
    const Kernel *kernel = module.findKernel(node.callee);
    if (!kernel || kernel->stage != Kernel::Stage::Lowered)
      fail(node.location,
           "code generation takes only views and calls of lowered kernels, "
           "but found {0}",
           node.op ? node.op->name.str()
                   : "a call of @" + spelled(node.callee));
    auto [known, isNew] =
        kernelPositions.try_emplace(kernel, plan.kernels.size());
    if (isNew)
      plan.kernels.push_back(
          {kernel, "kernel." + symbols.fresh(toIdentifier(kernel->name))});
    return known->second;
  }

  void addCall(const Node &node) {
    size_t position = calleeOf(node);
    const Kernel &kernel = *plan.kernels[position].kernel;
    noteOverlaps(node, plan.kernels[position]);

    std::vector<Type> types;
    for (const Value *operand : node.operands())
      types.push_back(operand->type);
    CallBinding binding =
        bindCall(kernel, types, node.attributes, node.location);
    // Equal kernels exist once, so the call knows better where it is from.
    const Location &source =
        node.location.nodes.empty() && !kernel.location.nodes.empty()
            ? kernel.location
            : node.location;
    std::string place = placeOf(source, "kernel @" + spelled(kernel.name));
    check(binding.requirements, place);
    for (const Value *result : node.results())
      checkType(result->type, place);
    plan.calls.push_back({&node, position, std::move(binding), place});

    CallProfile &profile = plan.description.calls.emplace_back();
    profile.kernel = kernel.name;
    for (const Location::Node &origin : source.nodes)
      profile.nodes.push_back(origin.name.empty() ? origin.type : origin.name);
  }

  void noteOverlaps(const Node &node, PlannedKernel &callee) {
    for (auto [result, output] :
         llvm::zip(node.results(), callee.kernel->outputs)) {
      Storage written = storageOf(result);
      for (auto [operand, input] :
           llvm::zip(node.operands(), callee.kernel->inputs))
        if (storageOf(operand) == written)
          callee.overlapping.insert({input.name, output.name});
    }
  }

  void check(ArrayRef<Requirement> requirements, StringRef place) {
    for (const auto &[condition, message] : requirements)
      if (conditions.insert(condition).second)
        plan.requirements.push_back(
            {condition, format("{0}: {1}", place, message)});
  }

  void checkType(const Type &type, StringRef place) {
    for (const Index &dimension : type.shape)
      if (!dimension.asVar() && addSize(dimension))
        check(Requirement{holds(dimension),
                          format("the dimension {0} is negative", dimension)},
              place);
    addSize(type.bytes());
  }

  /// Returns whether the size depends on symbols.
  bool addSize(const Index &size) {
    if (!size.isConstant() && sizes.insert(Expr::index(size)).second)
      plan.sizes.push_back(size);
    return !size.isConstant();
  }

  const Module &module;
  Plan plan;
  NameSet symbols;
  llvm::DenseMap<const Kernel *, size_t> kernelPositions;
  std::map<int64_t, size_t> slotPositions;
  std::unordered_set<Expr> conditions, sizes;
};

} // namespace

Plan planEntry(const Module &module) {
  Plan plan = Planner(module).run();
  for (PlannedKernel &planned : plan.kernels)
    planned.flops = countFlops(*planned.kernel);
  return plan;
}

} // namespace plait
