#pragma once

#include "codegen/Target.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace plait {

/// An LLVM module on its way to machine code. Units share nothing, so each may
/// have a thread to itself.
class Unit {
public:
  /// The least effort takes time linear in the size of a function.
  enum class Effort : uint8_t { Least, Full };
  enum class Format : uint8_t { Object, Assembly, Llvm };

  Unit(const Target &target, Effort effort);
  ~Unit();

  bool has(StringRef feature) const { return hasFeature(target, feature); }

  /// Adds a function that other units of the program can call.
  llvm::Function *define(const llvm::Twine &name, llvm::Type *result,
                         ArrayRef<llvm::Type *> parameters);
  /// Moves the builder to the start of a function that has no body yet.
  void enter(llvm::Function *function);
  /// Adds a block to the function that the builder is in.
  llvm::BasicBlock *addBlock(const llvm::Twine &name);
  /// Reserves stack memory in the entry block of that function.
  llvm::AllocaInst *addLocal(llvm::Type *type, const llvm::Twine &name);
  /// Emits code that runs only if `condition` holds. Null always holds.
  void when(llvm::Value *condition, function_ref<void()> emit);

  /// Calls a function of another unit, of the runtime or of the C library.
  llvm::CallInst *call(StringRef name, llvm::Type *result,
                       ArrayRef<llvm::Value *> arguments);
  /// The address of a variable that is defined elsewhere.
  llvm::Constant *external(StringRef name);
  /// The address of a read-only copy of `value`.
  llvm::GlobalVariable *addConstant(llvm::Constant *value);
  /// The address of `text` with a zero after it.
  llvm::Constant *addString(StringRef text);

  /// Optimises the module and translates it.
  std::string finish(Format format);

  const Target &target;
  llvm::LLVMContext context;
  llvm::Module module;
  llvm::IRBuilder<> builder;

private:
  void optimize();

  Effort effort;
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::DenseMap<llvm::Constant *, llvm::GlobalVariable *> constants;
};

} // namespace plait
