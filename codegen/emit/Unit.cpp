#include "codegen/emit/Unit.h"

#include "codegen/emit/Emit.h"

#include "llvm/Analysis/MemorySSA.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace plait {
namespace {

/// The schedule has vectorized and unrolled already. What is left is to keep
/// tiles in registers, and to compute each value once and outside its loops.
constexpr char hoisting[] = "sroa,early-cse,simplifycfg,loop-mssa(licm)";
constexpr char merging[] = "early-cse<memssa>,adce";

} // namespace

void initializeLlvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

Unit::Unit(const Target &target, Effort effort)
    : target(target), module("plait", context), builder(context),
      effort(effort) {
  initializeLlvm();
  llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backEnd)
    unsupported({}, "cannot generate code for {0}: {1}", quoted(target.triple),
                error);
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = true;
  machine.reset(backEnd->createTargetMachine(
      triple, architectureOf(target).baselineCpu, target.features, options,
      llvm::Reloc::PIC_, llvm::CodeModel::Small,
      effort == Effort::Full ? llvm::CodeGenOptLevel::Default
                             : llvm::CodeGenOptLevel::None));
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
}

Unit::~Unit() = default;

llvm::Function *Unit::define(const llvm::Twine &name, llvm::Type *result,
                             ArrayRef<llvm::Type *> parameters) {
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(result, parameters, /*isVarArg=*/false),
      llvm::Function::ExternalLinkage, name, module);
  function->setVisibility(llvm::Function::HiddenVisibility);
  function->setDoesNotThrow();
  function->setUWTableKind(llvm::UWTableKind::Default);
  function->addFnAttr("target-cpu", machine->getTargetCPU());
  function->addFnAttr("target-features", target.features);
  function->addFnAttr("tune-cpu", target.cpu);
  function->addFnAttr("probe-stack", "inline-asm");
  // LLVM would otherwise split 512-bit vectors on Intel's processors.
  std::string bits = std::to_string(target.vectorBytes * 8);
  function->addFnAttr("prefer-vector-width", bits);
  function->addFnAttr("min-legal-vector-width", bits);
  return function;
}

void Unit::enter(llvm::Function *function) {
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "entry", function));
}

llvm::BasicBlock *Unit::addBlock(const llvm::Twine &name) {
  return llvm::BasicBlock::Create(context, name,
                                  builder.GetInsertBlock()->getParent());
}

llvm::AllocaInst *Unit::addLocal(llvm::Type *type, const llvm::Twine &name) {
  llvm::BasicBlock &entry =
      builder.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin())
      .CreateAlloca(type, nullptr, name);
}

void Unit::when(llvm::Value *condition, function_ref<void()> emit) {
  if (!condition)
    return emit();
  llvm::BasicBlock *taken = addBlock("then"), *join = addBlock("join");
  builder.CreateCondBr(condition, taken, join);
  builder.SetInsertPoint(taken);
  emit();
  if (!builder.GetInsertBlock()->getTerminator())
    builder.CreateBr(join);
  builder.SetInsertPoint(join);
}

llvm::CallInst *Unit::call(StringRef name, llvm::Type *result,
                           ArrayRef<llvm::Value *> arguments) {
  llvm::SmallVector<llvm::Type *> types;
  for (llvm::Value *argument : arguments)
    types.push_back(argument->getType());
  return builder.CreateCall(
      module.getOrInsertFunction(
          name, llvm::FunctionType::get(result, types, /*isVarArg=*/false)),
      arguments);
}

llvm::Constant *Unit::external(StringRef name) {
  return module.getOrInsertGlobal(name, builder.getInt8Ty());
}

llvm::GlobalVariable *Unit::addConstant(llvm::Constant *value) {
  llvm::GlobalVariable *&global = constants[value];
  if (!global)
    global = new llvm::GlobalVariable(
        module, value->getType(), /*isConstant=*/true,
        llvm::GlobalValue::PrivateLinkage, value, "constant");
  return global;
}

llvm::Constant *Unit::addString(StringRef text) {
  return addConstant(llvm::ConstantDataArray::getString(context, text));
}

void Unit::optimize() {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder passes(machine.get());
  passes.registerModuleAnalyses(modules);
  passes.registerFunctionAnalyses(functions);
  passes.registerLoopAnalyses(loops);
  passes.crossRegisterProxies(loops, functions, components, modules);
  llvm::FunctionPassManager hoist, merge;
  llvm::cantFail(passes.parsePassPipeline(hoist, hoisting));
  llvm::cantFail(passes.parsePassPipeline(merge, merging));
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    hoist.run(function, functions);
    // By itself, the pass looks past stores for only some hundred loads.
    functions.getResult<llvm::MemorySSAAnalysis>(function)
        .getMSSA()
        .ensureOptimizedUses();
    merge.run(function, functions);
  }
}

std::string Unit::finish(Format format) {
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream os(output);
  if (llvm::verifyModule(module, &os))
    fail({}, "internal error: the generated LLVM IR is invalid: {0}", output);
  if (effort == Effort::Full)
    optimize();
  if (format == Format::Llvm) {
    module.print(os, nullptr);
  } else {
    llvm::legacy::PassManager manager;
    machine->addPassesToEmitFile(manager, os, nullptr,
                                 format == Format::Object
                                     ? llvm::CodeGenFileType::ObjectFile
                                     : llvm::CodeGenFileType::AssemblyFile);
    manager.run(module);
  }
  return std::string(output);
}

} // namespace plait
