#include "transforms/defaults/TileModel.h"

#include "transforms/defaults/Dots.h"
#include "transforms/defaults/Transposes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace plait::defaults {

using Role = Operand::Role;
using Source = Operand::Source;

constexpr double latency = 4;
/// The registers that the formulas of a selector are taken to share.
constexpr int64_t temporaries = 8;
constexpr int64_t maxRows = 14, maxVectors = 8, maxTaps = 20;
/// Each row of a tile of dot products costs a broadcast, so wide tiles go
/// first.
constexpr int64_t maxDotRows = 8;
/// A step that expands weights is long, so a larger tile only adds code.
constexpr int64_t maxExpandedRows = 8, maxExpandedVectors = 4;
/// Combining the lanes of a vector into one value.
constexpr double horizontalCycles = 12;
/// Loading one vector of a square, and turning it.
constexpr double squareSlots = 8;
/// A tail needs code of its own, so a tile without one wins a tie.
constexpr double tailPenalty = 1.004;

static double slotsOf(const Operand &operand, std::optional<int64_t> stride,
                      int64_t lanes) {
  bool isStore = operand.role == Role::Result;
  if (stride == 0 || stride == 1)
    return isStore ? 2 : 1;
  if (!isStore && stride && std::abs(*stride) <= 4)
    return 2 * std::abs(*stride);
  // Stores that are far apart compete for a few sets of the cache.
  return (isStore && stride > 64 * lanes ? 5 : 3) * lanes;
}

TileModel::TileModel(const Nest &nest, const Target &target,
                     const VarSet *settled)
    : nest(nest), registers(target.vectorRegisters),
      isContraction(nest.isContraction()) {
  const Dim *vector = nest.vectorDim ? &nest.dims[*nest.vectorDim] : nullptr;
  const Dim *row = nest.rowDim ? &nest.dims[*nest.rowDim] : nullptr;
  for (const Operand &operand : nest.operands) {
    bool variesByLane = vector && operand.uses(*vector);
    bool variesByRow = row && operand.uses(*row);
    double slots = 1;
    if (variesByLane) {
      std::optional<int64_t> stride = operand.stride(*vector, nest.lanes);
      bool isPacked =
          operand.role == Role::Term &&
          (operand.source == Source::Constant || termsPerStep(nest) > 1);
      bool isFree = operand.source == Source::Scratch && settled &&
                    !settled->contains(operand.access.buffer);
      if (stride != 1 && (isPacked || isFree) && operand.dimensionOf(*vector)) {
        stride = 1;
        if (isFree && operand.role != Role::Result)
          relaid.push_back(&operand);
      }
      slots =
          stride != 1 && squareDimOf(nest, operand)
              ? squareSlots
              : slotsOf(
                    operand, stride,
                    std::min(nest.lanes,
                             vector->extent.asConstant().value_or(INT64_MAX)));
    }
    if (operand.role != Role::Term) {
      // The copies of a selector share their loads.
      finishSlots +=
          operand.role == Role::Input ? slots / nest.selectorCopies() : slots;
      continue;
    }
    for (auto [position, dim] : llvm::enumerate(nest.dims)) {
      auto along = dim.isReduce ? operand.dimensionOf(dim) : std::nullopt;
      int64_t extent = dim.extent.asConstant().value_or(INT64_MAX);
      if (along && variesByRow && !isContraction && &dim != vector &&
          operand.access.indices[*along].uses(row->var) && extent > 1 &&
          extent <= maxTaps) {
        window = position;
        taps = extent;
        slots *= std::min(1.0, 2.0 / taps);
      }
    }
    streamed += operand.source == Source::Constant && variesByLane &&
                (variesByRow || !row) && vector->isReduce;
    (!variesByLane ? perRow : variesByRow ? perElement : perVector) += slots;
  }
}

