#include "codegen/Allocations.h"
#include "codegen/emit/Emit.h"
#include "codegen/emit/Lanes.h"
#include "codegen/emit/Scalars.h"
#include "codegen/emit/Values.h"
#include "codegen/runtime/Runtime.h"
#include "ir/loop/Site.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/Support/SaveAndRestore.h"

namespace plait {
namespace {

using llvm::BasicBlock;
using llvm::SaveAndRestore;

/// A class of memory that overlaps no other class. It is metadata on each
/// access, so unlike `noalias` it reaches outlined code and scratch buffers.
llvm::MDNode *aliasTag(Unit &unit, StringRef name) {
  llvm::MDBuilder metadata(unit.context);
  llvm::MDNode *type =
      metadata.createTBAAScalarTypeNode(name, metadata.createTBAARoot("plait"));
  return metadata.createTBAAStructTagNode(type, type, 0);
}

/// Emits the statements of a kernel. A copy emits the body of a parallel loop.
class KernelEmitter : ValueEmitter {
public:
  KernelEmitter(Unit &unit, const Allocations &allocations)
      : ValueEmitter(unit), allocations(allocations) {}

  void run(const PlannedKernel &planned) {
    const Kernel &kernel = *planned.kernel;
    bindArguments(planned);
    facts = factsOf(kernel);
    if (!allocations.sharedSlots.empty() || !allocations.threadSlots.empty())
      reserveScratch();
    emit(kernel.body);
    builder.CreateRetVoid();
  }

private:
  void bindArguments(const PlannedKernel &planned) {
    const Kernel &kernel = *planned.kernel;
    std::vector<llvm::Type *> types;
    std::vector<std::pair<std::string, llvm::Value **>> targets;
    auto add = [&](StringRef name, llvm::Type *type, llvm::Value *&target) {
      types.push_back(type);
      targets.emplace_back(name, &target);
    };
    add("context", builder.getPtrTy(), context);
    for (const auto &[name, type] :
         llvm::concat<const Buffer>(kernel.inputs, kernel.outputs)) {
      bool overlaps = planned.overlapping.contains(name);
      buffers[name] = {
          nullptr, type,
          aliasTag(unit, overlaps ? "overlapping" : "buffer " + quoted(name))};
      add(name, builder.getPtrTy(), buffers[name].base);
    }
    for (const std::string &name : kernel.symbols())
      add(name, builder.getInt64Ty(), variables[name].value);
    for (const auto &[name, dtype] : kernel.scalars)
      add(name, registerType(unit, dtype), parameters[name]);

    llvm::Function *function =
        unit.define(planned.symbol, builder.getVoidTy(), types);
    unit.enter(function);
    for (auto [argument, target] : llvm::zip(function->args(), targets)) {
      argument.setName(toIdentifier(target.first));
      *target.second = &argument;
    }
  }

  void reserveScratch() {
    sharedOffsets = layOut(allocations.sharedSlots);
    threadOffsets = layOut(allocations.threadSlots);
    scratch = unit.call("plait_scratch", builder.getPtrTy(),
                        {context, sharedOffsets.back(), threadOffsets.back()});
    unit.when(builder.CreateIsNull(scratch), [&] { builder.CreateRetVoid(); });
  }

  void emit(const Body &body) {
    // The buffers that this body declares, with those that they hide.
    std::map<std::string, Memory> hidden;
    for (const Stmt &stmt : body) {
      beginStatement();
      if (const auto *alloc = stmt.as<Alloc>()) {
        Memory &memory = buffers[alloc->buffer.name];
        if (!hidden.try_emplace(alloc->buffer.name, memory).second)
          release(memory);
        memory = allocate(alloc->buffer.name);
      } else if (const auto *assignment = stmt.as<Store>()) {
        store(assignment->target, expr(assignment->value));
      } else if (const auto *request = stmt.as<Prefetch>()) {
        prefetch(*request);
      } else if (const auto *loop = stmt.as<For>()) {
        emit(*loop);
      } else if (const auto *choice = stmt.as<If>()) {
        emit(*choice);
      } else {
        emit(*stmt.as<While>());
      }
    }
    for (const auto &[name, outer] : hidden) {
      release(buffers[name]);
      if (outer.base)
        buffers[name] = outer;
      else
        buffers.erase(name);
    }
  }

