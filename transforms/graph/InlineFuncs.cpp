#include "transforms/Passes.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringSet.h"

namespace plait {
namespace {

constexpr unsigned maxDepth = 64;
constexpr size_t maxNodes = 1'000'000;

/// What each symbol of `callee` is in the caller's symbols.
Substitution bindSymbols(const Func &callee, ArrayRef<Value *> operands) {
  Substitution symbols;
  for (auto [parameter, operand] :
       llvm::zip_equal(callee.body.parameters(), operands))
    for (auto [dim, size] :
         llvm::zip_equal(parameter->type.shape, operand->type.shape))
      if (const std::string *symbol = dim.asVar())
        symbols.try_emplace(*symbol, size);
  return symbols;
}

/// Gives `value` the dimensions of `shape`, and has the running program check
/// those that differ. A reshape compares only products, so it takes one for
/// each such dimension.
Value *conform(Builder &builder, Value *value, const Shape &shape) {
  Shape current = value->type.shape;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    current[dim] = shape[dim];
    value = builder.reshape(value, current);
  }
  return value;
}

class Inliner {
public:
  explicit Inliner(Module &module) : module(module) {}

  void run(Func &func) {
    for (Node *node : func.body.nodes()) {
      const Func *callee = module.findFunc(node->callee);
      if (!callee)
        continue;
      Builder builder = builderAt(module, func.body, *node);
      std::vector<Value *> results =
          expand(builder, *callee, node->operands(), 1);
      for (auto [result, expected] : llvm::zip(results, node->results()))
        result = conform(builder, result, expected->type.shape);
      replaceResults(*node, results);
      func.body.erase(node);
    }
  }

private:
  /// Copies the body of `callee` and returns what its results become.
  std::vector<Value *> expand(Builder &builder, const Func &callee,
                              ArrayRef<Value *> operands, unsigned depth) {
    if (depth > maxDepth)
      unsupported(builder.location,
                  "calls of @{0} nest more than {1} deep; a function cannot "
                  "call itself",
                  spelled(callee.name), maxDepth);

    Substitution symbols = bindSymbols(callee, operands);
    llvm::DenseMap<const Value *, Value *> copies;
    auto copiesOf = [&](ArrayRef<Value *> values) {
      std::vector<Value *> result;
      for (Value *value : values)
        result.push_back(value->constant ? value : copies.at(value));
      return result;
    };
    for (auto [parameter, operand] :
         llvm::zip(callee.body.parameters(), operands))
      copies[parameter] =
          conform(builder, operand, parameter->type.substitute(symbols).shape);

    for (const Node *node : callee.body.nodes()) {
      std::vector<Value *> results =
          copy(builder, *node, copiesOf(node->operands()), symbols, depth);
      for (auto [original, result] : llvm::zip(node->results(), results))
        copies[original] =
            conform(builder, result, original->type.substitute(symbols).shape);
    }
    return copiesOf(callee.body.results());
  }

  std::vector<Value *> copy(Builder &builder, const Node &node,
                            std::vector<Value *> operands,
                            const Substitution &symbols, unsigned depth) {
    if (++copied > maxNodes)
      unsupported(builder.location,
                  "inlining functions makes more than {0} nodes", maxNodes);
    if (const Func *callee = module.findFunc(node.callee))
      return expand(builder, *callee, operands, depth + 1);
    Attributes attributes =
        mapIndices(node.attributes, [&](const Index &index) {
          return index.substitute(symbols);
        });
    return cloneNode(builder, node, std::move(operands), std::move(attributes))
        ->results();
  }

  Module &module;
  size_t copied = 0;
};

/// The functions that stay: `main`, or without one those that nothing calls.
llvm::StringSet<> findRoots(const Module &module) {
  if (module.findFunc("main"))
    return {"main"};
  llvm::StringSet<> roots;
  for (const Func &func : module.funcs())
    roots.insert(func.name);
  for (const Func &func : module.funcs())
    for (const Node *node : func.body.nodes())
      if (node->callee != func.name)
        roots.erase(node->callee);
  return roots;
}

} // namespace

void inlineFuncs(Module &module, const PassContext &) {
  llvm::StringSet<> roots = findRoots(module);
  Inliner inliner(module);
  std::vector<std::string> inlined;
  for (Func &func : module.funcs()) {
    if (roots.contains(func.name))
      inliner.run(func);
    else
      inlined.push_back(func.name);
  }
  for (const std::string &name : inlined)
    module.eraseFunc(name);
}

} // namespace plait
