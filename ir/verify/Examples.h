#pragma once

#include "ir/verify/Survey.h"

/// Counterexamples for messages. Each function tries small values of the
/// symbols and a bounded number of iterations, and describes what it finds. It
/// returns an empty string if that is nothing.
namespace plait::verifier {

/// A map from the points of `inner` to `coordinates`, for each point of
/// `outer`.
struct Mapping {
  Domain outer, inner;
  std::vector<Index> coordinates;
};

/// A point where `index` is not from 0 to below `extent`.
std::string findEscape(const Survey &survey, const Domain &domain,
                       const Index &index, const Index &extent);

/// Two points with the same image, which is shown as `name[values]`.
std::string findRepeat(const Survey &survey, const Mapping &mapping,
                       StringRef name);

/// A point of the box of `axes` that is no image.
std::string findSkip(const Survey &survey, const Mapping &mapping,
                     ArrayRef<Range> axes);

/// An element that `read` meets before any write to `storage` does.
std::string findUnwritten(const Survey &survey, const Storage &storage,
                          const Use &read);

/// An element that two iterations of the loop at `depth` touch.
std::string findConflict(const Survey &survey, const Use &first,
                         const Use &second, size_t depth);

} // namespace plait::verifier
