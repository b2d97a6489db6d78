#pragma once

#include "utils/tuner/Candidate.h"

namespace plait::tuner {

/// Other answers of the graph passes, and the calls that they exchange.
struct Move {
  /// The calls at its sites. What it does may change if they do.
  std::vector<Call> near;
  /// Both are sorted, and known only once it is surveyed.
  std::vector<Call> removed, added;
  bool isSurveyed = false;
  /// Whether the present model offers it.
  bool isOpen = false;
  bool isBanned = false;
  int surveys = 0, trials = 0, strikes = 0;
};

/// The moves that lead away from one model, by their answers.
class Moves {
public:
  /// A move changes like sites of equal kernels together. With `isSweeping`
  /// there are also moves for `everySite`.
  explicit Moves(bool isSweeping) : isSweeping(isSweeping) {}

  /// Starts from the model `outline`, and keeps each survey that still holds.
  void moveTo(const Outline &outline);
  /// Notes that `answers` lead to the sorted `calls`.
  void noteSurvey(const GraphPlan &answers, ArrayRef<Call> calls);

  std::map<GraphPlan, Move> all;

private:
  void open(const GraphPlan &answers, ArrayRef<Call> near);

  bool isSweeping;
  std::vector<Call> present;
};

} // namespace plait::tuner
