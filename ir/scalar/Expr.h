#pragma once

#include "ir/scalar/ScalarOp.h"

namespace plait {

/// An element of a buffer.
struct Access {
  std::string buffer;
  std::vector<Index> indices;

  bool dependsOnData() const;
  bool operator==(const Access &) const = default;
};

/// An immutable, typed scalar expression. The factories check types and fold
/// constants, and keep all `i64` arithmetic on loop variables and symbols in
/// one `Index`.
class Expr {
public:
  enum class Kind : uint8_t {
    /// A literal of any type but `i64`, whose literals are indices.
    Constant,
    /// An `i64` that depends on no data.
    Index,
    /// A scalar parameter of the kernel or reducer.
    Parameter,
    Load,
    Op,
    Cast,
    /// Makes the running call fail with a message, and yields zero.
    Fail,
  };

  static Expr constant(Scalar value);
  static Expr constant(DType dtype, double value);
  static Expr index(const Index &value);
  static Expr parameter(DType dtype, StringRef name);
  static Expr load(DType dtype, Access access);
  static Expr op(ScalarOp op, std::vector<Expr> operands);
  static Expr cast(DType dtype, const Expr &value);
  static Expr failure(DType dtype, StringRef message);

  Kind kind() const;
  DType dtype() const;
  /// Each gives what the expression is, or nothing if it is something else.
  std::optional<Scalar> asConstant() const;
  const Index *asIndex() const;
  const Access *asLoad() const;
  std::optional<ScalarOp> asOp() const;
  /// The name of a `Parameter`, or the message of a `Fail`.
  const std::string &text() const;
  /// The operands of an `Op` or a `Cast`.
  ArrayRef<Expr> operands() const;
  Expr withOperands(std::vector<Expr> operands) const;

  /// The number of nodes when written out as a tree.
  int64_t size() const;
  bool uses(StringRef var) const;
  void collectVars(VarSet &vars) const;

  /// Visits every node, those inside data-dependent indices too, operands
  /// first.
  void walk(function_ref<void(const Expr &)> visit) const;
  /// Replaces every node that `walk` visits, operands first.
  Expr rewrite(function_ref<Expr(const Expr &)> replace) const;
  /// Replaces every index value and every index of a load.
  Expr mapIndices(function_ref<Index(const Index &)> replace) const;
  Expr substitute(const Substitution &values) const;
  /// Replaces `Parameter` nodes by name.
  Expr bind(const std::map<std::string, Expr> &parameters) const;

  size_t hash() const;
  bool operator==(const Expr &other) const;
  /// The text form, such as `max(P[r, c] + B[c], 0.0)`.
  std::string str() const;

private:
  struct Node;
  explicit Expr(Node fresh);
  std::shared_ptr<const Node> node;
};

Expr operator+(const Expr &lhs, const Expr &rhs);
Expr operator-(const Expr &lhs, const Expr &rhs);
Expr operator*(const Expr &lhs, const Expr &rhs);
Expr operator/(const Expr &lhs, const Expr &rhs);
Expr select(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse);

/// Conditions on indices.
Expr isLess(const Index &lhs, const Index &rhs);
Expr isEqual(const Index &lhs, const Index &rhs);
Expr allOf(ArrayRef<Expr> conditions);
/// The condition that all `guards` hold.
Expr holds(ArrayRef<Index> guards);
/// The guard that an ordering comparison of two indices amounts to.
std::optional<Index> asGuard(const Expr &condition);
/// The operands of a chain of `&&`.
std::vector<Expr> conjuncts(const Expr &condition);

/// An integer expression as an index. What depends on data becomes an atom.
Index toIndex(const Expr &value);

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Access &access);
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Expr &expr);

} // namespace plait

template <>
struct std::hash<plait::Expr> {
  size_t operator()(const plait::Expr &expr) const { return expr.hash(); }
};
