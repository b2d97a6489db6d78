#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "frontend/Regions.h"
#include "ir/ops/Rule.h"

#include <bit>
#include <numbers>

namespace plait::frontend {

/// The greatest length that is transformed by one matrix product, if it has
/// factors and if it is a prime.
static constexpr int64_t maxRadix = 32, maxPrimeRadix = 256;
/// The same for a length that only the running program knows.
static constexpr int64_t maxSymbolicRadix = 512;

namespace {

/// Complex numbers in `f64`. Real ones lack the imaginary part.
struct Complex {
  Val real;
  std::optional<Val> imaginary;

  Complex map(function_ref<Val(Val)> change) const {
    return {change(real),
            imaginary ? std::optional(change(*imaginary)) : std::nullopt};
  }
  /// It must have both.
  ValList parts() const { return {real, *imaginary}; }
  /// The product by `op`, which is `mul` or `matmul`, with a full complex.
  Complex times(const Complex &other, StringRef op = "mul") const {
    Complex result = other.map([&](Val part) { return real.op(op, part); });
    if (!imaginary)
      return result;
    return {result.real - imaginary->op(op, *other.imaginary),
            *result.imaginary + imaginary->op(op, other.real)};
  }
};

/// Fourier transforms of the rows of matrices, without scaling.
class Fourier {
public:
  Fourier(NodeView &node, bool isInverse) : node(node), isInverse(isInverse) {}

  Complex transform(const Complex &rows) const {
    const Index &size = rows.real.dim(1);
    if (!size.isConstant())
      return transformAnyLength(rows);
    int64_t length = size.constantTerm();
    if (length > INT32_MAX)
      unsupported({}, "a transform has {0} points at most", INT32_MAX);
    if (int64_t radix = radixOf(length); radix < length)
      return splitInTwo(rows, radix, length / radix);
    if (length > maxPrimeRadix)
      return convolveWithChirp(rows, std::bit_ceil<uint64_t>(2 * length),
                               &Fourier::transform);
    return multiply(rows);
  }

private:
  Complex multiply(const Complex &rows) const {
    const Index &size = rows.real.dim(1);
    return rows.times(rootTable(size, size, size), "matmul");
  }

  Complex transformAnyLength(const Complex &rows) const {
    const Index &size = rows.real.dim(1);
    Val length = node.sizes({size}, {});
    ValList parts = branch(node, length <= maxSymbolicRadix, [&](bool isShort) {
      if (isShort)
        return multiply(rows).parts();
      Val power = length.like(1).op("shl", doublingsTo(2 * size));
      return convolveWithChirp(rows, measureSizes(node, power)[0],
                               &Fourier::halveInLoop)
          .parts();
    });
    return {parts[0], parts[1]};
  }

  /// The exponent of the least power of two that reaches `size`.
  Val doublingsTo(const Index &size) const {
    constexpr int64_t mostBits = 62;
    Val bits = node.iota(mostBits);
    Val isBelow = bits.like(1).op("shl", bits) < bits.likeSize(size);
    return isBelow.cast(DType::I64).reduce("sum", {0}).reshape({});
  }

  /// Stockham's algorithm, for a symbolic power of two. Each step combines the
  /// halves of a row, and interleaves runs of their sums and differences.
  Complex halveInLoop(const Complex &rows) const {
    const Index &size = rows.real.dim(1);
    Val places = node.iota(size);
    Complex twiddles = roots(places, size);
    auto combine = [&](const Index &step, const ValList &parts) {
      Val shift = places.likeSize(step);
      Val runs = places.op("shr", shift), isDifference = runs & runs.like(1);
      Val start = runs.op("shr", runs.like(1)).op("shl", shift);
      Val source = start + (places - runs.op("shl", shift));
      Val sign = 1 - isDifference.cast(DType::F64) * 2;
      Complex z = Complex{parts[0], parts[1]}.map([&](Val part) {
        return part.take(1, source) +
               part.take(1, source + source.likeSize(size / 2)) * sign;
      });
      return z
          .times(twiddles.map(
              [&](Val part) { return part.take(0, start * isDifference); }))
          .parts();
    };
    ValList parts = repeat(node, measureSizes(node, doublingsTo(size))[0],
                           rows.parts(), combine);
    return {parts[0], parts[1]};
  }

  /// The greatest factor up to `maxRadix`, or else the least beyond it.
  static int64_t radixOf(int64_t length) {
    for (int64_t radix = std::min(maxRadix, length); radix > 1; --radix)
      if (length % radix == 0)
        return radix;
    for (int64_t radix = maxRadix; radix * radix <= length; ++radix)
      if (length % radix == 0)
        return radix;
    return length;
  }

