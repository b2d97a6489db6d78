#include "codegen/emit/Emit.h"
#include "codegen/emit/Lanes.h"
#include "codegen/emit/Values.h"
#include "codegen/runtime/Runtime.h"

namespace plait {
namespace {

class EntryEmitter : ValueEmitter {
public:
  EntryEmitter(Unit &unit, const Plan &plan)
      : ValueEmitter(unit), plan(plan), pointer(builder.getPtrTy()),
        integer(builder.getInt64Ty()), status(builder.getInt32Ty()) {}

  llvm::Function *run() {
    llvm::Function *entry = unit.define(
        "entry", status, {pointer, pointer, pointer, pointer, status});
    unit.enter(entry);
    context = entry->getArg(0);
    inputs = entry->getArg(1);
    weights = entry->getArg(3);
    isProfiling = builder.CreateIsNotNull(entry->getArg(4));
    for (auto [position, name] : llvm::enumerate(plan.symbols))
      variables[name].value = element(integer, entry->getArg(2), position);

    checkSizes(plan.checks);
    checkInputs();
    checkRequirements(plan.checks);
    reserveMemory();
    takeSample(-1, 0, 0);
    emitRegion(plan.func->body);
    builder.CreateRet(builder.getInt32(0));
    return entry;
  }

private:
  using Kind = Storage::Kind;
  /// Gives the memory for a value of so many bytes.
  using Provider = std::function<llvm::Value *(Num bytes)>;

  llvm::Value *offsetBy(llvm::Value *base, size_t bytes) {
    return advance(unit, builder.getInt8Ty(), base, builder.getInt64(bytes));
  }
  llvm::Value *element(llvm::Type *type, llvm::Value *array, size_t position) {
    return builder.CreateLoad(
        type, advance(unit, type, array, builder.getInt64(position)));
  }
  llvm::Value *inputField(size_t input, size_t offset) {
    return builder.CreateLoad(
        pointer, offsetBy(inputs, input * sizeof(plait_input) + offset));
  }

  /// Has a function of the runtime record an error, if `condition` holds.
  void refuseIf(llvm::Value *condition, StringRef reporter,
                std::vector<llvm::Value *> arguments) {
    arguments.insert(arguments.begin(), context);
    unit.when(condition, [&] {
      builder.CreateRet(unit.call(reporter, status, arguments));
    });
  }

  /// Calls a function of the runtime that gives memory or records an error.
  llvm::Value *request(StringRef function, ArrayRef<llvm::Value *> arguments) {
    llvm::Value *memory = unit.call(function, pointer, arguments);
    unit.when(builder.CreateIsNull(memory),
              [&] { builder.CreateRet(builder.getInt32(1)); });
    return memory;
  }

  /// Fails with `message`, and the values of the inputs' symbols and of `used`.
  void refuseSymbolsIf(Num condition, StringRef message, const VarSet &used) {
    unit.when(condition.value, [&] {
      unit.call("plait_refuse_symbols", status,
                {context, unit.addString(message)});
      bool isFirst = plan.symbols.empty();
      for (const std::string &name : used)
        if (!llvm::is_contained(plan.symbols, name))
          unit.call("plait_add_symbol", builder.getVoidTy(),
                    {context, builder.getInt32(std::exchange(isFirst, false)),
                     unit.addString(spelled(name)), variables[name].value});
      builder.CreateRet(builder.getInt32(1));
    });
  }

  void checkSizes(const Checks &checks, StringRef place = {}) {
    if (checks.sizes.empty())
      return;
    Num isTooLarge(unit, builder.getFalse());
    VarSet used;
    for (const Index &size : checks.sizes) {
      isTooLarge = isTooLarge | overflows(size);
      size.collectVars(used);
    }
    refuseSymbolsIf(
        isTooLarge,
        format("{0}{1}a tensor is too large", place, place.empty() ? "" : ": "),
        used);
  }

  void checkRequirements(const Checks &checks) {
    for (const auto &[condition, message] : checks.requirements) {
      VarSet used;
      condition.collectVars(used);
      beginStatement();
      refuseSymbolsIf(~expr(condition), message, used);
    }
  }

  void checkInputs() {
    for (auto [position, input] : llvm::enumerate(plan.inputs))
      for (auto [axis, dimension] : llvm::enumerate(input->type.shape)) {
        if (dimension.isConstant() || dimension.asVar())
          continue;
        Num expected = index(dimension);
        llvm::Value *given = element(
            integer, inputField(position, offsetof(plait_input, shape)), axis);
        refuseIf(builder.CreateICmpNE(given, expected.value),
                 "plait_refuse_dimension",
                 {builder.getInt64(position), builder.getInt64(axis),
                  expected.value});
      }
  }

