#include "ir/graph/Builder.h"
#include "ir/interp/Interpreter.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

/// The most points that a fold may visit in the interpreter.
static constexpr int64_t maxFoldedPoints = 8192;

static bool holdsAtMost(const Type &type, int64_t limit) {
  std::optional<int64_t> elements = type.elements().asConstant();
  return elements && *elements <= limit && type.staticShape();
}

/// The types of shape arithmetic. Sizes are taken to fit in both.
static bool isSizeType(DType dtype) {
  return dtype == DType::I64 || dtype == DType::I32;
}

/// Whether `node` is the form of a symbolic tensor: `indices`, or its cast.
static bool isSymbolicForm(const Node &node) {
  if (!node.is("cast") || node.result()->type.dtype != DType::I32)
    return node.is("indices");
  const Node *source = node.operand(0)->producer();
  return source && source->is("indices");
}

std::optional<std::vector<Index>> contentsOf(const Value *value) {
  if (const Node *node = value->producer(); node && isSymbolicForm(*node))
    return node->is("cast") ? contentsOf(node->operand(0))
                            : node->attribute<std::vector<Index>>("values");
  DType dtype = value->type.dtype;
  if (!value->constant || isFloat(dtype) || dtype == DType::U64 ||
      value->constant->elements() > maxFoldedPoints)
    return std::nullopt;
  std::vector<Index> contents;
  for (int64_t position = 0; position < value->constant->elements(); ++position)
    contents.emplace_back(value->constant->at(position).toInt());
  return contents;
}

namespace {

/// Runs an operator on integers that are expressions of symbols. A
/// `bool` is 0 or 1. Whatever has no exact form as an index throws `Inexact`.
class SymbolicRun {
public:
  struct Inexact {};

  explicit SymbolicRun(const Kernel &kernel) : kernel(kernel) {}

  void define(const Buffer &buffer, std::vector<Index> values) {
    for (const Index &value : values)
      value.collectVars(symbols);
    contents[buffer.name] = std::move(values);
  }

  /// The elements of the kernel's first output.
  std::vector<Index> run() {
    for (const std::string &symbol : symbols)
      facts.addSize(symbol);
    for (const Buffer &output : kernel.outputs)
      fill(output.name, 0);
    walk(kernel.body, [&](const Stmt &stmt) {
      if (const Alloc *alloc = stmt.as<Alloc>())
        fill(alloc->buffer.name, 0);
      if (const Block *block = stmt.as<Block>(); block && block->reducer)
        fill(block->targets[0].buffer, block->reducer->identity[0].toInt());
    });
    run(kernel.body);
    return contents[kernel.outputs[0].name];
  }

private:
  void fill(const std::string &buffer, int64_t value) {
    Index count = kernel.findBuffer(buffer)->type.elements();
    contents[buffer].assign(count.constantTerm(), value);
  }

  void run(const Body &body) {
    for (const Stmt &stmt : body) {
      if (const For *loop = stmt.as<For>()) {
        for (int64_t step = 0; step < loop->extent.constantTerm(); ++step) {
          point[loop->var] = step;
          run(loop->body);
        }
      } else if (const Block *block = stmt.as<Block>()) {
        run(*block);
      } else if (const Store *store = stmt.as<Store>()) {
        element(store->target) = facts.simplify(evaluate(store->value));
      } else if (!stmt.as<Alloc>()) {
        throw Inexact();
      }
    }
  }

  /// An operator binds each axis to the loop of the same name.
  void run(const Block &block) {
    if (block.values.size() != 1)
      throw Inexact();
    Index &target = element(block.targets[0]);
    Index value = evaluate(block.values[0]);
    if (block.reducer) {
      std::optional<ScalarOp> op = block.reducer->results[0].asOp();
      if (!op || *op == ScalarOp::Select)
        throw Inexact();
      value = apply(*op, target, value);
    }
    target = facts.simplify(value);
  }

  Index &element(const Access &access) {
    return contents.at(access.buffer)[locate(access)];
  }

  size_t locate(const Access &access) const {
    const Shape &shape = kernel.findBuffer(access.buffer)->type.shape;
    std::vector<Index> at;
    for (auto [index, dim] : llvm::zip(access.indices, shape)) {
      at.push_back(evaluate(index));
      if (!at.back().isConstant() || !facts.provesWithin(at.back(), dim))
        throw Inexact();
    }
    return flatten(at, shape).constantTerm();
  }

  Index evaluate(const Index &index) const {
    return index.mapAtoms([&](const Atom &atom) {
      if (atom.kind() == Atom::Kind::Var)
        return Index(atom).substitute(point);
      if (atom.kind() == Atom::Kind::Data)
        return evaluate(atom.data());
      return combine(atom.kind(), evaluate(atom.lhs()), evaluate(atom.rhs()));
    });
  }

  Index evaluate(const Expr &expr) const {
    if (!isSizeType(expr.dtype()) && expr.dtype() != DType::Bool)
      throw Inexact();
    if (const Index *index = expr.asIndex())
      return evaluate(*index);
    if (std::optional<Scalar> constant = expr.asConstant())
      return constant->toInt();
    if (const Access *access = expr.asLoad())
      return contents.at(access->buffer)[locate(*access)];
    ArrayRef<Expr> operands = expr.operands();
    if (expr.kind() == Expr::Kind::Cast)
      return expr.dtype() == DType::Bool
                 ? apply(ScalarOp::Ne, evaluate(operands[0]), 0)
                 : evaluate(operands[0]);
    std::optional<ScalarOp> op = expr.asOp();
    if (op == ScalarOp::Select)
      return evaluate(operands[evaluate(operands[0]) == 1 ? 1 : 2]);
    if (!op || (infoOf(*op).domain == ScalarOpInfo::Domain::Bits &&
                expr.dtype() != DType::Bool))
      throw Inexact();
    return apply(*op, evaluate(operands.front()), evaluate(operands.back()));
  }

