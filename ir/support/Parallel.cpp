#include "ir/support/Parallel.h"

#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/Threading.h"

#include <atomic>
#include <thread>

namespace plait {

// The threads live for one call only, so a forked child inherits no pool whose
// workers are gone.
void parallelFor(size_t count, function_ref<void(size_t)> task) {
  static thread_local bool isInsideTask = false;
  // LLVM counts the cores that the affinity mask allows.
  size_t cores =
      isInsideTask ? 1 : llvm::hardware_concurrency().compute_thread_count();
  size_t threads = std::min(cores, count);

  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  auto work = [&] {
    llvm::SaveAndRestore nesting(isInsideTask, isInsideTask || threads > 1);
    for (size_t index = next++; index < count; index = next++) {
      try {
        task(index);
      } catch (...) {
        failures[index] = std::current_exception();
      }
    }
  };

  std::vector<std::thread> workers;
  workers.reserve(threads);
  while (workers.size() + 1 < threads) {
    try {
      workers.emplace_back(work);
    } catch (const std::system_error &) {
      // The system allows no more threads, so those there are share the tasks.
      break;
    }
  }
  work();
  for (std::thread &worker : workers)
    worker.join();
  for (const std::exception_ptr &failure : failures)
    if (failure)
      std::rethrow_exception(failure);
}

} // namespace plait
