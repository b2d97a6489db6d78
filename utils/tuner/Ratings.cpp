#include "utils/tuner/Ratings.h"

#include "transforms/Answers.h"

#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait::tuner {

/// Standard deviations of a feature before any measurement: of one that belongs
/// to a kernel, to a question's name, and to its kind. Where the order of the
/// candidates tells much, less is left for features to tell.
constexpr double kernelSpread = 0.04, nameSpread = 0.05, kindSpread = 0.08;
constexpr double trustingSpread = 0.4;
/// The same of a measurement. The model is only linear, so large effects count
/// as noisy too.
constexpr double noise = 0.02, noiseInEffect = 0.2, largestEffect = 1.5;
/// What each doubling of an answer's rank is taken to cost.
constexpr double rankCost = 0.02;
constexpr double firstPromise = 0.05, leastPromise = 0.002, promiseRate = 0.1;
/// The earlier observations that are fitted again for each new one.
constexpr int refits = 200;
constexpr int64_t ratedParts = 3;

void Ratings::forEachFeature(const std::string &kernel,
                             const Question &question, int64_t answer,
                             function_ref<void(uint64_t, double)> visit) const {
  for (auto [owner, spread] :
       {std::pair(llvm::hash_combine(kernel, question.name), kernelSpread),
        std::pair(llvm::hash_combine(question.name), nameSpread),
        std::pair(llvm::hash_combine(question.kind(), 0), kindSpread)}) {
    double variance = std::pow(spread * (trustsOrder ? trustingSpread : 1), 2);
    visit(llvm::hash_combine(owner, answer), variance);
    // The parts that come last are about the innermost dimensions.
    for (int64_t place = 0, rest = answer; place < ratedParts && rest > 0;
         ++place, rest /= answerBase)
      visit(llvm::hash_combine(owner, place, rest % answerBase), variance);
  }
}

double Ratings::fromOrder(const Question &question, int64_t answer) const {
  ArrayRef<int64_t> all = question.candidates;
  return trustsOrder
             ? rankCost * std::log2(llvm::find(all, answer) - all.begin() + 1)
             : 0;
}

Ratings::Belief Ratings::rate(const std::string &kernel,
                              const Question &question, int64_t answer) const {
  Belief sum{fromOrder(question, answer)};
  forEachFeature(kernel, question, answer, [&](uint64_t key, double variance) {
    auto found = features.find(key);
    Belief belief =
        found == features.end() ? Belief{0, variance} : found->second.belief;
    sum = {sum.mean + belief.mean, sum.variance + belief.variance};
  });
  return sum;
}

int64_t Ratings::best(const std::string &kernel,
                      const Question &question) const {
  // Each kernel breaks ties in a way of its own.
  std::vector<std::tuple<double, size_t, int64_t>> rated;
  for (int64_t answer : question.candidates)
    rated.emplace_back(rate(kernel, question, answer).mean,
                       llvm::hash_combine(kernel, question.name, answer),
                       answer);
  return std::get<2>(*llvm::min_element(rated));
}

double Ratings::promise(const Question &question) const {
  auto found = promises.find(question.name);
  return leastPromise +
         (found == promises.end() ? firstPromise : found->second);
}

/// One step of coordinate ascent on the dual of a ridge regression.
void Ratings::Observation::fit() {
  double error = effect - noise * pull, variance = noise;
  for (auto [feature, weight] : terms) {
    error -= weight * feature->belief.mean;
    variance += weight * weight * feature->firstVariance;
  }
  double step = error / variance;
  pull += step;
  for (auto [feature, weight] : terms)
    feature->belief.mean += step * weight * feature->firstVariance;
}

void Ratings::learn(const std::string &kernel, ArrayRef<Question> before,
                    ArrayRef<Question> after, double ratio) {
  // Later answers follow from the first that differs.
  auto [old, changed] =
      std::mismatch(before.begin(), before.end(), after.begin(), after.end(),
                    [](const Question &lhs, const Question &rhs) {
                      return lhs.answer == rhs.answer;
                    });
  if (changed != after.end()) {
    double &promise =
        promises.try_emplace(changed->name, firstPromise).first->second;
    promise = std::lerp(promise, std::max(0.0, 1 - ratio), promiseRate);
  }

  Observation &seen = observations.emplace_back();
  seen.effect = std::clamp(std::log(ratio), -largestEffect, largestEffect);
  seen.noise = noise * noise + std::pow(noiseInEffect * seen.effect, 2);
  std::map<Feature *, double> weights;
  for (auto [questions, sign] : {std::pair(after, 1), std::pair(before, -1)})
    for (const Question &question : questions) {
      seen.effect -= sign * fromOrder(question, question.answer);
      forEachFeature(kernel, question, question.answer,
                     [&, sign = sign](uint64_t key, double variance) {
                       Feature fresh{{0, variance}, variance};
                       weights[&features.emplace(key, fresh).first->second] +=
                           sign;
                     });
    }
  double variance = seen.noise;
  for (auto [feature, weight] : weights)
    if (weight != 0) {
      seen.terms.emplace_back(feature, weight);
      variance += weight * weight * feature->belief.variance;
    }
  // Variances shrink as in a Kalman filter with independent features.
  for (auto [feature, weight] : seen.terms)
    feature->belief.variance *=
        1 - weight * weight * feature->belief.variance / variance;
  seen.fit();
  for (int count = 0; count < refits; ++count)
    observations[nextToRefit++ % observations.size()].fit();
}

} // namespace plait::tuner
