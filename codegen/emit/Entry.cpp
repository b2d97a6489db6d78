#include "codegen/emit/Emit.h"
#include "codegen/emit/Lanes.h"
#include "codegen/emit/Values.h"
#include "codegen/runtime/Runtime.h"

namespace plait {
namespace {

class EntryEmitter : ValueEmitter {
public:
  EntryEmitter(Unit &unit, const Plan &plan)
      : ValueEmitter(unit), plan(plan), body(plan.func->body),
        pointer(builder.getPtrTy()), integer(builder.getInt64Ty()),
        status(builder.getInt32Ty()) {}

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

    checkSymbols();
    reserveMemory();
    takeSample(-1, 0, 0);
    for (auto [position, call] : llvm::enumerate(plan.calls))
      emitCall(position, call);
    copyResults();
    builder.CreateRet(builder.getInt32(0));
    return entry;
  }

private:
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

  void checkSymbols() {
    if (!plan.sizes.empty()) {
      Num isTooLarge(unit, builder.getFalse());
      for (const Index &size : plan.sizes)
        isTooLarge = isTooLarge | overflows(size);
      refuseIf(isTooLarge.value, "plait_refuse_symbols",
               {unit.addString("a tensor is too large")});
    }
    for (auto [position, input] : llvm::enumerate(body.parameters()))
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
    for (const auto &[condition, message] : plan.requirements)
      refuseIf((~expr(condition)).value, "plait_refuse_symbols",
               {unit.addString(message)});
  }

  void reserveMemory() {
    slotOffsets = layOut(plan.slots);
    if (!plan.slots.empty())
      arena = request("plait_arena", {context, slotOffsets.back()});
    size_t rank = 1;
    for (const Value *result : body.results())
      rank = std::max(rank, result->type.rank());
    llvm::Value *shape =
        unit.addLocal(llvm::ArrayType::get(integer, rank), "shape");
    for (auto [position, result] : llvm::enumerate(body.results())) {
      for (auto [axis, dimension] : llvm::enumerate(result->type.shape))
        builder.CreateStore(index(dimension).value,
                            offsetBy(shape, axis * sizeof(int64_t)));
      outputs.push_back(
          request("plait_result", {context, builder.getInt64(position), shape,
                                   index(result->type.bytes()).value}));
    }
  }

  llvm::Value *addressOf(const Value *value) {
    auto [kind, position] = plan.storage.at(value);
    switch (kind) {
    case Storage::Kind::Input:
      return inputField(position, offsetof(plait_input, data));
    case Storage::Kind::Weight:
      return element(pointer, weights, position);
    case Storage::Kind::Slot:
      return advance(unit, builder.getInt8Ty(), arena, slotOffsets[position]);
    case Storage::Kind::Output:
      return outputs[position];
    }
    llvm_unreachable("every kind of storage is handled");
  }

  void takeSample(int64_t call, const Index &flops, const Index &bytes) {
    unit.when(isProfiling, [&] {
      unit.call("plait_take_sample", builder.getVoidTy(),
                {context, builder.getInt64(call), index(flops).value,
                 index(bytes).value});
    });
  }

  void emitCall(size_t position, const PlannedCall &call) {
    const PlannedKernel &callee = plan.kernels[call.kernel];
    std::vector<Value *> tensors = call.node->operands();
    llvm::append_range(tensors, call.node->results());
    std::vector<llvm::Value *> arguments = {context};
    Index bytes;
    for (const Value *tensor : tensors) {
      arguments.push_back(addressOf(tensor));
      bytes = bytes + tensor->type.bytes();
    }
    for (const std::string &symbol : callee.kernel->symbols())
      arguments.push_back(index(call.binding.symbols.at(symbol)).value);
    for (const ScalarParameter &scalar : callee.kernel->scalars)
      arguments.push_back(expr(call.binding.scalars.at(scalar.name)).value);
    unit.call(callee.symbol, builder.getVoidTy(), arguments);

    refuseIf(builder.CreateIsNotNull(builder.CreateLoad(pointer, context)),
             "plait_report_failure", {unit.addString(call.place)});
    takeSample(position, callee.flops.substitute(call.binding.symbols), bytes);
  }

  /// Fills the outputs that no kernel wrote: inputs, constants and repeats.
  void copyResults() {
    for (auto [position, result] : llvm::enumerate(body.results()))
      if (plan.storage.at(result) != Storage{Storage::Kind::Output, position})
        builder.CreateMemMove(outputs[position], {}, addressOf(result), {},
                              index(result->type.bytes()).value);
  }

  const Plan &plan;
  const Region &body;
  llvm::Type *pointer, *integer, *status;
  llvm::Value *inputs = nullptr, *weights = nullptr, *isProfiling = nullptr,
              *arena = nullptr;
  std::vector<llvm::Value *> slotOffsets, outputs;
};

} // namespace

llvm::Function *emitEntry(Unit &unit, const Plan &plan) {
  return EntryEmitter(unit, plan).run();
}

} // namespace plait
