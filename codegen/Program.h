#pragma once

#include "codegen/Description.h"

namespace plait {

/// The `plait_model` that a program defines, and the one symbol of its own
/// that it leaves to the JIT or the linker: the table of its weights.
inline constexpr char descriptorSymbol[] = "plait_descriptor";
inline constexpr char weightTableSymbol[] = "plait_weight_table";
/// In a library, the bytes of all weights.
inline constexpr char weightDataSymbol[] = "plait_weight_data";

class Program {
public:
  Target target;
  Description description;
  /// Position-independent object files: runtime, entry function and kernels.
  std::vector<std::string> objects;
  std::vector<Tensor> weights;
};

/// An object file with the C interface of a library, and with the table of
/// the weights that lie at `offsets` from `weightDataSymbol`.
std::string compileExports(const Target &target, StringRef prefix,
                           ArrayRef<int64_t> offsets);

/// The text of the C header of a library.
std::string headerFor(const Program &program, StringRef prefix);

/// Links `program` into this process, and gives its `plait_model`. The code
/// stays for as long as the pointer does.
std::shared_ptr<const void>
linkInMemory(std::shared_ptr<const Program> program);

/// The same for a library that `saveLibrary` wrote.
std::shared_ptr<const void> loadLibrary(StringRef path);

} // namespace plait
