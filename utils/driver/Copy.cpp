#include "utils/driver/Copy.h"

#include "llvm/ADT/DenseMap.h"

namespace plait {
namespace {

using Copies = llvm::DenseMap<const Value *, Value *>;

void copyRegion(const Region &from, Region &to, Copies &copies) {
  auto copiesOf = [&](ArrayRef<Value *> values) {
    std::vector<Value *> result;
    for (const Value *value : values)
      result.push_back(copies.at(value));
    return result;
  };
  for (const Value *parameter : from.parameters())
    copies[parameter] = to.addParameter(parameter->name, parameter->type);
  for (const Node *node : from.nodes()) {
    Node &copy = *to.insert();
    copy.op = node->op;
    copy.callee = node->callee;
    copy.attributes = node->attributes;
    copy.location = node->location;
    copy.symbols = node->symbols;
    copy.setOperands(copiesOf(node->operands()));
    for (const Region *inner : node->regions())
      copyRegion(*inner, copy.addRegion(), copies);
    for (const Value *result : node->results())
      (copies[result] = copy.addResult(result->name, result->type))->slot =
          result->slot;
  }
  to.terminator().location = from.terminator().location;
  to.terminator().setOperands(copiesOf(from.results()));
}

} // namespace

std::unique_ptr<Module> copyModule(const Module &source) {
  auto module = std::make_unique<Module>();
  module->reducers = source.reducers;
  module->scripts = source.scripts;
  for (const Kernel &kernel : source.kernels())
    module->addKernel(kernel);
  Copies copies;
  for (const Value *constant : source.constants())
    copies[constant] = module->addConstant(constant->name, *constant->constant);
  for (const Func &func : source.funcs()) {
    Func &copy = module->addFunc(func.name);
    copy.resultNames = func.resultNames;
    copy.location = func.location;
    copyRegion(func.body, copy.body, copies);
  }
  for (const Node *node : source.nodes())
    for (const std::string &symbol : node->symbols)
      module->reserveSymbol(symbol);
  return module;
}

} // namespace plait
