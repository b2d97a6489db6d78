#include "transforms/loop/Partition.h"

#include "ir/ops/Rule.h"
#include "transforms/loop/Simplify.h"

namespace plait::lowering {

/// The nodes of expressions that all cuts of a loop may copy.
constexpr int64_t maxCopiedSize = 20000;
/// The minima, maxima and divisions in the place of a cut. Later cuts nest it.
constexpr int maxPlaceOperations = 2;

static int64_t sizeOf(const Body &body) {
  int64_t size = 0;
  walk(body, [&](const Stmt &stmt) {
    forEachExpr(stmt, [&](const Expr &expr) { size += expr.size(); });
  });
  return size;
}

static int operationsIn(const Index &index) {
  int count = 0;
  index.forEachAtom(
      [&](const Atom &atom) { count += atom.kind() != Atom::Kind::Var; });
  return count;
}

/// A guard that holds for the first iterations of `loop`, and that decides
/// between two loads or between two forms of a load's index.
static std::optional<Index> findTurn(const For &loop) {
  VarSet inner;
  walk(loop.body, [&](const Stmt &stmt) {
    if (const For *nested = stmt.as<For>())
      inner.insert(nested->var);
  });
  std::optional<Index> turn;
  auto consider = [&](const Index &guard, bool admitsTie) {
    int64_t slope = slopeOf(guard, loop.var);
    if (!turn && slope != 0 && !guard.dependsOnData() && !guard.usesAny(inner))
      turn = slope < 0 ? guard : admitsTie ? -guard : -guard - 1;
  };
  walk(loop.body, [&](const Stmt &stmt) {
    if (const Store *store = stmt.as<Store>())
      store->value.walk([&](const Expr &node) {
        ArrayRef<Expr> operands = node.operands();
        if (node.asOp() == ScalarOp::Select && touchesData(operands[1]) &&
            touchesData(operands[2]))
          if (std::optional<Index> guard = asGuard(operands[0]))
            consider(*guard, /*admitsTie=*/false);
      });
  });
  forEachLoad(loop.body, [&](const Access &load) {
    for (const Index &index : load.indices)
      index.forEachAtom([&](const Atom &atom) {
        if (atom.kind() == Atom::Kind::Min || atom.kind() == Atom::Kind::Max)
          consider(atom.lhs() - atom.rhs(), /*admitsTie=*/true);
      });
  });
  return turn;
}

static void appendPieces(const Stmt &stmt, const Facts &facts, int64_t &budget,
                         Body &pieces) {
  const For *loop = stmt.as<For>();
  std::optional<Index> turn;
  if (loop && loop->kind == LoopKind::Vectorized &&
      sizeOf(loop->body) <= budget)
    turn = findTurn(*loop);
  if (!turn)
    return pieces.push_back(stmt);
  Index count =
      facts.simplify(max(min(endOf(*turn, loop->var), loop->extent), 0));
  if (operationsIn(count) > maxPlaceOperations)
    return pieces.push_back(stmt);
  budget -= std::max(sizeOf(loop->body), maxCopiedSize / maxSelectChain);
  for (bool isFirst : {true, false}) {
    For piece = *loop;
    piece.body = simplify(loop->body,
                          inside(holds(*turn), isFirst, inside(*loop, facts)));
    piece.extent = isFirst ? count : loop->extent - count;
    if (!isFirst)
      piece.body =
          substitute(piece.body, {{loop->var, Index::var(loop->var) + count}});
    for (const Stmt &part : simplify({stmt.with(std::move(piece))}, facts))
      appendPieces(part, facts, budget, pieces);
  }
}

Body partition(const Stmt &stmt, const Facts &facts, const Target &target) {
  const For &loop = *stmt.as<For>();
  bool hasAllocation = false;
  walk(loop.body,
       [&](const Stmt &inner) { hasAllocation |= !!inner.as<Alloc>(); });
  if (hasAllocation || loop.extent.dependsOnData() ||
      facts.proves(lanesOf(loop, target) - loop.extent))
    return {stmt};
  Body pieces;
  int64_t budget = maxCopiedSize;
  appendPieces(stmt, facts, budget, pieces);
  return pieces;
}

} // namespace plait::lowering
