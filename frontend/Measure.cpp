#include "frontend/Measure.h"

#include "ir/graph/Control.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

/// Beyond every real size, while sums of a few such do not overflow.
static constexpr double largestOffset = 1LL << 48;
/// No list of sizes is longer than the pads of the highest rank.
static constexpr int64_t maxMeasured = 4096;

using Known = std::vector<std::optional<Index>>;

/// What is known of each element. Exporters join sizes of both kinds.
static Known knownOf(const Value *value) {
  if (std::optional<std::vector<Index>> contents = contentsOf(value))
    return Known(contents->begin(), contents->end());
  const Node *node = value->producer();
  auto holdsSizes = [](const Value *operand) {
    return isSigned(operand->type.dtype) && bytesOf(operand->type.dtype) >= 4 &&
           operand->type.rank() == 1 && operand->type.staticShape();
  };
  if (!node || (!node->is("concat") && !node->is("cast")) ||
      !holdsSizes(value) || !llvm::all_of(node->operands(), holdsSizes))
    return Known(value->type.elements().constantTerm());
  Known known;
  for (const Value *operand : node->operands())
    llvm::append_range(known, knownOf(operand));
  return known;
}

/// Whether the elements can be had from `NodeView::sizesOf`, or not at all.
static bool needsNoSymbols(Val sizes) {
  std::optional<int64_t> count = sizes.type().elements().asConstant();
  return !isInteger(sizes.dtype()) || !count || *count == 0 ||
         *count > maxMeasured || contentsOf(sizes.value());
}

/// Whether two values are computed alike, within `budget` nodes.
static bool areAlike(const Value *lhs, const Value *rhs, int &budget) {
  if (lhs == rhs || lhs->type != rhs->type || --budget < 0)
    return lhs == rhs;
  if (lhs->constant && rhs->constant)
    return lhs->constant->elements() <= maxMeasured &&
           *lhs->constant == *rhs->constant;
  const Node *first = lhs->producer(), *second = rhs->producer();
  return first && second && first->op && !first->isControl() &&
         first->op == second->op && first->results().size() == 1 &&
         first->attributes == second->attributes &&
         llvm::equal(first->operands(), second->operands(),
                     [&](const Value *a, const Value *b) {
                       return areAlike(a, b, budget);
                     });
}

/// An earlier `bind` of the same sizes. Exporters repeat the nodes that give
/// them, and equal symbols keep sizes provably equal.
static const Node *findBind(const Region &place, const Value *sizes) {
  constexpr int maxCompared = 64;
  for (const Region *region = &place; region;
       region = region->parent() ? region->parent()->parent() : nullptr)
    for (const Node *node : region->nodes())
      if (int budget = maxCompared;
          node->is("bind") && areAlike(node->operand(0), sizes, budget))
        return node;
  return nullptr;
}

static Shape bind(NodeView &node, Val sizes) {
  Builder &builder = node.surroundings().builder;
  Value *value = sizes.cast(DType::I64).value();
  std::vector<std::string> names;
  if (const Node *earlier = findBind(builder.place(), value)) {
    names = earlier->symbols;
  } else {
    while (value->type.elements() != names.size()) {
      names.push_back(builder.module.freshSymbol("size"));
      node.surroundings().symbols.addSize(names.back());
    }
    addBind(builder, value, names);
  }
  Shape symbols;
  for (const std::string &name : names)
    symbols.push_back(Index::var(name));
  return symbols;
}

static Shape preferKnown(Val source, Shape measured) {
  for (auto [size, known] : llvm::zip(measured, knownOf(source.value())))
    size = known.value_or(size);
  return measured;
}

Shape measureSizes(NodeView &node, Val sizes) {
  return needsNoSymbols(sizes) ? node.sizesOf(sizes)
                               : preferKnown(sizes, bind(node, sizes));
}

Shape measureOffsets(NodeView &node, Val offsets) {
  if (needsNoSymbols(offsets))
    return node.sizesOf(offsets);
  Val wide = offsets.cast(DType::I64).reshape({offsets.type().elements()});
  // Symbols are at least 0, so an offset is the difference of two.
  Val held = clamp(wide, -largestOffset, largestOffset);
  Shape parts = bind(node, apply("max", concatenate({held, -held}, 0), 0));
  Shape values;
  for (size_t i = 0, count = parts.size() / 2; i < count; ++i)
    values.push_back(parts[i] - parts[i + count]);
  return preferKnown(offsets, std::move(values));
}

Shape measureTarget(NodeView &node, Val x, Val target, bool allowsZero) {
  if (needsNoSymbols(target))
    return node.sizesOf(target);
  Index rank = target.type().elements();
  Val dims = target.cast(DType::I64).reshape({rank});
  if (!allowsZero) {
    Shape copied = x.shape();
    copied.resize(rank.constantTerm());
    dims = select(equals(dims, 0), node.sizes(copied, {rank}), dims);
  }
  Val rest = apply("max", dims.op("abs").reduce("product", {0}), 1);
  Val inferred = dims.likeSize(x.type().elements()) / rest;
  return preferKnown(target,
                     bind(node, select(equals(dims, -1), inferred, dims)));
}

Index abbreviate(NodeView &node, const Index &size) {
  return size.isConstant() || size.asVar()
             ? size
             : bind(node, node.sizes({size}, {}))[0];
}

Val positionsWhere(NodeView &node, Val mask) {
  Val ones = mask.cast(DType::I64);
  Index count = measureSizes(node, ones.reduce("sum", {0}))[0];
  Val ranks =
      ones.op("accumulate", {}, {{"axis", Index(0)}, {"exclusive", Index(1)}});
  // The positions at which it fails all go to one place past the end.
  Val places = select(mask, ranks, ones.likeSize(count));
  return ones.like(0)
      .expand({count + 1})
      .scatter(0, places, node.iota(mask.dim(0)))
      .sliceAxis(0, 0, count);
}

} // namespace plait::frontend
