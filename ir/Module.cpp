#include "ir/Module.h"

#include "llvm/ADT/StringSet.h"

namespace plait {

Value *Module::addConstant(std::string name, Tensor tensor) {
  constantList.push_back(
      std::make_unique<Value>(std::move(name), tensor.type()));
  constantList.back()->constant = std::move(tensor);
  return constantList.back().get();
}

std::vector<Value *> Module::constants() const {
  std::vector<Value *> values;
  values.reserve(constantList.size());
  for (const std::unique_ptr<Value> &constant : constantList)
    values.push_back(constant.get());
  return values;
}

std::string Module::freshName(StringRef hint) {
  if (findFunc(hint) || findKernel(hint))
    return globalNames.fresh(hint);
  globalNames.reserve(hint);
  return hint.str();
}

Func &Module::addFunc(StringRef name) {
  Func &func = funcList.emplace_back();
  func.name = freshName(name);
  funcByName[func.name] = &func;
  return func;
}

Kernel &Module::addKernel(Kernel kernel) {
  kernel.name = freshName(kernel.name);
  Kernel &added = kernelList.emplace_back(std::move(kernel));
  kernelByName[added.name] = &added;
  return added;
}

Func &Module::entry() const {
  if (Func *main = findFunc("main"))
    return *main;
  if (funcByName.size() == 1)
    return *funcByName.begin()->second;
  if (funcList.empty())
    fail({}, "the module has no function to run; add a func @main");
  fail({}, "the module has {0} functions, and none is called @main",
       funcList.size());
}

std::vector<Region *> Module::regions() {
  std::vector<Region *> all;
  for (Func &func : funcList)
    llvm::append_range(all, func.body.nestedRegions());
  return all;
}

std::vector<Node *> Module::nodes() const {
  std::vector<Node *> all;
  for (const Func &func : funcList)
    llvm::append_range(all, func.body.nestedNodes());
  return all;
}

std::string Module::freshSymbol(StringRef hint) {
  for (const Func &func : funcList)
    for (const Value *parameter : func.body.parameters())
      for (const Index &dim : parameter->type.shape)
        if (const std::string *symbol = dim.asVar())
          reserveSymbol(*symbol);
  return symbolNames.fresh(hint);
}

void Module::eraseFunc(StringRef name) {
  const Func *doomed = findFunc(name);
  funcByName.erase(name);
  funcList.remove_if([&](const Func &func) { return &func == doomed; });
}

void Module::eraseUnused() {
  llvm::StringSet<> called;
  for (Func &func : funcList) {
    func.body.eraseUnused();
    if (kernelList.empty())
      continue;
    for (const Node *node : func.body.nestedNodes())
      called.insert(node->callee);
  }
  llvm::erase_if(constantList, [](const std::unique_ptr<Value> &constant) {
    return constant->users().empty();
  });
  if (funcList.empty())
    return;
  kernelList.remove_if([&](const Kernel &kernel) {
    if (called.contains(kernel.name))
      return false;
    kernelByName.erase(kernel.name);
    return true;
  });
}

} // namespace plait
