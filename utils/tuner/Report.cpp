#include "utils/tuner/Report.h"

#include "utils/driver/Bench.h"
#include "utils/driver/Outputs.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"

namespace plait {
namespace tuner {

constexpr StringRef eraseLine = "\r\033[K";

ProgressBar::ProgressBar()
    : isShown(llvm::sys::Process::StandardErrIsDisplayed()) {}

ProgressBar::~ProgressBar() {
  if (isShown)
    llvm::errs() << eraseLine;
}

void ProgressBar::show(double seconds, double budget, size_t trials,
                       double speedUp) const {
  constexpr size_t width = 24;
  if (!isShown)
    return;
  std::string bar(seconds < budget ? size_t(width * seconds / budget) : width,
                  '#');
  bar.resize(width, '.');
  llvm::errs() << format("{0}tuning [{1}] {2:f0}/{3:f0} s, {4} trials, {5:f2}x",
                         eraseLine, bar, seconds, budget, trials, speedUp);
}

/// The call that has taken over most of the work of `old`.
static const CallTime *heirOf(const CallTime &old, ArrayRef<CallTime> calls) {
  auto likeness = [&](const CallTime &call) {
    bool sharesNode = llvm::any_of(old.nodes, [&](const std::string &node) {
      return llvm::is_contained(call.nodes, node);
    });
    return std::tuple(sharesNode, call.kernel == old.kernel,
                      -std::abs(call.seconds - old.seconds));
  };
  return llvm::max_element(calls, [&](const auto &lhs, const auto &rhs) {
    return likeness(lhs) < likeness(rhs);
  });
}

std::vector<TunedKernel> tunedKernels(const Timing &timing,
                                      const ScheduleFile &file) {
  std::map<std::string, TunedKernel> byName;
  std::map<std::string, std::map<std::string, int64_t>> choices;
  for (const HashedScript &entry : file.hashed)
    choices[entry.script.target] = entry.answers;
  for (const CallTime &call : timing.candidate) {
    ++byName[call.kernel].calls;
    byName[call.kernel].after += call.seconds;
    for (const PlanEntry &entry : file.plan)
      if (llvm::is_contained(call.nodes, entry.site))
        choices[call.kernel].emplace(entry.name, entry.answer);
  }
  if (!timing.candidate.empty())
    for (const CallTime &old : timing.reference)
      byName[heirOf(old, timing.candidate)->kernel].before += old.seconds;

  std::vector<TunedKernel> kernels;
  for (auto &[name, kernel] : byName) {
    kernel.name = name;
    std::vector<std::string> words;
    for (const auto &[question, answer] : choices[name])
      words.push_back(format("{0}={1}", question, answer));
    kernel.choices = llvm::join(words, " ");
    kernels.push_back(kernel);
  }
  llvm::sort(kernels, [](const TunedKernel &lhs, const TunedKernel &rhs) {
    return lhs.after > rhs.after;
  });
  return kernels;
}

} // namespace tuner

void printTuning(const TuneResult &result, llvm::raw_ostream &os) {
  size_t width = StringRef("kernel").size();
  for (const TunedKernel &kernel : result.kernels)
    width = std::max(width, kernel.name.size());
  os << " before us   after us  calls  " << llvm::left_justify("kernel", width)
     << "  choices\n";
  for (const TunedKernel &kernel : result.kernels) {
    std::string row =
        format("{0,10:f2} {1,10:f2} {2,6}  {3}  {4}", kernel.before * 1e6,
               kernel.after * 1e6, kernel.calls,
               llvm::left_justify(printable(kernel.name), width),
               printable(kernel.choices));
    os << StringRef(row).rtrim(' ') << "\n";
  }
  os << format("\nbefore {0}, after {1}: {2:f3}x in {3} trials\n",
               duration(result.before), duration(result.after),
               result.before / result.after, result.trials);
}

} // namespace plait
