#include "transforms/loop/Partition.h"

#include "transforms/loop/Simplify.h"

namespace plait::lowering {

constexpr int maxCuts = 64;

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

static void appendPieces(const Stmt &stmt, const Facts &facts, int &cuts,
                         Body &pieces) {
  const For *loop = stmt.as<For>();
  std::optional<Index> turn;
  if (loop && loop->kind == LoopKind::Vectorized && cuts < maxCuts)
    turn = findTurn(*loop);
  if (!turn)
    return pieces.push_back(stmt);
  ++cuts;
  Index count =
      facts.simplify(max(min(endOf(*turn, loop->var), loop->extent), 0));
  for (bool isFirst : {true, false}) {
    For piece = *loop;
    piece.body = simplify(loop->body,
                          inside(holds(*turn), isFirst, inside(*loop, facts)));
    piece.extent = isFirst ? count : loop->extent - count;
    if (!isFirst)
      piece.body =
          substitute(piece.body, {{loop->var, Index::var(loop->var) + count}});
    for (const Stmt &part : simplify({stmt.with(std::move(piece))}, facts))
      appendPieces(part, facts, cuts, pieces);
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
  int cuts = 0;
  appendPieces(stmt, facts, cuts, pieces);
  return pieces;
}

} // namespace plait::lowering
