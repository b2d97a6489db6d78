// The operators whose number of results depends on the values of their inputs.

#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "frontend/Regions.h"

#include <cmath>

namespace plait::frontend {

static Val flattened(Val x) { return x.reshape({x.type().elements()}); }

/// The coordinates in `shape` of row-major `positions`.
static ValList coordinatesOf(Val positions, ArrayRef<Index> shape) {
  ValList coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Val stride =
        positions.likeSize(max(product(shape.drop_front(axis + 1)), 1));
    coordinates.push_back(axis + 1 < shape.size() ? positions / stride
                                                  : positions);
    positions = positions - coordinates.back() * stride;
  }
  return coordinates;
}

static void convertNonZero(NodeView &node) {
  Val x = node.input(0);
  Val positions = positionsWhere(node, flattened(x.cast(DType::Bool)));
  node.yield(x.rank() ? stack(coordinatesOf(positions, x.shape()), 0)
                      : positions.like(0).expand({0, positions.dim(0)}));
}

static void convertCompress(NodeView &node) {
  Val x = node.has("axis") ? node.input(0) : flattened(node.input(0));
  Val mask = node.inputOfRank(1, 1).cast(DType::Bool);
  node.yield(x.take(resolveAxis(node.integer("axis", 0), x.rank()),
                    positionsWhere(node, mask)));
}

/// The positions of a list's elements in order. Equal ones keep theirs.
static Val orderOf(Val list) {
  return list.op("arg_sort", {}, {{"axis", Index(0)}, {"count", list.dim(0)}});
}

/// The list that holds each of `values` at its place in the permutation.
static Val scattered(Val values, Val permutation) {
  return values.scatter(0, permutation, values);
}

static void convertUnique(NodeView &node) {
  Val x = node.has("axis") ? node.input(0) : flattened(node.input(0));
  size_t axis = resolveAxis(node.integer("axis", 0), x.rank());
  Index count = x.dim(axis);
  Shape rest = x.shape();
  rest.erase(rest.begin() + ptrdiff_t(axis));
  Index width = product(rest);
  Val rows = x.moveAxis(axis, 0).reshape({count, width}),
      places = node.iota(count);

  // Sorting by each column, from the last, sorts the rows.
  Val order = width == 1
                  ? orderOf(flattened(rows))
                  : repeat(node, width, {places},
                           [&](const Index &step, const ValList &last) {
                             Val keys =
                                 rows.at(1, width - 1 - step).take(0, last[0]);
                             return ValList{last[0].take(0, orderOf(keys))};
                           })[0];
  Val sorted = rows.take(0, order);
  Val previous = sorted.take(0, apply("max", places - 1, 0));
  Val changes =
      apply("ne", sorted, previous).cast(DType::I64).reduce("sum", {1});
  Val isFirst = (flattened(changes) > 0) | equals(places, 0);
  Val starts = positionsWhere(node, isFirst);
  Val ends = concatenate({starts, node.sizes({count}, {1})}, 0)
                 .sliceAxis(0, 1, starts.dim(0));

  Val firsts = order.take(0, starts), counts = ends - starts;
  Val groups =
      isFirst.cast(DType::I64).op("accumulate", {}, {{"axis", Index(0)}}) - 1;
  if (!node.flag("sorted", true)) {
    Val byAppearance = orderOf(firsts);
    groups = scattered(node.iota(starts.dim(0)), byAppearance).take(0, groups);
    firsts = firsts.take(0, byAppearance);
    counts = counts.take(0, byAppearance);
  }
  node.yield(x.take(axis, firsts));
  node.yield(firsts);
  node.yield(scattered(groups, order));
  node.yield(counts);
}

/// The least and then the greatest coordinates of each box.
static Val cornersOf(Val boxes, bool isCentered) {
  Val first = boxes.sliceAxis(2, 0, 2), second = boxes.sliceAxis(2, 2, 2);
  if (isCentered)
    return concatenate({first - second * 0.5, first + second * 0.5}, 2);
  return concatenate({apply("min", first, second), apply("max", first, second)},
                     2);
}

static void convertNonMaxSuppression(NodeView &node) {
  Val scores = node.inputOfRank(1, 3), boxes = node.inputOfRank(0, 3);
  const Shape &shape = scores.shape();
  boxes = boxes.reshape({shape[0], boxes.dim(1), boxes.dim(2)})
              .reshape({shape[0], shape[2], 4});
  Val least = scores.like(NAN);
  if (node.optionalInput(4)) {
    least = node.scalarInput(4);
    // A NaN exceeds no threshold.
    scores = select(scores > least, scores, -INFINITY);
  }
  Index limit;
  if (node.optionalInput(2)) {
    Val given = clamp(node.scalarInput(2), 0, INT32_MAX);
    limit =
        measureSizes(node, apply("min", given, given.likeSize(shape[2])))[0];
  }
  Val overlap = node.optionalInput(3) ? node.scalarInput(3) : boxes.like(0);
  Val kept = cornersOf(boxes, node.flag("center_point_box"))
                 .op("suppress", {scores, least, overlap}, {{"limit", limit}});
  Val picks = positionsWhere(node, flattened(kept) >= 0);
  ValList at = coordinatesOf(picks, kept.shape());
  node.yield(stack({at[0], at[1], flattened(kept).take(0, picks)}, 1));
}

std::vector<Converter> selectionConverters() {
  return {
      {"Compress", 9, convertCompress, Converter::Narrow::Moved},
      {"NonMaxSuppression", 10, convertNonMaxSuppression},
      {"NonZero", 9, convertNonZero},
      {"Unique", 11, convertUnique},
  };
}

} // namespace plait::frontend
