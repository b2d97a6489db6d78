#pragma once

#include "utils/driver/Compiler.h"
#include "utils/driver/Inputs.h"

namespace plait {

/// With neither `data` nor `against`, the reference is the interpreter.
struct CheckOptions {
  /// A folder of `input_N.pb` and `output_N.pb`, or of `test_data_set_N` such.
  std::string data;
  /// The path of another model.
  std::string against;
  /// Floats may differ by this share of their tensor's largest magnitude.
  double tolerance = 1e-3;
};

/// Compiles and runs a model, on made-up inputs where `feeds` has none, and
/// prints how each output compares with the reference. If one differs or holds
/// a NaN of the model's making, it throws an error at the node to blame.
void check(StringRef model, const CompileOptions &compile, const Feeds &feeds,
           const CheckOptions &options, llvm::raw_ostream &os);

} // namespace plait
