#include "transforms/Passes.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace plait {

/// The next loop after the first of `nodes`, unless it depends on that. The
/// first, and the nodes between that depend on it, go into `waiting`.
static Node *findPartner(ArrayRef<Node *> nodes, std::vector<Node *> &waiting) {
  llvm::DenseSet<const Node *> dependent;
  VarSet symbols;
  for (Node *node : nodes) {
    VarSet used;
    node->collectSymbols(used);
    bool waits =
        node == nodes.front() ||
        llvm::any_of(used,
                     [&](auto &name) { return symbols.contains(name); }) ||
        llvm::any_of(node->usedValues(), [&](const Value *value) {
          return dependent.contains(value->producer());
        });
    if (node != nodes.front() && node->is("loop"))
      return waits ? nullptr : node;
    if (!waits)
      continue;
    dependent.insert(node);
    symbols.insert(node->symbols.begin(), node->symbols.end());
    waiting.push_back(node);
  }
  return nullptr;
}

static void pairIn(Region &region) {
  std::vector<Node *> nodes = region.nodes();
  for (size_t position = 0; position < nodes.size(); ++position) {
    if (!nodes[position]->is("loop"))
      continue;
    std::vector<Node *> waiting;
    Node *partner = findPartner(ArrayRef(nodes).drop_front(position), waiting);
    if (!partner)
      continue;
    for (Node *late : waiting)
      region.move(late, partner);
    if (waiting.size() > 1)
      region.move(partner, waiting[1]);
    while (nodes[position] != partner)
      ++position;
  }
}

void pairLoops(Module &module, const PassContext &) {
  // A plan of memory holds only for the order that it was made for.
  for (const Node *node : module.nodes())
    if (llvm::any_of(node->results(), [](Value *value) { return value->slot; }))
      return;
  for (Func &func : module.funcs())
    for (Region *region : func.body.nestedRegions())
      pairIn(*region);
}

} // namespace plait
