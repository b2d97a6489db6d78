// The tuner's own process compiles and runs only what it starts from, and what
// a child has already run. Children inherit the model and the best code by
// fork.

#include "utils/tuner/Tuner.h"

#include "ir/support/Parallel.h"
#include "utils/driver/Copy.h"
#include "utils/driver/Follower.h"
#include "utils/tuner/Child.h"
#include "utils/tuner/Files.h"
#include "utils/tuner/Report.h"
#include "utils/tuner/Search.h"
#include "utils/tuner/Timing.h"
#include "utils/tuner/Workshop.h"

namespace plait {
namespace tuner {
namespace {

/// A trial is timed for this many runs of the best model, within limits. A
/// confirmation is timed some times longer.
constexpr double runsInTrial = 16, confirmFactor = 3;
constexpr double leastTrialSeconds = 0.09, mostTrialSeconds = 0.2;
/// The longest that the last comparison takes.
constexpr double finalSeconds = 3;
/// Shares of the budget: for the last comparison, and for it to run over.
constexpr double finalShare = 0.04, graceShare = 0.07;
/// A trial hangs if it takes this many times the first compile, and this long.
constexpr double hangFactor = 20, hangSeconds = 10;
constexpr int trialsInRound = 5;
/// The time of a round that goes into finding out what moves do.
constexpr double surveyShare = 0.25;
/// A search that finds nothing to try this often in a row is complete.
constexpr int idleRounds = 50;
/// Times relative to the best model: one that confirms the winners, and one so
/// low that they need not be looked at one by one.
constexpr double confirmedRatio = 0.997, plainRatio = 0.95;
/// The time relative to the start above which the result is given up.
constexpr double keptRatio = 1.01;

struct Survey {
  bool isDone = false;
  std::vector<Call> calls;
  std::string error;

  auto fields() { return std::tie(isDone, calls, error); }
};

std::vector<Tensor> inputsFor(const Executable &model, ImportOptions sizes,
                              const TuneOptions &options) {
  for (const auto &[name, size] : options.sizes) {
    auto hasIt = [&name = name](const Port &input) {
      return llvm::is_contained(input.shape,
                                decltype(Port::shape)::value_type(name));
    };
    if (llvm::none_of(model.inputs(), hasIt))
      fail({}, "no input has a symbolic dimension {0} to tune at",
           quoted(name));
    if (size < 0)
      fail({}, "cannot tune at {0} = {1}, which is negative", name, size);
    sizes.dims[name] = size;
  }
  return orderFeeds(model.inputs(), options.feeds, [&](const Port &input) {
    return randomInput(input, sizes);
  });
}

/// Each shard takes a run of the kernels, in the order of their first calls.
std::set<std::string> foreignKernels(const Outline &outline,
                                     const TuneOptions &options) {
  std::set<std::string> foreign;
  for (auto [position, kernel] : llvm::enumerate(outline.kernels))
    if ((position * options.shards / outline.kernels.size() + 1) %
            options.shards !=
        options.shard % options.shards)
      foreign.insert(kernel.hash);
  return foreign;
}

class Tuner {
public:
  Tuner(const Compiler &loaded, const TuneOptions &options,
        const Stopwatch &clock)
      : options(options), clock(clock), compile(loaded.options()),
        source(copyModule(loaded.current())), workshop(source, compile),
        conditions{loaded.target().cpu, loaded.target().threads,
                   compile.precise, compile.shuffle, describeInputs(*source)} {
    std::optional<ScheduleFile> earlier =
        readEarlierRun(options.output, conditions);
    if (compile.scheduleFile) {
      written = compile.scheduleFile->scripts;
      if (!earlier && suits(*compile.scheduleFile, loaded.target()))
        earlier = *compile.scheduleFile;
    }
    Stopwatch building;
    best = start = workshop.build({});
    buildSeconds = building.seconds();
    stand.emplace(start.executable,
                  inputsFor(*start.executable, compile, options),
                  compile.threads);
    foreign = foreignKernels(start.outline, options);
    begin(earlier ? workshop.store(*earlier) : Candidate());
  }

