#pragma once

#include "utils/tuner/Ratings.h"

#include <list>
#include <random>
#include <set>

namespace plait::tuner {

using Random = std::mt19937_64;

/// One way to schedule a kernel, and what is known of its time.
struct Variant {
  Recipe recipe;
  std::vector<Question> questions;
  /// The time of a call, once for each trial.
  std::vector<double> samples;
  /// How often it was part of a change that the whole model did not confirm.
  int strikes = 0;
  /// Whether it is in the best model so far. Others are timed against that, so
  /// its own time is fixed.
  bool isAdopted = false;

  /// It errs on the slow side, the more so the fewer samples there are.
  double seconds() const;
};

/// All that has been tried for one kernel.
class History {
public:
  explicit History(std::string kernel) : kernel(std::move(kernel)) {}

  bool empty() const { return variants.empty(); }
  size_t trials() const { return trialCount; }
  /// The variant with the best time. There must be one.
  const Variant &leader() const;
  /// Whether the leader's lead is too large, or too often seen, to be luck.
  bool isLeaderSure() const;
  /// Null if no such variant has been timed.
  Variant *find(const Recipe &recipe);

  /// The leader's time, or less if the ratings know of much better answers.
  double hopedSeconds(const Ratings &ratings) const;
  /// The recipe to time next: the leader again, or one that is near it.
  Recipe propose(const Ratings &ratings, Random &random);
  /// Notes a sample, and teaches `ratings` what a new variant shows.
  Variant &record(const Recipe &recipe, ArrayRef<Question> questions,
                  double seconds, Ratings &ratings);
  /// Keeps `recipe` from leading.
  void ban(const Recipe &recipe);

private:
  /// The best variant whose answers can be changed, or null.
  const Variant *bestOpen() const;
  /// The best rating everywhere and what that would add, if it promises much.
  std::optional<std::pair<Answers, double>>
  changeAll(const Ratings &ratings) const;
  std::optional<Answers> changeOne(const Variant &base, const Ratings &ratings,
                                   Random &random) const;

  std::string kernel;
  std::list<Variant> variants;
  std::set<Answers> tried;
  size_t trialCount = 0;
};

} // namespace plait::tuner
