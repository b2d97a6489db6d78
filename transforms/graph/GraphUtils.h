#pragma once

#include "ir/graph/Builder.h"

namespace plait {

/// A builder whose nodes stand before `node` and take its name and location.
Builder builderAt(Module &module, Region &region, Node &node);

/// Adds a node with the operator or callee of `node`.
Node *cloneNode(Builder &builder, const Node &node,
                std::vector<Value *> operands, Attributes attributes);

/// Redirects the uses of each result of `node`.
void replaceResults(const Node &node, ArrayRef<Value *> values);

/// Replaces every integer in `attributes`.
Attributes mapIndices(Attributes attributes,
                      function_ref<Index(const Index &)> replace);

/// An attribute that is an integer, or a list of them, with no symbols.
int64_t intAttribute(const Node &node, StringRef name);
std::vector<int64_t> intsAttribute(const Node &node, StringRef name);

/// Whether every item of a list attribute is `expected`.
bool allEqual(const Node &node, StringRef attribute, int64_t expected);

/// Whether the entry function runs the node by itself, with no kernel.
bool isBuiltIn(const Node &node);

/// What `PassContext::choose` calls the node: its source, or else its result.
StringRef siteOf(const Node &node);

/// Sizes for heuristics to compare, with a typical value for each symbol.
double typicalSize(const Index &dim);
double typicalElements(const Type &type);
double typicalBytes(const Type &type);

/// Element `i` of the result is element `permutation[i]` of `items`, as with
/// the dimensions of a `transpose`.
template <typename T>
std::vector<T> permuted(const std::vector<T> &items,
                        ArrayRef<int64_t> permutation) {
  std::vector<T> result;
  for (int64_t source : permutation)
    result.push_back(items[source]);
  return result;
}

std::vector<int64_t> identityPermutation(size_t rank);
std::vector<int64_t> inversePermutation(ArrayRef<int64_t> permutation);

/// Whether a transpose of `shape` leaves every element at its address.
bool movesOnlyUnitDims(const Shape &shape, ArrayRef<int64_t> permutation);

/// `shape` with the leading unit dimensions that broadcasting gives it.
Shape alignedTo(size_t rank, Shape shape);

} // namespace plait
