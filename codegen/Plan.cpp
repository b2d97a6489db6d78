#include "codegen/Plan.h"

#include "codegen/State.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

#include <unordered_set>

namespace plait {
namespace {

/// The model's nodes mean more to a user than a position in generated text.
std::string describe(const Location &location, StringRef fallback) {
  Location nodes{.nodes = location.nodes};
  if (nodes.isKnown())
    return nodes.str();
  return location.isKnown() ? location.str() : fallback.str();
}

VarSet symbolsOf(const Type &type) {
  VarSet symbols;
  for (const Index &dimension : type.shape)
    dimension.collectVars(symbols);
  return symbols;
}

/// Whether the type of a result uses a symbol that its own node binds.
bool isSizedByProducer(const Value &result) {
  VarSet used = symbolsOf(result.type);
  return llvm::any_of(result.producer()->symbols,
                      [&](const auto &name) { return used.contains(name); });
}

bool isInBranch(const Value &value) {
  const Node *holder = value.region()->parent();
  while (holder && !holder->is("if"))
    holder = holder->parent()->parent();
  return holder;
}

/// Whether the sizes of all its results are known before it starts.
bool isCountedLoop(const Node &node) {
  return node.is("loop") && node.symbols.size() == 1 &&
         !Loop(node).condition() &&
         llvm::none_of(node.results(), [](const Value *result) {
           return isSizedByProducer(*result);
         });
}

bool canRunTogether(const Node &first, const Node &second) {
  // Draws are numbered in the order of the program.
  for (const Node *loop : {&first, &second})
    if (!isCountedLoop(*loop) ||
        llvm::any_of(loop->region().nestedNodes(),
                     [](const Node *node) { return node->is("draw"); }))
      return false;
  VarSet used;
  second.collectSymbols(used);
  return !used.contains(Loop(first).step()) &&
         llvm::none_of(second.usedValues(), [&](const Value *value) {
           return value->producer() == &first;
         });
}

class Planner {
public:
  explicit Planner(const Module &module) : module(module) {}

  Plan run(const StateFeeds &state) {
    plan.func = &module.entry();
    PortOrder order = orderPorts(*plan.func, state);
    plan.description.states = state.size();
    addInputs(order.inputs);
    addOutputs(order.outputs);
    for (size_t fromEnd = 1; fromEnd <= state.size(); ++fromEnd)
      keepIfAppended(*plan.inputs.end()[-fromEnd],
                     order.outputs.end()[-fromEnd]);
    addRegion(plan.func->body);
    return std::move(plan);
  }

private:
  void addInputs(ArrayRef<size_t> order) {
    VarSet bound;
    std::vector<Value *> parameters = plan.func->body.parameters();
    for (size_t position : order) {
      const Value *input = plan.inputs.emplace_back(parameters[position]);
      plan.storage[input] = {Storage::Kind::Input,
                             plan.description.inputs.size()};
      plan.description.inputs.push_back(portOf(input->name, input->type));
      for (const Index &dimension : input->type.shape)
        if (const std::string *name = dimension.asVar())
          if (bound.insert(*name).second)
            plan.symbols.push_back(*name);
    }
    for (const Value *input : plan.func->body.parameters())
      checkType(input->type, "input " + quoted(input->name), nullptr);
  }

  void addOutputs(ArrayRef<size_t> order) {
    const Func &func = *plan.func;
    std::vector<Storage> &destinations = plan.destinations[&func.body];
    destinations.resize(order.size());
    for (size_t position : order) {
      destinations[position] = {Storage::Kind::Output, plan.outputs.size()};
      const Value *result =
          plan.outputs.emplace_back(func.body.results()[position]);
      std::string name = position < func.resultNames.size()
                             ? func.resultNames[position]
                             : result->name;
      plan.description.outputs.push_back(portOf(name, result->type));
    }
  }

  /// State that only grows is to calls what a carried value is to steps.
  void keepIfAppended(const Value &past, size_t result) {
    const Region &body = plan.func->body;
    const Value *present = body.results()[result];
    if (!present->producer() || !present->producer()->is("append") ||
        present->producer()->operand(0) != &past)
      return;
    plan.destinations[&body][result].kind = Storage::Kind::State;
    plan.storage[present] = {Storage::Kind::Next, buffers};
    plan.growing.insert(present);
    buffers += 2;
  }

  void addAppend(const Node &node) {
    Storage first = storageOf(node.operand(0)),
            whole = storageOf(node.result());
    storageOf(node.operand(1));
    if (whole.kind == Storage::Kind::Next &&
        first == Storage{Storage::Kind::Carried, whole.position})
      plan.growing.insert(node.result());
    checkOperator(node);
  }

  void addRegion(const Region &region) {
    for (auto [result, destination] :
         llvm::zip(region.results(), plan.destinations[&region]))
      redirect(region, *result, destination);
    // What a region has checked is not checked where that has not run.
    llvm::SaveAndRestore outerConditions(conditions), outerSizes(sizes);
    const Node *previous = nullptr;
    for (const Node *node : region.nodes()) {
      bool isPartner = previous && canRunTogether(*previous, *node);
      if (isPartner)
        plan.partners[previous] = node;
      previous = isPartner ? nullptr : node;
      // Slots are planned for one node at a time, so a partner shares none.
      llvm::SaveAndRestore sharing(sharesSlots, sharesSlots && !isPartner);
      if (isView(*node))
        addView(*node);
      else if (node->isControl())
        addControl(*node);
      else if (node->is("append"))
        addAppend(*node);
      else
        addCall(*node);
    }
    for (const Value *result : region.results())
      storageOf(result);
  }

