#include "ir/graph/Control.h"
#include "ir/interp/Interpreter.h"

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

namespace {

using Tensors = std::vector<Tensor>;

class FuncInterpreter {
public:
  FuncInterpreter(const Module &module, Substitution symbols)
      : module(module), symbols(std::move(symbols)) {}

  Tensors run(const Region &region, ArrayRef<Tensor> arguments) {
    std::vector<Node *> nodes = region.nodes();
    // A tensor is dropped at its last use.
    llvm::DenseMap<const Value *, const Node *> lastUsers;
    for (const Node *node : nodes)
      for (const Value *value : node->usedValues())
        lastUsers[value] = node;
    for (const Value *value : region.results())
      lastUsers.erase(value);

    define(region.parameters(), arguments);
    for (const Node *node : nodes) {
      define(node->results(), run(*node, use(node->operands())));
      for (const Value *value : node->usedValues())
        if (value->region() == &region && lastUsers.lookup(value) == node)
          live.erase(value);
    }
    return use(region.results());
  }

private:
  void define(ArrayRef<Value *> values, ArrayRef<Tensor> tensors) {
    for (auto [value, tensor] : llvm::zip(values, tensors))
      if (!value->users().empty())
        live[value] = tensor;
  }

  Tensors use(ArrayRef<Value *> values) const {
    Tensors tensors;
    for (const Value *value : values) {
      if (!value->constant && !live.contains(value))
        fail({}, "%{0} is used before it is defined", spelled(value->name));
      tensors.push_back(value->constant ? *value->constant : live.at(value));
    }
    return tensors;
  }

  int64_t valueOf(const Index &index) const {
    return index.substitute(symbols).constantTerm();
  }

  Tensors run(const Node &node, Tensors operands) {
    if (node.is("loop"))
      return runLoop(Loop(node), std::move(operands));
    if (node.is("if")) {
      Tensors results = run(node.region(!operands[0].at(0).toInt()), {});
      measure(node, results);
      return results;
    }
    if (node.is("bind")) {
      bind(node, operands[0]);
      return {};
    }
    if (node.is("draw")) {
      symbols[node.symbols[0]] = draws++;
      symbols[node.symbols[1]] = 0;
      return {};
    }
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

  /// Binds the symbols that the first results of `node` give.
  void measure(const Node &node, ArrayRef<Tensor> results) {
    for (const auto &[symbol, result, axis] : boundDims(node))
      if (result < results.size())
        symbols[symbol] = results[result].shape()[axis];
  }

  void bind(const Node &node, const Tensor &sizes) {
    for (auto [position, symbol] : llvm::enumerate(node.symbols)) {
      int64_t size = sizes.at(position).toInt();
      if (size < 0)
        fail(node.location, "a size is negative, with {0} = {1}", symbol, size);
      symbols[symbol] = size;
    }
  }

  Tensors runLoop(const Loop &loop, Tensors carried) {
    int64_t count = valueOf(loop.count().value_or(INT64_MAX));
    std::optional<size_t> condition = loop.condition();
    std::vector<Tensors> rows(loop.emitted().size());
    for (int64_t step = 0;; ++step) {
      symbols[loop.step()] = step;
      measure(loop.node, carried);
      if (step >= count || (condition && !carried[*condition].at(0).toInt()))
        break;
      carried = run(loop.body(), carried);
      for (auto [position, list] : llvm::enumerate(rows))
        list.push_back(carried[loop.carried() + position]);
      carried.resize(loop.carried());
    }
    for (const auto &[symbol, result, axis] : boundDims(loop.node))
      if (result >= loop.carried()) {
        const Tensors &list = rows[result - loop.carried()];
        symbols[symbol] = list.empty() ? 0 : list[0].shape()[axis - 1];
      }
    for (const Tensors &list : rows)
      carried.push_back(stack(list, *loop.node.result(carried.size())));
    return carried;
  }

  Tensor stack(ArrayRef<Tensor> rows, const Value &result) const {
    Tensor all = Tensor::allocate(
        result.type.dtype, *result.type.substitute(symbols).staticShape());
    char *next = static_cast<char *>(all.mutableData());
    for (const Tensor &row : rows) {
      if (row.shape() != rows[0].shape())
        fail(result.producer()->location,
             "the steps of the loop emit different shapes");
      next =
          std::copy_n(static_cast<const char *>(row.data()), row.bytes(), next);
    }
    return all;
  }

  const Module &module;
  Substitution symbols;
  int64_t draws = 0;
  llvm::DenseMap<const Value *, Tensor> live;
};

} // namespace

std::vector<Tensor> interpret(const Module &module, const Func &func,
                              ArrayRef<Tensor> inputs) try {
  return FuncInterpreter(module, bindSymbols(func, inputs))
      .run(func.body, inputs);
} catch (const Error &error) {
  throw error.at(func.location);
}

} // namespace plait
