#include "transforms/loop/Simplify.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::lowering {
namespace {

class Simplifier {
public:
  explicit Simplifier(Unrolling unrolling) : unrolling(unrolling) {}

  Body simplify(const Body &body, const Facts &facts) {
    Body result;
    append(body, facts, result);
    if (llvm::all_of(result, [](const Stmt &stmt) { return stmt.as<Alloc>(); }))
      result.clear();
    return result;
  }

private:
  void append(const Body &body, const Facts &facts, Body &result);
  void appendLoop(const Stmt &stmt, const Facts &facts, Body &result);
  void appendBranch(const Stmt &stmt, const Facts &facts, Body &result);
  int64_t liveIterations(const For &loop, const Facts &facts) const;

  Unrolling unrolling;
  /// The variables of the enclosing loops that have become copies.
  Substitution values;
};

} // namespace

static bool is(const Expr &condition, bool truth) {
  std::optional<Scalar> constant = condition.asConstant();
  return constant && (constant->toInt() != 0) == truth;
}

void Simplifier::append(const Body &body, const Facts &facts, Body &result) {
  auto simplifyOperand = [&](const auto &operand) {
    return facts.simplify(values.empty() ? operand
                                         : operand.substitute(values));
  };
  for (const Stmt &old : body) {
    Stmt stmt = mapOperands(old, simplifyOperand, simplifyOperand);
    if (stmt.as<For>())
      appendLoop(stmt, facts, result);
    else if (stmt.as<If>())
      appendBranch(stmt, facts, result);
    else if (const While *loop = stmt.as<While>())
      result.push_back(stmt.with(
          While{loop->condition,
                simplify(loop->body, inside(loop->condition, true, facts))}));
    else
      result.push_back(stmt);
  }
}

/// The constant extent of `loop`, less the last iterations that a condition
/// around its whole body skips.
int64_t Simplifier::liveIterations(const For &loop, const Facts &facts) const {
  int64_t count = loop.extent.constantTerm();
  const If *branch = loop.body.size() == 1 ? loop.body[0].as<If>() : nullptr;
  if (!branch || !branch->elseBody.empty() || touchesData(branch->condition))
    return count;
  Substitution point = values;
  for (; count > 0; --count) {
    point[loop.var] = count - 1;
    if (!is(facts.simplify(branch->condition.substitute(point)), false))
      break;
  }
  return count;
}

void Simplifier::appendLoop(const Stmt &stmt, const Facts &facts,
                            Body &result) {
  For loop = *stmt.as<For>();
  bool isUnrolled = loop.kind == LoopKind::Unrolled && loop.extent.isConstant();
  bool isPure = !loop.extent.dependsOnData();
  if (isUnrolled && unrolling == Unrolling::Keep)
    loop.extent = liveIterations(loop, facts);
  if (loop.extent == 1 || (isUnrolled && unrolling == Unrolling::Expand)) {
    for (int64_t value = 0; value < loop.extent.constantTerm(); ++value) {
      values[loop.var] = value;
      append(loop.body, facts, result);
    }
    values.erase(loop.var);
    return;
  }
  if (isPure && facts.proves(-loop.extent))
    return;
  loop.body = simplify(loop.body, inside(loop, facts));
  if (!loop.body.empty() || !isPure)
    result.push_back(stmt.with(std::move(loop)));
}

void Simplifier::appendBranch(const Stmt &stmt, const Facts &facts,
                              Body &result) {
  const auto &[condition, thenBody, elseBody] = *stmt.as<If>();
  if (condition.asConstant())
    return append(is(condition, true) ? thenBody : elseBody, facts, result);
  If branch = {condition, simplify(thenBody, inside(condition, true, facts))};
  if (!elseBody.empty())
    branch.elseBody = simplify(elseBody, inside(condition, false, facts));
  if (!branch.thenBody.empty() || !branch.elseBody.empty() ||
      touchesData(condition))
    result.push_back(stmt.with(std::move(branch)));
}

Body simplify(const Body &body, const Facts &facts, Unrolling unrolling) {
  return Simplifier(unrolling).simplify(body, facts);
}

} // namespace plait::lowering
