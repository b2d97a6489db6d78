// What the command lines of `plait` and `plait-opt` share. It is all inline so
// that each tool compiles CLI11 once.

#pragma once

#include "ir/support/Output.h"
#include "utils/driver/Compiler.h"
#include "utils/driver/Inputs.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Signals.h"

#include <CLI/CLI.hpp>
#include <csignal>

namespace plait {

enum ExitStatus : uint8_t { Success = 0, Refused = 1, WrongUsage = 2 };

/// Adds an option that takes one value each time that it is given.
inline CLI::Option *
addRepeated(CLI::App &app, const std::string &flag, const std::string &form,
            const std::string &help,
            const std::function<void(const std::vector<std::string> &)> &take) {
  return app.add_option_function(flag, take, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

/// Adds a repeated option `NAME=VALUE`, for which `take` returns whether the
/// value is well formed.
inline void addAssignments(
    CLI::App &app, const std::string &flag, const std::string &form,
    const std::string &help,
    const std::function<bool(const std::string &, StringRef)> &take) {
  addRepeated(app, flag, form, help, [=](const auto &arguments) {
    for (StringRef argument : arguments) {
      auto [name, value] = argument.rsplit('=');
      if (!argument.contains('=') || !take(name.str(), value))
        throw CLI::ValidationError(
            flag, format("expected {0}, found '{1}'", form, argument));
    }
  });
}

inline bool parseSize(StringRef text, int64_t &size) {
  return !text.getAsInteger(10, size) && size >= 0;
}

inline void addCompileOptions(CLI::App &app, CompileOptions &options) {
  addAssignments(app, "--shape", "NAME=1x3x224x224", "Fix an input's shape",
                 [&](const std::string &name, StringRef text) {
                   std::vector<int64_t> &shape = options.shapes[name] = {};
                   return text.empty() ||
                          llvm::all_of(llvm::split(text, 'x'), [&](auto size) {
                            return parseSize(size, shape.emplace_back());
                          });
                 });
  addAssignments(app, "--dim", "NAME=SIZE", "Fix a named dimension",
                 [&](const std::string &name, StringRef text) {
                   return parseSize(text, options.dims[name]);
                 });
  addRepeated(app, "--bind", "NAME=FILE",
              "Make an input a constant, from .npy, .npz or .pb",
              [&](const auto &arguments) {
                options.bind = readFeeds(arguments);
                if (options.bind.contains(""))
                  throw CLI::ValidationError("--bind", "expected NAME=FILE");
              });
  app.add_option_function<std::string>(
         "--ops",
         [&](const std::string &path) { options.ops = loadOperators(path); },
         "Implement ONNX operators by this file's kernels and functions")
      ->type_name("FILE");
  app.add_option("--threads", options.threads, "Threads (default: all cores)")
      ->type_name("N")
      ->check(CLI::Range(0, maxThreads).description(""));
  app.add_option("--cpu", options.cpu,
                 "LLVM's name of a CPU (default: host); of several, a library "
                 "picks one at load time")
      ->type_name("NAME[,NAME...]");
  app.add_option("--triple", options.triple,
                 "x86_64-linux-gnu (default) or aarch64-linux-gnu")
      ->type_name("TRIPLE");
  app.add_flag("--precise", options.precise,
               "Allow no change of algorithm, such as Winograd's");
  app.add_option("--shuffle", options.shuffle,
                 "Answer every heuristic at random, for testing")
      ->type_name("SEED");
}

inline void addCalibrationOption(CLI::App &app,
                                 std::optional<std::string> &path) {
  app.add_option("--calibration", path,
                 "Samples to quantize on: a .npz that stacks them on a new "
                 "first axis, or a folder with one .npz each")
      ->type_name("DATA");
}

/// `runTool` checks the standard output, whose reader may leave early.
inline void writeText(StringRef path, StringRef text) {
  if (path == "-")
    llvm::outs() << text;
  else
    writeFile(path, [&](llvm::raw_ostream &os) { os << text; });
}

/// Runs `work`, and reports its error if it has one.
inline ExitStatus reportErrors(function_ref<void()> work) {
  std::string message;
  try {
    work();
    return Success;
  } catch (const Error &error) {
    message = error.what();
  } catch (const std::bad_alloc &) {
    message = "error: out of memory";
  } catch (const std::exception &error) {
    message = format("error: internal fault: {0}", error.what());
  }
  llvm::outs().flush();
  llvm::errs() << StringRef(message).rtrim('\n') << "\n";
  return Refused;
}

/// Ends the process without the files that it has not finished.
[[noreturn]] inline void exitAtOnce(const char *message, const char *detail) {
  std::fprintf(stderr, "error: %s%s\n", message, detail);
  llvm::sys::RunInterruptHandlers();
  std::_Exit(Refused);
}

/// Parses the command line, calls `work` and gives the status of the process.
inline int runTool(CLI::App &app, int argc, char **argv,
                   function_ref<ExitStatus()> work) {
  // A closed pipe or a file size limit then fails a write instead of killing.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // LLVM would abort, and no exception may unwind through it.
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { exitAtOnce("out of memory", ""); });
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    exitAtOnce("internal fault: ", reason);
  });
  app.set_version_flag("--version", app.get_name() + " " PLAIT_VERSION);
  app.failure_message([](const CLI::App *, const CLI::Error &error) {
    return format("error: {0}\nRun with --help for the options.\n",
                  error.what());
  });
  ExitStatus status = Success;
  ExitStatus outer = reportErrors([&] {
    try {
      app.parse(argc, argv);
      status = work();
    } catch (const CLI::ParseError &error) {
      status = app.exit(error) == 0 ? Success : WrongUsage;
    }
  });
  llvm::outs().flush();
  std::error_code error = llvm::outs().error();
  llvm::outs().clear_error();
  if (error && error != std::errc::broken_pipe) {
    llvm::errs() << "error: cannot write the output: " << error.message()
                 << "\n";
    return Refused;
  }
  return std::max(status, outer);
}

} // namespace plait
