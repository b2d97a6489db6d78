#include "ir/Structural.h"

#include "ir/ops/OpDef.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/Support/xxhash.h"

namespace plait {
namespace {

/// All that counts of a kernel or module, flattened and with positional names.
struct Outline {
  /// Kinds, lengths and positions, which say how to read the other lists.
  std::vector<int64_t> numbers;
  std::vector<Index> indices;
  std::vector<Expr> exprs;
  std::vector<std::string> texts;

  bool operator==(const Outline &) const = default;
};

/// Names in scope, each of which stands for its position among them.
class Positions {
public:
  void add(StringRef name) { names.push_back(name.str()); }
  size_t mark() const { return names.size(); }
  void leave(size_t mark) { names.resize(mark); }
  /// A name that is not in scope stays itself, apart from any position.
  std::string rename(StringRef name) const {
    for (size_t position = names.size(); position-- > 0;)
      if (names[position] == name)
        return "p" + std::to_string(position);
    return "free_" + name.str();
  }

private:
  std::vector<std::string> names;
};

class Outliner {
public:
  template <typename T>
  static Outline of(const T &item) {
    Outliner outliner;
    outliner.add(item);
    return std::move(outliner.outline);
  }

private:
  // Terms are sorted by name, so renaming rebuilds the normal form.
  Index rename(const Index &index) const;
  Access rename(const Access &access) const;
  Expr rename(const Expr &expr) const;

  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void add(T number) {
    outline.numbers.push_back(int64_t(number));
  }
  template <typename T>
  void add(const std::vector<T> &items) {
    add(items.size());
    for (const T &item : items)
      add(item);
  }
  template <typename... Kinds>
  void add(const std::variant<Kinds...> &choice) {
    add(choice.index());
    std::visit([&](const auto &item) { this->add(item); }, choice);
  }
  template <typename... Parts>
  void addAll(const Parts &...parts) {
    (add(parts), ...);
  }

  void add(const std::string &text) { outline.texts.push_back(text); }
  void add(const Index &index) { outline.indices.push_back(rename(index)); }
  void add(const Expr &expr) { outline.exprs.push_back(rename(expr)); }
  void add(const Scalar &value) { add(Expr::constant(value)); }
  void add(double value) { add(Scalar::fromDouble(DType::F64, value)); }
  void add(const Type &type) { addAll(type.dtype, type.shape); }
  void add(const Access &access) {
    addAll(buffers.rename(access.buffer), access.indices);
  }

  void add(const Kernel &kernel);
  void add(const Requirement &need) { addAll(need.condition, need.message); }
  void add(const Buffer &buffer) {
    add(buffer.type);
    buffers.add(buffer.name);
  }
  void add(const ScalarParameter &scalar) {
    add(scalar.dtype);
    scalars.add(scalar.name);
  }
  void add(const Reducer &reducer);
  void addBody(const Body &body);
  void add(const Stmt &stmt) { add(stmt.node()); }
  void add(const For &loop);
  void add(const Block &block);
  void add(const Axis &axis) { addAll(axis.kind, axis.extent, axis.binding); }
  void add(const Alloc &alloc) { addAll(alloc.buffer, alloc.isRolling); }
  void add(const Store &store) { addAll(store.target, store.value); }
  void add(const Prefetch &hint) {
    addAll(hint.address, hint.distance, hint.isStreaming);
  }
  void add(const If &branch) {
    add(branch.condition);
    addBody(branch.thenBody);
    addBody(branch.elseBody);
  }
  void add(const While &loop) {
    add(loop.condition);
    addBody(loop.body);
  }

  void add(const Module &module);
  void add(const Step &step) {
    addAll(step.primitive, step.arguments, step.results);
  }
  void add(const Region &region, const Module &module);
  void add(const Func &func, const Module &module);
  void add(const Node &node, const Module &module);
  void addCallee(const std::string &name);
  void define(ArrayRef<Value *> defined);
  void use(ArrayRef<Value *> used);

