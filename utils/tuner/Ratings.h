#pragma once

#include "utils/tuner/Candidate.h"

#include <unordered_map>

namespace plait::tuner {

/// Learns from measurements what each answer adds to the logarithm of a
/// kernel's time. An answer's rating is a sum over its features, most of which
/// like questions of other kernels share, so one kernel learns from all.
class Ratings {
public:
  /// A normal distribution.
  struct Belief {
    double mean = 0, variance = 0;
  };

  /// With `trustsOrder`, an answer is at first taken to be the worse the later
  /// it stands among the candidates.
  explicit Ratings(bool trustsOrder) : trustsOrder(trustsOrder) {}

  /// Only differences among the answers to one question have a meaning.
  Belief rate(const std::string &kernel, const Question &question,
              int64_t answer) const;
  /// The candidate with the best rating.
  int64_t best(const std::string &kernel, const Question &question) const;
  /// The share of the time that changing such an answer has lately saved.
  double promise(const Question &question) const;

  /// Notes that the answers `after` took `ratio` times as long as `before`.
  void learn(const std::string &kernel, ArrayRef<Question> before,
             ArrayRef<Question> after, double ratio);

private:
  struct Feature {
    Belief belief;
    double firstVariance = 0;
  };
  /// A weighted sum of features, and what it was measured to be.
  struct Observation {
    std::vector<std::pair<Feature *, double>> terms;
    double effect = 0, noise = 0;
    /// Its variable in the dual of the regression.
    double pull = 0;

    void fit();
  };

  /// `visit` gets each feature's key and first variance.
  void forEachFeature(const std::string &kernel, const Question &question,
                      int64_t answer,
                      function_ref<void(uint64_t, double)> visit) const;
  double fromOrder(const Question &question, int64_t answer) const;

  bool trustsOrder;
  std::unordered_map<uint64_t, Feature> features;
  std::vector<Observation> observations;
  size_t nextToRefit = 0;
  std::map<std::string, double> promises;
};

} // namespace plait::tuner
