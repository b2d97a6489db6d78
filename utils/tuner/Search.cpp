#include "utils/tuner/Search.h"

#include "utils/tuner/Workshop.h"

#include "llvm/ADT/StringExtras.h"

namespace plait::tuner {

/// The share of its own time that a change must save, and the share of the
/// model's that all must save to be worth a confirmation.
constexpr double leastGain = 0.015, leastTotalGain = 0.003;
/// A move that saves this much needs no second trial.
constexpr double wideGain = 0.1;
/// What tuning may yet take off the logarithm of a new kernel's time.
constexpr double headroom = 0.04, blindHeadroom = 0.15;
/// The chance that a trial changes a kernel of average time. A kernel's time
/// depends on its neighbours, so fine differences show only if some stay.
constexpr double changeRate = 0.6;
/// The surveys that a blind search leaves out at first.
constexpr int roundsToGuess = 2;
/// The chance that a trial may move a kernel, and not only schedule it anew.
constexpr double moveRate = 0.4;
/// The share of the trials that begin with a move for every site.
constexpr double sweepRate = 0.4;
/// Until they are timed, more calls are taken to cost more. This is the weight
/// of that, relative to the headroom.
constexpr double callCost = 2.5;
constexpr double strikeCost = 0.01;
/// A call that was never reached still has a time to divide by.
constexpr double leastSeconds = 1e-12;

namespace {

struct Usage {
  double seconds = 0;
  int calls = 0;
  std::set<StringRef> nodes;

