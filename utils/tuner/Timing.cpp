#include "utils/tuner/Timing.h"

#include "utils/driver/Bench.h"
#include "utils/driver/Compare.h"
#include "utils/tuner/Child.h"

#include <cmath>

namespace plait::tuner {
namespace {

/// Shares of the largest magnitude. The second is a few steps of an 8-bit
/// result, which one rounding in an early layer can cause.
constexpr double keptError = 5e-5, wrongError = 5e-2;
/// The other model's threads spin for a while before they sleep.
constexpr double warmSeconds = 1.5e-3;
/// A sample of a small model is many runs.
constexpr double sampleSeconds = 5e-4;
constexpr int samplesInTurn = 2;
/// A run that takes this long is sampled once in a turn.
constexpr double slowSeconds = 0.02;
/// Interference only ever adds time, but the least sample may be luck.
constexpr double undisturbed = 0.25;

class Runner {
public:
  Runner(const std::shared_ptr<const Executable> &executable,
         ArrayRef<Tensor> inputs, int threads, bool profile)
      : context(executable, threads), arguments(argumentsFor(inputs)),
        results(executable->outputs().size()), profile(profile) {}

  /// Refills the caches, takes samples, and returns the best time of a run.
  double takeTurn() {
    repeat(warmSeconds);
    double best = INFINITY;
    for (int sample = 0;
         sample < samplesInTurn && (sample == 0 || best < slowSeconds);
         ++sample) {
      if (profile)
        context.startProfile();
      auto [runs, seconds] = repeat(sampleSeconds);
      best = std::min(best, seconds / runs);
      if (profile)
        noteProfile(runs, seconds);
    }
    return best;
  }

  std::vector<CallTime> callTimes() const {
    std::vector<CallTime> times;
    for (auto [call, seconds] : llvm::zip(calls, samples))
      times.push_back(
          {call.kernel, call.nodes, quantile(seconds, undisturbed)});
    return times;
  }

  /// Few whole runs are undisturbed, but each part often is.
  double sumOfParts() const {
    double sum = 0;
    for (const std::vector<double> &seconds : samples)
      sum += quantile(seconds, undisturbed);
    return sum;
  }

private:
  void noteProfile(int runs, double seconds) {
    calls = context.profile();
    samples.resize(calls.size() + 1);
    for (auto [call, times] : llvm::zip(calls, samples)) {
      times.push_back(call.seconds / runs);
      seconds -= call.seconds;
    }
    samples.back().push_back(seconds / runs);
  }

  /// Returns the number of runs, and their time.
  std::pair<int, double> repeat(double seconds) {
    Stopwatch clock;
    for (int runs = 1;; ++runs) {
      context.run(arguments.data(), results.data());
      if (double elapsed = clock.seconds(); elapsed >= seconds)
        return {runs, elapsed};
    }
  }

  Context context;
  std::vector<plait_input> arguments;
  std::vector<plait_output> results;
  bool profile;
  std::vector<CallProfile> calls;
  /// For each call, and last for what is between the calls.
  std::vector<std::vector<double>> samples;
};

} // namespace

double quantile(std::vector<double> values, double share) {
  llvm::sort(values);
  double position = share * (values.size() - 1), below = std::floor(position);
  return std::lerp(values[below], values[std::ceil(position)],
                   position - below);
}

Stand::Stand(const std::shared_ptr<const Executable> &start,
             std::vector<Tensor> given, int threads)
    : inputs(std::move(given)), expected(Context(start, threads).run(inputs)),
      threads(threads) {}

std::string
Stand::check(const std::shared_ptr<const Executable> &executable) const {
  std::string imprecision;
  for (auto [port, found, wanted] :
       llvm::zip_equal(executable->outputs(),
                       Context(executable, threads).run(inputs), expected)) {
    if (found == wanted)
      continue;
    Comparison close = compare(found, wanted, keptError);
    if (close.agrees)
      continue;
    std::string detail = format("in {0}, {1}", quoted(port.name), close.detail);
    if (!compare(found, wanted, wrongError).agrees)
      fail({}, "it is wrong: {0}", detail);
    imprecision = "it is too imprecise: " + detail;
  }
  return imprecision;
}

Timing Stand::race(const std::shared_ptr<const Executable> &reference,
                   const std::shared_ptr<const Executable> &candidate,
                   double seconds, bool profile) const {
  Runner first(reference, inputs, threads, profile),
      second(candidate, inputs, threads, profile);
  std::vector<double> times, ratios;
  for (Stopwatch clock; times.empty() || clock.seconds() < seconds;) {
    times.push_back(first.takeTurn());
    ratios.push_back(second.takeTurn() / times.back());
  }
  return {first.callTimes(), second.callTimes(), quantile(times, 0.5),
          profile ? second.sumOfParts() / first.sumOfParts()
                  : quantile(ratios, 0.5)};
}

} // namespace plait::tuner
