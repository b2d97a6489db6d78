#include "utils/tuner/History.h"

#include "utils/tuner/Timing.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::tuner {

/// The share of its time by which one sample may flatter a variant.
constexpr double luck = 0.025;
constexpr double strikeCost = 0.01;
/// A lead that needs no second sample, and one that needs no third.
constexpr double wideLead = 0.15, clearLead = 0.04;
/// A change rated this much better is tried at once, and one rated this much
/// worse seldom.
constexpr double largeChange = 0.1;

double Variant::seconds() const {
  double doubt = isAdopted ? 0 : luck / samples.size() + strikeCost * strikes;
  return quantile(samples, 0.5) * (1 + doubt);
}

const Variant &History::leader() const {
  return *llvm::min_element(variants, [](const auto &lhs, const auto &rhs) {
    return lhs.seconds() < rhs.seconds();
  });
}

bool History::isLeaderSure() const {
  const Variant &best = leader();
  auto adopted = llvm::find_if(variants, std::mem_fn(&Variant::isAdopted));
  if (adopted == variants.end())
    return best.samples.size() >= 2;
  double lead = 1 - best.seconds() / adopted->seconds();
  size_t needed = lead > wideLead ? 1 : lead > clearLead ? 2 : 3;
  return best.isAdopted || best.samples.size() >= needed;
}

Variant *History::find(const Recipe &recipe) {
  auto found = llvm::find_if(
      variants, [&](const Variant &known) { return known.recipe == recipe; });
  return found == variants.end() ? nullptr : &*found;
}

const Variant *History::bestOpen() const {
  const Variant *best = nullptr;
  for (const Variant &variant : variants)
    if (!variant.recipe.isStored &&
        (!best || variant.seconds() < best->seconds()))
      best = &variant;
  return best;
}

std::optional<std::pair<Answers, double>>
History::changeAll(const Ratings &ratings) const {
  const Variant *base = bestOpen();
  if (!base)
    return std::nullopt;
  Answers answers = base->recipe.answers;
  double change = 0;
  for (const Question &question : base->questions) {
    int64_t best = ratings.best(kernel, question);
    double gain = ratings.rate(kernel, question, question.answer).mean -
                  ratings.rate(kernel, question, best).mean;
    if (gain > luck) {
      answers[question.name] = best;
      change -= gain;
    }
  }
  if (change > -largeChange || tried.contains(answers))
    return std::nullopt;
  return std::pair(answers, change);
}

double History::hopedSeconds(const Ratings &ratings) const {
  auto change = changeAll(ratings);
  return std::min(leader().seconds(),
                  change ? bestOpen()->seconds() * std::exp(change->second)
                         : INFINITY);
}

/// Draws an answer for each question by Thompson sampling, and then one of the
/// questions by its promise.
std::optional<Answers> History::changeOne(const Variant &base,
                                          const Ratings &ratings,
                                          Random &random) const {
  std::vector<Answers> options;
  std::vector<double> weights;
  for (const Question &question : base.questions) {
    Answers answers = base.recipe.answers;
    std::optional<std::tuple<double, double, int64_t>> best;
    for (int64_t answer : question.candidates) {
      answers[question.name] = answer;
      if (answer == question.answer || tried.contains(answers))
        continue;
      auto [mean, variance] = ratings.rate(kernel, question, answer);
      std::tuple draw(mean + std::sqrt(variance) *
                                 std::normal_distribution()(random),
                      mean, answer);
      best = best ? std::min(*best, draw) : draw;
    }
    if (!best)
      continue;
    auto [drawn, mean, answer] = *best;
    answers[question.name] = answer;
    // The nests of a kernel share their layouts, so one may gain by an answer
    // only if the others give it too.
    if (random() % 3 == 0)
      for (const Question &other : base.questions)
        if (other.kind() == question.kind() &&
            llvm::is_contained(other.candidates, answer))
          answers[other.name] = answer;
    options.push_back(std::move(answers));
    mean -= ratings.rate(kernel, question, question.answer).mean;
    weights.push_back(ratings.promise(question) /
                      (1 + std::exp(mean / largeChange)));
  }
  if (options.empty())
    return std::nullopt;
  return options[std::discrete_distribution<size_t>(weights.begin(),
                                                    weights.end())(random)];
}

Recipe History::propose(const Ratings &ratings, Random &random) {
  const Variant &best = leader();
  // A kernel that the model does not use yet has no rival to be sure against.
  bool hasRival = llvm::any_of(variants, std::mem_fn(&Variant::isAdopted));
  if (hasRival && !isLeaderSure())
    return best.recipe;
  std::optional<Answers> next;
  if (auto change = changeAll(ratings); change && random() % 4 != 0) {
    next = change->first;
  } else if (const Variant *base = bestOpen()) {
    next = changeOne(*base, ratings, random);
  } else if (!tried.contains(best.recipe.answers)) {
    // The rules show which questions lie behind a stored script.
    next = best.recipe.answers;
  }
  if (!next)
    return best.recipe;
  tried.insert(*next);
  return {*next};
}

Variant &History::record(const Recipe &recipe, ArrayRef<Question> questions,
                         double seconds, Ratings &ratings) {
  Variant *variant = find(recipe);
  if (!variant) {
    if (const Variant *base = bestOpen(); base && !recipe.isStored)
      ratings.learn(kernel, base->questions, questions,
                    seconds / quantile(base->samples, 0.5));
    variant = &variants.emplace_back(Variant{recipe, questions});
    if (!recipe.isStored)
      tried.insert(recipe.answers);
  }
  if (!variant->isAdopted) {
    variant->samples.push_back(seconds);
    ++trialCount;
  }
  return *variant;
}

void History::ban(const Recipe &recipe) {
  variants.remove_if([&](const Variant &variant) {
    return variant.recipe == recipe && !variant.isAdopted;
  });
}

} // namespace plait::tuner
