#include "utils/tuner/Workshop.h"

#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "utils/driver/Copy.h"
#include "utils/driver/Follower.h"

namespace plait::tuner {

Answers forcedAnswers(ArrayRef<Question> questions) {
  Answers answers;
  for (const Question &question : questions)
    if (question.isForced)
      answers.emplace(question.name, question.answer);
  return answers;
}

/// One compile, which answers from a candidate and notes every question. Once
/// there are kernels, a question belongs to the kernel that it is about.
class Workshop::Run {
public:
  Run(const Workshop &workshop, const Candidate &candidate)
      : module(copyModule(*workshop.source)), context(workshop.context),
        workshop(workshop), candidate(candidate) {
    context.defaultScripts = &scripts;
    context.chooser = [this](auto... question) { return choose(question...); };
    for (const Pass *pass : pipelineTo(Stage::Loops))
      pass->run(*module, context);
    findCalls();
  }

  void lower() {
    for (const KernelOutline &kernel : outline.kernels)
      if (const Recipe *recipe = recipeOf(kernel); recipe && recipe->isStored) {
        Script &script = scripts.emplace_back(workshop.stored.at(kernel.hash));
        script.target = kernel.name;
        module->scripts.push_back(script);
      }
    std::vector<const Pass *> pipeline = pipelineTo(Stage::Lowered);
    for (const Pass *pass :
         llvm::drop_begin(pipeline, pipelineTo(Stage::Loops).size())) {
      isScheduling = pass->run == scheduleKernels;
      pass->run(*module, context);
      if (isScheduling)
        verify(*module);
    }
  }

  ScheduleFile file() const {
    ScheduleFile file;
    for (const auto &[question, answer] : plan)
      file.plan.push_back({question.first, question.second, answer});
    for (auto [kernel, origin] : llvm::zip(outline.kernels, origins)) {
      const Recipe *recipe = recipeOf(kernel);
      bool isStored = recipe && recipe->isStored;
      Answers answers =
          isStored ? recipe->answers : forcedAnswers(kernel.questions);
      for (const Script &script : scripts)
        if (script.target == kernel.name && (isStored || !answers.empty())) {
          file.hashed.push_back({kernel.hash, script, answers});
          file.hashed.back().script.location = origin;
        }
    }
    return file;
  }

  std::unique_ptr<Module> module;
  PassContext context;
  Outline outline;

private:
  void findCalls() {
    llvm::StringMap<std::string> hashes = hashKernels(*module);
    Constness constness(*module);
    for (const Node *node : module->nodes()) {
      if (!node->isCall() || node->results().empty() ||
          constness.isConstant(*node))
        continue;
      // A kernel that came scheduled has no hash, and keeps its name.
      Call call{hashes.try_emplace(node->callee, node->callee).first->second};
      for (const Location::Node &source : node->location.nodes)
        call.nodes.push_back(source.name);
      if (call.nodes.empty())
        call.nodes.push_back(siteOf(*node).str());
      auto [known, isNew] = byName.try_emplace(node->callee, origins.size());
      if (isNew) {
        outline.kernels.push_back({call.kernel, node->callee});
        origins.push_back({.nodes = {{call.nodes.front(), "Call"}}});
        if (!node->location.nodes.empty())
          origins.back().nodes.front() = node->location.nodes.front();
      }
      bySite[siteOf(*node)] = known->second;
      outline.calls.push_back(std::move(call));
    }
    llvm::sort(outline.calls);
    hasKernels = true;
  }

  const Recipe *recipeOf(const KernelOutline &kernel) const {
    auto found = candidate.recipes.find(kernel.hash);
    return found == candidate.recipes.end() ? nullptr : &found->second;
  }

  /// What the candidate says, if that is among the question's candidates.
  std::optional<int64_t> answerTo(const Question &question,
                                  const KernelOutline *kernel) const {
    auto lookUp = [&](const auto &answers, const auto &key) {
      auto found = answers.find(key);
      return found != answers.end() &&
                     llvm::is_contained(question.candidates, found->second)
                 ? std::optional(found->second)
                 : std::nullopt;
    };
    if (!kernel) {
      auto own =
          lookUp(candidate.plan, std::pair(question.site, question.name));
      auto sweep = candidate.plan.find({everySite, question.name});
      if (own || sweep == candidate.plan.end())
        return own;
      auto [lowest, highest] = std::ranges::minmax(question.candidates);
      return sweep->second ? highest : lowest;
    }
    if (const Recipe *recipe = recipeOf(*kernel))
      if (auto answer = lookUp(recipe->answers, question.name))
        return answer;
    if (candidate.guess)
      return candidate.guess(kernel->hash, question);
    return std::nullopt;
  }

  int64_t choose(StringRef site, StringRef name, ArrayRef<int64_t> candidates,
                 int64_t preferred) {
    int64_t otherwise =
        workshop.context.choose(site, name, candidates, preferred);
    KernelOutline *kernel = nullptr;
    if (hasKernels) {
      const llvm::StringMap<size_t> &owners = isScheduling ? byName : bySite;
      auto owner = owners.find(site);
      if (owner == owners.end())
        return otherwise;
      kernel = &outline.kernels[owner->second];
    }

    Question question{site.str(), name.str(), {preferred}};
    for (int64_t answer : candidates)
      if (!llvm::is_contained(question.candidates, answer))
        question.candidates.push_back(answer);
    if (workshop.isBlind)
      llvm::sort(question.candidates);
    question.answer = answerTo(question, kernel).value_or(otherwise);
    // A kernel's random answers follow its name, which may shift.
    question.isForced =
        question.answer != otherwise || (kernel && workshop.isBlind);

    std::scoped_lock lock(mutex);
    if (!isScheduling && question.answer != otherwise)
      plan[{question.site, question.name}] = question.answer;
    (kernel ? kernel->questions : outline.questions).push_back(question);
    return question.answer;
  }

  const Workshop &workshop;
  const Candidate &candidate;
  bool hasKernels = false, isScheduling = false;
  /// Positions in `outline.kernels`, and the first source of each kernel.
  llvm::StringMap<size_t> byName, bySite;
  std::vector<Location> origins;
  std::vector<Script> scripts;
  std::mutex mutex;
  GraphPlan plan;
};

Workshop::Workshop(std::shared_ptr<const Module> source,
                   const CompileOptions &options)
    : source(std::move(source)), context(contextFor(options)),
      isBlind(options.shuffle.has_value()), memo(*this->source) {}

Candidate Workshop::store(const ScheduleFile &file) {
  Candidate candidate;
  for (const PlanEntry &entry : file.plan)
    candidate.plan[{entry.site, entry.name}] = entry.answer;
  for (const HashedScript &entry : file.hashed) {
    stored[entry.hash] = entry.script;
    candidate.recipes[entry.hash] = {entry.answers, true};
  }
  return candidate;
}

std::vector<Call> Workshop::callsOf(const GraphPlan &plan) const {
  return Run(*this, {plan}).outline.calls;
}

Build Workshop::build(const Candidate &candidate) {
  Run run(*this, candidate);
  memo.startCompile();
  run.context.evaluator = [&](Module &work) {
    return memo.fold(work, context.evaluator);
  };
  run.lower();
  CodegenOptions options{context.target};
  options.objectFor = std::bind_front(&Memo::objectFor, &memo);
  return {run.outline,
          Executable::fromProgram(generateCode(*run.module, options)),
          run.file()};
}

} // namespace plait::tuner
