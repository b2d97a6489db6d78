#include "ir/arith/Inequalities.h"

#include "ir/arith/Checked.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace plait {
namespace {

/// Elimination can square the number of rows, so it gives up past this many.
constexpr size_t maxRows = 256;
/// Products of two entries this small cannot overflow.
constexpr int64_t maxCoefficient = int64_t(1) << 30;

struct Row {
  std::vector<int64_t> coefficients;
  /// Of the coefficients.
  uint64_t hash = 0;
  int64_t constant = 0;
};

class System {
public:
  /// Drops a row whose coefficients are too large, which only weakens the
  /// system.
  void add(Row row) {
    int64_t common = 0;
    for (int64_t coefficient : row.coefficients) {
      if (coefficient > maxCoefficient || coefficient < -maxCoefficient)
        return;
      common = common == 1 ? 1 : std::gcd(common, coefficient);
    }
    if (common == 0) {
      isContradictory |= row.constant < 0;
      return;
    }
    // The unknowns are integers, so the constant rounds down.
    row.hash = 0;
    for (int64_t &coefficient : row.coefficients) {
      coefficient = common == 1 ? coefficient : coefficient / common;
      row.hash = row.hash * 1000003 + coefficient;
    }
    row.constant = checked::floorDiv(row.constant, common);
    for (Row &known : rows) {
      if (known.hash == row.hash && known.coefficients == row.coefficients) {
        known.constant = std::min(known.constant, row.constant);
        return;
      }
    }
    rows.push_back(std::move(row));
  }

  bool refute() {
    while (!isContradictory && !rows.empty() && rows.size() <= maxRows)
      eliminate(cheapestUnknown());
    return isContradictory;
  }

private:
  /// An unknown with only unit coefficients on one side loses nothing of its
  /// being an integer, so those go first.
  size_t cheapestUnknown() const {
    size_t best = 0;
    std::pair<bool, int64_t> least = {true, INT64_MAX};
    for (size_t unknown = 0; unknown < rows[0].coefficients.size(); ++unknown) {
      int64_t count[2] = {};
      bool isScaled[2] = {};
      for (const Row &row : rows) {
        if (int64_t coefficient = row.coefficients[unknown]) {
          ++count[coefficient > 0];
          isScaled[coefficient > 0] |= std::abs(coefficient) > 1;
        }
      }
      std::pair cost = {isScaled[0] && isScaled[1],
                        count[0] * count[1] - count[0] - count[1]};
      if (count[0] + count[1] > 0 && cost < least) {
        least = cost;
        best = unknown;
      }
    }
    return best;
  }

  void eliminate(size_t unknown) {
    std::vector<Row> lower, upper;
    for (Row &row : std::exchange(rows, {})) {
      int64_t coefficient = row.coefficients[unknown];
      (coefficient == 0  ? rows
       : coefficient > 0 ? lower
                         : upper)
          .push_back(std::move(row));
    }
    for (const Row &low : lower)
      for (const Row &high : upper)
        if (rows.size() <= maxRows)
          addCombination(low, -high.coefficients[unknown], high,
                         low.coefficients[unknown]);
  }

  void addCombination(Row first, int64_t firstScale, const Row &second,
                      int64_t secondScale) {
    for (auto [mine, theirs] :
         llvm::zip_equal(first.coefficients, second.coefficients))
      mine = mine * firstScale + theirs * secondScale;
    int64_t other = 0;
    if (!__builtin_mul_overflow(first.constant, firstScale, &first.constant) &&
        !__builtin_mul_overflow(second.constant, secondScale, &other) &&
        !__builtin_add_overflow(first.constant, other, &first.constant))
      add(std::move(first));
  }

  std::vector<Row> rows;
  bool isContradictory = false;
};

} // namespace

bool areContradictory(ArrayRef<Index> guards) {
  llvm::SmallVector<ArrayRef<Atom>, 16> unknowns;
  for (const Index &guard : guards)
    for (const Term &term : guard.terms())
      if (!llvm::is_contained(unknowns, ArrayRef(term.factors)))
        unknowns.push_back(term.factors);
  System system;
  for (const Index &guard : guards) {
    Row row{.constant = guard.constantTerm()};
    row.coefficients.resize(unknowns.size());
    for (const Term &term : guard.terms())
      row.coefficients[llvm::find(unknowns, ArrayRef(term.factors)) -
                       unknowns.begin()] = term.coefficient;
    system.add(std::move(row));
  }
  return system.refute();
}

} // namespace plait
