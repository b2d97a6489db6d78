#include "ir/arith/Facts.h"
#include "ir/graph/Control.h"
#include "ir/ops/OpDef.h"
#include "ir/scalar/DataAtoms.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

static std::vector<Type> typesOf(ArrayRef<Value *> values) {
  std::vector<Type> types;
  for (const Value *value : values)
    types.push_back(value->type);
  return types;
}

static void bindOperands(const Kernel &callee, ArrayRef<Type> operands,
                         CallBinding &binding) {
  if (operands.size() != callee.inputs.size())
    fail({}, "@{0} takes {1} operands, but is given {2}", spelled(callee.name),
         callee.inputs.size(), operands.size());
  for (auto [input, operand] : llvm::zip(callee.inputs, operands)) {
    if (input.type.dtype != operand.dtype ||
        input.type.rank() != operand.rank())
      fail({}, "@{0} expects {1} for '{2}', but is given {3}",
           spelled(callee.name), input.type, input.name, operand);
    for (auto [formal, actual] : llvm::zip(input.type.shape, operand.shape))
      if (const std::string *symbol = formal.asVar())
        binding.symbols.emplace(*symbol, actual);
  }
}

static std::optional<Expr> scalarArgument(DType dtype, const Attribute &value) {
  if (const auto *index = std::get_if<Index>(&value))
    return Expr::cast(dtype, Expr::index(*index));
  if (const auto *real = std::get_if<double>(&value); real && isFloat(dtype))
    return Expr::constant(dtype, *real);
  return std::nullopt;
}

static void bindAttributes(const Kernel &callee, Attributes attributes,
                           CallBinding &binding) {
  auto take = [&](const std::string &name) {
    auto entry = attributes.extract(name);
    if (!entry)
      fail({}, "@{0} needs the attribute '{1}'", spelled(callee.name), name);
    return entry.mapped();
  };
  for (const std::string &size : callee.sizes) {
    Attribute value = take(size);
    if (!std::holds_alternative<Index>(value))
      fail({}, "@{0} expects an integer for the size '{1}'",
           spelled(callee.name), size);
    binding.symbols[size] = std::get<Index>(value);
  }
  for (const auto &[name, dtype] : callee.scalars) {
    std::optional<Expr> value = scalarArgument(dtype, take(name));
    if (!value)
      fail({}, "@{0} expects a value of type {1} for '{2}'",
           spelled(callee.name), dtype, name);
    binding.scalars.emplace(name, *value);
  }
  if (!attributes.empty())
    fail({}, "@{0} has no attribute '{1}'", spelled(callee.name),
         attributes.begin()->first);
}

/// Keeps a condition on the caller's symbols unless it is decided.
static void addRequirement(CallBinding &binding, const Expr &condition,
                           function_ref<std::string()> message) {
  VarSet symbols;
  condition.collectVars(symbols);
  Facts facts;
  for (const std::string &symbol : symbols)
    facts.addSize(symbol);
  Expr open = facts.simplify(condition);
  std::optional<Scalar> decided = open.asConstant();
  if (!decided)
    binding.requirements.push_back({open, message()});
  else if (!decided->toInt())
    fail({}, "{0}", message());
}

CallBinding bindCall(const Kernel &callee, ArrayRef<Type> operands,
                     const Attributes &attributes,
                     const Location &location) try {
  CallBinding binding;
  bindOperands(callee, operands, binding);
  bindAttributes(callee, attributes, binding);
  for (const std::string &size : callee.sizes)
    addRequirement(binding, holds(binding.symbols[size]), [&] {
      return format("the size '{0}' of @{1} is negative: {2}", size,
                    spelled(callee.name), binding.symbols[size]);
    });
  for (size_t position = 0; position < operands.size(); ++position) {
    const Buffer &input = callee.inputs[position];
    Type expected = input.type.substitute(binding.symbols);
    for (auto [formal, actual] :
         llvm::zip(expected.shape, operands[position].shape))
      if (formal != actual)
        addRequirement(binding, isEqual(formal, actual), [&] {
          return format("@{0} expects {1} for '{2}', but is given {3}",
                        spelled(callee.name), expected, input.name,
                        operands[position]);
        });
  }
  for (const Requirement &requirement : callee.requirements)
    addRequirement(
        binding,
        requirement.condition.substitute(binding.symbols).bind(binding.scalars),
        [&] { return requirement.message; });
  return binding;
} catch (const Error &error) {
  throw error.at(location);
}

static void renameAxis(Block &block, Axis &axis, const std::string &name) {
  Substitution renaming{{axis.name, Index::var(name)}};
  axis.name = name;
  for (Access &target : block.targets)
    target = substitute(target, renaming);
  for (Expr &value : block.values)
    value = value.substitute(renaming);
}

