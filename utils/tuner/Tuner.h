#pragma once

#include "utils/driver/Compiler.h"
#include "utils/driver/Inputs.h"

namespace plait {

struct TuneOptions {
  /// The schedule file to write. One that is there already is continued.
  std::string output;
  /// Seconds of wall time for everything, from loading to the last comparison.
  double budget = 60;
  /// The search also ends after this many trials.
  size_t trials = SIZE_MAX;
  /// The part of the kernels to search. The shard is taken modulo the count.
  size_t shard = 0, shards = 1;
  /// Inputs, and the sizes of the symbolic dimensions of those to make up.
  Feeds feeds;
  std::map<std::string, int64_t> sizes;
  /// Is called a few times a second. It may throw, which ends the search.
  std::function<void()> poll;
};

/// One kernel of the tuned model, with all its calls.
struct TunedKernel {
  std::string name;
  int calls = 0;
  /// The seconds of a run that its nodes took before, and that they take now.
  double before = 0, after = 0;
  /// The answers in which it differs.
  std::string choices;
};

struct TuneResult {
  /// The seconds of a run without the file, and with it.
  double before = 0, after = 0;
  size_t trials = 0;
  /// The slowest first.
  std::vector<TunedKernel> kernels;
  /// Each candidate that crashed, hung or was wrong, and what happened.
  std::vector<std::string> dropped;
};

/// Searches for faster answers to the compiler's choices. `load` returns a
/// compiler that has run no pass. Progress shows if the standard error is a
/// terminal.
TuneResult tune(function_ref<std::unique_ptr<Compiler>()> load,
                const TuneOptions &options);

void printTuning(const TuneResult &result, llvm::raw_ostream &os);

/// Joins the files of the shards of one search. Where two decide the same
/// thing, the first holds.
void mergeTunedFiles(ArrayRef<std::string> paths, StringRef output);

} // namespace plait
