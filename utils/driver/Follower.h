#pragma once

#include "ir/text/ScheduleFile.h"
#include "transforms/Pass.h"

#include <mutex>

namespace plait {

/// The hash of each unscheduled kernel, by its name. It covers all that a
/// script depends on: the kernel's text, and which of its inputs are constant.
llvm::StringMap<std::string> hashKernels(const Module &module);

/// As `TunedFor::inputs` has them.
std::string describeInputs(const Module &module);

/// Applies the plan and the hashed scripts of a schedule file to one compile.
/// An entry that does not fit is an error in a file that a person wrote. In a
/// tuned one it is left out with a warning, unless nothing of the file fits.
class Follower {
public:
  /// `module` is as it was loaded. The plan takes effect through `context`,
  /// which may be used for as long as the follower lives.
  Follower(const ScheduleFile &file, const Module &module,
           PassContext &context);

  /// Gives each kernel that has no script the one with its hash, if any.
  void addScripts(Module &module);
  /// Reports the answers that were not taken, once all questions are asked.
  void checkPlan() const;

  /// The entries of the plan that are in effect.
  ArrayRef<PlanEntry> plan() const;

private:
  /// What became of an entry of the plan.
  struct Use {
    const PlanEntry *entry;
    std::set<int64_t> offered;
  };

  bool isForAnotherModel() const;
  /// Reports the first of `count` entries that do not fit.
  void report(const Location &location, size_t count, StringRef why) const;

  const ScheduleFile &file;
  std::string inputs;
  NameSet sites;
  std::mutex mutex;
  std::map<std::pair<StringRef, StringRef>, Use> uses;
};

/// Whether `file` was tuned for `target`, or for none in particular.
bool suits(const ScheduleFile &file, const Target &target);

} // namespace plait
