#include "utils/tuner/Moves.h"

#include "llvm/ADT/STLExtras.h"

#include <set>

namespace plait::tuner {

void Moves::open(const GraphPlan &answers, ArrayRef<Call> near) {
  Move &move = all[answers];
  move.isOpen = true;
  if (!move.isSurveyed)
    move.near = near;
}

void Moves::moveTo(const Outline &outline) {
  present = outline.calls;
  for (Move &move : llvm::make_second_range(all)) {
    move.isOpen = false;
    move.isSurveyed = move.isSurveyed &&
                      std::ranges::includes(present, move.removed) &&
                      std::ranges::includes(present, move.near);
  }

  std::multimap<StringRef, std::pair<const Call *, size_t>> places;
  for (const Call &call : present)
    for (auto [position, node] : llvm::enumerate(call.nodes))
      places.emplace(node, std::pair(&call, position));
  struct Group {
    std::map<int64_t, GraphPlan> byAnswer;
    std::set<Call> near;
  };
  std::map<std::string, Group> groups;
  std::set<std::string> names;
  for (const Question &question : outline.questions) {
    names.insert(question.name);
    auto calls = llvm::make_second_range(
        llvm::make_range(places.equal_range(question.site)));
    std::string place = calls.empty() ? question.site : "";
    for (auto [call, position] : calls)
      place += format(" {0} {1}", call->kernel, position);
    Group &group = groups[question.name + " at " + place];
    for (const Call *call : llvm::make_first_range(calls))
      group.near.insert(*call);
    for (int64_t answer : question.candidates)
      if (answer != question.answer)
        group.byAnswer[answer][{question.site, question.name}] = answer;
  }
  for (const auto &[byAnswer, near] : llvm::make_second_range(groups))
    for (const GraphPlan &answers : llvm::make_second_range(byAnswer))
      open(answers, std::vector(near.begin(), near.end()));
  if (isSweeping)
    for (const std::string &name : names)
      for (int64_t answer : {0, 1})
        open({{{everySite, name}, answer}}, present);
}

void Moves::noteSurvey(const GraphPlan &answers, ArrayRef<Call> calls) {
  Move &move = all.at(answers);
  move.isSurveyed = true;
  ++move.surveys;
  move.removed.clear();
  move.added.clear();
  std::ranges::set_difference(present, calls, std::back_inserter(move.removed));
  std::ranges::set_difference(calls, present, std::back_inserter(move.added));
}

} // namespace plait::tuner
