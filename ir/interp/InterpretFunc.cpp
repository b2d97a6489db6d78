#include "ir/interp/Interpreter.h"
#include "ir/ops/OpDef.h"

#include "llvm/ADT/DenseMap.h"

namespace plait {

/// Checks `inputs` against the parameters, and gives each symbol its value.
static Substitution bindSymbols(const Func &func, ArrayRef<Tensor> inputs) {
  Kernel signature{.name = func.name};
  for (const Value *parameter : func.body.parameters())
    signature.inputs.push_back({parameter->name, parameter->type});
  std::vector<Type> types;
  for (const Tensor &input : inputs)
    types.push_back(input.type());
  CallBinding binding = bindCall(signature, types, {}, func.location);
  if (!binding.requirements.empty())
    fail(func.location, "{0}", binding.requirements.front().message);
  return binding.symbols;
}

static std::vector<Tensor> runNode(const Module &module, const Node &node,
                                   ArrayRef<Tensor> operands,
                                   const Substitution &symbols) {
  if (const Func *callee = module.findFunc(node.callee))
    return interpret(module, *callee, operands);
  Kernel kernel = kernelOf(node, module);
  // A failed requirement is the fault of this call, not of its callee.
  if (node.location.isKnown())
    kernel.location = node.location;
  Attributes sizes;
  for (const std::string &size : kernel.sizes)
    sizes[size] = Index::var(size).substitute(symbols);
  return interpret(kernel, operands, sizes);
}

std::vector<Tensor> interpret(const Module &module, const Func &func,
                              ArrayRef<Tensor> inputs) {
  Substitution symbols = bindSymbols(func, inputs);

  // A tensor is dropped at its last use.
  struct Live {
    Tensor tensor;
    size_t usesLeft;
  };
  llvm::DenseMap<const Value *, Live> live;
  auto define = [&](ArrayRef<Value *> values, ArrayRef<Tensor> tensors) {
    for (auto [value, tensor] : llvm::zip(values, tensors))
      if (!value->users().empty())
        live[value] = {tensor, value->users().size()};
  };
  auto use = [&](ArrayRef<Value *> values) {
    std::vector<Tensor> tensors;
    for (const Value *value : values) {
      if (value->constant) {
        tensors.push_back(*value->constant);
        continue;
      }
      auto found = live.find(value);
      if (found == live.end())
        fail(func.location, "%{0} is used before it is defined",
             spelled(value->name));
      tensors.push_back(found->second.tensor);
      if (--found->second.usesLeft == 0)
        live.erase(found);
    }
    return tensors;
  };

  define(func.body.parameters(), inputs);
  for (const Node *node : func.body.nodes())
    define(node->results(),
           runNode(module, *node, use(node->operands()), symbols));
  return use(func.body.results());
}

} // namespace plait
