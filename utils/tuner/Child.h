#pragma once

#include "ir/support/Error.h"

#include <chrono>
#include <cstring>
#include <functional>

namespace plait::tuner {

class Stopwatch {
public:
  double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

/// Why a child process gave no result.
struct Failure {
  std::string reason;
  bool isTimeout = false;
};

/// Runs `work` in a copy of this process, and returns its bytes. Throws a
/// `Failure` if it throws, dies or takes more than `seconds`. `tick` is called
/// a few times a second, and may throw too. The child never outlives the call.
std::string runInChild(function_ref<std::string()> work, double seconds,
                       function_ref<void()> tick);

/// Visits the bytes of a number, a string, a vector, or a record that lists its
/// members in `fields()`.
template <typename T>
void transfer(T &item, function_ref<void(void *, size_t)> bytes) {
  if constexpr (std::is_arithmetic_v<T>) {
    bytes(&item, sizeof(item));
  } else if constexpr (requires { item.fields(); }) {
    std::apply([&](auto &...fields) { (transfer(fields, bytes), ...); },
               item.fields());
  } else {
    size_t size = item.size();
    transfer(size, bytes);
    item.resize(size);
    for (auto &element : item)
      transfer(element, bytes);
  }
}

/// `runInChild` for a result that `transfer` can visit.
template <typename T>
T computeInChild(function_ref<T()> work, double seconds,
                 function_ref<void()> tick) {
  auto encode = [&] {
    T result = work();
    std::string message;
    transfer(result, [&](void *data, size_t size) {
      message.append(static_cast<char *>(data), size);
    });
    return message;
  };
  std::string message = runInChild(encode, seconds, tick);
  T result{};
  transfer(result, [next = message.data()](void *data, size_t size) mutable {
    std::memcpy(data, std::exchange(next, next + size), size);
  });
  return result;
}

} // namespace plait::tuner