  /// Has the node that computes a result write it into its first destination.
  void redirect(const Region &region, const Value &result,
                Storage destination) {
    const Value *source = &result;
    while (source->producer() && isView(*source->producer()))
      source = source->producer()->operand(0);
    if (!source->producer() || source->region() != &region ||
        isGrowingStack(*source))
      return;
    // A view's size must be checked before its source is written.
    bool fits = source->type.bytes() == result.type.bytes();
    if (!region.parent())
      fits = (source == &result && source->producer()->isCall()) ||
             (plan.isKnownAtEntry(result.type) &&
              plan.isKnownAtEntry(source->type));
    if (fits)
      plan.storage.insert({source, destination});
  }

  void addControl(const Node &node) {
    std::vector<Storage> results;
    for (const Value *operand : node.operands())
      storageOf(operand);
    for (const Value *result : node.results()) {
      results.push_back(storageOf(result));
      if (!isSizedByProducer(*result))
        checkType(result->type, placeOf(node), &node);
    }
    if (node.is("loop")) {
      Loop loop(node);
      if (std::optional<Index> count = loop.count(); count && !count->asVar())
        addSize(*count, &node);
      for (auto [parameter, next] :
           llvm::zip(loop.body().parameters(), results)) {
        plan.storage[parameter] = {Storage::Kind::Carried, buffers};
        next = {Storage::Kind::Next, buffers};
        buffers += 2;
      }
      for (Storage &row : llvm::drop_begin(results, loop.carried()))
        row = {Storage::Kind::Row, rows++};
    }
    for (const Region *region : node.regions()) {
      plan.destinations[region] = results;
      addRegion(*region);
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
    // A branch may be meant only for sizes at which its values are small.
    if (!plan.isKnownAtEntry(value->type) ||
        (!value->type.staticShape() && isInBranch(*value))) {
      size_t buffer = buffers;
      if (value->slot && sharesSlots)
        buffer =
            bufferPositions.try_emplace(*value->slot, buffer).first->second;
      buffers += buffer == buffers;
      return plan.storage[value] = {Storage::Kind::Buffer, buffer};
    }
    size_t slot = plan.slots.size();
    if (value->slot && sharesSlots)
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
    checkOperator(node);
  }

  void checkOperator(const Node &node) {
    check(kernelOf(node, module).requirements, placeOf(node), &node);
    checkType(node.result()->type, placeOf(node), &node);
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
    std::string place = describe(source, "kernel @" + spelled(kernel.name));
    check(binding.requirements, place, &node);
    for (const Value *result : node.results())
      checkType(result->type, place, &node);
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

  /// A null `node` stands for the inputs.
  void check(ArrayRef<Requirement> requirements, StringRef place,
             const Node *node) {
    for (const auto &[condition, message] : requirements) {
      VarSet used;
      condition.collectVars(used);
      bool isInRegion = node && node->parent()->parent();
      Expr open = isInRegion
                      ? factsIn(*node->parent(), used).simplify(condition)
                      : condition;
      if (open == allOf({}) || !conditions.insert(open).second)
        continue;
      bool comesFirst = !isInRegion && plan.isKnownAtEntry(used);
      (comesFirst ? plan.checks : plan.checksBefore[node])
          .requirements.push_back({open, format("{0}: {1}", place, message)});
    }
  }

  void checkType(const Type &type, StringRef place, const Node *node) {
    for (const Index &dimension : type.shape)
      if (!dimension.asVar() && addSize(dimension, node))
        check(Requirement{holds(dimension),
                          format("the dimension {0} is negative", dimension)},
              place, node);
    addSize(type.bytes(), node);
  }

  /// Returns whether the size depends on symbols.
  bool addSize(const Index &size, const Node *node) {
    if (!size.isConstant() && sizes.insert(Expr::index(size)).second)
      (!node || plan.isKnownAtEntry(size.vars()) ? plan.checks
                                                 : plan.checksBefore[node])
          .sizes.push_back(size);
    return !size.isConstant();
  }

  const Module &module;
  Plan plan;
  NameSet symbols;
  llvm::DenseMap<const Kernel *, size_t> kernelPositions;
  std::map<int64_t, size_t> slotPositions, bufferPositions;
  size_t buffers = 0, rows = 0;
  bool sharesSlots = true;
  std::unordered_set<Expr> conditions, sizes;
};

} // namespace

bool Plan::isKnownAtEntry(const VarSet &used) const {
  return llvm::all_of(used, [&](const auto &name) {
    return llvm::is_contained(symbols, name);
  });
}

bool Plan::isKnownAtEntry(const Type &type) const {
  return isKnownAtEntry(symbolsOf(type));
}

bool isGrowingStack(const Value &value) {
  const Node &node = *value.producer();
  return node.is("loop") && isSizedByProducer(value) &&
         llvm::is_contained(
             ArrayRef<Value *>(node.results()).drop_front(Loop(node).carried()),
             &value);
}

std::string placeOf(const Node &node) {
  return describe(node.location, node.op->name);
}

Plan planEntry(const Module &module, const StateFeeds &state) {
  Plan plan = Planner(module).run(state);
  for (PlannedKernel &planned : plan.kernels)
    planned.flops = countFlops(*planned.kernel);
  return plan;
}

} // namespace plait
