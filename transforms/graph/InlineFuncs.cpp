#include "ir/graph/Control.h"
#include "transforms/Passes.h"
#include "transforms/graph/GraphUtils.h"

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

class Inliner {
public:
  explicit Inliner(Module &module) : module(module) {}

  void run(Func &func) {
    for (Node *node : func.body.nestedNodes()) {
      const Func *callee = module.findFunc(node->callee);
      if (!callee)
        continue;
      Builder builder = builderAt(module, *node->parent(), *node);
      std::vector<Value *> results =
          expand(builder, *callee, node->operands(), 1);
      for (auto [result, expected] : llvm::zip(results, node->results()))
        result = conform(builder, result, expected->type.shape);
      replaceResults(*node, results);
      node->parent()->erase(node);
    }
  }

private:
  /// What the symbols and the values of a function are in one call.
  struct Call {
    Substitution symbols;
    unsigned depth;
    std::map<const Value *, Value *> copies;
  };

  /// Copies the body of `callee` and returns what its results become.
  std::vector<Value *> expand(Builder &builder, const Func &callee,
                              ArrayRef<Value *> operands, unsigned depth) {
    if (depth > maxDepth)
      unsupported(builder.location,
                  "calls of @{0} nest more than {1} deep; a function cannot "
                  "call itself",
                  spelled(callee.name), maxDepth);

    Call call{bindSymbols(callee, operands), depth};
    return copy(builder, callee.body, operands, call);
  }

  std::vector<Value *> copy(Builder &builder, const Region &region,
                            ArrayRef<Value *> arguments, Call &call) {
    auto copiesOf = [&](ArrayRef<Value *> values) {
      std::vector<Value *> result;
      for (Value *value : values)
        result.push_back(value->constant ? value : call.copies.at(value));
      return result;
    };
    auto define = [&](ArrayRef<Value *> originals, ArrayRef<Value *> values) {
      for (auto [original, value] : llvm::zip(originals, values))
        call.copies[original] = conform(
            builder, value, original->type.substitute(call.symbols).shape);
    };
    define(region.parameters(), arguments);
    for (const Node *node : region.nodes())
      define(node->results(),
             copy(builder, *node, copiesOf(node->operands()), call));
    return copiesOf(region.results());
  }

  std::vector<Value *> copy(Builder &builder, const Node &node,
                            std::vector<Value *> operands, Call &call) {
    if (++copied > maxNodes)
      unsupported(builder.location,
                  "inlining functions makes more than {0} nodes", maxNodes);
    if (const Func *callee = module.findFunc(node.callee))
      return expand(builder, *callee, operands, call.depth + 1);
    if (node.isControl())
      return copyControl(builder, node, std::move(operands), call.symbols,
                         [&](const Region &region, ArrayRef<Value *> values) {
                           return copy(builder, region, values, call);
                         })
          ->results();
    Attributes attributes =
        mapIndices(node.attributes, [&](const Index &index) {
          return index.substitute(call.symbols);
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
    for (const Node *node : func.body.nestedNodes())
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