  void reserveMemory() {
    slotOffsets = layOut(plan.slots);
    if (!plan.slots.empty())
      arena = request("plait_arena", {context, slotOffsets.back()});
    for (auto [position, result] : llvm::enumerate(plan.outputs))
      if (plan.isKnownAtEntry(result->type) &&
          llvm::is_contained(plan.destinations.at(&plan.func->body),
                             Storage{Kind::Output, position}))
        builder.CreateStore(requestOutput(position),
                            cellOf({Kind::Output, position}));
  }

  llvm::Value *shapeOf(const Type &type) {
    llvm::Value *shape =
        unit.addLocal(llvm::ArrayType::get(integer, type.rank() + 1), "shape");
    for (auto [axis, dimension] : llvm::enumerate(type.shape))
      builder.CreateStore(index(dimension).value,
                          offsetBy(shape, axis * sizeof(int64_t)));
    return shape;
  }

  llvm::Value *requestOutput(size_t position) {
    const Type &type = plan.outputs[position]->type;
    return request("plait_result", {context, builder.getInt64(position),
                                    shapeOf(type), index(type.bytes()).value});
  }

  llvm::Value *requestBuffer(Num position, Num bytes, Num kept) {
    return request("plait_buffer",
                   {context, position.value, bytes.value, kept.value});
  }

  /// The local variable that holds an address or a symbol that may change.
  llvm::Value *cellOf(Storage storage) {
    llvm::Value *&cell = addressCells[storage];
    return cell ? cell : cell = unit.addLocal(pointer, "address");
  }
  llvm::Value *cellOf(const std::string &symbol) {
    llvm::Value *&cell = symbolCells[symbol];
    return cell ? cell : cell = unit.addLocal(integer, "symbol");
  }
  void setSymbol(const std::string &symbol, const Index &value) {
    builder.CreateStore(index(value).value, cellOf(symbol));
  }
  /// Has the code that follows see what was last set.
  void loadSymbols(const Node &node) {
    for (const std::string &symbol : node.symbols)
      variables[symbol].value = builder.CreateLoad(integer, cellOf(symbol));
  }
  /// Sets the symbols that the first results of `node` give, as for `values`.
  void measure(const Node &node, ArrayRef<Value *> values) {
    for (const auto &[symbol, result, axis] : boundDims(node))
      if (result < values.size())
        setSymbol(symbol, values[result]->type.shape[axis]);
  }

  llvm::Value *addressOf(const Value *value) {
    return addressOf(plan.storage.at(value));
  }
  llvm::Value *addressOf(Storage storage) {
    if (auto found = handedOver.find(storage); found != handedOver.end())
      return found->second;
    switch (storage.kind) {
    case Kind::Input:
      return inputField(storage.position, offsetof(plait_input, data));
    case Kind::Weight:
      return element(pointer, weights, storage.position);
    case Kind::Slot:
      return advance(unit, builder.getInt8Ty(), arena,
                     slotOffsets[storage.position]);
    default:
      return builder.CreateLoad(pointer, cellOf(storage));
    }
  }

  /// The address at which to write a value of so many bytes.
  llvm::Value *obtain(Storage storage, const Index &bytes) {
    auto [kind, position] = storage;
    llvm::Value *memory = nullptr;
    if (handedOver.contains(storage))
      return addressOf(storage);
    if (kind == Kind::Buffer)
      memory = requestBuffer(index(position), index(bytes), index(0));
    else if (kind == Kind::Next || kind == Kind::Row)
      memory = providers.at(storage)(index(bytes));
    else if (kind == Kind::Output &&
             !plan.isKnownAtEntry(plan.outputs[position]->type))
      memory = requestOutput(position);
    else
      return addressOf(storage);
    builder.CreateStore(memory, cellOf(storage));
    return memory;
  }

  void copy(Storage from, Storage to, const Type &type) {
    if (to.kind == Kind::State) {
      unit.call("plait_keep_state", builder.getVoidTy(),
                {context, builder.getInt64(to.position), shapeOf(type),
                 addressOf(from)});
      return;
    }
    llvm::Value *target = obtain(to, type.bytes());
    builder.CreateMemMove(target, {}, addressOf(from), {},
                          index(type.bytes()).value);
  }

