#pragma once

#include "utils/tuner/History.h"
#include "utils/tuner/Moves.h"

#include <deque>

namespace plait::tuner {

/// A difference from the best model that can be judged by itself: a recipe for
/// one kernel, or a move with recipes for the kernels that it adds.
struct Change {
  GraphPlan move;
  std::map<std::string, Recipe> recipes;
};
using Changes = std::vector<Change>;

/// Decides what to try, from what it is told. It compiles and times nothing.
/// One trial carries many changes, each judged by the kernels that it touches.
class Search {
public:
  struct Options {
    /// The start is random, and the order of candidates means nothing.
    bool isBlind = false;
    bool movesGraph = true;
    /// Kernels that must stay as they are.
    std::set<std::string> foreign;
    uint64_t seed = 0;
  };

  /// `start` is a trial of `candidate`, which becomes the best model.
  Search(const Options &options, const Candidate &candidate,
         const Trial &start);

  /// The moves whose calls are not known, the most urgent first.
  std::vector<GraphPlan> movesToSurvey();
  GraphPlan planWith(const GraphPlan &move) const;
  void noteSurvey(const GraphPlan &move, ArrayRef<Call> calls);

  /// The changes to time next. There are none if nothing is left to try.
  Changes explore();
  /// The changes that seem to gain, unless together they gain too little.
  Changes winners();
  /// The best model with `changes`. It refers to the search's present state.
  Candidate candidateWith(const Changes &changes) const;

  /// Each of these takes a trial of `candidate` against the best model.
  void learn(const Candidate &candidate, const Trial &trial);
  void adopt(const Candidate &candidate, const Trial &trial);
  /// The winners that gain in a trial of their own too. The others are
  /// rejected.
  Changes confirmed(const Changes &winners, const Trial &trial);
  /// These winners have not held what they promised.
  void reject(const Changes &changes);
  /// Their trial failed. Returns whether it was one change, which is then
  /// banned. Several come back from `explore` in halves.
  bool blame(const Changes &changes);

  /// The change in words.
  std::string describe(const Change &change) const;

private:
  /// The time of some calls with each kernel's leader, and how well it is
  /// known.
  struct Estimate {
    double seconds = 0, trials = 0;
    bool isKnown = true, isSure = true;
  };
  using RankedMoves = std::vector<std::pair<double, const GraphPlan *>>;

  Estimate estimate(ArrayRef<Call> calls) const;
  double shareOf(ArrayRef<Call> calls) const;
  bool isAllowed(const Move &move) const;
  std::vector<Call> callsOf(StringRef kernel) const;
  /// The calls that a change removes, and those that it adds.
  std::pair<std::vector<Call>, std::vector<Call>>
  exchangeOf(const Change &change) const;
  History *historyOf(const std::string &kernel);
  /// Takes the moves in order, as long as they touch different calls, and gives
  /// each kernel the recipe from `pick`, if there is one.
  Changes
  combine(RankedMoves ranked,
          function_ref<std::optional<Recipe>(const std::string &)> pick);
  /// Notes the time of each kernel, and returns the variants that were timed.
  std::map<std::string, Variant *> record(const Candidate &candidate,
                                          const Trial &trial);
  double uniform() { return std::uniform_real_distribution()(random); }

  Options options;
  Random random;
  Ratings ratings;
  std::map<std::string, History> histories;
  Moves moves;
  std::deque<Changes> suspects;
  int rounds = 0;

  /// The best model so far.
  Outline outline;
  GraphPlan plan;
  std::map<std::string, Variant *> adopted;
  double seconds = 0;
};

} // namespace plait::tuner
