#include "ir/scalar/Expr.h"

#include "ir/scalar/DataAtoms.h"

#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallPtrSet.h"

#include <unordered_map>

namespace plait {

bool Access::dependsOnData() const {
  return llvm::any_of(indices,
                      [](const Index &index) { return index.dependsOnData(); });
}

/// The fields that the kind has no use for keep their defaults.
struct Expr::Node {
  Kind kind;
  DType dtype;
  ScalarOp op = ScalarOp::Add;
  Scalar constant;
  Index index;
  /// Its buffer doubles as the text of a `Parameter` or a `Fail`.
  Access access;
  std::vector<Expr> operands;
  size_t hash = 0;
  int64_t size = 1;

  struct Rewriter;

  /// Whether a traversal gains by remembering that it has been at `expr`.
  static bool isWorthRemembering(const Expr &expr) {
    return expr.node->size > 16 && expr.node.use_count() > 1;
  }
  /// Whether `test` holds for any index value or index of a load.
  static bool anyIndex(const Expr &expr, function_ref<bool(const Index &)> test,
                       llvm::SmallPtrSetImpl<const Node *> &seen);
};

Expr::Expr(Node fresh) {
  llvm::hash_code hash = llvm::hash_combine(fresh.kind, fresh.dtype, fresh.op);
  auto addSize = [&](const Expr &part) {
    constexpr int64_t saturated = std::numeric_limits<int64_t>::max() / 4;
    fresh.size = std::min(fresh.size + part.size(), saturated);
  };
  if (fresh.kind == Kind::Constant)
    hash = llvm::hash_combine(
        hash, llvm::bit_cast<uint64_t>(fresh.constant.toDouble()));
  else if (fresh.kind == Kind::Index)
    hash = llvm::hash_combine(hash, fresh.index.hash());
  else if (fresh.operands.empty())
    hash = llvm::hash_combine(hash, fresh.access.buffer);
  for (const Index &index : fresh.access.indices) {
    hash = llvm::hash_combine(hash, index.hash());
    forEachData(index, addSize);
  }
  for (const Expr &operand : fresh.operands) {
    hash = llvm::hash_combine(hash, operand.hash());
    addSize(operand);
  }
  fresh.hash = hash;
  node = std::make_shared<const Node>(std::move(fresh));
}

Expr Expr::constant(Scalar value) {
  if (value.dtype() == DType::I64)
    return index(value.toInt());
  return Expr(
      Node{.kind = Kind::Constant, .dtype = value.dtype(), .constant = value});
}

Expr Expr::constant(DType dtype, double value) {
  return constant(Scalar::fromDouble(dtype, value));
}

static Expr expand(const Atom &atom) {
  if (atom.kind() == Atom::Kind::Data)
    return Expr::cast(DType::I64, atom.data());
  if (Index whole(atom); !whole.dependsOnData())
    return Expr::index(whole);
  ScalarOp op = atom.kind() == Atom::Kind::Div   ? ScalarOp::Div
                : atom.kind() == Atom::Kind::Mod ? ScalarOp::Mod
                : atom.kind() == Atom::Kind::Min ? ScalarOp::Min
                                                 : ScalarOp::Max;
  return Expr::op(op, {Expr::index(atom.lhs()), Expr::index(atom.rhs())});
}

Expr Expr::index(const Index &value) {
  if (!value.dependsOnData())
    return Expr(Node{.kind = Kind::Index, .dtype = DType::I64, .index = value});
  Expr sum = index(0);
  Index known = value.constantTerm();
  for (const Term &term : value.terms()) {
    if (Index whole(term); !whole.dependsOnData()) {
      known = known + whole;
      continue;
    }
    Expr factors = index(1);
    for (const Atom &atom : term.factors)
      factors = factors * expand(atom);
    sum = sum + factors * index(term.coefficient);
  }
  return sum + index(known);
}

Expr Expr::parameter(DType dtype, StringRef name) {
  return Expr(
      Node{.kind = Kind::Parameter, .dtype = dtype, .access = {name.str()}});
}

Expr Expr::load(DType dtype, Access access) {
  return Expr(
      Node{.kind = Kind::Load, .dtype = dtype, .access = std::move(access)});
}

Expr Expr::failure(DType dtype, StringRef message) {
  return Expr(
      Node{.kind = Kind::Fail, .dtype = dtype, .access = {message.str()}});
}

Expr Expr::cast(DType dtype, const Expr &value) {
  if (value.dtype() == dtype)
    return value;
  if (std::optional<Scalar> known = value.asConstant())
    return constant(known->cast(dtype));
  if (value.kind() == Kind::Fail)
    return failure(dtype, value.text());
  return Expr(Node{.kind = Kind::Cast, .dtype = dtype, .operands = {value}});
}

/// `op` in index arithmetic, where that means the same. A unary operation has
/// its operand on both sides.
static std::optional<Index> applyToIndices(ScalarOp op, const Index &lhs,
                                           const Index &rhs) {
  switch (op) {
  case ScalarOp::Add:
    return lhs + rhs;
  case ScalarOp::Sub:
    return lhs - rhs;
  case ScalarOp::Mul:
    return lhs * rhs;
  case ScalarOp::Neg:
    return -lhs;
  case ScalarOp::Min:
    return min(lhs, rhs);
  case ScalarOp::Max:
    return max(lhs, rhs);
  case ScalarOp::Div:
  case ScalarOp::Mod:
    if (rhs.dependsOnData() || (rhs.isConstant() && rhs.constantTerm() <= 0))
      return std::nullopt;
    return op == ScalarOp::Div ? lhs / rhs : lhs % rhs;
  default:
    return std::nullopt;
  }
}

static std::optional<Expr> foldIndices(ScalarOp op, const Index &lhs,
                                       const Index &rhs) {
  if (isComparison(op) && lhs.terms() == rhs.terms())
    return Expr::constant(
        evaluate(op, {Scalar::fromInt(DType::I64, lhs.constantTerm()),
                      Scalar::fromInt(DType::I64, rhs.constantTerm())}));
  if (std::optional<Index> result = applyToIndices(op, lhs, rhs))
    return Expr::index(*result);
  return std::nullopt;
}

/// What `op` comes to if one operand is `known` and the other is `other`.
static std::optional<Expr> foldIdentity(ScalarOp op, Scalar known,
                                        bool isOnRight, const Expr &other) {
  double value = known.toDouble();
  bool keepsOther = false;
  switch (op) {
  case ScalarOp::Add:
  case ScalarOp::Sub:
    // Adding 0.0 turns -0.0 into 0.0.
    keepsOther = value == 0 && !isFloat(known.dtype()) &&
                 (isOnRight || op == ScalarOp::Add);
    break;
  case ScalarOp::Mul:
  case ScalarOp::Div:
    keepsOther = value == 1 && (isOnRight || op == ScalarOp::Mul);
    break;
  case ScalarOp::And:
  case ScalarOp::Or:
    if (known.dtype() == DType::Bool)
      return (value != 0) == (op == ScalarOp::And) ? other
                                                   : Expr::constant(known);
    break;
  default:
    break;
  }
  return keepsOther ? std::optional(other) : std::nullopt;
}

static std::optional<Expr> fold(ScalarOp op, ArrayRef<Expr> operands) {
  const Expr &lhs = operands.front(), &rhs = operands.back();
  std::optional<Scalar> left = lhs.asConstant(), right = rhs.asConstant();
  if (op == ScalarOp::Select)
    return left ? std::optional(operands[left->toInt() ? 1 : 2]) : std::nullopt;
  if (lhs.asIndex() && rhs.asIndex())
    if (auto result = foldIndices(op, *lhs.asIndex(), *rhs.asIndex()))
      return result;
  if (left && right)
    return Expr::constant(evaluate(op, {*left, *right}));
  if (left || right)
    return foldIdentity(op, left ? *left : *right, !left, left ? rhs : lhs);
  return std::nullopt;
}

Expr Expr::op(ScalarOp op, std::vector<Expr> operands) {
  llvm::SmallVector<DType, 3> dtypes;
  for (const Expr &operand : operands)
    dtypes.push_back(operand.dtype());
  DType dtype = resultType(op, dtypes);
  if (std::optional<Expr> folded = fold(op, operands))
    return *folded;
  return Expr(Node{.kind = Kind::Op,
                   .dtype = dtype,
                   .op = op,
                   .operands = std::move(operands)});
}

Index toIndex(const Expr &value) {
  if (const Index *index = value.asIndex())
    return *index;
  if (!isInteger(value.dtype()))
    fail({}, "an index must be an integer, but {0} has type {1}", value,
         value.dtype());
  if (value.dtype() != DType::I64)
    return toIndex(Expr::cast(DType::I64, value));
  std::optional<ScalarOp> op = value.asOp();
  if (!op || *op == ScalarOp::Select)
    return Index::data(value);
  ArrayRef<Expr> operands = value.operands();
  Index lhs = toIndex(operands.front());
  Index rhs = operands.size() == 1 ? lhs : toIndex(operands.back());
  std::optional<Index> result = applyToIndices(*op, lhs, rhs);
  return result ? *result : Index::data(value);
}

Expr::Kind Expr::kind() const { return node->kind; }
DType Expr::dtype() const { return node->dtype; }
const std::string &Expr::text() const { return node->access.buffer; }
ArrayRef<Expr> Expr::operands() const { return node->operands; }
int64_t Expr::size() const { return node->size; }
size_t Expr::hash() const { return node->hash; }

std::optional<Scalar> Expr::asConstant() const {
  if (kind() == Kind::Constant)
    return node->constant;
  if (kind() == Kind::Index && node->index.isConstant())
    return Scalar::fromInt(DType::I64, node->index.constantTerm());
  return std::nullopt;
}

const Index *Expr::asIndex() const {
  return kind() == Kind::Index ? &node->index : nullptr;
}

const Access *Expr::asLoad() const {
  return kind() == Kind::Load ? &node->access : nullptr;
}

std::optional<ScalarOp> Expr::asOp() const {
  return kind() == Kind::Op ? std::optional(node->op) : std::nullopt;
}

Expr Expr::withOperands(std::vector<Expr> operands) const {
  auto isSame = [](const Expr &a, const Expr &b) { return a.node == b.node; };
  if (std::ranges::equal(operands, node->operands, isSame))
    return *this;
  return kind() == Kind::Cast ? cast(dtype(), operands.front())
                              : op(node->op, std::move(operands));
}

bool Expr::operator==(const Expr &other) const {
  const Node &a = *node, &b = *other.node;
  return &a == &b ||
         (a.hash == b.hash && a.kind == b.kind && a.dtype == b.dtype &&
          a.op == b.op && a.constant == b.constant && a.index == b.index &&
          a.access == b.access && a.operands == b.operands);
}

bool Expr::Node::anyIndex(const Expr &expr,
                          function_ref<bool(const Index &)> test,
                          llvm::SmallPtrSetImpl<const Node *> &seen) {
  const Node &node = *expr.node;
  if (node.kind == Kind::Index)
    return test(node.index);
  if (isWorthRemembering(expr) && !seen.insert(&node).second)
    return false;
  return llvm::any_of(node.access.indices, test) ||
         llvm::any_of(node.operands, [&](const Expr &operand) {
           return anyIndex(operand, test, seen);
         });
}

bool Expr::uses(StringRef var) const {
  llvm::SmallPtrSet<const Node *, 8> seen;
  return Node::anyIndex(
      *this, [&](const Index &index) { return index.uses(var); }, seen);
}

void Expr::collectVars(VarSet &vars) const {
  llvm::SmallPtrSet<const Node *, 8> seen;
  auto collect = [&](const Index &index) {
    index.collectVars(vars);
    return false;
  };
  Node::anyIndex(*this, collect, seen);
}

void Expr::walk(function_ref<void(const Expr &)> visit) const {
  for (const Index &index : node->access.indices)
    forEachData(index, [&](const Expr &data) { data.walk(visit); });
  for (const Expr &operand : node->operands)
    operand.walk(visit);
  visit(*this);
}

/// Rebuilds an expression from the leaves up. What is shared stays shared, and
/// what does not change keeps its node.
struct Expr::Node::Rewriter {
  function_ref<Index(const Index &)> replaceLoadIndex;
  function_ref<Expr(const Expr &)> replaceNode;
  std::unordered_map<const Node *, Expr> done;

