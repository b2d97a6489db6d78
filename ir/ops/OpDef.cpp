#include "ir/ops/Bilinear.h"
#include "ir/ops/Packed.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait {

ArrayRef<OpDef> allOps() {
  static const std::vector<OpDef> ops = [] {
    std::vector<OpDef> all;
    for (auto family :
         {elementwiseOps, movementOps, indexingOps, reductionOps, orderingOps,
          suppressionOps, contractionOps, winogradOps, strassenOps, packedOps})
      llvm::append_range(all, family());
    return all;
  }();
  return ops;
}

const OpDef *findOp(StringRef name) {
  static const llvm::StringMap<const OpDef *> byName = [] {
    llvm::StringMap<const OpDef *> map;
    for (const OpDef &op : allOps())
      map[op.name] = &op;
    return map;
  }();
  return byName.lookup(name);
}

static void checkOperandCount(const OpDef &op, size_t count) {
  if (count >= op.minOperands && count <= op.maxOperands)
    return;
  std::string expected =
      op.minOperands == op.maxOperands
          ? format("{0}", op.minOperands)
          : format("{0} to {1}", op.minOperands, op.maxOperands);
  fail({}, "{0} takes {1} operand{2}, but is given {3}", op.name, expected,
       op.maxOperands == 1 ? "" : "s", count);
}

Attributes completeAttributes(const OpDef &op, Attributes attributes) {
  auto known = llvm::map_range(
      op.attributes, [](const AttributeDef &def) { return def.name; });
  for (const auto &[name, value] : attributes)
    if (!llvm::is_contained(known, name))
      fail({}, "{0} has no attribute '{1}'; it has {2}", op.name, name,
           op.attributes.empty() ? "none" : llvm::join(known, ", "));
  for (const AttributeDef &def : op.attributes) {
    if (attributes.contains(def.name))
      continue;
    if (!def.fallback)
      fail({}, "{0} needs the attribute '{1}'", op.name, def.name);
    attributes.emplace(def.name, *def.fallback);
  }
  return attributes;
}

Kernel defineOp(const OpDef &op, ArrayRef<Type> operands,
                const Attributes &attributes, const Location &location) try {
  checkOperandCount(op, operands.size());
  Attributes complete = completeAttributes(op, attributes);
  Rule rule(op, operands, complete, location);
  op.define(rule);
  return std::move(rule).finish();
} catch (const Error &error) {
  throw error.at(location);
}

} // namespace plait