  Index apply(ScalarOp op, const Index &lhs, const Index &rhs) const {
    using enum ScalarOp;
    if (isComparison(op)) {
      Expr condition = Expr::op(op, {Expr::index(lhs), Expr::index(rhs)});
      if (std::optional<Scalar> truth = facts.simplify(condition).asConstant())
        return truth->toInt();
      throw Inexact();
    }
    switch (op) {
    case Add:
      return lhs + rhs;
    case Sub:
      return lhs - rhs;
    case Mul:
      return lhs * rhs;
    case Neg:
      return -lhs;
    case Abs:
      return max(lhs, -lhs);
    case Min:
    case And:
      return min(lhs, rhs);
    case Max:
    case Or:
      return max(lhs, rhs);
    case Not:
      return 1 - lhs;
    case Div:
    case TruncDiv:
      return divide(lhs, rhs, op == TruncDiv);
    case Mod:
    case TruncMod:
      return lhs - rhs * divide(lhs, rhs, op == TruncMod);
    default:
      throw Inexact();
    }
  }

  Index divide(const Index &lhs, const Index &rhs, bool truncates) const {
    if (!facts.provesLess(0, rhs))
      throw Inexact();
    if (!truncates || facts.proves(lhs) || exactDiv(lhs, rhs))
      return lhs / rhs;
    return max(lhs, 0) / rhs - max(-lhs, 0) / rhs;
  }

  const Kernel &kernel;
  std::map<std::string, std::vector<Index>> contents;
  Substitution point;
  VarSet symbols;
  Facts facts;
};

} // namespace

/// How many statements run, if each `while` and each empty loop runs once.
static double countPoints(const Body &body) {
  double points = 0;
  for (const Stmt &stmt : body)
    if (const For *loop = stmt.as<For>())
      points += countPoints(loop->body) *
                std::max(static_cast<double>(loop->extent.constantTerm()), 1.0);
    else
      points += stmt.as<Alloc>() ? 0 : 1;
  return points;
}

static bool isCheap(const Kernel &kernel) {
  return kernel.symbols().empty() &&
         countPoints(kernel.body) <= maxFoldedPoints;
}

static std::optional<std::vector<Value *>> foldConstant(const Node &node,
                                                        Builder &builder) {
  Kernel kernel = kernelOf(node, builder.module);
  if (!isCheap(kernel))
    return std::nullopt;
  std::vector<Tensor> inputs;
  for (const Value *operand : node.operands())
    inputs.push_back(*operand->constant);
  std::vector<Value *> results;
  for (Tensor &result : interpret(kernel, inputs))
    results.push_back(builder.constant(std::move(result)));
  return results;
}

static std::optional<std::vector<Value *>> foldSymbolic(const Node &node,
                                                        Builder &builder) {
  const Type &type = node.result()->type;
  if (isFloat(type.dtype) || !holdsAtMost(type, maxSelectChain) ||
      node.results().size() != 1 || isSymbolicForm(node) ||
      !llvm::all_of(node.operands(), contentsOf))
    return std::nullopt;
  Kernel kernel = kernelOf(node, builder.module);
  if (!isCheap(kernel))
    return std::nullopt;
  SymbolicRun run(kernel);
  for (auto [input, operand] : llvm::zip(kernel.inputs, node.operands()))
    run.define(input, *contentsOf(operand));

  std::vector<Index> values;
  try {
    values = run.run();
  } catch (SymbolicRun::Inexact) {
    return std::nullopt;
  } catch (const Error &) {
    // Index arithmetic refuses an overflow, where the operator wraps.
    return std::nullopt;
  }
  return {{builder.cast(builder.indices(values, type.shape), type.dtype)}};
}

/// Whether `node` starts to dequantize a matrix of weights. Folded, they could
/// not be told from floats.
static bool widensWeights(const Node &node) {
  if (!node.is("cast") || node.result()->type.dtype != DType::I32)
    return false;
  const Type &type = node.operand(0)->type;
  return (type.dtype == DType::U8 || type.dtype == DType::I8) &&
         type.rank() > llvm::count(type.shape, Index(1)) + size_t(1);
}

std::optional<std::vector<Value *>> foldNode(const Node &node,
                                             Builder &builder) try {
  if (!node.op || node.isControl() || widensWeights(node))
    return std::nullopt;
  std::optional<std::vector<int64_t>> shape = node.result()->type.staticShape();
  if (!shape)
    return std::nullopt;
  auto isConstant = [](Value *value) { return value->constant.has_value(); };
  if (!llvm::all_of(node.operands(), isConstant))
    return foldSymbolic(node, builder);
  if (node.op->kind == OpDef::Kind::View)
    return {{builder.constant(node.operand(0)->constant->reshaped(*shape))}};
  return foldConstant(node, builder);
} catch (const Error &error) {
  throw error.at(node.location);
}

} // namespace plait
