#include "ir/ops/Rule.h"
#include "ir/scalar/Intrinsic.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

/// The element type of a result. Only `u8` times `i8` changes it.
static DType productType(const Rule &rule) {
  bool isQuantized = rule.operands()[0].type.dtype == DType::U8 &&
                     rule.operands()[1].type.dtype == DType::I8;
  return isQuantized ? DType::I32 : rule.commonType();
}

/// A third operand is a scalar, to whose magnitude the second is clamped.
static Expr multiply(Rule &rule, DType dtype, const Expr &lhs, Expr rhs) {
  if (rule.operands().size() > 2) {
    const Buffer &limit = rule.operands()[2];
    if (limit.type != Type{DType::I8, {}} || rhs.dtype() != DType::I8)
      rule.refuse(
          "a limit must be an i8[] for weights of i8, but is {0} for {1}",
          limit.type, rhs.dtype());
    rhs = clamped(rhs, Expr::op(ScalarOp::Neg, {load(limit, {})}),
                  load(limit, {}));
  }
  return widen(Expr::cast(dtype, lhs)) * widen(Expr::cast(dtype, rhs));
}

static void defineMatmul(Rule &rule) {
  Buffer a = rule.operand(0), b = rule.operand(1);
  DType dtype = productType(rule);
  if (a.type.rank() < 2 || b.type.rank() < 2)
    rule.refuse("the operands must have rank 2 or more, but are {0} and {1}",
                a.type, b.type);
  auto batchOf = [](const Buffer &matrix) {
    return Shape(matrix.type.shape.begin(), matrix.type.shape.end() - 2);
  };
  Index depth = rule.requireEqual(
      a.type.shape.back(), b.type.shape.end()[-2],
      format("the inner sizes of {0} and {1}", a.type, b.type));
  Shape batch = rule.broadcast({batchOf(a), batchOf(b)});

  std::vector<Range> axes;
  for (auto [axis, dim] : llvm::enumerate(batch))
    axes.push_back({batch.size() == 1 ? "b" : format("b{0}", axis), dim});
  axes.push_back({"i", a.type.shape.end()[-2]});
  axes.push_back({"j", b.type.shape.back()});
  Buffer result = rule.reduce(
      "matmul", "sum", axes, Range{"k", depth}, [&](Point at, Point over) {
        auto element = [&](const Buffer &matrix, const Index &row,
                           const Index &column) {
          std::vector<Index> point =
              rule.broadcastPoint(batchOf(matrix), batch, at.drop_back(2));
          point.insert(point.end(), {row, column});
          return rule.loadOr(matrix, point);
        };
        return multiply(rule, dtype, element(a, at.end()[-2], over[0]),
                        element(b, over[0], at.back()));
      });
  rule.yieldAs(dtype, result);
}

namespace {

/// Where the batch, the channels and the spatial axes of an image stand.
struct ImageLayout {
  bool isChannelsLast;

  template <typename T>
  std::vector<T> arrange(const T &batch, const T &channel,
                         std::vector<T> space) const {
    space.insert(isChannelsLast ? space.end() : space.begin(), channel);
    space.insert(space.begin(), batch);
    return space;
  }
  const Index &channel(Point point) const {
    return isChannelsLast ? point.back() : point[1];
  }
  Point space(Point point) const {
    return point.slice(isChannelsLast ? 1 : 2, point.size() - 2);
  }
};

} // namespace

/// Axes `d`, `h`, `w`, or the last of them, each name after `prefix`.
static std::vector<Range> spatialAxes(ArrayRef<Index> extents,
                                      const std::string &prefix = {}) {
  std::vector<Range> axes;
  for (auto [axis, extent] : llvm::enumerate(extents))
    axes.push_back({extents.size() <= 3
                        ? prefix + "dhw"[3 - extents.size() + axis]
                        : format("{0}x{1}", prefix, axis),
                    extent});
  return axes;
}

