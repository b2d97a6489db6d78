#include "frontend/Custom.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

VarSet customOperatorsOf(const Module &module) {
  VarSet names;
  for (const Kernel &kernel : module.kernels())
    names.insert(kernel.name);
  for (const Func &func : module.funcs())
    names.insert(func.name);
  return names;
}

/// A kernel takes only numbers, so the list `pads` becomes `pads_0`,
/// `pads_1`...
static Attributes attributesOf(const OnnxNode &node) {
  Attributes attributes;
  auto add = [&](const std::string &name, Attribute value) {
    if (!attributes.emplace(name, std::move(value)).second)
      fail({}, "two attributes give the parameter {0}", plait::quoted(name));
  };
  for (const auto &[name, value] : node.attributes) {
    if (const auto *integer = std::get_if<int64_t>(&value))
      add(name, Index(*integer));
    else if (const auto *real = std::get_if<double>(&value))
      add(name, *real);
    else if (const auto *integers = std::get_if<std::vector<int64_t>>(&value))
      for (auto [position, element] : llvm::enumerate(*integers))
        add(format("{0}_{1}", name, position), Index(element));
    else if (const auto *reals = std::get_if<std::vector<double>>(&value))
      for (auto [position, element] : llvm::enumerate(*reals))
        add(format("{0}_{1}", name, position), element);
    else
      unsupported({},
                  "a custom operator takes numbers and lists of numbers, but "
                  "the attribute {0} is neither",
                  plait::quoted(name));
  }
  return attributes;
}

Vals callCustomOperator(const OnnxNode &node, Vals inputs, Builder &builder) {
  std::string callee = node.qualifiedType();
  while (!inputs.empty() && !inputs.back())
    inputs.pop_back();
  std::vector<Value *> operands;
  for (const std::optional<Val> &input : inputs) {
    if (!input)
      unsupported({}, "input {0} is left out, but @{1} needs all its operands",
                  operands.size(), spelled(callee));
    if (input->container)
      unsupported({},
                  "a custom operator cannot take a sequence or an optional");
    if (input->element().narrow)
      unsupported({}, "a custom operator cannot take elements of type {0}",
                  input->element().name());
    operands.push_back(input->value());
  }
  Vals results;
  for (Value *result :
       builder.call(callee, std::move(operands), attributesOf(node))->results())
    results.emplace_back(Val(builder, result));
  for (auto [position, output] : llvm::enumerate(node.outputs))
    if (position >= results.size() && !output.empty())
      fail({}, "@{0} has {1} result{2}, so it cannot give the output {3}",
           spelled(callee), results.size(), results.size() == 1 ? "" : "s",
           plait::quoted(output));
  return results;
}

} // namespace plait::frontend
