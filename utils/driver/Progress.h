#pragma once

#include "ir/support/Error.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace plait {

/// Times the steps of a compile. Once it has taken two seconds, a line on the
/// standard error shows the present step, if that is a terminal.
class Progress {
public:
  /// The line starts with `activity`.
  explicit Progress(StringRef activity = "compiling");
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  /// Erases the line.
  ~Progress();

  /// Runs `work` as the step `name`.
  void step(StringRef name, function_ref<void()> work);
  /// Says how far the present step is. Any thread may call this.
  void advance(size_t done, size_t total);

  /// A table of the time of each step so far, in order.
  std::string report() const;

private:
  using Clock = std::chrono::steady_clock;

  void setStatus(std::string text);
  void showUntilDone(StringRef activity);

  std::vector<std::pair<std::string, double>> times;
  std::string stepName;

  std::mutex mutex;
  std::condition_variable wake;
  std::string status;
  bool done = false;
  std::thread display;
};

} // namespace plait