  Outline outline;
  Positions variables, buffers, scalars;
  llvm::DenseMap<const Value *, size_t> values;
  llvm::StringMap<size_t> kernels;
};

} // namespace

Index Outliner::rename(const Index &index) const {
  if (index.isConstant())
    return index;
  return index.mapAtoms([&](const Atom &atom) {
    if (atom.kind() == Atom::Kind::Var)
      return Index::var(variables.rename(atom.name()));
    if (atom.kind() == Atom::Kind::Data)
      return Index::data(rename(atom.data()));
    return combine(atom.kind(), rename(atom.lhs()), rename(atom.rhs()));
  });
}

Access Outliner::rename(const Access &access) const {
  Access result{buffers.rename(access.buffer)};
  for (const Index &index : access.indices)
    result.indices.push_back(rename(index));
  return result;
}

Expr Outliner::rename(const Expr &expr) const {
  if (const Index *index = expr.asIndex())
    return Expr::index(rename(*index));
  if (const Access *access = expr.asLoad())
    return Expr::load(expr.dtype(), rename(*access));
  if (expr.kind() == Expr::Kind::Parameter)
    return Expr::parameter(expr.dtype(), scalars.rename(expr.text()));
  if (expr.operands().empty())
    return expr;
  std::vector<Expr> operands;
  for (const Expr &operand : expr.operands())
    operands.push_back(rename(operand));
  return expr.withOperands(std::move(operands));
}

void Outliner::add(const Kernel &kernel) {
  for (const std::string &symbol : kernel.symbols())
    variables.add(symbol);
  addAll(kernel.stage, kernel.sizes.size(), kernel.scalars, kernel.inputs,
         kernel.outputs, kernel.requirements, kernel.body);
  variables = buffers = scalars = {};
}

void Outliner::addBody(const Body &body) {
  size_t mark = buffers.mark();
  add(body);
  buffers.leave(mark);
}

void Outliner::add(const For &loop) {
  addAll(loop.kind, loop.extent);
  size_t mark = variables.mark();
  variables.add(loop.var);
  addBody(loop.body);
  variables.leave(mark);
}

void Outliner::add(const Block &block) {
  addAll(block.axes, block.guards, block.reducer != nullptr);
  if (block.reducer)
    add(*block.reducer);
  size_t mark = variables.mark();
  for (const Axis &axis : block.axes)
    variables.add(axis.name);
  addAll(block.targets, block.values);
  variables.leave(mark);
}

void Outliner::add(const Reducer &reducer) {
  addAll(reducer.isBuiltin, reducer.identity);
  if (reducer.isBuiltin)
    return add(reducer.name);
  Positions outer = std::exchange(scalars, {});
  for (const std::string &name :
       llvm::concat<const std::string>(reducer.left, reducer.right))
    scalars.add(name);
  add(reducer.results);
  scalars = std::move(outer);
}

void Outliner::define(ArrayRef<Value *> defined) {
  add(defined.size());
  for (const Value *value : defined) {
    values.try_emplace(value, values.size() + 1);
    addAll(value->type, value->slot.has_value(), value->slot.value_or(0));
  }
}

void Outliner::use(ArrayRef<Value *> used) {
  add(used.size());
  for (const Value *value : used)
    add(values.lookup(value));
}

void Outliner::addCallee(const std::string &name) {
  size_t position = kernels.lookup(name);
  addAll(position, position ? std::string() : name);
}

void Outliner::add(const Node &node, const Module &module) {
  add(node.op ? node.op->name.str() : std::string());
  addCallee(node.callee);
  use(node.operands());
  add(node.symbols.size());
  for (const std::string &symbol : node.symbols)
    variables.add(symbol);
  for (const Region *region : node.regions()) {
    size_t mark = variables.mark();
    add(*region, module);
    variables.leave(mark);
  }

  // A call's attributes go by the positions of the callee's parameters.
  Positions parameters;
  if (const Kernel *callee = module.findKernel(node.callee)) {
    for (const std::string &size : callee->sizes)
      parameters.add(size);
    for (const ScalarParameter &scalar : callee->scalars)
      parameters.add(scalar.name);
  }
  Attributes renamed;
  for (const auto &[name, value] : node.attributes)
    renamed[parameters.rename(name)] = value;
  add(renamed.size());
  for (const auto &[name, value] : renamed)
    addAll(name, value);
  define(node.results());
}

void Outliner::add(const Region &region, const Module &module) {
  std::vector<Node *> nodes = region.nodes();
  add(nodes.size());
  define(region.parameters());
  for (const Node *node : nodes)
    add(*node, module);
  use(region.results());
}

void Outliner::add(const Func &func, const Module &module) {
  Kernel signature;
  for (const Value *parameter : func.body.parameters())
    signature.inputs.push_back({parameter->name, parameter->type});
  for (const std::string &symbol : signature.symbols())
    variables.add(symbol);

  add(func.name);
  add(func.body, module);
  variables = {};
}

void Outliner::add(const Module &module) {
  define(module.constants());
  addAll(module.kernels().size(), module.scripts.size(), module.funcs().size());
  for (const Kernel &kernel : module.kernels()) {
    kernels.try_emplace(kernel.name, kernels.size() + 1);
    add(kernel);
  }
  for (const Script &script : module.scripts) {
    addAll(script.isPattern, script.steps);
    script.isPattern ? add(script.target) : addCallee(script.target);
  }
  for (const Func &func : module.funcs())
    add(func, module);
}

/// Unlike `==`, this takes one NaN for another, as the text does.
static bool haveSameElements(const Value *lhs, const Value *rhs) {
  const Tensor &left = *lhs->constant, &right = *rhs->constant;
  if (left == right)
    return true;
  for (int64_t position = 0; position < left.elements(); ++position)
    if (left.at(position) != right.at(position))
      return false;
  return true;
}

bool structurallyEqual(const Kernel &lhs, const Kernel &rhs) {
  return Outliner::of(lhs) == Outliner::of(rhs);
}

bool structurallyEqual(const Module &lhs, const Module &rhs) {
  return Outliner::of(lhs) == Outliner::of(rhs) &&
         llvm::equal(lhs.constants(), rhs.constants(), haveSameElements);
}

uint64_t structuralHash(const Kernel &kernel) {
  // Text is the form that no address and no library version can change.
  Outline outline = Outliner::of(kernel);
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  for (int64_t number : outline.numbers)
    os << number << ';';
  for (const Index &index : outline.indices)
    os << index << ';';
  for (const Expr &expr : outline.exprs)
    os << expr << ';';
  for (const std::string &text : outline.texts)
    os << text << ';';
  return llvm::xxh3_64bits(bytes);
}

} // namespace plait