  Num isTrue(const Value *flag) {
    return {unit, builder.CreateIsNotNull(builder.CreateLoad(
                      builder.getInt8Ty(), addressOf(flag)))};
  }

  void checkBefore(const Node &node) {
    auto found = plan.checksBefore.find(&node);
    if (found == plan.checksBefore.end())
      return;
    checkSizes(found->second,
               node.isCall() ? plan.calls[nextCall].place : placeOf(node));
    checkRequirements(found->second);
  }

  void emitRegion(const Region &region) {
    const Node *partner = nullptr;
    for (const Node *node : region.nodes()) {
      if (node == partner)
        continue;
      checkBefore(*node);
      partner = plan.partners.lookup(node);
      if (partner)
        emitPair({node, partner});
      else if (node->isCall())
        emitCall(nextCall++);
      else if (node->is("if"))
        emitIf(*node);
      else if (node->is("loop"))
        emitLoop(Loop(*node));
      else if (node->is("bind"))
        emitBind(*node);
      else if (node->is("append"))
        emitAppend(*node);
      else if (node->is("draw"))
        emitDraw(*node);
    }
    for (auto [result, destination] :
         llvm::zip(region.results(), plan.destinations.lookup(&region)))
      if (plan.storage.at(result) != destination)
        copy(plan.storage.at(result), destination, result->type);
  }

  void prepareNext(llvm::Value *row, llvm::Value *bytes) {
    unit.call("plait_prepare_next", builder.getVoidTy(), {row, bytes});
  }

  void emitAppend(const Node &node) {
    Storage storage = plan.storage.at(node.result());
    Index bytes = node.result()->type.bytes();
    llvm::Value *first = addressOf(node.operand(0)), *whole = nullptr;
    if (plan.growing.contains(node.result())) {
      whole =
          request("plait_extend", {context, builder.getInt64(storage.position),
                                   first, index(bytes).value});
      builder.CreateStore(whole, cellOf(storage));
    } else {
      whole = obtain(storage, bytes);
    }
    llvm::Value *before = index(node.operand(0)->type.bytes()).value;
    unit.when(builder.CreateICmpNE(whole, first),
              [&] { builder.CreateMemMove(whole, {}, first, {}, before); });
    llvm::Value *tail = advance(unit, builder.getInt8Ty(), whole, before);
    llvm::Value *added = index(node.operand(1)->type.bytes()).value;
    builder.CreateMemMove(tail, {}, addressOf(node.operand(1)), {}, added);
    prepareNext(tail, added);
  }

  void emitBind(const Node &node) {
    for (auto [position, symbol] : llvm::enumerate(node.symbols)) {
      Num size(unit, element(integer, addressOf(node.operand(0)), position));
      variables[symbol].value = size.value;
      refuseSymbolsIf(size < 0, placeOf(node) + ": a size is negative",
                      {symbol});
    }
  }

  void emitDraw(const Node &node) {
    for (auto [symbol, source] :
         llvm::zip(node.symbols, std::array{"plait_draw", "plait_entropy"}))
      variables[symbol].value = unit.call(source, integer, {context});
  }

  void emitIf(const Node &node) {
    llvm::BasicBlock *branches[] = {unit.addBlock("then"),
                                    unit.addBlock("else")};
    llvm::BasicBlock *join = unit.addBlock("join");
    builder.CreateCondBr(isTrue(node.operand(0)).value, branches[0],
                         branches[1]);
    for (auto [block, region] : llvm::zip(branches, node.regions())) {
      builder.SetInsertPoint(block);
      emitRegion(*region);
      measure(node, region->results());
      builder.CreateBr(join);
    }
    builder.SetInsertPoint(join);
    loadSymbols(node);
  }

  void emitLoop(const Loop &loop) {
    const Node &node = loop.node;
    std::vector<Value *> carried = loop.body().parameters();
    startLoop(loop);
    llvm::BasicBlock *head = unit.addBlock("head"),
                     *step = unit.addBlock("step"),
                     *exit = unit.addBlock("exit");
    builder.CreateBr(head);

    builder.SetInsertPoint(head);
    loadSymbols(node);
    Index number = Index::var(loop.step());
    Num goesOn = index(number) < index(loop.count().value_or(INT64_MAX));
    if (std::optional<size_t> condition = loop.condition())
      goesOn = goesOn & isTrue(carried[*condition]);
    builder.CreateCondBr(goesOn.value, step, exit);

    builder.SetInsertPoint(step);
    emitRegion(loop.body());
    measureEmitted(loop);
    measure(node, loop.body().results().take_front(carried.size()));
    for (auto [parameter, next] :
         llvm::zip(carried, plan.destinations.lookup(&loop.body())))
      builder.CreateStore(addressOf(next), cellOf(plan.storage.at(parameter)));
    setSymbol(loop.step(), number + 1);
    builder.CreateBr(head);

    builder.SetInsertPoint(exit);
    for (auto [parameter, result] : llvm::zip(carried, node.results()))
      if (!result->users().empty())
        copy(plan.storage.at(parameter), plan.storage.at(result), result->type);
  }