bool TileModel::fits(int64_t rows, int64_t vectors) const {
  int64_t results = rows * vectors * nest.accumulators;
  if (int64_t copies = nest.selectorCopies(); copies > 1)
    return vectors == 1 && results * copies + temporaries <= registers;
  if (window)
    return vectors == 1 && results + std::min(rows + 2, 2 * taps) <= registers;
  if (termsPerStep(nest) > 1 && rows > maxDotRows)
    return false;
  if (isContraction && nest.stepCost <= 1)
    return results + (rows > 1 ? vectors : 1) + 1 <= registers;
  // Widened bytes take two registers for each vector, and two for the row.
  if (termsPerStep(nest) > 1)
    return results + 2 * vectors + 4 <= registers;
  // The rows share the expanded weights, or the vectors the row's factors.
  if (sharesExpansions(nest))
    return results + nest.expanded * (rows > 1 ? vectors : 1) + 3 <=
               registers &&
           vectors <= maxExpandedVectors && rows <= maxExpandedRows;
  // Dear steps need registers of their own, and have parallelism enough.
  return results + vectors + 3 <= registers &&
         rows * vectors * nest.stepCost <= (isContraction ? 64 : 16);
}

double TileModel::tileCycles(double rows, double vectors, double steps) const {
  double results = rows * vectors;
  // The copies of a selector share most of a step, and their rows all of that.
  if (int64_t copies = nest.selectorCopies(); copies > 1)
    return steps * (results + 1 + nest.stepCost / copies) / 2 + 2 * results;
  double loads = perElement * results + perVector * vectors + perRow * rows;
  // What varies by lane alone streams from the second-level cache.
  double streaming = isContraction ? 2 * vectors : 2 * streamed * results;
  double shared =
      sharesExpansions(nest) ? nest.expandCost * (results - vectors) : 0;
  double step = std::max({(nest.stepCost * results - shared) / 2, loads / 2,
                          streaming, steps > 2 * latency ? latency : 0});
  double finished = results;
  double overhead = 8;
  if (nest.vectorDim && nest.dims[*nest.vectorDim].isReduce) {
    finished = rows;
    overhead += rows * (horizontalCycles + vectors);
  }
  return steps * (step + (0.4 + 0.05 * loads) / taps) + overhead +
         finished * (nest.finishCost + finishSlots) / 2;
}

double TileModel::cycles(const Extents &extents, int64_t rows,
                         int64_t vectors) const {
  double outer = 1, steps = 1.0 / termsPerStep(nest);
  for (auto [position, dim] : llvm::enumerate(nest.dims))
    if (position != nest.vectorDim && position != nest.rowDim)
      (dim.isReduce ? steps : outer) *= extents[position];
  int64_t height = nest.rowDim ? extents[*nest.rowDim] : 1;
  int64_t length = nest.vectorDim
                       ? llvm::divideCeil(extents[*nest.vectorDim], nest.lanes)
                       : 1;
  if (nest.reduction.empty()) {
    if (std::optional<size_t> dim = squareDimOf(nest))
      outer *= 1.0 * llvm::alignTo(extents[*dim], nest.lanes) / extents[*dim];
    return outer * (length * (nest.finishCost + finishSlots + 1) / 2 +
                    1.0 / nest.selectorCopies());
  }
  if (nest.vectorDim && nest.dims[*nest.vectorDim].isReduce) {
    steps *= llvm::divideCeil(length, vectors);
    length = vectors;
  }

  // The heights of the tiles, and how many there are of each.
  llvm::SmallVector<std::pair<int64_t, double>, maxRows> heights = {
      {rows, height / rows}, {height % rows, 1}};
  bool hasTail = height % rows != 0;
  if (isContraction && nest.rowDim &&
      !nest.dims[*nest.rowDim].extent.isConstant() && height > rows) {
    // Every tail is as likely as any other.
    hasTail = true;
    heights = {{rows, (height - (rows - 1) / 2.0) / rows}};
    for (int64_t tail = 1; tail < rows; ++tail)
      heights.emplace_back(tail, 1.0 / rows);
  }
  double total = 0;
  for (auto [tall, down] : heights)
    for (auto [wide, across] : {std::pair(vectors, length / vectors),
                                std::pair(length % vectors, int64_t(1))})
      if (tall > 0 && wide > 0)
        total += down * across * tileCycles(tall, wide, steps);
  return outer * total * (hasTail ? tailPenalty : 1) *
         (length % vectors ? tailPenalty : 1);
}

