#pragma once

#include "ir/Module.h"

namespace plait {

/// What a search measured under. Its results hold for nothing else.
struct TunedFor {
  std::string cpu;
  int64_t threads = 1;
  bool precise = false;
  std::optional<uint64_t> shuffle;
  /// The names and types of the model's inputs.
  std::string inputs;

  bool operator==(const TunedFor &) const = default;
};

/// The answer to the question `name` at the source node `site`.
struct PlanEntry {
  std::string site, name;
  int64_t answer = 0;
  Location location;
};

/// A script for the kernel with a certain hash, whatever its name is. The
/// script's location holds the first node that the kernel came from.
struct HashedScript {
  std::string hash;
  Script script;
  /// The answers that led to the script, from which a search goes on.
  std::map<std::string, int64_t> answers;
};

/// What `--schedule` names.
struct ScheduleFile {
  /// A file that a person wrote need not have it.
  std::optional<TunedFor> tunedFor;
  std::vector<PlanEntry> plan;
  std::vector<HashedScript> hashed;
  /// Those that name their kernels, as scripts in a module do.
  std::vector<Script> scripts;
};

/// Throws an `Error` with the position of the first fault.
ScheduleFile parseScheduleFile(std::shared_ptr<const SourceFile> source);

void print(const ScheduleFile &file, llvm::raw_ostream &os);

} // namespace plait
