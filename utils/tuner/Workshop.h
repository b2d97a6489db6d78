#pragma once

#include "codegen/Executable.h"
#include "ir/text/ScheduleFile.h"
#include "utils/driver/Compiler.h"
#include "utils/tuner/Candidate.h"
#include "utils/tuner/Memo.h"

namespace plait::tuner {

struct Build {
  Outline outline;
  std::shared_ptr<const Executable> executable;
  /// The plan and the scripts that give the same code.
  ScheduleFile file;
};

/// Compiles candidates of one model. Under `CompileOptions::shuffle` the search
/// is blind: no outline shows what the heuristics prefer.
class Workshop {
public:
  Workshop(std::shared_ptr<const Module> source, const CompileOptions &options);

  /// Keeps the scripts of `file`, and returns the candidate that uses them.
  Candidate store(const ScheduleFile &file);

  /// The calls that a plan leads to. Any thread may ask.
  std::vector<Call> callsOf(const GraphPlan &plan) const;
  Build build(const Candidate &candidate);

private:
  class Run;

  std::shared_ptr<const Module> source;
  PassContext context;
  bool isBlind;
  std::map<std::string, Script> stored;
  Memo memo;
};

/// The answers among `questions` that must be given again.
Answers forcedAnswers(ArrayRef<Question> questions);

} // namespace plait::tuner