  /// Gives each loop a function of its own, which the runtime calls.
  void emitPair(std::array<const Node *, 2> loops) {
    checkBefore(*loops[1]);
    llvm::Value *parts = unit.addLocal(
        llvm::ArrayType::get(integer, 2 * sizeof(plait_part) / sizeof(int64_t)),
        "parts");
    for (auto [position, node] : llvm::enumerate(loops))
      emitPart(Loop(*node), offsetBy(parts, position * sizeof(plait_part)));
    llvm::Value *failed = unit.call("plait_run_pair", status, {context, parts});
    unit.when(builder.CreateIsNotNull(failed),
              [&] { builder.CreateRet(failed); });
    for (const Node *node : loops)
      variables[Loop(*node).step()].value =
          index(max(*Loop(*node).count(), 0)).value;
  }

  /// The addresses of all that `loop` uses or gives, but for its own buffers.
  std::map<Storage, llvm::Value *> addressesFor(const Loop &loop) {
    std::map<Storage, llvm::Value *> addresses;
    auto add = [&](const Value *value) {
      addresses.try_emplace(plan.storage.at(value), addressOf(value));
    };
    llvm::for_each(loop.node.usedValues(), add);
    for (const Value *result : loop.node.results())
      addresses[plan.storage.at(result)] =
          obtain(plan.storage.at(result), result->type.bytes());
    for (const Node *inner : loop.body().nestedNodes())
      for (const Value *result : inner->results())
        if (plan.storage.at(result).kind == Kind::Slot)
          add(result);
    return addresses;
  }

  void emitPart(const Loop &loop, llvm::Value *part) {
    EntryEmitter inner(unit, plan);
    inner.nextCall = nextCall;
    inner.isProfiling = isProfiling;
    inner.handedOver = addressesFor(loop);
    VarSet used(plan.symbols.begin(), plan.symbols.end());
    loop.node.collectSymbols(used);
    for (const auto &[name, variable] : variables)
      if (used.contains(name) && name != loop.step())
        inner.variables[name] = variable;

    std::vector<llvm::Value **> captured = {&inner.isProfiling};
    for (auto &[storage, address] : inner.handedOver)
      captured.push_back(&address);
    for (auto &[name, variable] : inner.variables)
      captured.push_back(&variable.value);
    llvm::Value *closure = unit.addLocal(
        llvm::ArrayType::get(integer, captured.size()), "closure");
    for (auto [position, value] : llvm::enumerate(captured))
      builder.CreateStore(*value,
                          offsetBy(closure, position * sizeof(int64_t)));

    llvm::Function *function = unit.define("loop", status, {pointer, pointer});
    function->setLinkage(llvm::Function::InternalLinkage);
    {
      llvm::IRBuilderBase::InsertPointGuard outer(builder);
      unit.enter(function);
      inner.context = function->getArg(0);
      for (auto [position, value] : llvm::enumerate(captured))
        *value = builder.CreateLoad(
            (*value)->getType(),
            offsetBy(function->getArg(1), position * sizeof(int64_t)));
      inner.emitLoop(loop);
      builder.CreateRet(builder.getInt32(0));
    }
    builder.CreateStore(function, offsetBy(part, offsetof(plait_part, run)));
    builder.CreateStore(closure, offsetBy(part, offsetof(plait_part, closure)));
    builder.CreateStore(index(*loop.count()).value,
                        offsetBy(part, offsetof(plait_part, steps)));
    builder.CreateStore(index(flopsUpTo(inner.nextCall, loop)).value,
                        offsetBy(part, offsetof(plait_part, stepFlops)));
    nextCall = inner.nextCall;
  }

  /// Roughly the work of the calls before `end`, which stand in `loop`.
  Index flopsUpTo(size_t end, const Loop &loop) const {
    Index flops;
    for (const PlannedCall &call :
         ArrayRef(plan.calls).slice(nextCall, end - nextCall))
      flops = flops +
              plan.kernels[call.kernel].flops.substitute(call.binding.symbols);
    Substitution unknown = {{loop.step(), 1}};
    for (const Node *inner : loop.body().nestedNodes())
      for (const std::string &name : inner->symbols)
        unknown[name] = 1;
    return flops.substitute(unknown);
  }

