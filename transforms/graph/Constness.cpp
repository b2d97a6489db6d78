#include "transforms/graph/Constness.h"

#include "transforms/graph/GraphUtils.h"

namespace plait {
namespace {

/// Results beyond the first size are left to the running program if they
/// outgrow their operands by this factor, or by so many bytes.
constexpr double maxFreeBytes = 16 << 20;
constexpr double maxGrowth = 16, maxAddedBytes = int64_t(2) << 30;

bool isStatic(const Node &node) {
  bool result = llvm::all_of(node.results(), [](const Value *value) {
    return value->type.staticShape().has_value();
  });
  mapIndices(node.attributes, [&](const Index &index) {
    result &= index.isConstant();
    return index;
  });
  return result;
}

double totalBytes(ArrayRef<Value *> values) {
  double total = 0;
  for (const Value *value : values)
    total += typicalBytes(value->type);
  return total;
}

bool isWorthStoring(const Node &node) {
  double given = totalBytes(node.operands());
  return totalBytes(node.results()) <=
         std::clamp(maxGrowth * given, maxFreeBytes, given + maxAddedBytes);
}

} // namespace

Constness::Constness(const Module &module) {
  for (const Node *node : module.nodes())
    add(*node);
}

void Constness::add(const Node &node) {
  auto isFixed = [&](const Value *operand) { return isConstant(operand); };
  bool constant = !node.isControl() && llvm::all_of(node.operands(), isFixed) &&
                  isStatic(node) && isWorthStoring(node);
  if (constant)
    computed.insert_range(node.results());
  else if (!computed.empty())
    for (const Value *result : node.results())
      computed.erase(result);

  if (!node.isCall())
    return;
  std::vector<bool> &inputs =
      inputsByCallee.try_emplace(node.callee, node.operands().size(), true)
          .first->second;
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = inputs[i] && isFixed(node.operand(i));
}

std::vector<bool> Constness::constantInputs(const Kernel &kernel) const {
  auto found = inputsByCallee.find(kernel.name);
  return found == inputsByCallee.end() ? std::vector<bool>(kernel.inputs.size())
                                       : found->second;
}

} // namespace plait
