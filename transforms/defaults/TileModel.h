#pragma once

#include "transforms/defaults/Nest.h"

namespace plait::defaults {

/// The results that stay in registers through a reduction.
struct RegisterTile {
  int64_t rows = 1;
  /// In elements.
  int64_t width = 1;
  /// The estimate for all points of the nest.
  double cycles = 0;
};

/// Estimates the cycles of a nest, for a core that starts two arithmetic
/// instructions and two loads in each.
class TileModel {
public:
  /// A scratch buffer that is not in `settled` may still change its layout.
  TileModel(const Nest &nest, const Target &target,
            const VarSet *settled = nullptr);

  /// Every tile that fits the registers, the fastest first. With `mustDivide`
  /// the width divides the vector's extent.
  std::vector<RegisterTile> tiles(const Extents &extents,
                                  bool mustDivide) const;

  /// The reduce dimension that slides along the rows. It is unrolled, so that
  /// neighbouring rows share their loads.
  std::optional<size_t> window;
  /// Whether the window's loop goes inside that of the rows, which keeps fewer
  /// values live.
  bool isWindowInside(int64_t rows) const { return 2 * taps < rows + 2; }
  /// The scratch that is read as if it were laid out for the vector.
  std::vector<const Operand *> relaid;

private:
  bool fits(int64_t rows, int64_t vectors) const;
  double tileCycles(double rows, double vectors, double steps) const;
  double cycles(const Extents &extents, int64_t rows, int64_t vectors) const;

  const Nest &nest;
  int64_t registers, taps = 1;
  bool isContraction;
  /// Load slots in one step, by what the operand varies with.
  double perElement = 0, perVector = 0, perRow = 0;
  /// The weights of which each result reads a vector of its own in each step.
  int streamed = 0;
  /// Load slots that finishing one vector is worth.
  double finishSlots = 0;
};

/// Sets the dimensions of the register tile.
void chooseTileDims(const Editor &editor, Nest &nest, const Scenario &scenario,
                    const VarSet &settled);

} // namespace plait::defaults
