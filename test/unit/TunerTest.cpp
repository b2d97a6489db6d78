#include "ir/text/Text.h"
#include "utils/driver/Inputs.h"
#include "utils/tuner/Child.h"
#include "utils/tuner/Search.h"
#include "utils/tuner/Timing.h"
#include "utils/tuner/Workshop.h"

#include <gtest/gtest.h>

#include <csignal>
#include <unistd.h>

namespace plait::tuner {
namespace {

Failure failureOf(function_ref<std::string()> work, double seconds = 600) try {
  runInChild(work, seconds, [] {});
  return {"it succeeds"};
} catch (const Failure &failure) {
  return failure;
}

TEST(Child, ReturnsRecords) {
  std::vector<Call> calls = {{"a", {std::string(1 << 20, 'x'), ""}}, {"b"}};
  EXPECT_EQ(
      computeInChild<std::vector<Call>>([&] { return calls; }, 600, [] {}),
      calls);
}

TEST(Child, SurvivesErrorsCrashesAndHangs) {
  EXPECT_EQ(failureOf([]() -> std::string { fail({}, "no"); }).reason, "no");
  EXPECT_EQ(failureOf([] { return std::to_string(raise(SIGKILL)); }).reason,
            "it crashes: Killed");
  EXPECT_TRUE(
      failureOf([] { return std::to_string(pause()); }, 0.01).isTimeout);
}

std::shared_ptr<const Module> moduleOf(const std::string &text) {
  return parseModule(std::make_shared<SourceFile>(SourceFile{"test", text}));
}

TEST(Stand, TellsWrongResultsFromImpreciseOnes) {
  auto scaledBy = [](StringRef factor) {
    std::string text = format("const @c: f32[] = {0}\n", factor) +
                       "func @main(%x: f32[64]) -> (y: f32[64]) {\n"
                       "  %y = mul(%x, @c)\n  return %y\n}";
    return Workshop(moduleOf(text), {}).build({}).executable;
  };
  auto start = scaledBy("2.0");
  Stand stand(start, {randomInput(start->inputs()[0], {})}, 1);
  EXPECT_EQ(stand.check(scaledBy("2.00001")), "");
  EXPECT_NE(stand.check(scaledBy("2.01")).find("too imprecise"),
            std::string::npos);
  EXPECT_THROW(stand.check(scaledBy("3.0")), Error);
}

TEST(Workshop, HidesThePreferencesFromABlindSearch) {
  auto module = moduleOf("func @main(%a: f32[24, 40], %b: f32[40, 48]) -> "
                         "(y: f32[24, 48]) {\n"
                         "  %y = matmul(%a, %b)\n  return %y\n}");
  auto isInOrder = [&](const CompileOptions &options) {
    Outline outline = Workshop(module, options).build({}).outline;
    return llvm::all_of(outline.kernels.at(0).questions, [](auto &question) {
      return llvm::is_sorted(question.candidates);
    });
  };
  CompileOptions options;
  EXPECT_FALSE(isInOrder(options));
  options.shuffle = 1;
  EXPECT_TRUE(isInOrder(options));
}

/// A model with made-up times. The node `a` becomes the kernel `slow`, or with
/// another algorithm `fast`, which is faster only with its best tile. The node
/// `b` becomes the kernel `other`.
class Simulation {
public:
  explicit Simulation(std::set<std::string> foreign = {})
      : search({.foreign = std::move(foreign)}, {}, trialOf({})) {
    best = trialOf({}).timing.candidate;
  }

  /// Returns the changes that were blamed.
  std::vector<std::string> run(function_ref<bool(const Trial &)> fails) {
    std::vector<std::string> blamed;
    for (int round = 0; round < 2000; ++round) {
      for (const GraphPlan &move : search.movesToSurvey())
        search.noteSurvey(move, trialOf({search.planWith(move)}).outline.calls);
      Changes winners = search.winners();
      Changes changes = winners.empty() ? search.explore() : winners;
      Candidate candidate = search.candidateWith(changes);
      Trial trial = trialOf(candidate);
      trial.timing.reference = best;
      if (fails(trial)) {
        std::string what = search.describe(changes.at(0));
        if (search.blame(changes))
          blamed.push_back(what);
      } else if (winners.empty() ||
                 search.confirmed(winners, trial).size() < winners.size()) {
        search.learn(candidate, trial);
      } else {
        search.adopt(candidate, trial);
        best = trial.timing.candidate;
      }
    }
    return blamed;
  }

  std::vector<CallTime> best;

private:
  static Trial trialOf(const Candidate &candidate) {
    static const std::map<std::string, std::vector<double>> secondsByTile = {
        {"slow", {100, 120, 130}},
        {"fast", {103, 110, 70}},
        {"other", {50, 60, 40}}};
    auto planned = candidate.plan.find({"a", "algorithm"});
    int64_t algorithm = planned == candidate.plan.end() ? 0 : planned->second;
    Trial trial;
    trial.outline.questions = {{"a", "algorithm", {0, 1}, algorithm}};
    auto add = [&](const std::string &kernel, const std::string &node) {
      std::map<std::string, Recipe> recipes = candidate.recipes;
      int64_t tile = recipes[kernel].answers["tile"];
      trial.outline.calls.push_back({kernel, {node}});
      trial.outline.kernels.push_back(
          {kernel, kernel, {{kernel, "tile", {0, 1, 2}, tile, tile != 0}}});
      trial.timing.candidate.push_back(
          {kernel, {node}, secondsByTile.at(kernel)[tile]});
    };
    add(algorithm ? "fast" : "slow", "a");
    add("other", "b");
    llvm::sort(trial.outline.calls);
    return trial;
  }

  Search search;
};

bool never(const Trial &) { return false; }

TEST(Search, TunesAMoveBeforeJudgingIt) {
  Simulation simulation;
  simulation.run(never);
  EXPECT_EQ(simulation.best[0].seconds, 70);
  EXPECT_EQ(simulation.best[1].seconds, 40);
}

TEST(Search, LeavesForeignKernelsAlone) {
  Simulation simulation(std::set<std::string>{"slow"});
  simulation.run(never);
  EXPECT_EQ(simulation.best[0].seconds, 100);
  EXPECT_EQ(simulation.best[1].seconds, 40);
}

TEST(Search, DropsOnlyTheChangeAtFault) {
  Simulation simulation;
  std::vector<std::string> blamed = simulation.run([](const Trial &trial) {
    return trial.timing.candidate[1].seconds == 40;
  });
  EXPECT_EQ(blamed, std::vector<std::string>{R"("other" tile = 2)"});
  EXPECT_EQ(simulation.best[0].seconds, 70);
  EXPECT_EQ(simulation.best[1].seconds, 50);
}

} // namespace
} // namespace plait::tuner