/// A copy of the image `x` with its padding, or `x` if it has none.
static Buffer padImage(Rule &rule, const Buffer &x, ImageLayout layout) {
  const Shape &shape = x.type.shape;
  Shape space = layout.space(shape).vec();
  const std::vector<Index> &before = rule.indices("before", space.size());
  const std::vector<Index> &after = rule.indices("after", space.size());
  for (auto [dim, first, second] : llvm::zip(space, before, after)) {
    rule.require(holds({first, second}), "the padding {0}, {1} is negative",
                 first, second);
    dim = first + dim + second;
  }
  if (layout.space(shape).equals(space))
    return x;
  std::vector<Range> axes = layout.arrange<Range>(
      {"n", shape[0]}, {"c", layout.channel(shape)}, spatialAxes(space));
  return rule.compute("padded", axes, [&](Point at) {
    std::vector<Index> source;
    for (auto [index, first] : llvm::zip(layout.space(at), before))
      source.push_back(index - first);
    return rule.loadOr(x, layout.arrange(at[0], layout.channel(at), source));
  });
}

static void checkChannels(Rule &rule, const Index &channels,
                          const Type &weights, int64_t groups) {
  if (groups < 1)
    rule.refuse("attribute 'groups' must be positive, but is {0}", groups);
  rule.require(isEqual(channels, weights.shape[1] * groups),
               "the input has {0} channels, but the weights {1} in {2} "
               "group(s) need {3}",
               channels, weights, groups, weights.shape[1] * groups);
  rule.require(isEqual(weights.shape[0] % groups, 0),
               "{0} output channels do not divide into {1} groups",
               weights.shape[0], groups);
}

static void defineConv(Rule &rule) {
  Buffer x = rule.operand(0, "X"), w = rule.operand(1, "W");
  DType dtype = productType(rule);
  if (x.type.rank() < 3 || x.type.rank() != w.type.rank())
    rule.refuse("the operands must have one rank, 3 or more, but are {0} and "
                "{1}",
                x.type, w.type);
  ImageLayout layout{
      rule.choice("layout", {"channels_first", "channels_last"}) ==
      "channels_last"};
  ArrayRef<Index> window = ArrayRef(w.type.shape).drop_front(2);
  std::vector<int64_t> strides = rule.positives("strides", window.size());
  std::vector<int64_t> dilations = rule.positives("dilations", window.size());
  int64_t groups = rule.integer("groups");
  checkChannels(rule, layout.channel(x.type.shape), w.type, groups);
  const Index &filters = w.type.shape[0], &depth = w.type.shape[1];

  Buffer image = padImage(rule, x, layout);
  Shape space;
  for (auto [axis, dim] : llvm::enumerate(layout.space(image.type.shape)))
    space.push_back(
        countWindows(rule, dim, window[axis], strides[axis], dilations[axis]));
  std::vector<Range> axes = layout.arrange<Range>(
      {"n", x.type.shape[0]}, {"k", filters}, spatialAxes(space));
  std::vector<Range> reduced = spatialAxes(window, "k");
  reduced.push_back({"c", depth});

  Buffer result =
      rule.reduce("conv", "sum", axes, reduced, [&](Point at, Point over) {
        const Index &filter = layout.channel(at), &channel = over.back();
        std::vector<Index> source, tap = {filter, channel};
        for (auto [axis, index] : llvm::enumerate(layout.space(at))) {
          source.push_back(index * strides[axis] +
                           over[axis] * dilations[axis]);
          tap.push_back(over[axis]);
        }
        Index group = groups == 1 ? 0 : filter / max(filters / groups, 1);
        source = layout.arrange(at[0], group * depth + channel, source);
        return multiply(rule, dtype, rule.loadOr(image, source), load(w, tap));
      });
  rule.yieldAs(dtype, result);
}

std::vector<OpDef> contractionOps() {
  using enum OpDef::Kind;
  using enum AttributeDef::Role;
  // clang-format off
  return {
      {"matmul", Other, 2, 3, {}, defineMatmul},
      {"conv", Other, 2, 3,
       {{"strides"}, {"dilations"}, {"before"}, {"after"},
        {"groups", Plain, Index(1)}, {"layout", Plain, "channels_first"}},
       defineConv},
  };
  // clang-format on
}

} // namespace plait
