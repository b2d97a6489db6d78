#pragma once

#include "codegen/Executable.h"

namespace plait {

struct Measurement {
  /// The seconds of each timed run, sorted. There is at least one.
  std::vector<double> latencies;
  /// What each kernel call costs in one run, in the order of execution.
  std::vector<CallProfile> calls;
};

/// In microseconds or milliseconds, with the unit.
std::string duration(double seconds);

/// Warms up, then times runs for about `seconds`. A profile takes as long
/// again, so that its timers do not add to the latency.
Measurement measure(const std::shared_ptr<const Executable> &executable,
                    ArrayRef<Tensor> inputs, int threads, double seconds,
                    bool profile);

void printTable(const Measurement &measurement, llvm::raw_ostream &os);
void printJson(const Measurement &measurement, llvm::raw_ostream &os);

} // namespace plait
