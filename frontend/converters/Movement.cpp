#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

static void convertTranspose(NodeView &node) {
  Val x = node.input(0);
  std::vector<int64_t> permutation = axisRange(0, x.rank());
  std::ranges::reverse(permutation);
  if (node.has("perm"))
    permutation = resolveAxes(toShape(node.integers("perm")), x.rank());
  node.yield(x.transpose(permutation));
}

static void convertExpand(NodeView &node) {
  Val x = node.input(0);
  Shape shape = measureSizes(node, node.input(1));
  if (shape.size() < x.rank())
    shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (auto [to, from] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(x.shape()))) {
    if (to == 1)
      to = from;
    else if (from != 1 && !to.isConstant())
      // A 1 stretches to a 0 too.
      to = min(max(from, to), from * to);
  }
  node.yield(x.expand(shape));
}

static void convertTile(NodeView &node) {
  Val x = node.input(0);
  Shape repeats;
  if (node.opset < 6) {
    int64_t axis = node.integersOf(node.scalarInput(2).cast(DType::I64))[0];
    repeats =
        replaced(Shape(x.rank(), 1), resolveAxis(axis, x.rank()),
                 measureSizes(node, node.scalarInput(1).cast(DType::I64))[0]);
  } else {
    repeats = measureSizes(node, node.input(1));
  }
  if (repeats.size() != x.rank())
    fail({}, "the repeats {0} must have one entry for each axis of {1}",
         str(repeats), x.type());
  node.yield(x.repeat(repeats, /*eachElement=*/false));
}

static void convertConcat(NodeView &node) {
  int64_t axis =
      node.opset < 4 ? node.integer("axis", 1) : node.integer("axis");
  node.yield(
      concatenate(node.inputs(), resolveAxis(axis, node.input(0).rank())));
}

static Shape splitSizes(NodeView &node, const Index &dim) {
  bool isInput = (node.opset == 1 || node.opset >= 13) && node.optionalInput(1);
  std::optional<Shape> given =
      isInput ? measureSizes(node, node.input(1).cast(DType::I64))
              : node.list("split", 1, 13);
  if (given && !given->empty())
    return *given;
  auto count = static_cast<int64_t>(node.outputCount());
  if (count == 0 || node.integer("num_outputs", count) != count)
    fail({}, "the node has {0} outputs, but num_outputs is {1}", count,
         node.integer("num_outputs", 1));
  if (node.opset < 18)
    return Shape(count, dim / count);
  Shape sizes(count, ceilDiv(dim, count));
  sizes.back() = dim - sizes[0] * (count - 1);
  return sizes;
}

static void convertSplit(NodeView &node) {
  Val x = node.input(0);
  size_t axis = resolveAxis(node.integer("axis", 0), x.rank());
  Shape sizes = splitSizes(node, x.dim(axis));
  Index total;
  for (const Index &size : sizes)
    total = total + size;
  Index excess = total - x.dim(axis);
  if (sizes.size() != node.outputCount() ||
      (excess.isConstant() && excess != 0))
    fail({}, "the sizes {0} do not split axis {1} of {2} into {3} outputs",
         str(sizes), axis, x.type(), node.outputCount());
  // The reshape checks a symbolic total when the model runs.
  x = x.reshape(replaced(x.shape(), axis, total));
  Index start;
  for (const Index &size : sizes) {
    node.yield(x.sliceAxis(axis, start, size));
    start = start + size;
  }
}

/// A bound of a slice, counted from the start and held within `low` to `high`.
static Index resolveBound(const Index &bound, const Index &dim,
                          const Index &low, const Index &high,
                          const Facts &facts) {
  // Exporters write the extremes of 32 or 64 bits to mean "to the end".
  if (bound.isConstant()) {
    int64_t far = std::max<int64_t>(INT32_MAX, dim.asConstant().value_or(0));
    if (bound.constantTerm() >= far)
      return high;
    if (bound.constantTerm() <= -far)
      return min(low, high);
  }
  Index isNegative = facts.proves(bound)          ? 0
                     : facts.provesLess(bound, 0) ? 1
                                                  : min(max(-bound, 0), 1);
  return facts.simplify(min(max(bound + dim * isNegative, low), high));
}

/// Slices one axis by a step that only the running program knows.
static Val sliceByData(NodeView &node, Val x, size_t axis, size_t entry) {
  auto operand = [&](size_t position) {
    return node.input(position).cast(DType::I64).at(0, entry);
  };
  Val step = operand(4), dim = step.likeSize(x.dim(axis));
  Val behind = (step < 0).cast(DType::I64);
  auto resolve = [&](Val bound, const Operand &low) {
    return clamp(select(bound < 0, bound + dim, bound), low, dim - behind);
  };
  Val start = resolve(operand(1), 0), end = resolve(operand(2), -behind);
  Val count = apply("max", -((start - end) / step), 0);
  // A step of 0 gives a negative count, which is refused.
  Index size = measureSizes(node, select(equals(step, 0), -1, count))[0];
  return x.take(axis, node.iota(size) * step + start);
}

