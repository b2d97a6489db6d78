#pragma once

#include "codegen/Description.h"

namespace plait {

/// The `plait_model` that a variant defines, and the one symbol beside those of
/// the runtime that it leaves to the JIT or the linker: the table of its
/// weights.
inline constexpr char modelSymbol[] = "plait_model";
inline constexpr char weightTableSymbol[] = "plait_weight_table";
/// In a library, its `plait_library` and the bytes of all weights.
inline constexpr char librarySymbol[] = "plait_descriptor";
inline constexpr char weightDataSymbol[] = "plait_weight_data";

/// A model, compiled for one CPU.
struct Variant {
  Target target;
  Description description;
  /// Position-independent object files: the kernels and the entry function.
  std::vector<std::string> objects;
  std::vector<Tensor> weights;
};

class Program {
public:
  /// From the most capable CPU to the least. All have the same ports.
  std::vector<std::shared_ptr<const Variant>> variants;
};

/// The text of the C header of a library.
std::string headerFor(const Program &program, StringRef prefix);

/// Links `variant` into this process, and gives its `plait_model`. The code
/// stays for as long as the pointer does.
std::shared_ptr<const void>
linkInMemory(std::shared_ptr<const Variant> variant);

/// The same for the variant that a shared library of `saveLibrary` picks.
std::shared_ptr<const void> loadLibrary(StringRef path);

} // namespace plait
