#include "ir/scalar/DataAtoms.h"

namespace plait {

void forEachData(const Index &index, function_ref<void(const Expr &)> visit) {
  if (!index.dependsOnData())
    return;
  for (const Term &term : index.terms())
    for (const Atom &atom : term.factors) {
      if (atom.kind() == Atom::Kind::Data) {
        visit(atom.data());
      } else if (atom.kind() != Atom::Kind::Var) {
        forEachData(atom.lhs(), visit);
        forEachData(atom.rhs(), visit);
      }
    }
}

Index mapData(const Index &index, function_ref<Expr(const Expr &)> replace) {
  if (!index.dependsOnData())
    return index;
  return index.mapAtoms([&](const Atom &atom) {
    if (atom.kind() == Atom::Kind::Data)
      return toIndex(replace(atom.data()));
    if (atom.kind() == Atom::Kind::Var)
      return Index(atom);
    Index lhs = mapData(atom.lhs(), replace);
    return combine(atom.kind(), lhs, mapData(atom.rhs(), replace));
  });
}

} // namespace plait