  TuneResult run() {
    for (int idle = 0; idle < idleRounds && hasTimeFor(2);) {
      size_t trialsBefore = result.trials;
      bool hasSurveyed = survey();
      for (int trial = 0; trial < trialsInRound && hasTimeFor(2); ++trial)
        explore();
      confirm(search->winners());
      idle = hasSurveyed || result.trials > trialsBefore ? 0 : idle + 1;
    }
    conclude();
    return std::move(result);
  }

private:
  void begin(const Candidate &candidate) {
    if (!candidate.plan.empty() || !candidate.recipes.empty())
      best = workshop.build(candidate);
    last = stand->race(start.executable, best.executable, leastTrialSeconds);
    if (best.executable != start.executable)
      speedUp = 1 / last.ratio;
    // A script that names its kernel may lose it to a change of the graph.
    search.emplace(Search::Options{compile.shuffle.has_value(), written.empty(),
                                   foreign, std::random_device()()},
                   candidate, Trial{best.outline, last});
    trialCost = buildSeconds;
    save();
  }

  ScheduleFile fileOf(const Build &build) const {
    ScheduleFile file = build.file;
    file.tunedFor = conditions;
    return file;
  }

  void save() const {
    ScheduleFile file = fileOf(best);
    std::erase_if(file.hashed, [&](const HashedScript &entry) {
      return foreign.contains(entry.hash);
    });
    file.scripts = written;
    writeTunedFile(options.output, file);
  }

  double trialSeconds() const {
    return std::clamp(runsInTrial * last.seconds / speedUp, leastTrialSeconds,
                      mostTrialSeconds);
  }

  double confirmSeconds() const { return confirmFactor * trialSeconds(); }

  double finalRaceSeconds() const {
    return std::clamp(finalShare * options.budget, leastTrialSeconds,
                      finalSeconds);
  }

  /// The seconds that are left for searching.
  double secondsLeft() const {
    return options.budget - clock.seconds() - buildSeconds -
           finalRaceSeconds() - confirmSeconds();
  }

  bool hasTimeFor(int trials) const {
    return result.trials < options.trials && secondsLeft() > trials * trialCost;
  }

  double hangLimit() const {
    return std::max(hangSeconds, hangFactor * buildSeconds);
  }

  template <typename T>
  T inChild(double seconds, function_ref<T()> work) {
    auto tick = [&] {
      bar.show(clock.seconds(), options.budget, result.trials, speedUp);
      if (options.poll)
        options.poll();
    };
    tick();
    return computeInChild<T>(work, seconds, tick);
  }

  /// Finds the calls of as many moves as time allows. Returns false if there
  /// was none to find them for.
  bool survey() {
    std::vector<GraphPlan> moves = search->movesToSurvey();
    if (moves.empty())
      return false;
    double seconds = surveyShare * trialsInRound * trialCost;
    auto work = [&] {
      std::vector<Survey> surveys(moves.size());
      Stopwatch watch;
      parallelFor(moves.size(), [&](size_t position) {
        if (position > 0 && watch.seconds() > seconds)
          return;
        try {
          surveys[position] = {
              true, workshop.callsOf(search->planWith(moves[position]))};
        } catch (const Error &error) {
          surveys[position].error = error.message;
        }
      });
      return surveys;
    };
    // After a crash or a hang the moves go one by one, until it comes again.
    if (isSurveyBroken)
      moves.resize(1);
    try {
      auto surveys = inChild<std::vector<Survey>>(
          std::min(seconds + hangLimit(), secondsLeft()), work);
      for (auto [move, found] : llvm::zip(moves, surveys))
        if (found.isDone)
          search->noteSurvey(move, found.calls);
        else if (!found.error.empty())
          drop({{move}}, {found.error});
    } catch (const Failure &failure) {
      isSurveyBroken = moves.size() > 1;
      if (!isSurveyBroken)
        drop({{moves.front()}}, failure);
    }
    return true;
  }

  void drop(const Changes &changes, const Failure &failure) {
    // A trial that the budget cuts short is not at fault.
    if (failure.isTimeout && secondsLeft() <= 0)
      return;
    std::string what = search->describe(changes.front());
    if (search->blame(changes))
      result.dropped.push_back(format("{0}: {1}", what, failure.reason));
  }

  std::optional<Trial> attempt(const Changes &changes,
                               const Candidate &candidate, double seconds) try {
    constexpr double costRate = 0.3;
    ++result.trials;
    Stopwatch watch;
    auto trial = inChild<Trial>(std::min(hangLimit(), secondsLeft()), [&] {
      Build build = workshop.build(candidate);
      std::string imprecision = stand->check(build.executable);
      return Trial{build.outline,
                   stand->race(best.executable, build.executable, seconds),
                   imprecision};
    });
    trialCost = std::lerp(trialCost, watch.seconds(), costRate);
    return trial;
  } catch (const Failure &failure) {
    drop(changes, failure);
    return std::nullopt;
  }