  Memory allocate(StringRef name) {
    const auto &[kind, type, slot, isTile] = allocations.list[nextAllocation++];
    if (kind != Allocation::Kind::Stack) {
      bool isShared = kind == Allocation::Kind::SharedScratch;
      return {advance(unit, builder.getInt8Ty(), scratch,
                      (isShared ? sharedOffsets : threadOffsets)[slot]),
              type,
              aliasTag(unit, format("{0} {1}", isShared ? "shared" : "thread",
                                    slot))};
    }
    llvm::AllocaInst *local =
        unit.addLocal(llvm::ArrayType::get(memoryType(unit, type.dtype),
                                           *type.elements().asConstant()),
                      toIdentifier(name));
    local->setAlignment(llvm::Align(PlaitAlignment));
    builder.CreateLifetimeStart(local);
    int64_t bytes = *type.bytes().asConstant();
    // Registers that are set only under a condition would otherwise stay live
    // from one iteration of the enclosing loop to the next.
    if (isTile)
      builder.CreateMemSet(local, builder.getInt8(0), bytes, local->getAlign());
    if (isTile &&
        bytes > unit.target.vectorBytes * unit.target.vectorRegisters / 4)
      keepLoadsInPlace();
    // LLVM gives up on proving that a local with many uses stays private.
    return {local, type, aliasTag(unit, format("stack {0}", nextAllocation)),
            isTile};
  }

  /// Emits no instruction, but no load moves across it. A large tile needs
  /// the registers, so whatever is loaded ahead of it would be spilled.
  void keepLoadsInPlace() {
    builder
        .CreateCall(llvm::InlineAsm::get(
            llvm::FunctionType::get(builder.getVoidTy(), /*isVarArg=*/false),
            "", "~{memory}", /*hasSideEffects=*/true))
        ->setDoesNotThrow();
  }

  void release(const Memory &memory) {
    if (llvm::isa<llvm::AllocaInst>(memory.base))
      builder.CreateLifetimeEnd(memory.base);
  }

  void emit(const For &loop) {
    if (loop.kind == LoopKind::Parallel)
      return emitParallel(loop);
    if (loop.kind == LoopKind::Vectorized || loop.extent == 1)
      return emitAtOnce(loop);
    Num extent = index(loop.extent);
    bool isEntered =
        !loop.extent.dependsOnData() && facts.provesLess(0, loop.extent);
    unit.when(isEntered ? nullptr : (extent > 0).value,
              [&] { emitSerial(loop, builder.getInt64(0), extent.value); });
  }

  void emitBody(const For &loop, Variable variable) {
    SaveAndRestore restore(facts);
    if (!loop.extent.dependsOnData())
      facts.addLoop(loop.var, loop.extent);
    else
      facts.addSize(loop.var);
    variables[loop.var] = variable;
    emit(loop.body);
    variables.erase(loop.var);
  }

  /// Runs all iterations of a loop together, or its only one.
  void emitAtOnce(const For &loop) {
    uint64_t count = *loop.extent.asConstant();
    if (count == 1)
      return emitBody(loop, {builder.getInt64(0)});
    SaveAndRestore restoreLane(lane, loop.var);
    SaveAndRestore<unsigned> restoreLanes(lanes, count);
    emitBody(loop, {llvm::ConstantDataVector::get(
                       unit.context, llvm::to_vector(llvm::seq(count)))});
  }

  /// `begin` is below `end`.
  void emitSerial(const For &loop, llvm::Value *begin, llvm::Value *end) {
    std::string name = toIdentifier(loop.var);
    BasicBlock *header = unit.addBlock("for." + name);
    preheaders.push_back(builder.GetInsertBlock());
    builder.CreateBr(header);
    builder.SetInsertPoint(header);
    llvm::PHINode *counter = builder.CreatePHI(builder.getInt64Ty(), 2, name);
    counter->addIncoming(begin, preheaders.back());
    emitBody(loop, {counter, preheaders.size()});
    preheaders.pop_back();

    llvm::Value *next = builder.CreateAdd(counter, builder.getInt64(1), "",
                                          /*HasNUW=*/true, /*HasNSW=*/true);
    counter->addIncoming(next, builder.GetInsertBlock());
    BasicBlock *exit = unit.addBlock("end." + name);
    builder.CreateCondBr(builder.CreateICmpNE(next, end), header, exit);
    builder.SetInsertPoint(exit);
  }

  /// The values of this function that the body of a parallel loop may use.
  std::vector<llvm::Value **> captures() {
    std::vector<llvm::Value **> values = {&context};
    for (auto &[name, memory] : buffers)
      values.push_back(&memory.base);
    for (auto &[name, variable] : variables)
      values.push_back(&variable.value);
    for (auto &[name, value] : parameters)
      values.push_back(&value);
    for (llvm::Value *&offset : threadOffsets)
      values.push_back(&offset);
    llvm::erase_if(values, [](llvm::Value **value) {
      return llvm::isa<llvm::Constant>(*value);
    });
    return values;
  }

