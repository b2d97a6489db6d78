#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

/// Appends the point of `from` that has the row-major position of the point
/// `at` of `to`. Dimensions of 1 take no part in the arithmetic.
static void appendReshaped(ArrayRef<Index> from, ArrayRef<Index> to, Point at,
                           std::vector<Index> &point) {
  Index position;
  for (auto [dim, index] : llvm::zip(to, at))
    if (dim != 1)
      position = position * dim + index;
  Shape wide;
  llvm::copy_if(from, std::back_inserter(wide),
                [](const Index &dim) { return dim != 1; });
  std::vector<Index> indices =
      wide.empty() ? std::vector<Index>() : unflatten(position, wide);
  auto next = indices.begin();
  for (const Index &dim : from)
    point.push_back(dim == 1 ? 0 : *next++);
}

/// The lengths of the shortest nonempty prefixes that hold equally many
/// elements, or of the whole shapes if there are none.
static std::pair<size_t, size_t> matchPrefixes(ArrayRef<Index> from,
                                               ArrayRef<Index> to) {
  for (size_t taken = 1; taken <= from.size(); ++taken) {
    Index elements = product(from.take_front(taken));
    if (elements == 1)
      return {taken, 0};
    for (size_t given = 1; given <= to.size(); ++given)
      if (product(to.take_front(given)) == elements)
        return {taken, given};
  }
  return {from.size(), to.size()};
}

/// Splits and merges only within groups of dimensions that hold equally many
/// elements, so that the other axes stay plain variables.
static std::vector<Index> reshapePoint(ArrayRef<Index> from, ArrayRef<Index> to,
                                       Point at) {
  size_t shared = 0;
  while (shared < std::min(from.size(), to.size()) &&
         from.rbegin()[shared] == to.rbegin()[shared])
    ++shared;
  Point tail = at.take_back(shared);
  from = from.drop_back(shared);
  to = to.drop_back(shared);

  std::vector<Index> point;
  while (!from.empty()) {
    auto [taken, given] = matchPrefixes(from, to);
    appendReshaped(from.take_front(taken), to.take_front(given), at, point);
    from = from.drop_front(taken);
    to = to.drop_front(given);
    at = at.drop_front(given);
  }
  llvm::append_range(point, tail);
  return point;
}

static void defineReshape(Rule &rule) {
  Buffer x = rule.operand(0);
  Shape shape = rule.shape("shape");
  rule.require(isEqual(x.type.elements(), product(shape)),
               "the shapes {0} and {1} differ in their number of elements",
               str(x.type.shape), str(shape));
  rule.yield(rule.compute("reshape", axesOf(shape), [&](Point at) {
    if (x.type.elements() == 0 || product(shape) == 0)
      return Expr::constant(x.type.dtype, 0);
    return rule.loadOr(x, reshapePoint(x.type.shape, shape, at));
  }));
}

static void defineTranspose(Rule &rule) {
  Buffer x = rule.operand(0);
  rule.indices("permutation", x.type.rank());
  std::vector<size_t> permutation = rule.axes("permutation", x.type.rank());
  Shape shape;
  for (size_t axis : permutation)
    shape.push_back(x.type.shape[axis]);
  rule.yield(rule.compute("transpose", axesOf(shape), [&](Point at) {
    std::vector<Index> source(at.size());
    for (auto [axis, index] : llvm::zip(permutation, at))
      source[axis] = index;
    return load(x, source);
  }));
}

static void defineExpand(Rule &rule) {
  Buffer x = rule.operand(0);
  rule.indices("shape", x.type.rank());
  Shape shape = rule.shape("shape");
  for (auto [from, to] : llvm::zip(x.type.shape, shape))
    rule.require(Expr::op(ScalarOp::Or, {isEqual(from, to), isEqual(from, 1)}),
                 "the shape {0} does not broadcast to {1}", str(x.type.shape),
                 str(shape));
  rule.yield(rule.compute("expand", axesOf(shape), [&](Point at) {
    return rule.loadOr(x, rule.broadcastPoint(x.type.shape, shape, at));
  }));
}

static void concatenate(Rule &rule, size_t axis) {
  DType dtype = rule.commonType();
  Shape shape = rule.operand(0).type.shape;
  shape[axis] = 0;
  for (const Buffer &part : rule.operands()) {
    if (part.type.rank() != shape.size())
      rule.refuse("the operands must have one rank, but are {0} and {1}",
                  rule.operand(0).type, part.type);
    for (auto [position, dim] : llvm::enumerate(part.type.shape))
      shape[position] =
          position == axis
              ? shape[axis] + dim
              : rule.requireEqual(shape[position], dim,
                                  format("the sizes of axis {0}", position));
  }
  rule.yield(rule.compute("concat", axesOf(shape), [&](Point at) {
    std::optional<Expr> value;
    Index end = shape[axis];
    for (const Buffer &part : llvm::reverse(rule.operands())) {
      Index begin = end - part.type.shape[axis];
      if (begin == end)
        continue;
      Expr element = load(part, replaced(at, axis, at[axis] - begin));
      value = value ? select(isLess(at[axis], end), element, *value) : element;
      end = begin;
    }
    return value.value_or(Expr::constant(dtype, 0));
  }));
}

static void defineConcat(Rule &rule) {
  concatenate(rule, rule.axis("axis", rule.operand(0).type.rank()));
}

/// It gets no kernel. The entry function copies the parts, and leaves the first
/// where it is if that is the state or the carried value which the result
/// feeds.
static void defineAppend(Rule &rule) {
  if (rule.operand(0).type.rank() == 0)
    rule.refuse("the operands must have a dimension, but the first is {0}",
                rule.operand(0).type);
  concatenate(rule, 0);
}

