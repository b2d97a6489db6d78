#include "ir/ops/Bilinear.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait {
namespace {

struct Summand {
  double coefficient;
  Expr value;
};

} // namespace

/// The sum, divided by the coefficient that the result carries. Rows that are
/// multiples of each other then share one expression.
static Summand addUp(std::vector<Summand> summands) {
  auto first =
      llvm::find_if(summands, [](auto &s) { return s.coefficient == 1; });
  Summand sum = first == summands.end() ? summands.back() : *first;
  summands.erase(first == summands.end() ? summands.end() - 1 : first);
  for (const auto &[coefficient, value] : summands) {
    auto ratio = static_cast<float>(coefficient / sum.coefficient);
    sum.value = ratio == 1 ? sum.value + value
                : ratio == -1
                    ? sum.value - value
                    : sum.value + value * Expr::constant(DType::F32, ratio);
  }
  return sum;
}

static Expr scaled(const Summand &sum) {
  return sum.coefficient == 1
             ? sum.value
             : sum.value * Expr::constant(DType::F32, sum.coefficient);
}

/// Opposite points differ only in the sign of every other term, so those two
/// halves are summed apart.
static Expr inputRow(const Row &row, Elements element) {
  std::vector<Summand> halves[2], parts;
  size_t count = 0;
  for (int64_t position = std::ssize(row); position-- > 0;)
    if (row[position] != 0)
      halves[count++ % 2].push_back({row[position], element(position)});
  for (std::vector<Summand> &half : halves) {
    if (half.empty())
      continue;
    auto unit = llvm::find_if(
        half, [](auto &s) { return std::abs(s.coefficient) == 1; });
    double leading = (unit == half.end() ? half.front() : *unit).coefficient;
    for (Summand &summand : half)
      summand.coefficient /= leading;
    parts.push_back({leading, addUp(half).value});
  }
  return scaled(addUp(parts));
}

/// All rows share the sums and the differences of opposite points.
static Expr outputRow(const Row &row, Elements element, const Matrix &matrix) {
  auto areOpposite = [&](size_t first) {
    return first + 1 < row.size() && llvm::all_of(matrix, [&](const Row &each) {
             return std::abs(each[first]) == std::abs(each[first + 1]);
           });
  };
  std::vector<Summand> summands;
  for (size_t position = 0; position < row.size(); ++position) {
    if (row[position] == 0)
      continue;
    Summand &summand =
        summands.emplace_back(Summand{row[position], element(position)});
    if (!areOpposite(position))
      continue;
    Expr other = element(++position);
    summand.value = row[position] == summand.coefficient
                        ? summand.value + other
                        : summand.value - other;
  }
  return scaled(addUp(summands));
}

static Expr chooseRow(const Matrix &matrix, const Index &which,
                      function_ref<Expr(const Row &)> formula) {
  Expr value = formula(matrix.back());
  for (int64_t row = std::ssize(matrix) - 1; row-- > 0;)
    value = select(isEqual(which, row), formula(matrix[row]), value);
  return value;
}

Expr combineInputs(const Matrix &matrix, const Index &which, Elements element) {
  return chooseRow(matrix, which,
                   [&](const Row &row) { return inputRow(row, element); });
}

Expr combineProducts(const Matrix &matrix, const Index &which,
                     Elements element) {
  return chooseRow(matrix, which, [&](const Row &row) {
    return outputRow(row, element, matrix);
  });
}

} // namespace plait
