#pragma once

#include "ir/Module.h"
#include "ir/Target.h"

#include <functional>

namespace plait {

/// Describes a CPU. An empty `triple` stands for the host's, and an empty `cpu`
/// for the host, or for any CPU of another architecture. Throws for an unknown
/// name.
Target targetFor(StringRef cpu = "", StringRef triple = "");

/// The same for names with commas between them, from the most capable CPU to
/// the least. Of those with equal features, only the first counts.
std::vector<Target> targetsFor(StringRef cpus, StringRef triple);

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
  /// If set, it may supply a kernel's object code in place of `compile`. For
  /// one target, equal identities mean equal code. Any thread may call it.
  std::function<std::string(StringRef identity,
                            function_ref<std::string()> compile)>
      objectFor;
};

/// Native code for the entry function of a lowered module, and its weights.
/// It does not refer to the module.
class Program;

std::shared_ptr<const Program> generateCode(const Module &module,
                                            const CodegenOptions &options);

/// One program that runs the first of `programs` whose CPU the machine can
/// stand in for. All must come from one model and be for one architecture.
std::shared_ptr<const Program>
joinPrograms(ArrayRef<std::shared_ptr<const Program>> programs);

/// Prints the optimised LLVM IR, or the assembly, of a lowered module.
void printLlvm(const Module &module, const Target &target,
               llvm::raw_ostream &os);
void printAssembly(const Module &module, const Target &target,
                   llvm::raw_ostream &os);

/// Writes a library with the weights inside, and its C header beside it. It is
/// an archive if `path` ends in `.a`, an object for `.o`, and else shared. An
/// empty `prefix` stands for the stem of `path`. Both files appear, or neither.
void saveLibrary(const Program &program, StringRef path, StringRef prefix = "");

} // namespace plait
