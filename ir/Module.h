#pragma once

#include "ir/graph/Graph.h"
#include "ir/loop/Kernel.h"

namespace plait {

/// One line of a schedule: `results = primitive(arguments)`. A loop, block or
/// buffer is named by an `Index` variable, or by a string if it is qualified,
/// as in `product.i`.
struct Step {
  std::string primitive;
  std::vector<Attribute> arguments;
  std::vector<std::string> results;
  Location location;
};

/// Steps for the kernel named `target`, or for all that match it as a pattern.
struct Script {
  std::string target;
  bool isPattern = false;
  std::vector<Step> steps;
  Location location;
};

/// A whole program, at any stage between import and LLVM.
class Module {
public:
  /// The name is a hint, which the printer makes unique.
  Value *addConstant(std::string name, Tensor tensor);
  std::vector<Value *> constants() const;

  /// Functions and kernels share one namespace: a name that is taken gets a
  /// suffix. References stay valid until the item is erased.
  Func &addFunc(StringRef name);
  Kernel &addKernel(Kernel kernel);

  std::list<Func> &funcs() { return funcList; }
  const std::list<Func> &funcs() const { return funcList; }
  std::list<Kernel> &kernels() { return kernelList; }
  const std::list<Kernel> &kernels() const { return kernelList; }
  Func *findFunc(StringRef name) const { return funcByName.lookup(name); }
  Kernel *findKernel(StringRef name) const { return kernelByName.lookup(name); }
  /// The function `main`, or the only one. Throws if there is neither.
  Func &entry() const;

  /// The regions and the nodes of all functions, outer ones first.
  std::vector<Region *> regions();
  std::vector<Node *> nodes() const;

  /// Takes a name for a symbol that no function has.
  std::string freshSymbol(StringRef hint);
  void reserveSymbol(StringRef name) { symbolNames.reserve(name); }

  void eraseFunc(StringRef name);
  /// Removes unused nodes and constants, and, if there is a function, the
  /// kernels that nothing calls.
  void eraseUnused();

  std::vector<ReducerRef> reducers;
  std::vector<Script> scripts;

private:
  std::string freshName(StringRef hint);

  // Functions use the constants, so they are declared later and die first.
  std::vector<std::unique_ptr<Value>> constantList;
  std::list<Kernel> kernelList;
  std::list<Func> funcList;
  llvm::StringMap<Func *> funcByName;
  llvm::StringMap<Kernel *> kernelByName;
  NameSet globalNames, symbolNames;
};

} // namespace plait
