#pragma once

#include "ir/arith/Facts.h"

namespace plait {

/// A variable that runs from 0 to below `extent`.
struct Range {
  std::string var;
  Index extent;
};

/// The image of a one-to-one map whose points form a box.
struct Cover {
  /// Coordinate `d` takes each value from `begin[d]` to below `end[d]`.
  std::vector<Index> begin, end;
  /// Each variable of the domain, from the variables `coordinateName(d)`.
  Substitution inverse;

  static std::string coordinateName(size_t dim);
  /// The variables of the domain at the point that maps to `coordinates`.
  Substitution preimage(ArrayRef<Index> coordinates) const;
};

/// Proves, by mixed-radix decomposition, that `coordinates` visits each point
/// of some box exactly once as `domain` runs through the points where all
/// `guards` hold. Other variables are parameters, which `outer` describes; a
/// guard of parameters alone is the caller's to handle and is ignored.
std::optional<Cover> findCover(ArrayRef<Index> coordinates,
                               ArrayRef<Range> domain, ArrayRef<Index> guards,
                               const Facts &outer);

/// Proves that no two points of `domain` where `guards` hold share their
/// `coordinates`. Unlike a cover, the image may have gaps.
bool isOneToOne(ArrayRef<Index> coordinates, ArrayRef<Range> domain,
                ArrayRef<Index> guards, const Facts &outer);

} // namespace plait
