#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace plait {

Builder builderAt(Module &module, Region &region, Node &node) {
  Builder builder(module, region, node.isTerminator() ? nullptr : &node);
  builder.location = node.location;
  if (!node.results().empty())
    builder.name = node.result()->name;
  return builder;
}

Node *cloneNode(Builder &builder, const Node &node,
                std::vector<Value *> operands, Attributes attributes) {
  Node *clone = node.isCall()
                    ? builder.call(node.callee, std::move(operands),
                                   std::move(attributes))
                    : builder.create(node.op->name, std::move(operands),
                                     std::move(attributes));
  clone->location.merge(node.location);
  for (auto [result, original] : llvm::zip(clone->results(), node.results()))
    result->name = original->name;
  return clone;
}

void replaceResults(const Node &node, ArrayRef<Value *> values) {
  for (auto [result, value] : llvm::zip_equal(node.results(), values))
    result->replaceAllUsesWith(value);
}

Attributes mapIndices(Attributes attributes,
                      function_ref<Index(const Index &)> replace) {
  for (auto &[name, attribute] : attributes) {
    if (auto *index = std::get_if<Index>(&attribute))
      *index = replace(*index);
    else if (auto *list = std::get_if<std::vector<Index>>(&attribute))
      for (Index &item : *list)
        item = replace(item);
  }
  return attributes;
}

int64_t intAttribute(const Node &node, StringRef name) {
  return node.attribute<Index>(name).asConstant().value();
}

std::vector<int64_t> intsAttribute(const Node &node, StringRef name) {
  std::vector<int64_t> values;
  for (const Index &item : node.attribute<std::vector<Index>>(name))
    values.push_back(item.asConstant().value());
  return values;
}

bool allEqual(const Node &node, StringRef attribute, int64_t expected) {
  return llvm::all_of(node.attribute<std::vector<Index>>(attribute),
                      [&](const Index &item) { return item == expected; });
}

bool isBuiltIn(const Node &node) {
  return isView(node) || node.isControl() || node.is("append");
}

StringRef siteOf(const Node &node) {
  return node.location.nodes.empty() ? node.result()->name
                                     : node.location.nodes.front().name;
}

double typicalSize(const Index &dim) {
  constexpr double typicalSymbol = 64;
  auto sizeOf = [](const Atom &atom) {
    if (atom.kind() == Atom::Kind::Var || atom.kind() == Atom::Kind::Data)
      return typicalSymbol;
    double lhs = typicalSize(atom.lhs()), rhs = typicalSize(atom.rhs());
    if (atom.kind() == Atom::Kind::Div)
      return lhs / std::max(rhs, 1.0);
    return atom.kind() == Atom::Kind::Max ? std::max(lhs, rhs)
                                          : std::min(lhs, rhs);
  };
  double sum = dim.constantTerm();
  for (const Term &term : dim.terms()) {
    double value = term.coefficient;
    for (const Atom &factor : term.factors)
      value *= sizeOf(factor);
    sum += value;
  }
  return dim.isConstant() ? sum : std::max(sum, 1.0);
}

double typicalElements(const Type &type) {
  double elements = 1;
  for (const Index &dim : type.shape)
    elements *= typicalSize(dim);
  return elements;
}

double typicalBytes(const Type &type) {
  return typicalElements(type) * bytesOf(type.dtype);
}

std::vector<int64_t> identityPermutation(size_t rank) {
  std::vector<int64_t> permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

std::vector<int64_t> inversePermutation(ArrayRef<int64_t> permutation) {
  std::vector<int64_t> inverse(permutation.size());
  for (auto [position, source] : llvm::enumerate(permutation))
    inverse[source] = position;
  return inverse;
}

bool movesOnlyUnitDims(const Shape &shape, ArrayRef<int64_t> permutation) {
  std::vector<int64_t> moved = permutation;
  std::erase_if(moved, [&](int64_t dim) { return shape[dim] == 1; });
  return llvm::is_sorted(moved);
}

Shape alignedTo(size_t rank, Shape shape) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

} // namespace plait
