#pragma once

#include "ir/verify/Survey.h"

/// Proofs about which elements the uses of a buffer touch.
namespace plait::verifier {

/// Proves that reads of one buffer meet only elements that blocks have written.
class WrittenElements {
public:
  WrittenElements(const Survey &survey, const Storage &storage)
      : survey(survey), storage(storage) {}

  /// Whether every element that `read` may meet is written before, in the
  /// same iteration of the outermost `depth` loops.
  bool include(const Use &read, size_t depth);

private:
  /// Elements that a block writes in one iteration of some outer loops.
  struct Footprint {
    /// It writes those whose coordinates meet these guards...
    std::vector<Index> guards;
    /// ...at these values of its inner loops.
    Substitution loops;
  };

  const std::optional<Footprint> &footprintOf(const Use &write, size_t depth);
  std::optional<Footprint> traceLoops(const Use &write, size_t depth) const;
  std::optional<Footprint> traceAxes(const Use &write, size_t depth) const;
  static std::optional<Footprint>
  trace(std::vector<Index> indices, const Domain &domain, const Facts &outer);

  const Survey &survey;
  const Storage &storage;
  std::map<std::pair<const Use *, size_t>, std::optional<Footprint>> known;
};

/// A block's target as a function of its spatial axes, under names that hide
/// no loop. It is absent if the target uses loops from `depth` inward itself.
struct AxisView {
  std::vector<Range> axes;
  std::vector<Index> bindings, indices;
};
std::optional<AxisView> viewByAxes(const Use &write, size_t depth);

/// Proves that the two uses touch different elements in any one iteration of
/// the `depth` outermost loops, which enclose both.
bool areDisjoint(const Use &first, const Use &second, size_t depth);

/// Proves the same of any two different iterations of the loop at `depth`.
bool areDisjointAcross(const Survey &survey, const Use &first,
                       const Use &second, size_t depth);

} // namespace plait::verifier