  double perCall() const { return std::max(seconds / calls, leastSeconds); }
};

std::map<std::string, Usage> usageOf(const Outline &outline,
                                     ArrayRef<CallTime> times) {
  std::map<std::string, Usage> usage;
  for (const Call &call : outline.calls) {
    ++usage[call.kernel].calls;
    usage[call.kernel].nodes.insert(call.nodes.begin(), call.nodes.end());
  }
  for (const KernelOutline &kernel : outline.kernels)
    for (const CallTime &time : times)
      if (time.kernel == kernel.name)
        usage[kernel.hash].seconds += time.seconds;
  return usage;
}

GraphPlan withMove(GraphPlan plan, const GraphPlan &move) {
  for (const auto &[question, answer] : move) {
    if (question.first == everySite)
      std::erase_if(plan, [&name = question.second](const auto &entry) {
        return entry.first.second == name;
      });
    plan[question] = answer;
  }
  return plan;
}

} // namespace

Search::Search(const Options &options, const Candidate &candidate,
               const Trial &start)
    : options(options), random(options.seed), ratings(!options.isBlind),
      moves(options.isBlind) {
  adopt(candidate, start);
}

History *Search::historyOf(const std::string &kernel) {
  auto found = histories.find(kernel);
  return found == histories.end() || found->second.empty() ? nullptr
                                                           : &found->second;
}

std::vector<Call> Search::callsOf(StringRef kernel) const {
  std::vector<Call> calls;
  llvm::copy_if(outline.calls, std::back_inserter(calls),
                [&](const Call &call) { return call.kernel == kernel; });
  return calls;
}

std::pair<std::vector<Call>, std::vector<Call>>
Search::exchangeOf(const Change &change) const {
  if (change.move.empty()) {
    std::vector<Call> calls = callsOf(change.recipes.begin()->first);
    return {calls, calls};
  }
  const Move &move = moves.all.at(change.move);
  return {move.removed, move.added};
}

Search::Estimate Search::estimate(ArrayRef<Call> calls) const {
  Estimate sum{leastSeconds};
  for (const Call &call : calls) {
    auto found = histories.find(call.kernel);
    if (found == histories.end() || found->second.empty()) {
      sum.isKnown = sum.isSure = false;
      continue;
    }
    const History &history = found->second;
    double time = history.leader().seconds();
    sum.seconds += time;
    sum.trials += time * history.trials();
    sum.isSure = sum.isSure && history.isLeaderSure();
  }
  sum.trials /= sum.seconds;
  return sum;
}

double Search::shareOf(ArrayRef<Call> calls) const {
  return estimate(calls).seconds / seconds;
}

bool Search::isAllowed(const Move &move) const {
  return move.isOpen && !move.isBanned &&
         llvm::none_of(move.isSurveyed ? move.removed : move.near,
                       [&](const Call &call) {
                         return options.foreign.contains(call.kernel);
                       });
}

std::vector<GraphPlan> Search::movesToSurvey() {
  // Random answers would say nothing about a new kernel.
  if (options.isBlind && rounds++ < roundsToGuess)
    return {};
  RankedMoves ranked;
  double average = 1.0 / std::max<size_t>(outline.kernels.size(), 1);
  for (const auto &[answers, move] : moves.all) {
    if (move.isSurveyed || !isAllowed(move))
      continue;
    double share = move.near.empty() ? average : shareOf(move.near);
    ranked.emplace_back(-uniform() * std::sqrt(share) / (1 + move.surveys),
                        &answers);
  }
  llvm::sort(ranked);
  std::vector<GraphPlan> result;
  for (const GraphPlan *answers : llvm::make_second_range(ranked))
    result.push_back(*answers);
  return result;
}

GraphPlan Search::planWith(const GraphPlan &move) const {
  return withMove(plan, move);
}

void Search::noteSurvey(const GraphPlan &move, ArrayRef<Call> calls) {
  moves.noteSurvey(move, calls);
}

Changes
Search::combine(RankedMoves ranked,
                function_ref<std::optional<Recipe>(const std::string &)> pick) {
  Changes changes;
  std::set<Call> claimed;
  std::set<std::string> picked;
  auto pickInto = [&](Change &change, const std::string &kernel) {
    if (historyOf(kernel) && !options.foreign.contains(kernel) &&
        picked.insert(kernel).second)
      if (std::optional<Recipe> recipe = pick(kernel))
        change.recipes[kernel] = *recipe;
  };
  llvm::sort(ranked);
  for (const GraphPlan *answers : llvm::make_second_range(ranked)) {
    const Move &move = moves.all.at(*answers);
    if (llvm::any_of(move.removed,
                     [&](const Call &call) { return claimed.contains(call); }))
      continue;
    claimed.insert(move.removed.begin(), move.removed.end());
    Change &change = changes.emplace_back(Change{*answers});
    for (const Call &call : move.added)
      if (!adopted.contains(call.kernel))
        pickInto(change, call.kernel);
  }
  for (const Call &call : outline.calls) {
    Change change;
    if (!claimed.contains(call))
      pickInto(change, call.kernel);
    if (!change.recipes.empty() &&
        change.recipes.at(call.kernel) != adopted.at(call.kernel)->recipe)
      changes.push_back(std::move(change));
  }
  return changes;
}

Changes Search::explore() {
  if (!suspects.empty()) {
    Changes changes = std::move(suspects.front());
    suspects.pop_front();
    return changes;
  }
  double rate = (options.isBlind ? 4 : 1) * changeRate * outline.kernels.size();
  auto isDrawn = [&](ArrayRef<Call> calls) {
    return uniform() < rate * shareOf(calls);
  };
  double room = options.isBlind ? blindHeadroom : headroom;
  // The tail is heavy, so that a kernel with a bad start gets another chance.
  auto hopeFor = [&](double trials) {
    return room * (std::pow(1 - uniform(), -0.5) - 1) / std::sqrt(1 + trials);
  };

  std::map<std::string, double> hoped;
  auto hopedSeconds = [&](ArrayRef<Call> calls) {
    double sum = leastSeconds;
    for (const Call &call : calls) {
      auto [entry, isNew] = hoped.try_emplace(call.kernel);
      if (isNew)
        entry->second = historyOf(call.kernel)->hopedSeconds(ratings);
      sum += entry->second;
    }
    return sum;
  };

  bool isSweeping = uniform() < sweepRate;
  std::set<std::string> movable;
  for (const KernelOutline &kernel : outline.kernels)
    if (uniform() < moveRate)
      movable.insert(kernel.hash);
  RankedMoves ranked;
  std::set<std::string> unsure;
  for (const auto &[answers, move] : moves.all) {
    if (!move.isSurveyed || !isAllowed(move) || move.removed.empty() ||
        !isDrawn(move.removed))
      continue;
    Estimate before = estimate(move.removed), after = estimate(move.added);
    if (llvm::all_of(move.added, [&](const Call &call) {
          return adopted.contains(call.kernel);
        }))
      continue;
    bool isSweep = answers.begin()->first.first == everySite;
    if (after.isKnown && !after.isSure &&
        after.seconds < (1 - leastGain) * before.seconds) {
      if (after.seconds > (1 - wideGain) * before.seconds)
        for (const Call &call : move.added)
          unsure.insert(call.kernel);
    } else if (isSweep ? !isSweeping
                       : !movable.contains(move.removed.front().kernel)) {
      continue;
    }
    double score = strikeCost * move.strikes + hopeFor(before.trials);
    if (after.isKnown)
      score += std::log(hopedSeconds(move.added) / hopedSeconds(move.removed)) -
               hopeFor(after.trials);
    else
      score +=
          callCost * room *
              std::log((1.0 + move.added.size()) / (1 + move.removed.size())) -
          hopeFor(move.trials);
    // A sweep touches nearly all calls, so others would crowd it out.
    if (score < 0)
      ranked.emplace_back(score * std::sqrt(before.seconds / seconds) -
                              (isSweep ? 1e3 : 0),
                          &answers);
  }

  Changes changes = combine(ranked, [&](const std::string &kernel) {
    History &history = *historyOf(kernel);
    if (unsure.contains(kernel) && !history.isLeaderSure())
      return std::optional(history.leader().recipe);
    if (adopted.contains(kernel) && history.isLeaderSure() &&
        !isDrawn(callsOf(kernel)))
      return std::optional<Recipe>();
    return std::optional(history.propose(ratings, random));
  });
  for (const Change &change : changes)
    if (!change.move.empty())
      ++moves.all.at(change.move).trials;
  return changes;
}

Changes Search::winners() {
  // What failed together comes back apart.
  auto isDrawn = [&](int strikes) { return random() % (1 + strikes) == 0; };
  RankedMoves ranked;
  for (const auto &[answers, move] : moves.all) {
    if (!move.isSurveyed || !isAllowed(move) || !isDrawn(move.strikes))
      continue;
    Estimate before = estimate(move.removed), after = estimate(move.added);
    double change = after.seconds / before.seconds - 1;
    if (after.isKnown && change + strikeCost * move.strikes <
                             -(after.isSure ? leastGain : wideGain))
      ranked.emplace_back(change * std::sqrt(before.seconds), &answers);
  }
  Changes changes = combine(ranked, [&](const std::string &kernel) {
    const History &history = *historyOf(kernel);
    const Variant &leader = history.leader();
    auto rival = adopted.find(kernel);
    bool wins = rival == adopted.end() ||
                (history.isLeaderSure() && isDrawn(leader.strikes) &&
                 leader.seconds() < (1 - leastGain) * rival->second->seconds());
    return wins ? std::optional(leader.recipe) : std::nullopt;
  });

  double saved = 0;
  for (const Change &change : changes) {
    auto [removed, added] = exchangeOf(change);
    for (const Call &call : removed)
      saved += adopted.at(call.kernel)->seconds();
    saved -= estimate(added).seconds;
  }
  return saved > leastTotalGain * seconds ? changes : Changes();
}

Candidate Search::candidateWith(const Changes &changes) const {
  Candidate candidate{plan};
  for (const auto &[kernel, history] : histories)
    if (!history.empty())
      candidate.recipes[kernel] = history.leader().recipe;
  for (const auto &[kernel, variant] : adopted)
    candidate.recipes[kernel] = variant->recipe;
  for (const Change &change : changes) {
    candidate.plan = withMove(std::move(candidate.plan), change.move);
    for (const auto &[kernel, recipe] : change.recipes)
      candidate.recipes[kernel] = recipe;
  }
  if (options.isBlind)
    candidate.guess = std::bind_front(&Ratings::best, &ratings);
  return candidate;
}

std::map<std::string, Variant *> Search::record(const Candidate &candidate,
                                                const Trial &trial) {
  std::map<std::string, Usage> before =
                                   usageOf(outline, trial.timing.reference),
                               after = usageOf(trial.outline,
                                               trial.timing.candidate);
  std::map<std::string, Variant *> variants;
  for (const KernelOutline &kernel : trial.outline.kernels) {
    // The kernels that did the same work in the same trial show how fast the
    // machine was at such work.
    const Usage &usage = after.at(kernel.hash);
    double usual = leastSeconds, seen = leastSeconds;
    for (const auto &[hash, old] : before)
      if (hash == kernel.hash || llvm::any_of(usage.nodes, [&](StringRef node) {
            return before.at(hash).nodes.contains(node);
          })) {
        usual += adopted.at(hash)->seconds() * old.calls;
        seen += old.perCall() * old.calls;
      }
    Recipe recipe{forcedAnswers(kernel.questions)};
    if (auto given = candidate.recipes.find(kernel.hash);
        given != candidate.recipes.end() && given->second.isStored)
      recipe = given->second;
    History &history =
        histories.try_emplace(kernel.hash, kernel.hash).first->second;
    variants[kernel.hash] = &history.record(
        recipe, kernel.questions, usage.perCall() * usual / seen, ratings);
  }
  return variants;
}

void Search::learn(const Candidate &candidate, const Trial &trial) {
  record(candidate, trial);
}

void Search::adopt(const Candidate &candidate, const Trial &trial) {
  std::map<std::string, Variant *> variants = record(candidate, trial);
  for (Variant *variant : llvm::make_second_range(adopted))
    variant->isAdopted = false;
  adopted = std::move(variants);
  // The earlier samples got it chosen, so only the last is free of luck.
  for (Variant *variant : llvm::make_second_range(adopted)) {
    variant->isAdopted = true;
    variant->samples = {variant->samples.back()};
  }
  outline = trial.outline;
  seconds = leastSeconds;
  for (const Call &call : outline.calls)
    seconds += adopted.at(call.kernel)->seconds();
  // Answers to questions that are not asked now wait for a move that asks them.
  plan = candidate.plan;
  if (options.movesGraph)
    moves.moveTo(outline);
  suspects.clear();
}

Changes Search::confirmed(const Changes &winners, const Trial &trial) {
  auto secondsOf = [](ArrayRef<Call> calls, const auto &usage) {
    double sum = 0;
    for (const Call &call : calls)
      sum += usage.contains(call.kernel) ? usage.at(call.kernel).perCall()
                                         : INFINITY;
    return sum;
  };
  std::map<std::string, Usage> before =
                                   usageOf(outline, trial.timing.reference),
                               after = usageOf(trial.outline,
                                               trial.timing.candidate);
  Changes kept;
  for (const Change &change : winners) {
    auto [removed, added] = exchangeOf(change);
    if (secondsOf(added, after) < (1 - leastGain) * secondsOf(removed, before))
      kept.push_back(change);
    else
      reject({change});
  }
  return kept;
}

void Search::reject(const Changes &changes) {
  for (const Change &change : changes) {
    if (!change.move.empty())
      ++moves.all.at(change.move).strikes;
    else if (const auto &[kernel, recipe] = *change.recipes.begin();
             Variant *variant = histories.at(kernel).find(recipe))
      ++variant->strikes;
  }
}

bool Search::blame(const Changes &changes) {
  if (changes.size() > 1) {
    auto middle = changes.begin() + changes.size() / 2;
    suspects.emplace_front(changes.begin(), middle);
    suspects.emplace_front(middle, changes.end());
    return false;
  }
  const Change &change = changes.front();
  if (!change.move.empty())
    moves.all.at(change.move).isBanned = true;
  for (const auto &[kernel, recipe] : change.recipes)
    histories.at(kernel).ban(recipe);
  return true;
}

std::string Search::describe(const Change &change) const {
  std::vector<std::string> parts;
  for (const auto &[question, answer] : change.move)
    parts.push_back(format("{0} {1} = {2}", quoted(question.first),
                           question.second, answer));
  for (const auto &[hash, recipe] : change.recipes) {
    std::string name = hash;
    for (const KernelOutline &kernel : outline.kernels)
      if (kernel.hash == hash)
        name = kernel.name;
    for (const auto &[question, answer] : recipe.answers)
      parts.push_back(
          format("{0} {1} = {2}", quoted(name), spelled(question), answer));
  }
  return llvm::join(parts, ", ");
}

} // namespace plait::tuner
