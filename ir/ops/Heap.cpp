#include "ir/ops/Heap.h"

namespace plait {

using enum ScalarOp;

Heap::Heap(Rule &rule, DType dtype, const Index &capacity, Order order)
    : rule(rule), order(order),
      keys(rule.allocate("Keys", {dtype, {capacity}})),
      positions(rule.allocate("Places", {DType::I64, {capacity}})),
      key(rule.allocate("Key", {dtype})),
      position(rule.allocate("Place", {DType::I64})),
      hole(rule.allocate("Hole", {DType::I64})),
      child(rule.allocate("Child", {DType::I64})),
      parent(rule.allocate("Parent", {DType::I64})) {}

Heap::Entry Heap::at(const Index &place) const {
  return {load(keys, place), load(positions, place)};
}

void Heap::set(const Index &place, const Entry &entry) {
  rule.store(keys, place, entry.key);
  rule.store(positions, place, entry.position);
}

void Heap::arrange(const Index &size) {
  Index next = toIndex(load(parent, {}));
  rule.store(parent, {}, Expr::index(size / 2 - 1));
  rule.repeatWhile(isLess(-1, next), [&] {
    sink(at(next), next, size);
    rule.store(parent, {}, Expr::index(next - 1));
  });
}

void Heap::sink(const Entry &entry, const Index &root, const Index &size) {
  Index above = toIndex(load(hole, {})), below = toIndex(load(child, {}));
  Entry held = {load(key, {}), load(position, {})};
  rule.store(key, {}, entry.key);
  rule.store(position, {}, entry.position);
  rule.store(hole, {}, Expr::index(root));
  rule.store(child, {}, Expr::index(2 * root + 1));
  rule.repeatWhile(isLess(below, size), [&] {
    // A branch on which child is the higher would be guessed wrong too often.
    Expr takesNext = isAbove(at(min(below + 1, size - 1)), at(below));
    rule.store(child, {}, load(child, {}) + Expr::cast(DType::I64, takesNext));
    rule.when(isAbove(at(below), held), [&] {
      set(above, at(below));
      rule.store(hole, {}, Expr::index(below));
    });
    rule.store(child, {},
               select(isEqual(above, below), Expr::index(2 * below + 1),
                      Expr::index(size)));
  });
  set(above, held);
}

Expr Heap::precedes(const Expr &first, const Expr &second) const {
  const Expr &high = order.descends ? first : second;
  const Expr &low = order.descends ? second : first;
  return Expr::op(And, {Expr::op(Not, {Expr::op(Le, {high, low})}),
                        Expr::op(Eq, {low, low})});
}

Expr Heap::isAbove(const Entry &upper, const Entry &lower) const {
  const Entry &first = order.hasFirstAtRoot ? upper : lower;
  const Entry &second = order.hasFirstAtRoot ? lower : upper;
  Expr winsTie =
      Expr::op(And, {Expr::op(Not, {precedes(second.key, first.key)}),
                     Expr::op(Lt, {first.position, second.position})});
  return Expr::op(Or, {precedes(first.key, second.key), winsTie});
}

} // namespace plait
