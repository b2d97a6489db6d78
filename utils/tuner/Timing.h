#pragma once

#include "codegen/Executable.h"
#include "utils/tuner/Candidate.h"

namespace plait::tuner {

/// Runs forms of one model on the same inputs.
class Stand {
public:
  /// Takes what `start` computes for the right result.
  Stand(const std::shared_ptr<const Executable> &start,
        std::vector<Tensor> inputs, int threads);

  /// Throws if a result is wrong. Returns how it differs if that may be
  /// rounding, but is too much to keep.
  std::string check(const std::shared_ptr<const Executable> &executable) const;

  /// Lets the two take turns for about `seconds`, so that a machine whose speed
  /// drifts treats them alike. The kernels are timed only with `profile`.
  Timing race(const std::shared_ptr<const Executable> &reference,
              const std::shared_ptr<const Executable> &candidate,
              double seconds, bool profile = true) const;

private:
  std::vector<Tensor> inputs, expected;
  int threads;
};

/// The element that `share` of the others lie below.
double quantile(std::vector<double> values, double share);

} // namespace plait::tuner
