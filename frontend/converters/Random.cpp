#include "frontend/converters/Casts.h"
#include "ir/graph/Control.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace plait::frontend {

namespace {

/// The random numbers of one run of a node. Each is a hash of the seed, of the
/// number of the draw and of its own position, so all are computed at once.
class Generator {
public:
  /// The attribute `seed` is a float, unless the caller has read it.
  explicit Generator(NodeView &node, std::optional<int64_t> seed = {})
      : node(node), key(draw(seed)) {}

  /// Numbers from 0 to below 1, with as many bits as `dtype` holds, in the type
  /// that it is computed in.
  Val uniform(const Shape &shape, DType dtype) {
    int bits = mantissaBitsOf(dtype) + 1;
    Val position = node.sizes({0}, {});
    for (auto [axis, dim] : llvm::enumerate(shape))
      position = position * position.likeSize(dim) +
                 node.iota(dim).alignAt(axis, shape.size());
    key = mix(key);
    Val hash = mix(position.cast(DType::U64) * word(0x9e3779b97f4a7c15) + key);
    return shiftRight(hash, 64 - bits)
               .cast(bits < 32 ? DType::I32 : DType::I64)
               .cast(accumulatorOf(dtype)) *
           std::ldexp(1, -bits);
  }

  /// Box and Muller's transform.
  Val normal(const Shape &shape, DType dtype) {
    Val share = 1 - uniform(shape, accumulatorOf(dtype));
    Val angle = uniform(shape, share.dtype()) * (2 * std::numbers::pi);
    Val radius = (share.op("log") * -2).op("sqrt");
    return radius * angle.op("cos");
  }

private:
  Val word(uint64_t bits) const {
    return node.sizes({std::bit_cast<int64_t>(bits)}, {}).cast(DType::U64);
  }
  static Val shiftRight(Val x, int count) { return x / std::ldexp(1, count); }

  /// The finalizer of SplitMix64.
  Val mix(Val x) const {
    x = x.op("xor", shiftRight(x, 30)) * word(0xbf58476d1ce4e5b9);
    x = x.op("xor", shiftRight(x, 27)) * word(0x94d049bb133111eb);
    return x.op("xor", shiftRight(x, 31));
  }

  Val draw(std::optional<int64_t> seed) const {
    Builder &builder = node.surroundings().builder;
    std::vector<std::string> names;
    for (StringRef hint : {"draw", "entropy"}) {
      names.push_back(builder.module.freshSymbol(hint));
      node.surroundings().symbols.addSize(names.back());
    }
    addDraw(builder, names);
    auto valueOf = [&](const std::string &name) {
      return node.sizes({Index::var(name)}, {}).cast(DType::U64);
    };
    if (!seed && node.has("seed"))
      seed = std::bit_cast<int64_t>(node.real("seed"));
    Val stream = mix((seed ? word(*seed) : valueOf(names[1])) + 1);
    return stream + valueOf(names[0]);
  }

  NodeView &node;
  Val key;
};

} // namespace

static DType dtypeOr(NodeView &node, DType fallback) {
  return node.has("dtype") ? dtypeOfCode(node.integer("dtype")) : fallback;
}

using Distribution = Val (*)(NodeView &, const Shape &, DType);

static Val uniform(NodeView &node, const Shape &shape, DType dtype) {
  double low = node.real("low", 0), high = node.real("high", 1);
  return Generator(node).uniform(shape, dtype) * (high - low) + low;
}

static Val normal(NodeView &node, const Shape &shape, DType dtype) {
  return Generator(node).normal(shape, dtype) * node.real("scale", 1) +
         node.real("mean", 0);
}

static Convert sample(Distribution distribution, bool isLikeInput) {
  return [=](NodeView &node) {
    Type type = isLikeInput ? node.input(0).type()
                            : Type{DType::F32, toShape(node.integers("shape"))};
    DType dtype = dtypeOr(node, type.dtype);
    if (!isFloat(dtype))
      fail({}, "the result must hold floats, but would hold {0}", dtype);
    node.yield(distribution(node, type.shape, dtype).cast(dtype));
  };
}

static void convertBernoulli(NodeView &node) {
  Val chance = node.floatInput(0).widen();
  Val isHit = Generator(node).uniform(chance.shape(), chance.dtype()) < chance;
  node.yield(isHit.cast(dtypeOr(node, node.input(0).dtype())));
}

/// A sample's class is the number of running sums that it exceeds.
static void convertMultinomial(NodeView &node) {
  node.floatInput(0);
  Val logits = node.inputOfRank(0, 2).widen();
  DType dtype = dtypeOr(node, DType::I32);
  if (dtype != DType::I32 && dtype != DType::I64)
    fail({}, "the result must hold i32 or i64, but would hold {0}", dtype);
  Val sums = (logits - logits.reduce("maximum", 1))
                 .op("exp")
                 .cast(DType::F64)
                 .op("accumulate", {}, {{"axis", Index(1)}});
  Shape shape = {logits.dim(0), node.positive("sample_size", 1)};
  Val places = Generator(node).uniform(shape, DType::F64) *
               sums.sliceAxis(1, sums.dim(1) - 1, 1);
  Val isPassed = sums.insertAxis(1) <= places.insertAxis(2);
  node.yield(isPassed.cast(dtype).reduce("sum", 2).reshape(shape));
}

static void convertDropout(NodeView &node) {
  // Before opset 12 the mode is the runtime's, which is inference.
  node.ignore({"is_test", "ratio", "seed"});
  Val x = node.input(0), wide = x.widen();
  Val ratio = node.optionalInput(1) ? node.scalarInput(1).cast(wide.dtype())
                                    : wide.like(0.5);
  bool mayTrain = node.optionalInput(2) &&
                  contentsOf(node.scalarInput(2).value()) != Shape{0};
  ratio = mayTrain ? select(node.scalarInput(2), ratio, 0) : wide.like(0);
  bool drops = !ratio.value()->constant || node.realsOf(ratio)[0] != 0;
  Val isKept = equals(ratio, 0);
  if (drops)
    isKept =
        Generator(node, node.has("seed") ? std::optional(node.integer("seed"))
                                         : std::nullopt)
            .uniform(x.shape(), wide.dtype()) >= ratio;
  node.yield(drops ? select(isKept, wide * (1 / (1 - ratio)), 0).cast(x.dtype())
                   : x);
  if (node.wantsOutput(1))
    node.yield(isKept.cast(node.opset < 10 ? x.dtype() : DType::Bool)
                   .expand(x.shape()));
}

std::vector<Converter> randomConverters() {
  return {
      {"Bernoulli", 15, convertBernoulli},
      {"Dropout", 1, convertDropout},
      {"Multinomial", 7, convertMultinomial},
      {"RandomNormal", 1, sample(normal, /*isLikeInput=*/false)},
      {"RandomNormalLike", 1, sample(normal, /*isLikeInput=*/true)},
      {"RandomUniform", 1, sample(uniform, /*isLikeInput=*/false)},
      {"RandomUniformLike", 1, sample(uniform, /*isLikeInput=*/true)},
  };
}

} // namespace plait::frontend
