#include "ir/graph/Control.h"
#include "ir/verify/Rules.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace plait::verifier {

using ValueSet = llvm::DenseSet<const Value *>;

static std::vector<const Func *> calleesOf(const Func &func,
                                           const Module &module) {
  std::vector<const Func *> callees;
  for (const Node *node : func.body.nestedNodes())
    if (const Func *callee = module.findFunc(node->callee))
      callees.push_back(callee);
  return callees;
}

/// A depth-first search with a stack of its own, as calls may nest deeply.
static void checkNoRecursion(const Module &module) {
  llvm::DenseSet<const Func *> seen, open;
  std::vector<std::pair<const Func *, std::vector<const Func *>>> stack;
  auto enter = [&](const Func *func) {
    if (open.contains(func))
      fail(func->location,
           "function '{0}' calls itself, from '{1}'; functions cannot be "
           "recursive",
           func->name, stack.back().first->name);
    if (seen.insert(func).second) {
      open.insert(func);
      stack.emplace_back(func, calleesOf(*func, module));
    }
  };
  for (const Func &root : module.funcs()) {
    enter(&root);
    while (!stack.empty()) {
      auto &[func, callees] = stack.back();
      if (callees.empty()) {
        open.erase(func);
        stack.pop_back();
      } else {
        const Func *callee = callees.back();
        callees.pop_back();
        enter(callee);
      }
    }
  }
}

static void checkSignature(const Func &func) {
  NameSet parameters;
  for (const Value *parameter : func.body.parameters())
    if (!parameters.reserve(parameter->name))
      fail(func.location, "function '{0}' has two parameters named '{1}'",
           func.name, parameter->name);
  if (func.resultNames.size() != func.body.results().size())
    fail(func.location, "function '{0}' names {1} results but returns {2}",
         func.name, func.resultNames.size(), func.body.results().size());
}

namespace {

/// Checks that values and symbols are used only where they are in scope.
class ScopeChecker {
public:
  ScopeChecker(const Func &func, const ValueSet &constants)
      : func(func), constants(constants) {}

  void run() {
    VarSet bound;
    for (const Value *parameter : func.body.parameters())
      for (const Index &dim : parameter->type.shape)
        if (const std::string *symbol = dim.asVar())
          bound.insert(*symbol);
    check(func.body, std::move(bound), func.location);
  }

private:
  void check(const Region &region, VarSet bound, const Location &location) {
    define(region.parameters(), bound, location);
    for (const Node *node : region.nodes())
      check(*node, bound);
    checkUses(region.results(), region, location);
  }

  void check(const Node &node, VarSet &bound) {
    checkUses(node.operands(), *node.parent(), node.location);
    for (const auto &[name, attribute] : node.attributes) {
      if (const auto *index = std::get_if<Index>(&attribute))
        checkBound(*index, bound, node.location);
      else if (const auto *list = std::get_if<std::vector<Index>>(&attribute))
        checkBound(*list, bound, node.location);
    }
    for (const Region *region : node.regions())
      check(*region, symbolsIn(*region, bound), node.location);
    for (const std::string &symbol : node.symbols)
      if (!bound.insert(symbol).second)
        fail(node.location, "symbol '{0}' is bound twice", symbol);
    define(node.results(), bound, node.location);
  }

  /// The body of a loop also sees its step and the sizes that it carries.
  static VarSet symbolsIn(const Region &region, VarSet bound) {
    const Node &holder = *region.parent();
    if (!holder.is("loop"))
      return bound;
    Loop loop(holder);
    bound.insert(loop.step());
    for (const BoundDim &dim : boundDims(holder))
      if (dim.result < loop.carried())
        bound.insert(dim.symbol);
    return bound;
  }

  void define(ArrayRef<Value *> values, const VarSet &bound,
              const Location &location) {
    for (const Value *value : values)
      checkBound(value->type.shape, bound, location);
    defined.insert_range(values);
  }

  void checkUses(ArrayRef<Value *> values, const Region &region,
                 const Location &location) const {
    for (const Value *value : values)
      if (!constants.contains(value) &&
          (!defined.contains(value) || !value->region()->encloses(&region)))
        fail(location, "function '{0}' uses '{1}' before it is defined",
             func.name, value->name);
  }

  void checkBound(ArrayRef<Index> indices, const VarSet &bound,
                  const Location &location) const {
    for (const Index &index : indices)
      for (const std::string &symbol : index.vars())
        if (!bound.contains(symbol))
          fail(location,
               "symbol '{0}' is not bound; some parameter of function '{1}' "
               "must have it as a dimension",
               symbol, func.name);
  }

  const Func &func;
  const ValueSet &constants;
  ValueSet defined;
};

} // namespace

static void checkTypes(const Node &node, const Module &module) {
  StringRef name = node.op ? node.op->name : StringRef(node.callee);
  std::vector<Type> types = inferTypes(node, module);
  std::vector<Value *> results = node.results();
  if (types.size() != results.size())
    fail(node.location, "'{0}' gives {1} results, not {2}", name, types.size(),
         results.size());
  for (auto [type, result] : llvm::zip_equal(types, results))
    if (type != result->type)
      fail(node.location, "'{0}' has the type {1}, but '{2}' gives {3}",
           result->name, result->type, name, type);
}

namespace {

/// A result may take a slot only at or after the last use of the slot's
/// previous holder, and of every view of that. A control node holds its
/// results, and needs all that it uses, for as long as it runs.
class SlotChecker {
public:
  void check(const Region &region, const Location &location) {
    for (const Value *parameter : region.parameters())
      if (parameter->slot)
        fail(location, "parameter '{0}' cannot have a slot", parameter->name);
    for (const Node *node : region.nodes()) {
      if (node->op && node->op->kind == OpDef::Kind::View) {
        viewed[node->result()] = ownerOf(node->operand(0));
        continue;
      }
      checkIntact(node->operands(), node->location);
      for (const Value *result : node->results())
        if (result->slot)
          holders[*result->slot] = result;
      for (const Region *inner : node->regions())
        check(*inner, node->location);
      if (node->isControl())
        checkIntact(node->usedValues(), node->location);
      checkIntact(node->results(), node->location);
    }
    checkIntact(region.results(), location);
  }

private:
  const Value *ownerOf(const Value *value) const {
    return viewed.lookup_or(value, value);
  }

  void checkIntact(ArrayRef<Value *> values, const Location &location) {
    for (const Value *value : values) {
      const Value *owner = ownerOf(value);
      if (owner->slot && holders[*owner->slot] != owner)
        fail(location,
             "'{0}' is still needed when '{1}' takes its slot {2}; values that "
             "are live together need different slots",
             owner->name, holders[*owner->slot]->name, *owner->slot);
    }
  }

  llvm::DenseMap<const Value *, const Value *> viewed;
  std::map<int64_t, const Value *> holders;
};

} // namespace

void checkFuncs(const Module &module) {
  checkNoRecursion(module);
  ValueSet constants;
  constants.insert_range(module.constants());
  for (const Func &func : module.funcs()) {
    try {
      checkSignature(func);
      ScopeChecker(func, constants).run();
      for (const Node *node : func.body.nestedNodes())
        checkTypes(*node, module);
      SlotChecker().check(func.body, func.location);
    } catch (const Error &error) {
      throw error.at(func.location);
    }
  }
}

} // namespace plait::verifier