static void convertSlice(NodeView &node) {
  Val x = node.input(0);
  auto axesOf = [&](size_t count) {
    return resolveAxes(
        node.list("axes", 3, 10).value_or(toShape(axisRange(0, count))),
        x.rank());
  };
  std::optional<Val> given = node.optionalInput(4);
  if (given && !given->value()->constant && given->type().staticShape()) {
    std::vector<int64_t> axes = axesOf(given->type().elements().constantTerm());
    for (size_t position : {1, 2, 4})
      if (node.input(position).shape() != Shape{std::ssize(axes)})
        fail({}, "the starts, ends, axes and steps differ in length");
    for (auto [entry, axis] : llvm::enumerate(axes))
      x = sliceByData(node, x, axis, entry);
    return node.yield(x);
  }
  auto bounds = [&](StringRef name, size_t position) {
    return node.opset < 10 ? toShape(node.integers(name))
                           : measureOffsets(node, node.input(position));
  };
  Shape firsts = bounds("starts", 1), ends = bounds("ends", 2);
  bool isMeasured = node.opset >= 10 && (!contentsOf(node.input(1).value()) ||
                                         !contentsOf(node.input(2).value()));
  size_t count = firsts.size();
  std::vector<int64_t> axes = axesOf(count), strides(count, 1);
  if (given)
    strides = node.integersOf(*given);
  if (ends.size() != count || axes.size() != count || strides.size() != count)
    fail({}, "the starts, ends, axes and steps differ in length");

  Facts facts = node.facts();
  Shape starts(x.rank(), 0), steps(x.rank(), 1), shape = x.shape();
  for (auto [axis, first, last, stride] :
       llvm::zip(axes, firsts, ends, strides)) {
    if (stride == 0)
      fail({}, "the step for axis {0} is 0", axis);
    int64_t step = std::clamp<int64_t>(stride, -(1LL << 48), 1LL << 48);
    const Index &dim = x.dim(axis);
    Index high = step > 0 ? dim : dim - 1;
    Index start = resolveBound(first, dim, 0, high, facts);
    Index end = resolveBound(last, dim, step > 0 ? 0 : -1, high, facts);
    Index span = step > 0 ? end - start : start - end;
    starts[axis] = start;
    steps[axis] = step;
    shape[axis] = facts.simplify(max(ceilDiv(span, std::abs(step)), 0));
    if (isMeasured && shape[axis] != dim) {
      starts[axis] = abbreviate(node, max(start, 0));
      shape[axis] = abbreviate(node, shape[axis]);
    }
  }
  node.yield(x.slice(starts, steps, shape));
}

static std::pair<Shape, Shape> padsOf(NodeView &node, size_t rank) {
  Shape pads =
      node.opset >= 11
          ? measureOffsets(node, node.input(1))
          : toShape(node.integers(node.opset < 2 ? "paddings" : "pads"));
  std::vector<int64_t> axes = axisRange(0, rank);
  if (std::optional<Val> given = node.optionalInput(3))
    axes = resolveAxes(node.sizesOf(*given), rank);
  if (pads.size() != 2 * axes.size())
    fail({}, "the pads {0} must have two entries for each of {1} axes",
         str(pads), axes.size());
  Shape before(rank), after(rank);
  for (auto [position, axis] : llvm::enumerate(axes)) {
    before[axis] = pads[position];
    after[axis] = pads[position + axes.size()];
  }
  return {before, after};
}

static void convertPad(NodeView &node) {
  Val x = node.input(0);
  StringRef mode = node.choice("mode", {"constant", "edge", "reflect", "wrap"});
  auto [before, after] = padsOf(node, x.rank());
  std::optional<Val> fill = node.optionalInput(2);
  if (!fill || fill->type().elements() == 0)
    fill = x.like(node.opset < 11 ? node.real("value", 0) : 0);

  // What a negative pad removes is gone before the rest is copied outwards.
  Facts facts = node.facts();
  Shape starts, shape;
  for (auto [dim, first, second] : llvm::zip(x.shape(), before, after)) {
    Index front = facts.simplify(max(-first, 0));
    Index back = facts.simplify(max(-second, 0));
    starts.push_back(front);
    shape.push_back(dim - front - back);
    first = first + front;
    second = second + back;
    // A border repeats these in nested minima, where formulas slow each proof.
    if (mode != "constant" && !(front + back).isConstant())
      for (Index *size : {&shape.back(), &first, &second})
        *size = abbreviate(node, *size);
  }
  x = x.slice(starts, Shape(x.rank(), 1), shape);
  if (before != Shape(x.rank(), 0) || after != before)
    x = x.op("pad", fill->reshape({}),
             {{"before", before}, {"after", after}, {"mode", mode.str()}});
  node.yield(x);
}

static void convertDepthToSpace(NodeView &node) {
  Val x = node.inputOfRank(0, 4);
  Index block = node.positive("blocksize");
  Index depth = divideEvenly(x.dim(1), block * block);
  if (node.choice("mode", {"DCR", "CRD"}) == "DCR")
    node.yield(x.rearrange({x.dim(0), block, block, depth, x.dim(2), x.dim(3)},
                           {{0}, {3}, {4, 1}, {5, 2}}));
  else
    node.yield(x.rearrange({x.dim(0), depth, block, block, x.dim(2), x.dim(3)},
                           {{0}, {1}, {4, 2}, {5, 3}}));
}

static void convertSpaceToDepth(NodeView &node) {
  Val x = node.inputOfRank(0, 4);
  Index block = node.positive("blocksize");
  node.yield(x.rearrange({x.dim(0), x.dim(1), divideEvenly(x.dim(2), block),
                          block, divideEvenly(x.dim(3), block), block},
                         {{0}, {3, 5, 1}, {2}, {4}}));
}

std::vector<Converter> movementConverters() {
  using enum Converter::Narrow;
  return {
      {"CenterCropPad", 18},
      {"Concat", 1, convertConcat},
      {"DepthToSpace", 1, convertDepthToSpace},
      {"Expand", 8, convertExpand},
      {"Pad", 1, convertPad, Moved},
      {"Slice", 1, convertSlice},
      {"SpaceToDepth", 1, convertSpaceToDepth},
      {"Split", 1, convertSplit},
      {"Tile", 1, convertTile},
      {"Transpose", 1, convertTranspose, Moved},
  };
}

} // namespace plait::frontend