  /// The root of unity of `order`, to each of the integer `powers`.
  Complex roots(Val powers, const Index &order) const {
    Val steps = powers.op("mod", powers.likeSize(order)).cast(DType::F64);
    Val angle =
        steps.divideBySize(order) * (std::numbers::pi * (isInverse ? 2 : -2));
    return {angle.op("cos"), angle.op("sin")};
  }

  Complex rootTable(const Index &rows, const Index &columns,
                    const Index &order) const {
    Val row = node.iota(rows).insertAxis(1);
    return roots(row * node.iota(columns), order);
  }

  /// One step of Cooley and Tukey's algorithm.
  Complex splitInTwo(const Complex &rows, int64_t first, int64_t second) const {
    Index count = rows.real.dim(0);
    auto swapped = [&](const Complex &z, int64_t outer, int64_t inner,
                       ArrayRef<std::vector<int64_t>> groups) {
      return z.map([&](Val part) {
        return part.rearrange({count, outer, inner}, groups);
      });
    };
    Complex z = transform(swapped(rows, first, second, {{0, 2}, {1}}));
    z = z.map([&](Val part) { return part.reshape({count, second, first}); });
    z = z.times(rootTable(second, first, first * second));
    z = transform(swapped(z, second, first, {{0, 2}, {1}}));
    return swapped(z, first, second, {{0}, {2, 1}});
  }

  /// Bluestein's algorithm: with `2jk = j^2 + k^2 - (k - j)^2`, a transform is
  /// a convolution, which transforms of a power of two compute.
  Complex convolveWithChirp(const Complex &rows, const Index &padded,
                            Complex (Fourier::*method)(const Complex &)
                                const) const {
    const Index &length = rows.real.dim(1);
    Val steps = node.iota(length), lags = node.iota(padded).insertAxis(0);
    lags = apply("min", lags, lags.likeSize(padded) - lags);
    Complex chirp = roots(steps * steps, 2 * length);
    Complex filter =
        std::invoke(method, this, roots(-(lags * lags), 2 * length));
    Complex z = std::invoke(method, this, rows.times(chirp).map([&](Val part) {
      return part.fitAxis(1, padded);
    }));
    z = std::invoke(method, Fourier(node, !isInverse), z.times(filter));
    return z
        .map([&](Val part) {
          return part.fitAxis(1, length).divideBySize(padded);
        })
        .times(chirp);
  }