static void defineSlice(Rule &rule) {
  Buffer x = rule.operand(0);
  size_t rank = x.type.rank();
  const std::vector<Index> &starts = rule.indices("starts", rank);
  const std::vector<Index> &steps = rule.indices("steps", rank);
  rule.indices("shape", rank);
  Shape shape = rule.shape("shape");
  for (auto [start, step, count, dim] :
       llvm::zip(starts, steps, shape, x.type.shape)) {
    Index last = start + (count - 1) * step;
    Expr inside =
        holds({start, guardLess(start, dim), last, guardLess(last, dim)});
    if (start != 0 || step != 1 || count != dim)
      rule.require(Expr::op(ScalarOp::Or, {isLess(count, 1), inside}),
                   "the indices {0} to {1} leave a dimension of size {2}",
                   start, last, dim);
  }
  rule.yield(rule.compute("slice", axesOf(shape), [&](Point at) {
    std::vector<Index> source;
    for (auto [start, step, index] : llvm::zip(starts, steps, at))
      source.push_back(start + index * step);
    return rule.loadOr(x, source);
  }));
}

/// Where padding of `mode` takes the element for `index` from.
static Index foldInto(StringRef mode, const Index &index, const Index &dim,
                      bool reflectsOnce) {
  if (mode == "edge")
    return min(max(index, 0), dim - 1);
  if (mode == "wrap")
    return index % dim;
  Index period = 2 * (dim - 1);
  Index forward = reflectsOnce ? max(index, -index) : index % max(period, 1);
  return min(forward, period - forward);
}

static void definePad(Rule &rule) {
  Buffer x = rule.operand(0, "X"), fill = rule.operand(1, "Fill");
  rule.commonType();
  if (fill.type.rank() != 0)
    rule.refuse("the value must be a scalar, but is {0}", fill.type);
  StringRef mode = rule.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const std::vector<Index> &before = rule.indices("before", x.type.rank());
  const std::vector<Index> &after = rule.indices("after", x.type.rank());
  auto isFolded = [&](size_t axis) {
    return mode != "constant" && (before[axis] != 0 || after[axis] != 0);
  };

  // Where the guards `isNarrow` hold, one reflection reaches every element.
  Shape shape, isNarrow;
  for (auto [axis, dim] : llvm::enumerate(x.type.shape)) {
    shape.push_back(before[axis] + dim + after[axis]);
    if (shape.back() != dim)
      rule.require(holds(shape.back()), "the padded size {0} is negative",
                   shape.back());
    if (isFolded(axis))
      rule.require(isLess(0, dim), "the mode {0} needs a nonempty axis", mode);
    for (const Index &side : {before[axis], after[axis]})
      if (mode == "reflect" && isFolded(axis) &&
          !rule.facts().provesLess(side, dim))
        isNarrow.push_back(guardLess(side, dim));
  }
  rule.yield(rule.compute("pad", axesOf(shape), [&](Point at) {
    auto element = [&](bool reflectsOnce) {
      std::vector<Index> source;
      for (auto [axis, dim] : llvm::enumerate(x.type.shape)) {
        Index index = at[axis] - before[axis];
        source.push_back(
            isFolded(axis) ? foldInto(mode, index, dim, reflectsOnce) : index);
      }
      return rule.loadOr(x, source, load(fill, {}));
    };
    if (isNarrow.empty())
      return element(true);
    // In the last dimension, a remainder would cost a division for each
    // element.
    return isFolded(shape.size() - 1)
               ? select(holds(isNarrow), element(true), element(false))
               : element(false);
  }));
}

static void defineIota(Rule &rule) {
  Shape shape = rule.shape("shape");
  size_t axis = rule.axis("axis", shape.size());
  rule.yield(rule.compute("iota", axesOf(shape),
                          [&](Point at) { return Expr::index(at[axis]); }));
}

static void defineIndices(Rule &rule) {
  const std::vector<Index> &values = rule.indices("values");
  Shape shape = rule.shape("shape");
  if (product(shape) != values.size() || values.size() > maxSelectChain)
    rule.refuse("the shape {0} must hold the {1} values, and {2} at most",
                str(shape), values.size(), maxSelectChain);
  rule.yield(rule.compute("indices", axesOf(shape), [&](Point at) {
    Expr value = Expr::index(values.empty() ? 0 : values.back());
    for (int64_t next = std::ssize(values) - 1; next > 0; --next)
      value = select(isLess(flatten(at, shape), next),
                     Expr::index(values[next - 1]), value);
    return value;
  }));
}

std::vector<OpDef> movementOps() {
  using enum OpDef::Kind;
  using enum AttributeDef::Role;
  // clang-format off
  return {
      {"reshape", View, 1, 1, {{"shape"}}, defineReshape},
      {"transpose", Other, 1, 1, {{"permutation"}}, defineTranspose},
      {"expand", Permutable, 1, 1, {{"shape", PerAxis}}, defineExpand},
      {"concat", Permutable, 1, maxSelectChain, {{"axis", Axis}}, defineConcat},
      {"append", Other, 2, 2, {}, defineAppend},
      {"slice", Permutable, 1, 1,
       {{"starts", PerAxis}, {"steps", PerAxis}, {"shape", PerAxis}},
       defineSlice},
      {"pad", Permutable, 2, 2,
       {{"before", PerAxis}, {"after", PerAxis}, {"mode", Plain, "constant"}},
       definePad},
      {"iota", Other, 0, 0, {{"shape"}, {"axis"}}, defineIota},
      {"indices", Other, 0, 0, {{"values"}, {"shape"}}, defineIndices},
  };
  // clang-format on
}

} // namespace plait
