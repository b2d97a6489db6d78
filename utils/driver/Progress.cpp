#include "utils/driver/Progress.h"

#include "llvm/Support/Process.h"

namespace plait {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

Progress::Progress(StringRef activity) {
  if (llvm::sys::Process::StandardErrIsDisplayed())
    display =
        std::thread([this, title = activity.str()] { showUntilDone(title); });
}

Progress::~Progress() {
  if (!display.joinable())
    return;
  {
    std::scoped_lock lock(mutex);
    done = true;
  }
  wake.notify_one();
  display.join();
}

void Progress::step(StringRef name, function_ref<void()> work) {
  stepName = name;
  setStatus(stepName);
  Clock::time_point start = Clock::now();
  work();
  times.emplace_back(name, Seconds(Clock::now() - start).count());
}

void Progress::advance(size_t done, size_t total) {
  constexpr size_t width = 20;
  std::string bar(total ? width * done / total : 0, '#');
  bar.resize(width, '.');
  setStatus(format("{0} [{1}] {2}/{3}", stepName, bar, done, total));
}

std::string Progress::report() const {
  double total = 0;
  for (const auto &[name, seconds] : times)
    total += seconds;
  std::string table = "  seconds   share  step\n";
  for (const auto &[name, seconds] : times)
    table += format("{0,9:f3} {1,7:p1}  {2}\n", seconds, seconds / total, name);
  return table + format("{0,9:f3} {1,7:p1}  total\n", total, 1.0);
}

void Progress::setStatus(std::string text) {
  std::scoped_lock lock(mutex);
  status = std::move(text);
}

void Progress::showUntilDone(StringRef activity) {
  constexpr StringRef eraseLine = "\r\033[K";
  Clock::time_point start = Clock::now();
  auto isDone = [this] { return done; };
  std::unique_lock lock(mutex);
  if (wake.wait_for(lock, 2s, isDone))
    return;
  do
    llvm::errs() << format("{0}{1}: {2} ({3:f1} s)", eraseLine, activity,
                           status, Seconds(Clock::now() - start).count());
  while (!wake.wait_for(lock, 100ms, isDone));
  llvm::errs() << eraseLine;
}

} // namespace plait
