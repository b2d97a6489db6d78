// The operators whose number of results depends on the values of their inputs.

#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "frontend/Regions.h"

namespace plait::frontend {

static Val flattened(Val x) { return x.reshape({x.type().elements()}); }

/// The coordinates in `shape` of row-major `positions`.
static ValList coordinatesOf(Val positions, ArrayRef<Index> shape) {
  ValList coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Val stride =
        positions.likeSize(max(product(shape.drop_front(axis + 1)), 1));
    coordinates.push_back(apply("mod", positions / stride,
                                positions.likeSize(max(shape[axis], 1))));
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
static Val orderOf(Val list, bool descends = false) {
  return list.op("arg_sort", {},
                 {{"axis", Index(0)},
                  {"count", list.dim(0)},
                  {"largest", Index(descends)}});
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
  Val first = boxes.sliceAxis(1, 0, 2), second = boxes.sliceAxis(1, 2, 2);
  if (isCentered)
    return concatenate({first - second * 0.5, first + second * 0.5}, 1);
  return concatenate({apply("min", first, second), apply("max", first, second)},
                     1);
}

static void convertNonMaxSuppression(NodeView &node) {
  Val scores = node.inputOfRank(1, 3), boxes = node.inputOfRank(0, 3);
  const Shape &shape = scores.shape();
  boxes = boxes.reshape({shape[0], boxes.dim(1), boxes.dim(2)})
              .reshape({shape[0], shape[2], 4})
              .reshape({shape[0] * shape[2], 4});
  Val all = flattened(scores);
  Val picks = node.optionalInput(4)
                  ? positionsWhere(node, all > node.scalarInput(4))
                  : node.iota(all.dim(0));
  // The candidates of each class of each image come together, the best first.
  picks = picks.take(0, orderOf(all.take(0, picks), /*descends=*/true));
  Val perClass = picks.likeSize(max(shape[2], 1));
  picks = picks.take(0, orderOf(picks / perClass));

  ValList at = coordinatesOf(picks, shape);
  Val corners = cornersOf(boxes.take(0, at[0] * perClass + at[2]),
                          node.flag("center_point_box"));
  Val limit = node.optionalInput(2) ? node.scalarInput(2) : picks.like(0);
  Val overlap = node.optionalInput(3) ? node.scalarInput(3) : corners.like(0);
  Val isKept = corners.op("suppress", {picks / perClass, limit, overlap});
  node.yield(stack(
      coordinatesOf(picks.take(0, positionsWhere(node, isKept)), shape), 1));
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
