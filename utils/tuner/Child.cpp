#include "utils/tuner/Child.h"

#include "llvm/ADT/ScopeExit.h"

#include <csignal>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace plait::tuner {
namespace {

/// Another thread's child may hold the pipe open, so a message says how long it
/// is.
struct Header {
  uint64_t size, isError;
};

[[noreturn]] void serve(function_ref<std::string()> work, int pipe,
                        pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent)
    _exit(1);
  rlimit noCore{};
  setrlimit(RLIMIT_CORE, &noCore);
  // The handlers of the program that hosts the tuner are not for a candidate.
  for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
    std::signal(signal, SIG_DFL);

  Header header{};
  std::string message;
  try {
    message = work();
  } catch (const std::exception &error) {
    const auto *ours = dynamic_cast<const Error *>(&error);
    message = ours ? ours->message : error.what();
    header.isError = true;
  }
  header.size = message.size();
  message.insert(0, reinterpret_cast<const char *>(&header), sizeof(header));
  for (StringRef rest = message; !rest.empty();) {
    ssize_t written = write(pipe, rest.data(), rest.size());
    if (written < 0 && errno != EINTR)
      _exit(1);
    rest = rest.drop_front(std::max<ssize_t>(written, 0));
  }
  _exit(0);
}

/// Kills the child if it still runs, and returns its status.
int reap(pid_t &child) {
  int status = 0;
  if (child > 0) {
    kill(child, SIGKILL);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
  }
  child = 0;
  return status;
}

} // namespace

std::string runInChild(function_ref<std::string()> work, double seconds,
                       function_ref<void()> tick) {
  constexpr int tickMilliseconds = 100;
  Stopwatch clock;
  if (seconds <= 0)
    throw Failure{"there is no time for it", true};
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    fail({}, "cannot open a pipe: {0}", std::strerror(errno));
  pid_t parent = getpid(), child = fork();
  if (child == 0)
    serve(work, ends[1], parent);
  int forkError = errno;
  close(ends[1]);
  llvm::scope_exit cleanUp([&] {
    close(ends[0]);
    reap(child);
  });
  if (child < 0)
    fail({}, "cannot start a process: {0}", std::strerror(forkError));

  Header header{};
  std::string received;
  while (received.size() < sizeof(header) + header.size) {
    pollfd readable{ends[0], POLLIN};
    if (poll(&readable, 1, tickMilliseconds) <= 0) {
      tick();
      if (clock.seconds() > seconds)
        throw Failure{format("it takes more than {0:f0} s", seconds), true};
      continue;
    }
    char buffer[1 << 16];
    ssize_t count = read(ends[0], buffer, sizeof(buffer));
    if (count == 0) {
      int status = reap(child);
      tick();
      throw Failure{WIFSIGNALED(status)
                        ? format("it crashes: {0}", strsignal(WTERMSIG(status)))
                        : "it exits without a result"};
    }
    received.append(buffer, std::max<ssize_t>(count, 0));
    if (received.size() >= sizeof(header))
      std::memcpy(&header, received.data(), sizeof(header));
  }
  received.erase(0, sizeof(header));
  if (header.isError)
    throw Failure{received};
  return received;
}

} // namespace plait::tuner
