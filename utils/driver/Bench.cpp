#include "utils/driver/Bench.h"

#include "utils/driver/Outputs.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <chrono>

namespace plait {
namespace {

/// Calls `run` for about `seconds`, and gives the time of each call.
std::vector<double> repeat(function_ref<void()> run, double seconds) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t fewestRuns = 3;
  constexpr size_t mostRuns = 1'000'000;
  std::vector<double> times;
  while (times.size() < fewestRuns ||
         (seconds > 0 && times.size() < mostRuns)) {
    Clock::time_point start = Clock::now();
    run();
    times.push_back(
        std::chrono::duration<double>(Clock::now() - start).count());
    seconds -= times.back();
  }
  return times;
}

double quantile(const Measurement &measurement, size_t percent) {
  return measurement.latencies[measurement.latencies.size() * percent / 100];
}

/// Billions of `amount` a second.
double rate(double amount, double seconds) {
  return seconds > 0 ? amount / seconds / 1e9 : 0;
}

void printRow(const CallProfile &call, double totalSeconds, size_t nameWidth,
              llvm::raw_ostream &os) {
  std::string row = format(
      "{0,10:f2} {1,7:p1} {2,8:f1} {3,7:f1}  {4}  {5}", call.seconds * 1e6,
      totalSeconds > 0 ? call.seconds / totalSeconds : 0.0,
      rate(call.flops, call.seconds), rate(call.bytes, call.seconds),
      llvm::left_justify(printable(call.kernel), nameWidth),
      llvm::join(llvm::map_range(call.nodes, printable), ", "));
  os << StringRef(row).rtrim(' ') << "\n";
}

void printCall(const CallProfile &call, llvm::json::OStream &json) {
  json.attribute("kernel", validUtf8(call.kernel));
  json.attribute("nodes",
                 llvm::json::Array(llvm::map_range(call.nodes, validUtf8)));
  json.attribute("seconds", call.seconds);
  json.attribute("flops", call.flops);
  json.attribute("bytes", call.bytes);
  json.attribute("gflop_per_s", rate(call.flops, call.seconds));
  json.attribute("gb_per_s", rate(call.bytes, call.seconds));
}

} // namespace

std::string duration(double seconds) {
  return seconds < 1e-3 ? format("{0:f2} us", seconds * 1e6)
                        : format("{0:f3} ms", seconds * 1e3);
}

Measurement measure(const std::shared_ptr<const Executable> &executable,
                    ArrayRef<Tensor> inputs, int threads, double seconds,
                    bool profile) {
  std::vector<plait_input> arguments = argumentsFor(inputs);
  std::vector<plait_output> results(executable->outputs().size());
  Context context(executable, threads);
  auto run = [&] { context.run(arguments.data(), results.data()); };

  repeat(run, seconds / 5);
  Measurement measurement{repeat(run, seconds)};
  llvm::sort(measurement.latencies);
  if (!profile)
    return measurement;

  context.startProfile();
  auto runs = static_cast<double>(repeat(run, seconds).size());
  measurement.calls = context.profile();
  for (CallProfile &call : measurement.calls)
    for (double *sum : {&call.seconds, &call.flops, &call.bytes})
      *sum /= runs;
  return measurement;
}

void printTable(const Measurement &measurement, llvm::raw_ostream &os) {
  if (!measurement.calls.empty()) {
    CallProfile total{.kernel = "total"};
    size_t width = StringRef("kernel").size();
    for (const CallProfile &call : measurement.calls) {
      total.seconds += call.seconds;
      total.flops += call.flops;
      total.bytes += call.bytes;
      width = std::max(width, call.kernel.size());
    }
    os << "        us   share  GFLOP/s    GB/s  "
       << llvm::left_justify("kernel", width) << "  nodes\n";
    for (const CallProfile &call : measurement.calls)
      printRow(call, total.seconds, width, os);
    printRow(total, total.seconds, width, os);
    os << "\n";
  }
  os << format(
      "median {0}, min {1}, p90 {2} over {3} runs\n",
      duration(quantile(measurement, 50)), duration(quantile(measurement, 0)),
      duration(quantile(measurement, 90)), measurement.latencies.size());
}

void printJson(const Measurement &measurement, llvm::raw_ostream &os) {
  llvm::json::OStream json(os, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("runs", measurement.latencies.size());
    json.attribute("median_seconds", quantile(measurement, 50));
    json.attribute("min_seconds", quantile(measurement, 0));
    json.attribute("p90_seconds", quantile(measurement, 90));
    json.attributeArray("calls", [&] {
      for (const CallProfile &call : measurement.calls)
        json.object([&] { printCall(call, json); });
    });
  });
  os << "\n";
}

} // namespace plait