  void explore() {
    Changes changes = search->explore();
    if (changes.empty())
      return;
    Candidate candidate = search->candidateWith(changes);
    if (std::optional<Trial> trial =
            attempt(changes, candidate, trialSeconds()))
      search->learn(candidate, *trial);
  }

  /// Keeps the winners if each of them gains again, and the whole model does.
  /// If only some do, those get one more trial.
  void confirm(const Changes &changes, bool isSifted = false) {
    if (changes.empty() || secondsLeft() <= 0)
      return;
    Candidate candidate = search->candidateWith(changes);
    std::optional<Trial> trial = attempt(changes, candidate, confirmSeconds());
    if (!trial)
      return;
    double ratio = trial->timing.ratio;
    Changes kept = isSifted || ratio < plainRatio
                       ? changes
                       : search->confirmed(changes, *trial);
    if (kept.size() == changes.size() && trial->imprecision.empty() &&
        ratio < confirmedRatio) {
      best = workshop.build(candidate);
      speedUp /= ratio;
      last.candidate = trial->timing.candidate;
      search->adopt(candidate, *trial);
      return save();
    }
    search->learn(candidate, *trial);
    if (kept.size() < changes.size())
      return confirm(kept, /*isSifted=*/true);
    search->reject(changes);
    if (!trial->imprecision.empty() && changes.size() == 1)
      drop(changes, {trial->imprecision});
  }

  /// Compiles with the text of the file as `--schedule` would, and compares
  /// that with the start.
  Timing raceFile() {
    auto text = std::make_shared<SourceFile>(SourceFile{options.output});
    llvm::raw_string_ostream os(text->text);
    print(fileOf(best), os);
    CompileOptions tuned = compile;
    static_cast<LoadOptions &>(tuned) = {};
    tuned.schedule.clear();
    tuned.state.clear();
    tuned.scheduleFile =
        std::make_shared<const ScheduleFile>(parseScheduleFile(text));
    auto model = Executable::fromProgram(Compiler(source, tuned).generate());
    if (std::string imprecision = stand->check(model); !imprecision.empty())
      fail({}, "{0}", imprecision);
    Timing timing = stand->race(start.executable, model, confirmSeconds());
    Timing whole = stand->race(start.executable, model, finalRaceSeconds(),
                               /*profile=*/false);
    return {timing.reference, timing.candidate, whole.seconds, whole.ratio};
  }

  void conclude() {
    bool isKept = best.executable != start.executable;
    try {
      double limit = (1 + graceShare) * options.budget - clock.seconds();
      if (isKept)
        last = inChild<Timing>(limit, [&] { return raceFile(); });
      isKept = isKept && last.ratio <= keptRatio;
    } catch (const Failure &failure) {
      // Without time for this comparison, the confirmations stand.
      isKept = failure.isTimeout;
      last.ratio = 1 / speedUp;
      if (!isKept)
        result.dropped.push_back("the whole file: " + failure.reason);
    }
    if (!isKept) {
      best = start;
      last = {last.reference, last.reference, last.seconds};
      save();
    }
    result.before = last.seconds;
    result.after = last.seconds * last.ratio;
    result.kernels = tunedKernels(last, best.file);
  }

  const TuneOptions &options;
  const Stopwatch &clock;
  CompileOptions compile;
  std::shared_ptr<const Module> source;
  Workshop workshop;
  TunedFor conditions;
  /// The scripts of `--schedule` that name their kernels.
  std::vector<Script> written;
  std::set<std::string> foreign;
  std::optional<Stand> stand;
  std::optional<Search> search;
  ProgressBar bar;

  Build start, best;
  /// The latest comparison of the two.
  Timing last;
  double speedUp = 1;
  /// What the first compile took, and what a whole trial has lately taken.
  double buildSeconds = 0, trialCost = 0;
  bool isSurveyBroken = false;
  TuneResult result;
};

} // namespace
} // namespace tuner

TuneResult tune(function_ref<std::unique_ptr<Compiler>()> load,
                const TuneOptions &options) {
  if (!std::isfinite(options.budget) || options.budget < 0)
    fail({}, "the budget is {0}; expected 0 seconds or more", options.budget);
  if (options.shards == 0 || options.shard > options.shards)
    fail({}, "there is no shard {0} of {1}", options.shard, options.shards);
  tuner::Stopwatch clock;
  std::unique_ptr<Compiler> loaded = load();
  if (StringRef(loaded->options().cpu).contains(','))
    fail({}, "a search measures one CPU, but several are given");
  tuner::Tuner tuner(*loaded, options, clock);
  loaded.reset();
  return tuner.run();
}

} // namespace plait