  /// Sets what the first step sees, and says where the steps write.
  void startLoop(const Loop &loop) {
    const Node &node = loop.node;
    for (const std::string &symbol : node.symbols)
      setSymbol(symbol, 0);
    measure(node, node.operands());
    for (auto [start, parameter] :
         llvm::zip(node.operands(), loop.body().parameters()))
      builder.CreateStore(addressOf(start), cellOf(plan.storage.at(parameter)));

    Index step = Index::var(loop.step());
    for (auto [result, destination] :
         llvm::zip(node.results(), plan.destinations.lookup(&loop.body()))) {
      if (destination.kind == Kind::Row) {
        providers[destination] = rowsOf(*result, step);
        continue;
      }
      Index side = Index(destination.position) + step % 2;
      providers[destination] = [this, side](Num bytes) {
        return requestBuffer(index(side), bytes, index(0));
      };
    }
  }

  Provider rowsOf(const Value &stack, const Index &step) {
    Storage storage = plan.storage.at(&stack);
    bool grows = isGrowingStack(stack);
    obtain(storage, grows ? 0 : stack.type.bytes());
    return [this, storage, grows, step](Num bytes) {
      Num before = index(step) * bytes;
      if (grows)
        builder.CreateStore(
            requestBuffer(index(storage.position), before + bytes, before),
            cellOf(storage));
      llvm::Value *row =
          advance(unit, builder.getInt8Ty(), addressOf(storage), before.value);
      prepareNext(row, bytes.value);
      return row;
    };
  }

  /// The first step gives the dimensions of a stack that only the body knows.
  void measureEmitted(const Loop &loop) {
    for (const auto &[symbol, result, axis] : boundDims(loop.node)) {
      if (result < loop.carried())
        continue;
      const Index &size = loop.body().results()[result]->type.shape[axis - 1];
      refuseSymbolsIf((index(Index::var(loop.step())) > 0) &
                          ~index(size).equals(index(Index::var(symbol))),
                      placeOf(loop.node) +
                          ": the steps of the loop emit different shapes",
                      {loop.step()});
      setSymbol(symbol, size);
    }
  }

  void takeSample(int64_t call, const Index &flops, const Index &bytes) {
    unit.when(isProfiling, [&] {
      unit.call("plait_take_sample", builder.getVoidTy(),
                {context, builder.getInt64(call), index(flops).value,
                 index(bytes).value});
    });
  }

  void emitCall(size_t position) {
    const PlannedCall &call = plan.calls[position];
    const PlannedKernel &callee = plan.kernels[call.kernel];
    std::vector<llvm::Value *> arguments = {context};
    Index bytes;
    for (const Value *operand : call.node->operands()) {
      arguments.push_back(addressOf(operand));
      bytes = bytes + operand->type.bytes();
    }
    for (const Value *result : call.node->results()) {
      arguments.push_back(
          obtain(plan.storage.at(result), result->type.bytes()));
      bytes = bytes + result->type.bytes();
    }
    beginStatement();
    for (const std::string &symbol : callee.kernel->symbols())
      arguments.push_back(index(call.binding.symbols.at(symbol)).value);
    for (const ScalarParameter &scalar : callee.kernel->scalars)
      arguments.push_back(expr(call.binding.scalars.at(scalar.name)).value);
    unit.call(callee.symbol, builder.getVoidTy(), arguments);

    refuseIf(builder.CreateIsNotNull(builder.CreateLoad(pointer, context)),
             "plait_report_failure", {unit.addString(call.place)});
    takeSample(position, callee.flops.substitute(call.binding.symbols), bytes);
  }

  const Plan &plan;
  llvm::Type *pointer, *integer, *status;
  llvm::Value *inputs = nullptr, *weights = nullptr, *isProfiling = nullptr,
              *arena = nullptr;
  std::vector<llvm::Value *> slotOffsets;
  std::map<Storage, llvm::Value *> addressCells;
  std::map<std::string, llvm::Value *> symbolCells;
  std::map<Storage, Provider> providers;
  /// In the function of a loop, the addresses that its caller has given it.
  std::map<Storage, llvm::Value *> handedOver;
  size_t nextCall = 0;
};

} // namespace

llvm::Function *emitEntry(Unit &unit, const Plan &plan) {
  return EntryEmitter(unit, plan).run();
}

} // namespace plait
