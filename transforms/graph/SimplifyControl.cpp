#include "transforms/graph/SimplifyControl.h"

#include "ir/graph/Control.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/Sequence.h"

namespace plait {
namespace {

void inlineBranch(Node &node) {
  Region &outer = *node.parent();
  Region &branch = node.region(!node.operand(0)->constant->at(0).toInt());
  for (Node *inner : branch.nodes())
    outer.move(inner, &node);
  replaceResults(node, branch.results());
  outer.erase(&node);
}

/// Which results are used, give a symbol, or decide what a loop does.
std::vector<bool> findNeeded(const Node &node) {
  std::vector<bool> isNeeded;
  for (const Value *result : node.results())
    isNeeded.push_back(!result->users().empty());
  for (const BoundDim &dim : boundDims(node))
    isNeeded[dim.result] = true;
  if (!node.is("loop"))
    return isNeeded;

  Loop loop(node);
  const Region &body = loop.body();
  if (std::optional<size_t> condition = loop.condition())
    isNeeded[*condition] = true;
  std::vector<Value *> pending, parameters = body.parameters();
  for (auto [position, next] : llvm::enumerate(body.results()))
    if (isNeeded[position])
      pending.push_back(next);
  for (const Node *inner : body.nodes())
    if (!inner->symbols.empty())
      llvm::append_range(pending, inner->usedValues());
  llvm::DenseSet<const Value *> seen;
  while (!pending.empty()) {
    Value *value = pending.back();
    pending.pop_back();
    if (value->region() != &body || !seen.insert(value).second)
      continue;
    if (value->producer()) {
      llvm::append_range(pending, value->producer()->usedValues());
      continue;
    }
    size_t position = llvm::find(parameters, value) - parameters.begin();
    isNeeded[position] = true;
    pending.push_back(body.results()[position]);
  }
  return isNeeded;
}

void dropOperand(Node &node, size_t position) {
  std::vector<Value *> operands = node.operands();
  operands.erase(operands.begin() + ptrdiff_t(position));
  node.setOperands(std::move(operands));
}

void dropCarried(Node &node, size_t position) {
  // Only nodes that are about to go can still use it.
  node.region().parameters()[position]->replaceAllUsesWith(
      node.operand(position));
  node.region().eraseParameter(position);
  dropOperand(node, position);
  if (std::optional<size_t> condition = Loop(node).condition();
      condition > position)
    node.attributes["while"] = Index(*condition - 1);
}

bool dropUnneeded(Node &node) {
  std::vector<bool> isNeeded = findNeeded(node);
  for (size_t position : llvm::reverse(llvm::seq(isNeeded.size()))) {
    if (isNeeded[position])
      continue;
    node.eraseResult(position);
    for (Region *region : node.regions())
      dropOperand(region->terminator(), position);
    if (node.is("loop") && position < node.operands().size())
      dropCarried(node, position);
  }
  return llvm::is_contained(isNeeded, false);
}

/// Has those who use a carried value that never changes use its start.
void bypassUnchanged(const Loop &loop) {
  std::vector<Value *> nexts = loop.body().results();
  for (auto [start, parameter, next, last] :
       llvm::zip(loop.node.operands(), loop.body().parameters(), nexts,
                 loop.node.results()))
    if ((next == parameter || next == start) &&
        parameter->type == start->type) {
      parameter->replaceAllUsesWith(start);
      last->replaceAllUsesWith(start);
    }
}

} // namespace

bool simplifyControl(Module &module) {
  bool changed = false;
  std::vector<Node *> nodes = module.nodes();
  // Inner nodes come first, so none is visited after its holder has gone.
  for (Node *node : llvm::reverse(nodes)) {
    if (node->is("if") && node->operand(0)->constant && node->symbols.empty()) {
      inlineBranch(*node);
      changed = true;
    } else if (node->isControl()) {
      if (node->is("loop"))
        bypassUnchanged(Loop(*node));
      changed |= dropUnneeded(*node);
    }
  }
  return changed;
}

} // namespace plait