  Expr operator()(const Expr &expr) {
    if (!isWorthRemembering(expr))
      return rebuild(expr);
    if (auto found = done.find(expr.node.get()); found != done.end())
      return found->second;
    Expr result = rebuild(expr);
    done.try_emplace(expr.node.get(), result);
    return result;
  }

  Expr rebuild(const Expr &expr) {
    if (const Access *access = expr.asLoad()) {
      Access moved = *access;
      for (Index &index : moved.indices)
        index = replaceLoadIndex(index);
      if (moved.indices == access->indices)
        return replaceNode(expr);
      return replaceNode(load(expr.dtype(), std::move(moved)));
    }
    std::vector<Expr> operands;
    operands.reserve(expr.operands().size());
    for (const Expr &operand : expr.operands())
      operands.push_back((*this)(operand));
    // An operation may fold to an operand or an index, which is made of
    // replacements already and must not be replaced again.
    llvm::SmallVector<const Node *, 3> parts;
    for (const Expr &operand : operands)
      parts.push_back(operand.node.get());
    bool isLeaf = operands.empty();
    Expr result = expr.withOperands(std::move(operands));
    bool hasFolded = !isLeaf && (result.operands().empty() ||
                                 llvm::is_contained(parts, result.node.get()));
    return hasFolded ? result : replaceNode(result);
  }
};

Expr Expr::rewrite(function_ref<Expr(const Expr &)> replace) const {
  Node::Rewriter rewriter{.replaceNode = replace};
  auto rewriteData = [&](const Index &index) {
    return mapData(index, rewriter);
  };
  rewriter.replaceLoadIndex = function_ref<Index(const Index &)>(rewriteData);
  return rewriter(*this);
}

Expr Expr::mapIndices(function_ref<Index(const Index &)> replace) const {
  auto replaceValue = [&](const Expr &expr) {
    const Index *old = expr.asIndex();
    if (!old)
      return expr;
    Index value = replace(*old);
    return value == *old ? expr : index(value);
  };
  return Node::Rewriter{replace, replaceValue}(*this);
}

Expr Expr::substitute(const Substitution &values) const {
  if (values.empty())
    return *this;
  return mapIndices(
      [&](const Index &index) { return index.substitute(values); });
}

Expr Expr::bind(const std::map<std::string, Expr> &parameters) const {
  auto bindLeaf = [&](const Expr &expr) {
    if (expr.kind() != Kind::Parameter)
      return expr;
    auto found = parameters.find(expr.text());
    return found == parameters.end() ? expr : found->second;
  };
  return rewrite(bindLeaf);
}

Expr operator+(const Expr &lhs, const Expr &rhs) {
  return Expr::op(ScalarOp::Add, {lhs, rhs});
}

Expr operator-(const Expr &lhs, const Expr &rhs) {
  return Expr::op(ScalarOp::Sub, {lhs, rhs});
}

Expr operator*(const Expr &lhs, const Expr &rhs) {
  return Expr::op(ScalarOp::Mul, {lhs, rhs});
}

Expr operator/(const Expr &lhs, const Expr &rhs) {
  return Expr::op(ScalarOp::Div, {lhs, rhs});
}

Expr select(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse) {
  return Expr::op(ScalarOp::Select, {condition, ifTrue, ifFalse});
}

} // namespace plait
