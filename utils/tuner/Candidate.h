// What the search proposes, and what it learns of each proposal. Kernels go by
// their hashes, since names shift with every change of the graph.

#pragma once

#include "ir/support/Error.h"

#include <functional>
#include <map>

namespace plait::tuner {

/// One call of `PassContext::choose`.
struct Question {
  std::string site, name;
  /// The best first, by the estimate. A blind search gets them in numerical
  /// order.
  std::vector<int64_t> candidates;
  int64_t answer = 0;
  /// Whether the answer must be given again to get the same code.
  bool isForced = false;

  /// The name without the block that it is about.
  StringRef kind() const { return StringRef(name).substr(name.rfind('.') + 1); }
  auto fields() { return std::tie(site, name, candidates, answer, isForced); }
};

/// The answers of one kernel, by the name of the question.
using Answers = std::map<std::string, int64_t>;
/// The answers of the graph passes, by site and name.
using GraphPlan = std::map<std::pair<std::string, std::string>, int64_t>;
/// The site of an answer for all that a plan does not name. Each takes its
/// lowest candidate for 0, and else its highest.
inline constexpr char everySite[] = "";

/// How to schedule a kernel.
struct Recipe {
  Answers answers;
  /// Whether the script of an earlier run takes the place of the rules.
  bool isStored = false;

  bool operator==(const Recipe &) const = default;
};

/// A whole model's worth of answers. What it leaves open goes to `guess`, if a
/// kernel asks and that is set, and else to the compiler.
struct Candidate {
  GraphPlan plan;
  std::map<std::string, Recipe> recipes;
  std::function<int64_t(const std::string &kernel, const Question &)> guess;
};

struct Call {
  std::string kernel;
  std::vector<std::string> nodes;

  auto fields() { return std::tie(kernel, nodes); }
  auto operator<=>(const Call &) const = default;
};

struct KernelOutline {
  std::string hash, name;
  std::vector<Question> questions;

  auto fields() { return std::tie(hash, name, questions); }
};

/// What a candidate compiles to, without the work that is done at compile time.
struct Outline {
  /// Those of the graph passes.
  std::vector<Question> questions;
  /// Sorted.
  std::vector<Call> calls;
  /// In the order of their first calls.
  std::vector<KernelOutline> kernels;

  auto fields() { return std::tie(questions, calls, kernels); }
};

/// What one call takes of one run.
struct CallTime {
  /// This is the kernel's name.
  std::string kernel;
  std::vector<std::string> nodes;
  double seconds = 0;

  auto fields() { return std::tie(kernel, nodes, seconds); }
};

/// The times of two forms of a model that took turns.
struct Timing {
  std::vector<CallTime> reference, candidate;
  /// The reference's time for a run, and the candidate's over that.
  double seconds = 0, ratio = 1;

  auto fields() { return std::tie(reference, candidate, seconds, ratio); }
};

struct Trial {
  Outline outline;
  Timing timing;
  /// How the results differ, if it is by more rounding than may be kept.
  std::string imprecision;

  auto fields() { return std::tie(outline, timing, imprecision); }
};

} // namespace plait::tuner