  NodeView &node;
  bool isInverse;
};

} // namespace

/// Takes apart the last axis, which holds one or two parts.
static Complex partsOf(Val x) {
  size_t last = x.rank() - 1;
  if (x.dim(last) != 1 && x.dim(last) != 2)
    fail({}, "the last dimension of {0} must be 1 or 2", x.type());
  Complex z{x.at(last, 0).cast(DType::F64)};
  if (x.dim(last) == 2)
    z.imaginary = x.at(last, 1).cast(DType::F64);
  return z;
}

/// Transforms `axis`, and keeps the first `kept` results.
static Complex transformAxis(const Fourier &fourier, const Complex &z,
                             size_t axis, const Index &kept) {
  ArrayRef<Index> shape = z.real.shape();
  Index outer = product(shape.take_front(axis));
  Index inner = product(shape.drop_front(axis + 1));
  Complex rows = fourier.transform(z.map([&](Val part) {
    return part.rearrange({outer, shape[axis], inner}, {{0, 2}, {1}});
  }));
  return rows.map([&](Val part) {
    return part.sliceAxis(1, 0, kept)
        .rearrange({outer, inner, kept}, {{0}, {2}, {1}})
        .reshape(replaced(shape, axis, kept));
  });
}

static Val joinParts(const Complex &z) {
  return stack({z.real, *z.imaginary}, z.real.rank());
}

/// A spectrum whose inverse has the real signal of `half` as its real part:
/// each bin counts twice unless it is its own mirror image.
static Complex doubleBins(const Complex &half, size_t axis,
                          const Index &length) {
  Complex z =
      half.map([&](Val part) { return part.fitAxis(axis, length / 2 + 1); });
  Val bins = z.real.positions(axis);
  Val isPaired = (bins * 2).op("mod", bins.likeSize(length)) > 0;
  Val weights = isPaired.cast(DType::F64) + 1;
  return z.map([&](Val part) { return part * weights; });
}

static void convertDFT(NodeView &node) {
  Val x = node.floatInput(0, 2);
  int64_t given = node.opset < 20         ? node.integer("axis", 1)
                  : node.optionalInput(2) ? node.integerInput(2)
                                          : -2;
  size_t axis = resolveAxis(given, x.rank());
  if (axis == x.rank() - 1)
    fail({}, "the last axis holds the parts of a number, and is no signal");
  bool isInverse = node.flag("inverse"), isHalf = node.flag("onesided");
  Index length = node.optionalInput(1) ? measureInput(node, 1)
                 : isInverse && isHalf ? 2 * (x.dim(axis) - 1)
                                       : x.dim(axis);
  if (length.isConstant() && length.constantTerm() < 1)
    fail({}, "the length must be positive, but is {0}", length);

  Complex z = partsOf(x);
  if (isInverse && isHalf)
    z = doubleBins(z, axis, length);
  z = z.map([&](Val part) { return part.fitAxis(axis, length); });
  z = transformAxis(Fourier(node, isInverse), z, axis,
                    isHalf && !isInverse ? length / 2 + 1 : length);
  Val y = isInverse && isHalf ? z.real.insertAxis(z.real.rank()) : joinParts(z);
  node.yield((isInverse ? y.divideBySize(length) : y).cast(x.dtype()));
}

static void convertSTFT(NodeView &node) {
  Val x = node.floatInput(0, 2);
  // PyTorch leaves out the last axis of a real signal.
  x = x.rank() == 2 ? x.insertAxis(2) : node.inputOfRank(0, 3);
  Index step = measureInput(node, 1);
  std::optional<Val> window;
  if (node.optionalInput(2))
    window = node.inputOfRank(2, 1).cast(DType::F64);
  Index length = node.optionalInput(3) ? measureInput(node, 3)
                 : window              ? window->dim(0)
                                       : x.dim(1);
  if (step.asConstant().value_or(1) < 1 || length.asConstant().value_or(1) < 1)
    fail({}, "the frames' step {0} and length {1} must be positive", step,
         length);

  // A step of 0 gives a negative count, which is refused.
  Index count = ((x.dim(1) - length) / max(step, 1) + 2) * min(step, 1) - 1;
  Val starts = node.iota(step.isConstant() ? count : abbreviate(node, count))
                   .insertAxis(1);
  starts = starts * starts.likeSize(step);
  Val samples = starts + node.iota(length);
  Complex frames = partsOf(x).map([&](Val part) {
    return window ? part.gather(1, samples) * *window : part.gather(1, samples);
  });
  Index bins = node.flag("onesided", true) ? length / 2 + 1 : length;
  node.yield(joinParts(transformAxis(Fourier(node, false), frames, 2, bins))
                 .cast(x.dtype()));
}

static void convertMelWeightMatrix(NodeView &node) {
  Index bands = measureInput(node, 0), length = measureInput(node, 1);
  auto real = [&](size_t position) {
    return node.scalarInput(position).cast(DType::F64);
  };
  // The mel scale is this logarithm, but for a factor that cancels.
  Val low = (real(3) / 700 + 1).op("log"), high = (real(4) / 700 + 1).op("log");
  Val step = (high - low).divideBySize(bands + 2);
  Val mels = node.iota(bands + 2).cast(DType::F64) * step + low;
  Val hertz = (mels.op("exp") - 1) * 700;
  Val scaled = hertz * hertz.likeSize(length + 1);
  Val edges = (scaled / real(2)).op("floor");

  Val bins = node.iota(length / 2 + 1).cast(DType::F64).insertAxis(1);
  Val peaks = edges.sliceAxis(0, 1, bands),
      below = edges.sliceAxis(0, 0, bands);
  Val above = edges.sliceAxis(0, 2, bands);
  Val feet = select(bins < peaks, below, above), rise = bins - feet;
  Val slope = (rise / (peaks - feet)).op("relu");
  Val weights = select(equals(peaks, feet), 0, slope);
  node.yield(select(equals(bins, peaks), 1, weights)
                 .cast(dtypeOfCode(node.integer("output_datatype", 1))));
}

std::vector<Converter> signalConverters() {
  return {
      {"BlackmanWindow", 17},
      {"DFT", 17, convertDFT},
      {"HammingWindow", 17},
      {"HannWindow", 17},
      {"MelWeightMatrix", 17, convertMelWeightMatrix},
      {"STFT", 17, convertSTFT},
  };
}

} // namespace plait::frontend