  void emitParallel(const For &loop) {
    std::vector<llvm::Value **> values = captures();
    llvm::SmallVector<llvm::Type *> types;
    for (llvm::Value **value : values)
      types.push_back((*value)->getType());
    auto *layout = llvm::StructType::get(unit.context, types);
    llvm::AllocaInst *closure = unit.addLocal(layout, "closure");
    for (auto [field, value] : llvm::enumerate(values))
      builder.CreateStore(*value,
                          builder.CreateStructGEP(layout, closure, field));

    llvm::Type *pointer = builder.getPtrTy(), *integer = builder.getInt64Ty();
    llvm::Function *task =
        unit.define(builder.GetInsertBlock()->getParent()->getName() + "." +
                        toIdentifier(loop.var),
                    builder.getVoidTy(), {pointer, integer, integer, pointer});
    task->setLinkage(llvm::Function::InternalLinkage);
    unit.call("plait_parallel", builder.getVoidTy(),
              {context, task, closure, index(loop.extent).value});

    llvm::IRBuilderBase::InsertPointGuard restore(builder);
    unit.enter(task);
    KernelEmitter inner = *this;
    inner.emitTask(loop, *task, layout);
    nextAllocation = inner.nextAllocation;
  }

  /// Fills in a `plait_task`.
  void emitTask(const For &loop, llvm::Function &task,
                llvm::StructType *layout) {
    for (auto [field, value] : llvm::enumerate(captures()))
      *value = builder.CreateLoad(
          (*value)->getType(),
          builder.CreateStructGEP(layout, task.getArg(0), field),
          (*value)->getName());
    for (auto &[name, variable] : variables)
      variable.depth = 0;
    preheaders.clear();
    scratch = task.getArg(3);
    emitSerial(loop, task.getArg(1), task.getArg(2));
    builder.CreateRetVoid();
  }

  void emitUnder(const Predicate &condition, const Body &body) {
    SaveAndRestore restore(predicate, intersect(predicate, condition));
    auto *mask = llvm::dyn_cast_or_null<llvm::Constant>(predicate.mask);
    if (!mask || !mask->isNullValue())
      emit(body);
  }

  void emit(const If &choice) {
    Predicate condition = test(choice.condition);
    auto emitThen = [&] {
      SaveAndRestore restore(facts);
      assume(choice.condition, true);
      Predicate varying = condition;
      varying.uniform = nullptr;
      emitUnder(condition.mask ? varying : Predicate{}, choice.thenBody);
    };
    if (condition.mask || choice.elseBody.empty()) {
      unit.when(condition.uniform, emitThen);
      if (!choice.elseBody.empty())
        emitUnder(negate(condition), choice.elseBody);
      return;
    }
    BasicBlock *taken = unit.addBlock("then"), *skipped = unit.addBlock("else");
    BasicBlock *join = unit.addBlock("join");
    builder.CreateCondBr(condition.uniform, taken, skipped);
    builder.SetInsertPoint(taken);
    emitThen();
    builder.CreateBr(join);
    builder.SetInsertPoint(skipped);
    SaveAndRestore restore(facts);
    assume(choice.condition, false);
    emit(choice.elseBody);
    builder.CreateBr(join);
    builder.SetInsertPoint(join);
  }

  void emit(const While &loop) {
    BasicBlock *header = unit.addBlock("while");
    builder.CreateBr(header);
    builder.SetInsertPoint(header);
    // A failure yields zeros, with which the loop might never end.
    llvm::LoadInst *failure = builder.CreateLoad(builder.getPtrTy(), context);
    failure->setAtomic(llvm::AtomicOrdering::Monotonic);
    Num isSound(unit, builder.CreateIsNull(failure));
    unit.when((isSound & expr(loop.condition)).value, [&] {
      emit(loop.body);
      builder.CreateBr(header);
    });
  }

  const Allocations &allocations;
  size_t nextAllocation = 0;
  /// The shared scratch, or in a parallel loop that of the thread.
  llvm::Value *scratch = nullptr;
  std::vector<llvm::Value *> sharedOffsets, threadOffsets;
};

} // namespace

void emitKernel(Unit &unit, const PlannedKernel &kernel) {
  Allocations allocations = planAllocations(*kernel.kernel);
  KernelEmitter(unit, allocations).run(kernel);
}

} // namespace plait