/// The body of `kernel` with no loop or axis named as one of `symbols`.
static Body avoidCapture(const Kernel &kernel, const VarSet &symbols) {
  NameSet names = kernel.names();
  for (const std::string &symbol : symbols)
    names.reserve(symbol);
  std::map<std::string, std::string> renamed;
  for (const std::string &symbol : symbols)
    renamed[symbol] = names.fresh(symbol);

  return rewrite(kernel.body, [&](const Stmt &stmt) -> Body {
    if (const For *loop = stmt.as<For>(); loop && symbols.contains(loop->var)) {
      const std::string &var = renamed[loop->var];
      Body body = substitute(loop->body, {{loop->var, Index::var(var)}});
      return {stmt.with(For{var, loop->extent, loop->kind, std::move(body)})};
    }
    if (!stmt.as<Block>())
      return {stmt};
    Block block = *stmt.as<Block>();
    for (Axis &axis : block.axes)
      if (symbols.contains(axis.name))
        renameAxis(block, axis, renamed[axis.name]);
    return {stmt.with(std::move(block))};
  });
}

namespace {

/// Replaces scalar parameters by their values, wherever a statement holds them.
struct ScalarBinder {
  const std::map<std::string, Expr> &scalars;

  void operator()(Expr &expr) const { expr = expr.bind(scalars); }
  void operator()(Index &index) const {
    index =
        mapData(index, [&](const Expr &data) { return data.bind(scalars); });
  }
  void operator()(Access &access) const { each(access.indices); }
  void operator()(Axis &axis) const { each(axis.extent, axis.binding); }
  void operator()(For &loop) const { each(loop.extent); }
  void operator()(Block &block) const {
    each(block.axes, block.guards, block.targets, block.values);
  }
  void operator()(Alloc &) const {}
  void operator()(Store &store) const { each(store.target, store.value); }
  void operator()(If &branch) const { each(branch.condition); }
  void operator()(While &loop) const { each(loop.condition); }
  void operator()(Prefetch &hint) const { each(hint.address, hint.distance); }
  template <typename T>
  void operator()(std::vector<T> &items) const {
    for (T &item : items)
      each(item);
  }
  template <typename... Parts>
  void each(Parts &...parts) const {
    ((*this)(parts), ...);
  }
};

} // namespace

static Kernel instantiate(Kernel kernel, ArrayRef<Type> operands,
                          CallBinding binding) {
  VarSet symbols;
  for (const auto &[name, value] : binding.symbols)
    value.collectVars(symbols);
  for (const auto &[name, value] : binding.scalars)
    value.collectVars(symbols);
  for (const Type &operand : operands)
    for (const Index &dim : operand.shape)
      dim.collectVars(symbols);

  kernel.body = substitute(avoidCapture(kernel, symbols), binding.symbols);
  if (!binding.scalars.empty())
    kernel.body = rewrite(kernel.body, [&](const Stmt &stmt) -> Body {
      Stmt::Node node = stmt.node();
      std::visit(ScalarBinder{binding.scalars}, node);
      return {stmt.with(std::move(node))};
    });
  for (auto [input, operand] : llvm::zip(kernel.inputs, operands))
    input.type = operand;
  for (Buffer &output : kernel.outputs)
    output.type = output.type.substitute(binding.symbols);
  kernel.scalars.clear();
  kernel.sizes.clear();
  kernel.requirements = std::move(binding.requirements);
  kernel.declareFreeSymbols();
  return kernel;
}

Kernel kernelOf(const Node &node, const Module &module) {
  std::vector<Type> operands = typesOf(node.operands());
  if (node.op)
    return defineOp(*node.op, operands, node.attributes, node.location);
  const Kernel *callee = module.findKernel(node.callee);
  if (!callee)
    fail(node.location, "there is no kernel @{0}", spelled(node.callee));
  return instantiate(
      *callee, operands,
      bindCall(*callee, operands, node.attributes, node.location));
}

/// A kernel without a body that takes and gives what `func` does.
static Kernel signatureOf(const Func &func) {
  Kernel signature{.name = func.name};
  for (const Value *parameter : func.body.parameters())
    signature.inputs.push_back({parameter->name, parameter->type});
  std::vector<std::string> bound = signature.symbols();
  for (const Value *result : func.body.results()) {
    for (const Index &dim : result->type.shape)
      for (const std::string &symbol : dim.vars())
        if (!llvm::is_contained(bound, symbol))
          unsupported(func.location,
                      "@{0} cannot be called, since its parameters do not give "
                      "the size '{1}' of a result",
                      spelled(func.name), symbol);
    signature.outputs.push_back({result->name, result->type});
  }
  return signature;
}

static std::vector<Type> resultTypes(const Kernel &callee, const Node &call) {
  CallBinding binding = bindCall(callee, typesOf(call.operands()),
                                 call.attributes, call.location);
  std::vector<Type> types;
  for (const Buffer &output : callee.outputs)
    types.push_back(output.type.substitute(binding.symbols));
  return types;
}

std::vector<Type> inferTypes(const Node &node, const Module &module) {
  if (node.isControl())
    return inferControlTypes(node);
  if (node.op) {
    std::vector<Type> types;
    Kernel kernel = kernelOf(node, module);
    for (Buffer &output : kernel.outputs)
      types.push_back(std::move(output.type));
    return types;
  }
  if (const Kernel *kernel = module.findKernel(node.callee))
    return resultTypes(*kernel, node);
  if (const Func *func = module.findFunc(node.callee))
    return resultTypes(signatureOf(*func), node);
  fail(node.location, "there is no kernel or function @{0}",
       spelled(node.callee));
}

} // namespace plait
