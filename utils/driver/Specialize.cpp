#include "utils/driver/Specialize.h"

#include "ir/graph/Control.h"
#include "transforms/Passes.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringExtras.h"

namespace plait {
namespace {

const Value &findParameter(const Func &func, StringRef name) {
  std::vector<std::string> names;
  for (const Value *parameter : func.body.parameters()) {
    if (parameter->name == name)
      return *parameter;
    names.push_back("'" + parameter->name + "'");
  }
  fail({}, "the model has no input '{0}'; its inputs are {1}", name,
       names.empty() ? "none" : llvm::join(names, ", "));
}

/// Gives the symbols of `parameter` the values that `shape` implies.
void bindSymbols(const Value &parameter, ArrayRef<int64_t> shape,
                 Substitution &symbols) {
  if (shape.size() != parameter.type.rank())
    fail({}, "input '{0}' is {1}, but the shape given for it has rank {2}",
         parameter.name, parameter.type, shape.size());
  for (auto [dimension, size] : llvm::zip(parameter.type.shape, shape)) {
    if (size < 0)
      fail({}, "input '{0}' cannot have the size {1}", parameter.name, size);
    if (const std::string *symbol = dimension.asVar())
      if (Index &bound = symbols.try_emplace(*symbol, size).first->second;
          bound != size)
        fail({}, "input '{0}' makes dimension '{1}' {2}, but it is already {3}",
             parameter.name, *symbol, size, bound);
  }
}

Substitution fixedSymbols(const Func &func, const ImportOptions &options) {
  VarSet known;
  for (const Value *parameter : func.body.parameters())
    for (const Index &dimension : parameter->type.shape)
      dimension.collectVars(known);

  Substitution symbols;
  for (const auto &[name, size] : options.dims) {
    if (!known.contains(name))
      fail({}, "the model has no dimension '{0}'; its dimensions are {1}", name,
           known.empty() ? "all fixed" : llvm::join(known, ", "));
    if (size < 0)
      fail({}, "dimension '{0}' cannot have the size {1}", name, size);
    symbols[name] = size;
  }
  for (const auto &[name, shape] : options.shapes)
    bindSymbols(findParameter(func, name), shape, symbols);
  for (const auto &[name, tensor] : options.bind) {
    const Value &parameter = findParameter(func, name);
    bindSymbols(parameter, tensor.shape(), symbols);
    if (parameter.type.substitute(symbols) != tensor.type())
      fail({}, "input '{0}' is {1}, but the tensor bound to it is {2}", name,
           parameter.type, tensor.type());
  }
  return symbols;
}

/// The parameters and constants that stand for the parameters of `from`.
llvm::DenseMap<Value *, Value *> addParameters(Module &module, const Func &from,
                                               Func &to,
                                               const ImportOptions &options,
                                               const Substitution &symbols) {
  llvm::DenseMap<Value *, Value *> copies;
  for (Value *parameter : from.body.parameters()) {
    const std::string &name = parameter->name;
    if (auto bound = options.bind.find(name); bound != options.bind.end()) {
      copies[parameter] = module.addConstant(name, bound->second);
      continue;
    }
    Type type = parameter->type.substitute(symbols);
    if (auto given = options.shapes.find(name); given != options.shapes.end())
      type.shape.assign(given->second.begin(), given->second.end());
    copies[parameter] = to.body.addParameter(name, std::move(type));
  }
  return copies;
}

/// Building each node anew infers and checks its types under the new sizes.
struct Copier {
  Builder builder;
  Substitution symbols;
  llvm::DenseMap<Value *, Value *> copies;

  std::vector<Value *> copiesOf(ArrayRef<Value *> values) const {
    std::vector<Value *> result;
    for (Value *value : values)
      result.push_back(copies.lookup(value));
    return result;
  }

  std::vector<Value *> copy(const Region &region) {
    for (const Node *node : region.nodes()) {
      builder.location = node->location;
      for (auto [from, to] : llvm::zip(node->results(), copy(*node)->results()))
        copies[from] = to;
    }
    return copiesOf(region.results());
  }

  Node *copy(const Node &node) {
    if (!node.isControl())
      return cloneNode(builder, node, copiesOf(node.operands()),
                       mapIndices(node.attributes, [&](const Index &index) {
                         return index.substitute(symbols);
                       }));
    return copyControl(builder, node, copiesOf(node.operands()), symbols,
                       [&](const Region &region, ArrayRef<Value *> values) {
                         for (auto [from, to] :
                              llvm::zip(region.parameters(), values))
                           copies[from] = to;
                         return copy(region);
                       });
  }
};

} // namespace

std::unique_ptr<Module> specialize(std::unique_ptr<Module> source,
                                   const ImportOptions &options) {
  if (options.shapes.empty() && options.dims.empty() && options.bind.empty())
    return source;
  inlineFuncs(*source, {});
  const Func &generic = source->entry();
  Substitution symbols = fixedSymbols(generic, options);

  auto module = std::make_unique<Module>();
  module->reducers = source->reducers;
  module->scripts = source->scripts;
  for (const Kernel &kernel : source->kernels())
    module->addKernel(kernel);

  Func &special = module->addFunc(generic.name);
  special.resultNames = generic.resultNames;
  special.location = generic.location;
  auto copies = addParameters(*module, generic, special, options, symbols);
  for (Value *constant : source->constants())
    copies[constant] = module->addConstant(constant->name, *constant->constant);
  Copier copier{Builder(*module, special.body), symbols, std::move(copies)};
  special.body.terminator().setOperands(copier.copy(generic.body));
  return module;
}

} // namespace plait
