#pragma once

#include "ir/Module.h"
#include "ir/Target.h"

#include <functional>

namespace plait {

/// Describes `cpu`, or the host if that is empty. Throws for an unknown name.
Target targetFor(StringRef cpu = "");

/// An input or output of a compiled model. A dimension is a number, or the
/// text of a symbolic expression.
struct Port {
  std::string name;
  DType dtype;
  std::vector<std::variant<int64_t, std::string>> shape;
};

/// What one kernel call of the entry function cost, summed over profiled runs.
struct CallProfile {
  std::string kernel;
  /// The source nodes.
  std::vector<std::string> nodes;
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
  /// The size of its inputs and outputs.
  double bytes = 0;
};

/// For some inputs, the output that stays in a context to feed it in the next
/// call. Neither is a port of the compiled model.
using StateFeeds = std::map<std::string, std::string>;

/// Throws unless the outputs of `func` can feed its inputs so.
void checkState(const Func &func, const StateFeeds &state);

struct CodegenOptions {
  Target target;
  /// Hears how many of the kernels are compiled, from one thread at a time.
  std::function<void(size_t done, size_t total)> progress;
  StateFeeds state;
};

/// Native code for the entry function of a lowered module, and its weights.
/// It does not refer to the module.
class Program;

std::shared_ptr<const Program> generateCode(const Module &module,
                                            const CodegenOptions &options);

/// Prints the optimised LLVM IR, or the assembly, of a lowered module.
void printLlvm(const Module &module, const Target &target,
               llvm::raw_ostream &os);
void printAssembly(const Module &module, const Target &target,
                   llvm::raw_ostream &os);

/// Writes a shared library with the weights inside, and its C header beside
/// it. An empty `prefix` stands for the stem of `path`. Each file appears
/// whole or not at all.
void saveLibrary(const Program &program, StringRef path, StringRef prefix = "");

} // namespace plait