std::vector<RegisterTile> TileModel::tiles(const Extents &extents,
                                           bool mustDivide) const {
  int64_t length = nest.vectorDim ? extents[*nest.vectorDim] : 1;
  int64_t height = nest.rowDim ? extents[*nest.rowDim] : 1;
  bool isAcross = nest.vectorDim && nest.dims[*nest.vectorDim].isReduce;
  bool isFixed =
      !nest.vectorDim || nest.dims[*nest.vectorDim].extent.isConstant();
  std::vector<RegisterTile> result;
  for (int64_t vectors = 1; vectors <= maxVectors; ++vectors) {
    int64_t width = vectors * nest.lanes;
    if (vectors > 1 && (nest.reduction.empty() || width - nest.lanes >= length))
      break;
    if (isFixed && !isAcross)
      width = std::min(width, length);
    if (mustDivide && vectors == 1)
      while (length % width != 0)
        --width;
    if ((mustDivide && length % width != 0) ||
        (isAcross && !llvm::isPowerOf2_64(vectors)))
      continue;
    // A width that was cut to divide fills only part of each vector.
    double waste =
        vectors == 1 && width < length ? 1.0 * nest.lanes / width : 1;
    for (int64_t rows = 1; rows <= std::min(height, isAcross ? 4 : maxRows);
         ++rows)
      if (rows * vectors == 1 || fits(rows, vectors))
        result.push_back({rows, width, waste * cycles(extents, rows, vectors)});
  }
  llvm::sort(result, [](const RegisterTile &lhs, const RegisterTile &rhs) {
    return std::tie(lhs.cycles, lhs.rows, lhs.width) <
           std::tie(rhs.cycles, rhs.rows, rhs.width);
  });
  return result;
}

/// Counts from the innermost, so that a number means the same at every rank.
static int64_t numberOf(std::optional<size_t> position, const Nest &nest) {
  if (!position)
    return 0;
  bool isReduce = nest.dims[*position].isReduce;
  return (isReduce ? 100 : 0) +
         llvm::count_if(
             llvm::drop_begin(nest.dims, *position),
             [&](const Dim &dim) { return dim.isReduce == isReduce; });
}

void chooseTileDims(const Editor &editor, Nest &nest, const Scenario &scenario,
                    const VarSet &settled) {
  using Choice = std::optional<size_t>;
  std::vector<Choice> vectors, rows = {std::nullopt};
  for (auto [position, dim] : llvm::enumerate(nest.dims)) {
    if (dim.isWhole || dim.extent == 1 ||
        (!nest.reduction.empty() && !nest.axisOf(position)))
      continue;
    // The formulas of a selector are shared along rows, not within one sum.
    if (!dim.isReduce || nest.selectorCopies() == 1)
      vectors.emplace_back(position);
    if (!dim.isReduce && !nest.reduction.empty())
      rows.emplace_back(position);
  }
  if (vectors.empty())
    return;

  Extents extents = extentsOf(nest, scenario);
  std::vector<std::tuple<double, Choice, Choice>> options;
  for (Choice vector : vectors) {
    for (Choice row : rows) {
      if (row == vector)
        continue;
      std::tie(nest.vectorDim, nest.rowDim) = std::pair(vector, row);
      TileModel model(nest, editor.target(), &settled);
      double cycles = model.tiles(extents, false).front().cycles;
      for (const Operand *operand : model.relaid)
        cycles += 2 * scenario.elements(operand->type.shape);
      // Inner dimensions are closer together in memory.
      size_t distance = 2 * nest.dims.size() - *vector - row.value_or(0);
      options.emplace_back(cycles * (1 + 0.02 * distance), vector, row);
    }
  }
  llvm::sort(options);
  std::tie(std::ignore, nest.vectorDim, nest.rowDim) =
      editor.choose(nest.name(), "dims", options, [&](const auto &option) {
        return Extents{numberOf(std::get<1>(option), nest),
                       numberOf(std::get<2>(option), nest)};
      });
}

} // namespace plait::defaults
