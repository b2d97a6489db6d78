#include "ir/ops/Bilinear.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait {

/// The finite interpolation points of least error, by their number.
static const std::vector<Row> pointSets = {
    {},
    {0},
    {1, -1},
    {0, 1, -1},
    {0, 1, -1, 0.5},
    {0, 2. / 3, -2. / 3, 1.5, -1.5},
    {0, 1, -1, 2, -2, 0.5},
    {0, 1, -1, 2, -2, 0.5, -0.5},
};

/// The coefficients of the polynomial with these roots, the lowest first.
static Row polynomialOf(ArrayRef<double> roots, size_t length) {
  Row coefficients(length);
  coefficients[0] = 1;
  for (double root : roots)
    for (size_t power = length; power-- > 0;)
      coefficients[power] =
          (power ? coefficients[power - 1] : 0) - root * coefficients[power];
  for (double &coefficient : coefficients)
    coefficient = std::abs(coefficient) < 1e-12 ? 0 : coefficient;
  return coefficients;
}

static Row powersOf(double base, size_t length, double scale) {
  Row powers;
  for (size_t power = 0; power < length; ++power)
    powers.push_back(scale * std::pow(base, power));
  return powers;
}

static Row unitRow(size_t length, size_t position) {
  Row row(length);
  row[position] = 1;
  return row;
}

/// The construction of Cook and Toom, with one row per product in `output` too.
static Bilinear interpolate(size_t tile, size_t window) {
  Bilinear result;
  if (window == 1) {
    for (size_t position = 0; position < tile; ++position) {
      result.input.push_back(unitRow(tile, position));
      result.weights.push_back({1});
    }
    result.output = result.input;
    return result;
  }
  size_t count = tile + window - 1;
  const Row &points = pointSets[count - 1];
  for (double point : points) {
    Row others = points;
    llvm::erase(others, point);
    double scale = 1;
    for (double other : others)
      scale /= point - other;
    result.input.push_back(polynomialOf(others, count));
    result.weights.push_back(powersOf(point, window, 1));
    result.output.push_back(powersOf(point, tile, scale));
  }
  result.input.push_back(polynomialOf(points, count));
  result.weights.push_back(unitRow(window, window - 1));
  result.output.push_back(unitRow(tile, tile - 1));
  return result;
}

/// A stride splits the window into phases, each a correlation of stride 1.
std::optional<Bilinear> winogradFor(int64_t tile, int64_t window,
                                    int64_t stride) {
  int64_t limit = std::ssize(pointSets);
  if (tile > limit || stride > 2 || window > stride * (limit - tile + 1))
    return std::nullopt;
  Bilinear result{.output = Matrix(tile)};
  for (int64_t phase = 0; phase < std::min(stride, window); ++phase) {
    auto spread = [&](const Row &dense, int64_t length) {
      Row row(length);
      for (auto [position, value] : llvm::enumerate(dense))
        row[position * stride + phase] = value;
      return row;
    };
    Bilinear part = interpolate(tile, (window - phase + stride - 1) / stride);
    for (auto [input, weights, output] :
         llvm::zip(part.input, part.weights, part.output)) {
      result.input.push_back(spread(input, (tile - 1) * stride + window));
      result.weights.push_back(spread(weights, window));
      for (auto [row, value] : llvm::zip(result.output, output))
        row.push_back(value);
    }
  }
  return result;
}

/// The weight at one point, from the taps `w` and the two matrices.
static Expr transformedWeight(const Rule &rule, const Buffer &w,
                              const Buffer &down, const Matrix &across,
                              Point at) {
  return combineInputs(across, at[1], [&](int64_t b) {
    auto tap = [&](int64_t a) {
      return load(down, {at[0], a}) * rule.loadOr(w, {a, b, at[2], at[3]});
    };
    Expr sum = tap(0);
    for (int64_t a = 1; a < down.type.shape[1].constantTerm(); ++a)
      sum = sum + tap(a);
    return sum;
  });
}

