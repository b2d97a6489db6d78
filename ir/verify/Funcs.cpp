#include "ir/ops/OpDef.h"
#include "ir/verify/Rules.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace plait::verifier {

using ValueSet = llvm::DenseSet<const Value *>;

static std::vector<const Func *> calleesOf(const Func &func,
                                           const Module &module) {
  std::vector<const Func *> callees;
  for (const Node *node : func.body.nodes())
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

static void checkDefinedBeforeUse(const Func &func, const ValueSet &constants) {
  ValueSet defined;
  auto checkUses = [&](ArrayRef<Value *> values, const Location &location) {
    for (const Value *value : values)
      if (!defined.contains(value) && !constants.contains(value))
        fail(location, "function '{0}' uses '{1}' before it is defined",
             func.name, value->name);
  };
  defined.insert_range(func.body.parameters());
  for (const Node *node : func.body.nodes()) {
    checkUses(node->operands(), node->location);
    defined.insert_range(node->results());
  }
  checkUses(func.body.results(), func.location);
}

static void checkSymbolsAreBound(const Func &func) {
  VarSet bound;
  for (const Value *parameter : func.body.parameters())
    for (const Index &dim : parameter->type.shape)
      if (const std::string *symbol = dim.asVar())
        bound.insert(*symbol);
  auto check = [&](ArrayRef<Index> indices, const Location &location) {
    for (const Index &index : indices)
      for (const std::string &symbol : index.vars())
        if (!bound.contains(symbol))
          fail(location,
               "symbol '{0}' is not bound; some parameter of function '{1}' "
               "must have it as a dimension",
               symbol, func.name);
  };
  for (const Value *parameter : func.body.parameters())
    check(parameter->type.shape, func.location);
  for (const Node *node : func.body.nodes()) {
    for (const auto &[name, attribute] : node->attributes) {
      if (const auto *index = std::get_if<Index>(&attribute))
        check(*index, node->location);
      else if (const auto *list = std::get_if<std::vector<Index>>(&attribute))
        check(*list, node->location);
    }
    for (const Value *result : node->results())
      check(result->type.shape, node->location);
  }
}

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

/// A result may take a slot only at or after the last use of the slot's
/// previous holder, and of every view of that.
static void checkSlots(const Func &func) {
  llvm::DenseMap<const Value *, const Value *> viewed;
  std::map<int64_t, const Value *> holders;
  auto ownerOf = [&](const Value *value) {
    return viewed.lookup_or(value, value);
  };
  auto checkIntact = [&](ArrayRef<Value *> values, const Location &location) {
    for (const Value *value : values) {
      const Value *owner = ownerOf(value);
      if (owner->slot && holders[*owner->slot] != owner)
        fail(location,
             "'{0}' is still needed when '{1}' takes its slot {2}; values that "
             "are live together need different slots",
             owner->name, holders[*owner->slot]->name, *owner->slot);
    }
  };
  for (const Value *parameter : func.body.parameters())
    if (parameter->slot)
      fail(func.location, "parameter '{0}' cannot have a slot",
           parameter->name);
  for (const Node *node : func.body.nodes()) {
    if (node->op && node->op->kind == OpDef::Kind::View) {
      viewed[node->result()] = ownerOf(node->operand(0));
      continue;
    }
    checkIntact(node->operands(), node->location);
    for (const Value *result : node->results())
      if (result->slot)
        holders[*result->slot] = result;
    checkIntact(node->results(), node->location);
  }
  checkIntact(func.body.results(), func.location);
}

void checkFuncs(const Module &module) {
  checkNoRecursion(module);
  ValueSet constants;
  constants.insert_range(module.constants());
  for (const Func &func : module.funcs()) {
    try {
      checkSignature(func);
      checkDefinedBeforeUse(func, constants);
      checkSymbolsAreBound(func);
      for (const Node *node : func.body.nodes())
        checkTypes(*node, module);
      checkSlots(func);
    } catch (const Error &error) {
      throw error.at(func.location);
    }
  }
}

} // namespace plait::verifier
