#include "utils/driver/Follower.h"

#include "ir/text/Text.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/schedule/ApplySchedules.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace plait {

llvm::StringMap<std::string> hashKernels(const Module &module) {
  Constness constness(module);
  llvm::StringMap<std::string> hashes;
  for (const Kernel &kernel : module.kernels()) {
    if (kernel.stage != Kernel::Stage::Unscheduled)
      continue;
    Kernel bare = kernel;
    bare.name = "kernel";
    bare.location = {};
    bare.requirements.clear();
    std::string text;
    llvm::raw_string_ostream os(text);
    print(bare, os);
    for (bool isConstant : constness.constantInputs(kernel))
      os << isConstant;
    hashes[kernel.name] = format("{0:x-16}", llvm::xxh3_64bits(text));
  }
  return hashes;
}

std::string describeInputs(const Module &module) {
  std::vector<std::string> inputs;
  for (const Value *input : module.entry().body.parameters())
    inputs.push_back(format("{0}: {1}", input->name, input->type));
  return llvm::join(inputs, ", ");
}

bool suits(const ScheduleFile &file, const Target &target) {
  return !file.tunedFor || (file.tunedFor->cpu == target.cpu &&
                            file.tunedFor->threads == target.threads);
}

Follower::Follower(const ScheduleFile &file, const Module &module,
                   PassContext &context)
    : file(file), inputs(file.tunedFor ? describeInputs(module) : "") {
  for (const Node *node : module.nodes()) {
    for (const Location::Node &source : node->location.nodes)
      sites.reserve(source.name);
    if (!node->results().empty())
      sites.reserve(siteOf(*node));
  }
  for (const PlanEntry &entry : plan())
    uses[{entry.site, entry.name}] = {&entry};
  context.chooser = [this, others = context](StringRef site, StringRef name,
                                             ArrayRef<int64_t> candidates,
                                             int64_t preferred) {
    if (auto found = uses.find({site, name}); found != uses.end()) {
      auto &[entry, offered] = found->second;
      std::scoped_lock lock(mutex);
      offered.insert(candidates.begin(), candidates.end());
      offered.insert(preferred);
      if (entry->answer == preferred ||
          llvm::is_contained(candidates, entry->answer))
        return entry->answer;
    }
    return others.choose(site, name, candidates, preferred);
  };
}

ArrayRef<PlanEntry> Follower::plan() const {
  // What was measured at some sizes says little about others.
  if (file.tunedFor && file.tunedFor->inputs != inputs)
    return {};
  return file.plan;
}

bool Follower::isForAnotherModel() const {
  auto isHere = [&](const Location::Node &node) {
    return sites.contains(node.name);
  };
  return llvm::none_of(file.plan,
                       [&](const PlanEntry &entry) {
                         return sites.contains(entry.site);
                       }) &&
         llvm::none_of(file.hashed, [&](const HashedScript &entry) {
           return llvm::any_of(entry.script.location.nodes, isHere);
         });
}

void Follower::report(const Location &location, size_t count,
                      StringRef why) const {
  if (!file.tunedFor)
    fail(location, "{0}", why);
  llvm::errs() << format(
      "{0}: warning: {1}, so it is left out{2}\n", location.str(), why,
      count > 1 ? format(", and {0} more like it", count - 1) : "");
}

void Follower::addScripts(Module &module) {
  llvm::StringMap<std::string> hashes = hashKernels(module);
  std::vector<const Script *> unfit;
  for (const HashedScript &entry : file.hashed) {
    bool fits = false;
    for (const Kernel &kernel : module.kernels()) {
      if (hashes.lookup(kernel.name) != entry.hash)
        continue;
      fits = true;
      if (llvm::none_of(module.scripts, [&](const Script &script) {
            return appliesTo(script, kernel);
          }))
        module.scripts.emplace_back(entry.script).target = kernel.name;
    }
    if (!fits)
      unfit.push_back(&entry.script);
  }

  bool isForeign = unfit.size() == file.hashed.size() && isForAnotherModel();
  constexpr StringRef foreign = "nor does anything else in this file, which "
                                "is for another model";
  if (!unfit.empty()) {
    std::string why = format("the script @{0} fits no kernel of this model",
                             spelled(unfit.front()->target));
    if (isForeign)
      fail(unfit.front()->location, "{0}, {1}", why, foreign);
    if (file.tunedFor && file.tunedFor->inputs != inputs)
      why += format(" (it was tuned for {0})", quoted(file.tunedFor->inputs));
    report(unfit.front()->location, unfit.size(), why);
  } else if (isForeign && file.tunedFor && !file.plan.empty()) {
    fail(file.plan.front().location,
         "the plan for {0} fits no node of this model, {1}",
         quoted(file.plan.front().site), foreign);
  }
}

void Follower::checkPlan() const {
  if (plan().size() < file.plan.size())
    return report(file.plan.front().location, 1,
                  format("the plan was tuned for {0}, not {1}",
                         quoted(file.tunedFor->inputs), quoted(inputs)));
  std::vector<const Use *> unused;
  for (const PlanEntry &entry : file.plan)
    if (const Use &use = uses.at({entry.site, entry.name});
        !use.offered.contains(entry.answer))
      unused.push_back(&use);
  if (unused.empty())
    return;
  const auto &[entry, offered] = *unused.front();
  std::string choice =
      format("{0} of {1}", spelled(entry->name), quoted(entry->site));
  report(entry->location, unused.size(),
         offered.empty()
             ? format("this model has no choice {0}", choice)
             : format("the choice {0} is one of {1}, not {2}", choice,
                      llvm::make_range(offered.begin(), offered.end()),
                      entry->answer));
}

} // namespace plait
