#include "codegen/JitNames.h"
#include "codegen/Program.h"
#include "codegen/Target.h"
#include "codegen/emit/Emit.h"
#include "codegen/runtime/Runtime.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace plait {
namespace {

namespace orc = llvm::orc;

struct LinkedVariant {
  std::shared_ptr<const Variant> variant;
  std::vector<Tensor> weights;
  std::vector<const void *> weightTable;
  /// What the JIT has reported beside the errors that it returns.
  std::string complaints;
  std::shared_ptr<orc::LLJIT> jit;

  void check(llvm::Error error) const {
    if (error)
      fail({}, "cannot load the generated code: {0}{1}", complaints,
           llvm::toString(std::move(error)));
  }
  template <typename T>
  T check(llvm::Expected<T> result) const {
    check(result.takeError());
    return std::move(*result);
  }
};

/// A vector that straddles two cache lines takes two loads, so a weight that a
/// file holds at an odd place is copied.
Tensor aligned(const Tensor &weight) {
  if (llvm::isAddrAligned(llvm::Align(PlaitAlignment), weight.data()))
    return weight;
  Tensor copy = Tensor::allocate(weight.dtype(), weight.shape());
  std::memcpy(copy.mutableData(), weight.data(), weight.bytes());
  return copy;
}

} // namespace

std::shared_ptr<const void>
linkInMemory(std::shared_ptr<const Variant> variant) {
  initializeLlvm();
  auto linked = std::make_shared<LinkedVariant>();

  for (const Tensor &weight : variant->weights)
    linked->weightTable.push_back(
        linked->weights.emplace_back(aligned(weight)).data());
  // The table needs an address even if there are no weights.
  linked->weightTable.push_back(nullptr);

  linked->jit = linked->check(
      orc::LLJITBuilder()
          .setJITTargetMachineBuilder(orc::JITTargetMachineBuilder(
              llvm::Triple(variant->target.triple)))
          .setPlatformSetUp(orc::setUpInactivePlatform)
          .create());
  nameLinkedCode(linked->jit);
  orc::LLJIT &jit = *linked->jit;
  jit.getExecutionSession().setErrorReporter(
      [&complaints = linked->complaints](llvm::Error error) {
        complaints += llvm::toString(std::move(error)) + "; ";
      });
  jit.getMainJITDylib().addToLinkOrder(*jit.getProcessSymbolsJITDylib());
  linked->check(jit.getMainJITDylib().define(orc::absoluteSymbols(
      {{jit.mangleAndIntern(weightTableSymbol),
        orc::ExecutorSymbolDef::fromPtr(linked->weightTable.data())}})));
  std::vector<StringRef> objects = {architectureOf(variant->target).runtime};
  llvm::append_range(objects, variant->objects);
  for (StringRef object : objects)
    linked->check(jit.addObjectFile(llvm::MemoryBuffer::getMemBuffer(
        object, "plait", /*RequiresNullTerminator=*/false)));
  orc::ExecutorAddr model = linked->check(jit.lookup(modelSymbol));
  // The objects stay where the JIT reads them.
  linked->variant = std::move(variant);
  return {linked, model.toPtr<const void *>()};
}

} // namespace plait
