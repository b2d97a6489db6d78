#include "ir/verify/Rules.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::verifier {
namespace {

/// Checks the names, scopes, ranks and types of one kernel.
class KernelChecker {
public:
  explicit KernelChecker(const Kernel &kernel) : kernel(kernel) {}

  void run() {
    here = &kernel.location;
    for (const std::string &symbol : kernel.symbols())
      if (!symbols.insert(symbol).second)
        fail(*here, "symbol '{0}' is declared twice", symbol);
    variables = symbols;
    for (const ScalarParameter &scalar : kernel.scalars)
      if (symbols.contains(scalar.name) ||
          !scalars.try_emplace(scalar.name, scalar.dtype).second)
        fail(*here, "parameter '{0}' is declared twice", scalar.name);
    // No buffer is in scope yet, so a requirement cannot depend on data.
    for (const Requirement &requirement : kernel.requirements)
      checkCondition(requirement.condition);
    for (const Buffer &buffer :
         llvm::concat<const Buffer>(kernel.inputs, kernel.outputs))
      declare(buffer, /*mayRecur=*/false);
    for (const Buffer &input : kernel.inputs)
      inputs.insert(input.name);
    checkBody(kernel.body);
  }

private:
  void declare(const Buffer &buffer, bool mayRecur) {
    if (!bufferNames.reserve(buffer.name) && !mayRecur)
      fail(*here,
           "buffer '{0}' is declared twice; each buffer of a kernel needs a "
           "name of its own",
           buffer.name);
    for (const Index &dim : buffer.type.shape) {
      if (dim.dependsOnData())
        fail(*here,
             "the shape of '{0}' depends on data; it may use only "
             "symbols",
             buffer.name);
      for (const std::string &var : dim.vars())
        if (!symbols.contains(var))
          fail(*here,
               "the shape of '{0}' uses '{1}', which is no symbol of the "
               "kernel; bind it by a dimension of an input or declare it as "
               "'{1}: size'",
               buffer.name, var);
      if (dim.asConstant().value_or(0) < 0)
        fail(*here, "'{0}' has the negative dimension {1}", buffer.name, dim);
    }
    buffers[buffer.name].push_back(&buffer);
  }

  void checkBody(const Body &body) {
    for (const Stmt &stmt : body) {
      here = &stmt.location();
      std::visit([&](const auto &node) { check(node); }, stmt.node());
    }
    for (const Stmt &stmt : body)
      if (const auto *alloc = stmt.as<Alloc>())
        buffers[alloc->buffer.name].pop_back();
  }

  void check(const For &loop) {
    checkIndex(loop.extent);
    if (scalars.contains(loop.var) || !variables.insert(loop.var).second)
      fail(*here,
           "loop '{0}' has the name of a parameter, a symbol or an enclosing "
           "loop; rename it",
           loop.var);
    checkBody(loop.body);
    variables.erase(loop.var);
  }

  void check(const Block &block) {
    if (!blockNames.reserve(block.name) && !isLowered())
      fail(*here,
           "block '{0}' is declared twice; each block of a kernel needs a name "
           "of its own",
           block.name);
    for (const Axis &axis : block.axes) {
      checkDomain(block, axis.extent);
      checkDomain(block, axis.binding);
    }
    for (const Index &guard : block.guards)
      checkDomain(block, guard);

    VarSet outer = variables, axes;
    for (const Axis &axis : block.axes) {
      if (symbols.contains(axis.name) || scalars.contains(axis.name) ||
          !axes.insert(axis.name).second)
        fail(*here,
             "axis '{0}' of block '{1}' has the name of a parameter, a symbol "
             "or another axis; rename it",
             axis.name, block.name);
      variables.insert(axis.name);
    }
    checkCounts(block);
    for (auto [position, target, value] :
         llvm::enumerate(block.targets, block.values)) {
      checkStore(target, value);
      if (block.reducer)
        checkComponent(*block.reducer, position, target, value.dtype());
    }
    variables = std::move(outer);
  }

  void check(const Alloc &alloc) {
    const std::string &name = alloc.buffer.name;
    declare(alloc.buffer,
            isLowered() && !inputs.contains(name) && !kernel.isOutput(name));
  }

  void check(const Store &store) { checkStore(store.target, store.value); }

  void check(const If &branch) {
    checkCondition(branch.condition);
    checkBody(branch.thenBody);
    checkBody(branch.elseBody);
  }

  void check(const While &loop) {
    checkCondition(loop.condition);
    checkBody(loop.body);
  }

  void check(const Prefetch &prefetch) {
    lookUp(prefetch.address);
    for (const Index &index : prefetch.address.indices)
      checkIndex(index);
    checkIndex(prefetch.distance);
  }

  void checkDomain(const Block &block, const Index &index) {
    if (index.dependsOnData())
      fail(*here,
           "the axes or guards of block '{0}' depend on data through {1}; they "
           "may use only loops and symbols",
           block.name, index);
    checkIndex(index);
  }