static void defineWinograd(Rule &rule) {
  Buffer x = rule.operand(0, "X"), u = rule.operand(1, "U");
  if (rule.commonType() != DType::F32 || x.type.rank() != 4 ||
      u.type.rank() != 4)
    rule.refuse("the operands must be f32 of rank 4, but are {0} and {1}",
                x.type, u.type);
  bool isRaw = rule.operands().size() == 3;
  std::vector<int64_t> tile = rule.positives("tile", 2);
  std::vector<int64_t> window = rule.positives("window", 2);
  std::vector<int64_t> strides = rule.positives("strides", 2);
  const Shape &before = rule.indices("before", 2);
  const Shape &after = rule.indices("after", 2);

  std::vector<Bilinear> transforms;
  Shape size, grid = {x.type.shape[0]};
  for (size_t axis = 0; axis < 2; ++axis) {
    auto found = winogradFor(tile[axis], window[axis], strides[axis]);
    if (!found)
      rule.refuse("there is no transform for a tile of {0} and a window of {1} "
                  "at stride {2}",
                  tile[axis], window[axis], strides[axis]);
    rule.requireEqual(u.type.shape[axis],
                      isRaw ? window[axis] : found->points(),
                      "the sizes of the weights and of the transform");
    transforms.push_back(*found);
    size.push_back(
        countWindows(rule, before[axis] + x.type.shape[axis + 1] + after[axis],
                     window[axis], strides[axis], 1));
    grid.push_back(ceilDiv(size.back(), tile[axis]));
  }
  const Bilinear &down = transforms[0], &across = transforms[1];
  std::optional<Buffer> g;
  if (isRaw)
    g = rule.operand(2, "G");
  if (g && g->type.shape != Shape{down.points(), window[0]})
    rule.refuse("the matrix must be {0} by {1}, but is {2}", down.points(),
                window[0], g->type);
  Range t = {"t", product(grid)}, i = {"i", down.points()},
        j = {"j", across.points()}, k = {"k", u.type.shape[3]},
        c = {"c",
             rule.requireEqual(x.type.shape[3], u.type.shape[2],
                               "the channels of the input and the weights")};

  Buffer half = rule.compute(
      "columns", {t, i, {"b", std::ssize(across.input[0])}, c}, [&](Point at) {
        std::vector<Index> origin = unflatten(at[0], grid);
        for (size_t axis = 0; axis < 2; ++axis)
          origin[axis + 1] =
              origin[axis + 1] * tile[axis] * strides[axis] - before[axis];
        std::vector<Expr> pixels;
        for (int64_t a = 0; a < std::ssize(down.input[0]); ++a)
          pixels.push_back(rule.loadOr(
              x, {origin[0], origin[1] + a, origin[2] + at[2], at[3]}));
        return combineInputs(down.input, at[1],
                             [&](int64_t a) { return pixels[a]; });
      });
  Buffer v = rule.compute("spectrum", {i, j, t, c}, [&](Point at) {
    return combineInputs(across.input, at[1], [&](int64_t b) {
      return load(half, {at[2], at[0], b, at[3]});
    });
  });
  Buffer m = rule.reduce(
      "products", "sum", {i, j, t, k}, c, [&](Point at, Point over) {
        Shape point = {at[0], at[1], over[0], at[3]};
        return load(v, {at[0], at[1], at[2], over[0]}) *
               (g ? transformedWeight(rule, u, *g, across.weights, point)
                  : rule.loadOr(u, point));
      });
  Buffer rows = rule.compute("rows", {t, {"a", tile[0]}, j, k}, [&](Point at) {
    return combineProducts(down.output, at[1], [&](int64_t p) {
      return load(m, {p, at[2], at[0], at[3]});
    });
  });
  rule.yield(rule.compute(
      "winograd", {{"n", grid[0]}, {"h", size[0]}, {"w", size[1]}, k},
      [&](Point at) {
        Index position =
            flatten({at[0], at[1] / tile[0], at[2] / tile[1]}, grid);
        return combineProducts(across.output, at[2] % tile[1], [&](int64_t p) {
          return load(rows, {position, at[1] % tile[0], p, at[3]});
        });
      }));
}

std::vector<OpDef> winogradOps() {
  return {{"winograd",
           OpDef::Kind::Other,
           2,
           3,
           {{"tile"}, {"window"}, {"strides"}, {"before"}, {"after"}},
           defineWinograd}};
}

} // namespace plait
