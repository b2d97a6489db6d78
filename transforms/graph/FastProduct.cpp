#include "transforms/graph/Algorithms.h"

#include <cmath>

namespace plait {

/// Strassen's algorithm must gain this much for its larger weights.
constexpr double strassenPenalty = 1.02;

static Value *buildStrassen(Builder builder, const Node &node,
                            const Shape &operand, int64_t depth,
                            int64_t columns) {
  Builder constants = builder;
  constants.name = "weights";
  Value *weights = node.operand(1);
  if (node.is("conv"))
    weights = constants.transpose(constants.reshape(weights, {columns, depth}),
                                  {1, 0});
  Value *quarters = constants.reshape(
      constants.transpose(
          constants.reshape(weights, {2, depth / 2, 2, columns / 2}),
          {0, 2, 1, 3}),
      {4, depth * columns / 4});
  Value *combined = constants.reshape(
      constants.op("matmul",
                   {kronecker(constants, strassen().weights, {{1}}), quarters}),
      {7, depth / 2, columns / 2});
  return builder.op("strassen",
                    {builder.reshape(node.operand(0), operand), combined});
}

std::vector<Algorithm> productAlgorithms(const Node &node, size_t batch,
                                         const Target &target) {
  ArrayRef<Index> shape = node.result()->type.shape;
  int64_t lanes = target.vectorBytes / 4, columns = shape.back().constantTerm();
  int64_t depth = node.operand(1)->type.elements().constantTerm() / columns;
  Shape operand = {product(shape.take_front(batch)),
                   product(shape.drop_front(batch).drop_back()), depth};
  double batches = operand[0].asConstant().value_or(1);
  // With symbolic rows there is no other algorithm to compare the cost with.
  double rows = operand[1].asConstant().value_or(1);
  double vectors = std::ceil(1.0 * columns / lanes);
  Work direct{batches * rows * depth * vectors, batches * rows * vectors,
              depth * vectors};
  std::vector<Algorithm> algorithms = {
      {Algorithm::Direct, direct.cycles(target), nullptr}};
  if (depth % (2 * lanes) != 0 || columns % (4 * lanes) != 0 ||
      operand[1] == 1 || !operand[1].isConstant())
    return algorithms;

  double pairs = batches * std::ceil(rows / 2), sums = 7 * pairs * vectors / 2;
  // These combinations take one pass, where Winograd's take two.
  Work work{sums * depth / 2, sums, 7 * direct.weights / 4,
            7 * pairs * depth / (2 * lanes) / 2, sums / 2};
  algorithms.push_back(
      {Algorithm::Strassen, strassenPenalty * work.cycles(target),
       [=, &node](const Builder &builder) {
         return buildStrassen(builder, node, operand, depth, columns);
       }});
  return algorithms;
}

} // namespace plait
