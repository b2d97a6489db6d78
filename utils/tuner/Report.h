#pragma once

#include "ir/text/ScheduleFile.h"
#include "utils/tuner/Candidate.h"
#include "utils/tuner/Tuner.h"

namespace plait::tuner {

/// A line on the standard error, if that is a terminal.
class ProgressBar {
public:
  ProgressBar();
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  /// Erases the line.
  ~ProgressBar();

  void show(double seconds, double budget, size_t trials, double speedUp) const;

private:
  bool isShown;
};

/// The kernels of `timing.candidate`, which `file` gave.
std::vector<TunedKernel> tunedKernels(const Timing &timing,
                                      const ScheduleFile &file);

} // namespace plait::tuner