  void checkCounts(const Block &block) {
    if (block.targets.empty() || block.targets.size() != block.values.size())
      fail(*here,
           "block '{0}' has {1} targets and {2} values; it needs one "
           "value for each target, and at least one",
           block.name, block.targets.size(), block.values.size());
    if (block.reducer && block.reducer->identity.size() != block.values.size())
      fail(*here,
           "reducer '{0}' combines {1} values, but block '{2}' gives {3}",
           block.reducer->name, block.reducer->identity.size(), block.name,
           block.values.size());
  }

  void checkComponent(const Reducer &reducer, size_t position,
                      const Access &target, DType dtype) {
    if (DType wanted = reducer.identity[position].dtype(); wanted != dtype)
      fail(*here, "reducer '{0}' gives {1} for '{2}', which holds {3}",
           reducer.name, wanted, target.buffer, dtype);
  }

  void checkStore(const Access &target, const Expr &value) {
    const Buffer &buffer = lookUp(target);
    if (inputs.contains(target.buffer))
      fail(*here,
           "'{0}' is an input and cannot be written; write to an output or an "
           "'alloc'",
           target.buffer);
    for (const Index &index : target.indices)
      checkIndex(index);
    checkExpr(value);
    if (value.dtype() != buffer.type.dtype)
      fail(*here,
           "'{0}' holds {1}, but the value is {2}; cast it with {1}(...)",
           target.buffer, buffer.type.dtype, value.dtype());
  }

  void checkCondition(const Expr &condition) {
    checkExpr(condition);
    if (condition.dtype() != DType::Bool)
      fail(*here, "the condition {0} is {1}; it must be bool", condition,
           condition.dtype());
  }

  void checkIndex(const Index &index) {
    if (index.dependsOnData())
      checkExpr(Expr::index(index));
    else
      checkVariables(index.vars());
  }

  void checkExpr(const Expr &expr) {
    VarSet vars;
    expr.collectVars(vars);
    checkVariables(vars);
    expr.walk([&](const Expr &node) {
      if (const Access *access = node.asLoad()) {
        if (DType held = lookUp(*access).type.dtype; held != node.dtype())
          fail(*here, "'{0}' holds {1}, but is read as {2}", access->buffer,
               held, node.dtype());
      } else if (node.kind() == Expr::Kind::Parameter) {
        auto scalar = scalars.find(node.text());
        if (scalar == scalars.end() || scalar->second != node.dtype())
          fail(*here, "the kernel has no parameter '{0}: {1}'", node.text(),
               node.dtype());
      }
    });
  }

  void checkVariables(const VarSet &vars) {
    for (const std::string &var : vars)
      if (!variables.contains(var))
        fail(*here, "'{0}' is no symbol, enclosing loop or axis here", var);
  }

  const Buffer &lookUp(const Access &access) {
    const auto &declarations = buffers[access.buffer];
    if (declarations.empty())
      fail(*here, "no buffer '{0}' is in scope here", access.buffer);
    const Buffer &buffer = *declarations.back();
    if (access.indices.size() != buffer.type.rank())
      fail(*here, "'{0}' has rank {1}, but {2} gives {3} indices", buffer.name,
           buffer.type.rank(), access, access.indices.size());
    return buffer;
  }

  bool isLowered() const { return kernel.stage == Kernel::Stage::Lowered; }

  const Kernel &kernel;
  const Location *here = nullptr;
  VarSet symbols, variables, inputs;
  llvm::StringMap<DType> scalars;
  /// The declarations in scope for each name, innermost last.
  llvm::StringMap<llvm::SmallVector<const Buffer *, 1>> buffers;
  NameSet bufferNames, blockNames;
};

} // namespace

void checkWellFormed(const Kernel &kernel) { KernelChecker(kernel).run(); }

void checkWellFormed(const Reducer &reducer) {
  const Location &here = reducer.location;
  size_t width = reducer.identity.size();
  if (width == 0 || reducer.left.size() != width ||
      reducer.right.size() != width || reducer.results.size() != width)
    fail(here,
         "reducer '{0}' needs as many left operands, right operands, results "
         "and identity values, and at least one",
         reducer.name);

  llvm::StringMap<DType> operands;
  for (const auto *names : {&reducer.left, &reducer.right})
    for (auto [name, identity] : llvm::zip_equal(*names, reducer.identity))
      if (!operands.try_emplace(name, identity.dtype()).second)
        fail(here, "reducer '{0}' has two operands named '{1}'", reducer.name,
             name);

  auto isForeign = [&](const Expr &node) {
    if (node.kind() == Expr::Kind::Parameter)
      return !operands.contains(node.text()) ||
             operands.at(node.text()) != node.dtype();
    return node.asLoad() || node.kind() == Expr::Kind::Fail ||
           (node.asIndex() && !node.asIndex()->isConstant());
  };
  for (auto [result, identity] :
       llvm::zip_equal(reducer.results, reducer.identity)) {
    if (result.dtype() != identity.dtype())
      fail(here, "reducer '{0}' gives {1} where it takes {2}", reducer.name,
           result.dtype(), identity.dtype());
    result.walk([&](const Expr &node) {
      if (isForeign(node))
        fail(here, "reducer '{0}' uses {1}; it may use only its operands",
             reducer.name, node);
    });
  }
}

} // namespace plait::verifier
