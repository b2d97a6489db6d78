#include "frontend/Converter.h"
#include "ir/ops/Rule.h"

namespace plait::frontend {

namespace {

/// The statistics of a tensor over some axes, which they keep as 1.
struct Moments {
  Moments(Val x, ArrayRef<int64_t> axes)
      : mean(x.mean(axes)), centered(x - mean),
        variance((centered * centered).mean(axes)) {}

  Val mean, centered, variance;
};

} // namespace

static Val deviation(NodeView &node, Val variance) {
  return (variance + node.real("epsilon", 1e-5)).op("sqrt");
}

static Val standardize(NodeView &node, Val x, ArrayRef<int64_t> axes) {
  Moments moments(x, axes);
  return moments.centered * (1 / deviation(node, moments.variance));
}

/// The input at `position`, lined up with the channels of `x` and of its type.
static Val perChannel(NodeView &node, size_t position, Val x) {
  Val values = node.input(position, 1);
  const Index &given = values.dim(0), &channels = x.dim(1);
  if (given.isConstant() && channels.isConstant() && given != channels)
    fail({},
         "input {0} is {1}, but must have one entry for each of {2} "
         "channels",
         position, values.type(), channels);
  return values.cast(x.dtype()).alignAt(1, x.rank());
}

/// Scales and shifts each channel by inputs 1 and 2.
static Val applyAffine(NodeView &node, Val x) {
  Val scaled = x * perChannel(node, 1, x);
  return scaled + perChannel(node, 2, x);
}

/// `x` in the type that its statistics take, which is never below `f32`.
static Val stashed(NodeView &node, Val x) {
  bool isDouble = dtypeOfCode(node.integer("stash_type", 1)) == DType::F64;
  return isDouble ? x.cast(DType::F64) : x.widen();
}

static void convertBatchNormalization(NodeView &node) {
  // The shapes of the inputs tell whether the statistics are spatial, and the
  // outputs whether an old node is training.
  node.ignore({"is_test", "spatial"});
  double momentum = node.real("momentum", 0.9);
  Val input = node.input(0, 1);
  Val x = input.rank() == 1 ? input.widen().alignAt(0, 2) : input.widen();
  Val mean = perChannel(node, 3, x), variance = perChannel(node, 4, x);

  std::vector<Val> running;
  if (node.flag("training_mode")) {
    std::vector<int64_t> axes = axisRange(1, x.rank());
    axes[0] = 0;
    Moments batch(x, axes);
    auto blend = [&](Val old, Val fresh, Val like) {
      Val kept = old * momentum;
      return (kept + fresh * (1 - momentum))
          .reshape(like.shape())
          .cast(like.dtype());
    };
    running = {blend(mean, batch.mean, node.input(3)),
               blend(variance, batch.variance, node.input(4))};
    mean = batch.mean;
    variance = batch.variance;
  }
  Val scale = perChannel(node, 1, x), bias = perChannel(node, 2, x);
  Val gain = scale / deviation(node, variance);
  Val shift = bias - mean * gain;
  node.yield((x * gain + shift).reshape(input.shape()).cast(input.dtype()));
  for (const Val &statistic : running)
    node.yield(statistic);
}

static void convertInstanceNormalization(NodeView &node) {
  Val x = node.input(0, 3);
  Val standard = standardize(node, x.widen(), axisRange(2, x.rank()));
  node.yield(applyAffine(node, standard).cast(x.dtype()));
}

static void convertGroupNormalization(NodeView &node) {
  Val x = node.input(0, 2);
  int64_t groups = node.integer("num_groups");
  if (groups < 1 || (x.dim(1).isConstant() && x.dim(1) % groups != 0))
    fail({}, "{0} channels do not divide into {1} groups", x.dim(1), groups);
  Shape shape = replaced(x.shape(), 1, x.dim(1) / groups);
  shape.insert(shape.begin() + 1, groups);
  Val y = standardize(node, stashed(node, x).reshape(shape),
                      axisRange(2, shape.size()));
  // The first version scales and shifts each group, not each channel.
  y = node.opset < 21 ? applyAffine(node, y).reshape(x.shape())
                      : applyAffine(node, y.reshape(x.shape()));
  node.yield(y.cast(x.dtype()));
}

static std::vector<int64_t> trailingAxes(NodeView &node, size_t rank) {
  return axisRange(resolveAxis(node.integer("axis", -1), rank), rank);
}

static void convertLayerNormalization(NodeView &node) {
  Val x = node.input(0);
  Moments moments(stashed(node, x), trailingAxes(node, x.rank()));
  Val inverse = 1 / deviation(node, moments.variance);
  Val y = moments.centered * inverse;
  y = y * node.input(1).cast(y.dtype());
  if (std::optional<Val> bias = node.optionalInput(2))
    y = y + bias->cast(y.dtype());
  node.yield(y.cast(x.dtype()));
  DType stash = dtypeOfCode(node.integer("stash_type", 1));
  node.yield(moments.mean.cast(stash));
  node.yield(inverse.cast(stash));
}

static void convertRMSNormalization(NodeView &node) {
  Val x = stashed(node, node.input(0)), scale = node.input(1);
  Val y = x * (1 / deviation(node, (x * x).mean(trailingAxes(node, x.rank()))));
  node.yield((y * scale.cast(y.dtype())).cast(scale.dtype()));
}

static void convertLpNormalization(NodeView &node) {
  Val x = node.input(0).widen();
  int64_t axis = resolveAxis(node.integer("axis", -1), x.rank());
  int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2)
    fail({}, "the attribute 'p' must be 1 or 2, but is {0}", order);
  Val norm = order == 1 ? x.op("abs").reduce("sum", axis)
                        : (x * x).reduce("sum", axis).op("sqrt");
  Val divisor = select(equals(norm, 0), 1, norm);
  node.yield((x / divisor).cast(node.input(0).dtype()));
}

static void convertLRN(NodeView &node) {
  Val x = node.input(0, 2).widen();
  int64_t size = node.positive("size");
  Shape ones(x.rank(), 1), zeros(x.rank(), 0);
  Val energy = (x * x).op("pool", {},
                          {{"reducer", "sum"},
                           {"window", replaced(ones, 1, size)},
                           {"strides", ones},
                           {"dilations", ones},
                           {"before", replaced(zeros, 1, (size - 1) / 2)},
                           {"after", replaced(zeros, 1, size / 2)}});
  Val base = energy * (node.real("alpha", 1e-4) / static_cast<double>(size)) +
             node.real("bias", 1);
  node.yield((x * apply("pow", base, -node.real("beta", 0.75)))
                 .cast(node.input(0).dtype()));
}

std::vector<Converter> normalizationConverters() {
  return {
      {"BatchNormalization", 1, convertBatchNormalization},
      {"GroupNormalization", 18, convertGroupNormalization},
      {"InstanceNormalization", 1, convertInstanceNormalization},
      {"LRN", 1, convertLRN},
      {"LayerNormalization", 1, convertLayerNormalization},
      {"LpNormalization", 1, convertLpNormalization},
      {"MeanVarianceNormalization", 9},
      {"RMSNormalization", 23, convertRMSNormalization},
  };
}

} // namespace plait::frontend
