#pragma once

#include "ir/loop/Site.h"
#include "transforms/Answers.h"
#include "transforms/Pass.h"
#include "transforms/schedule/Schedule.h"

namespace plait::defaults {

using Names = std::vector<std::string>;

/// The schedule of one kernel, with calls that read like a script. A loop is
/// named together with a block inside it.
class Editor {
public:
  Editor(const Kernel &kernel, VarSet constants, const PassContext &context)
      : context(&context), schedule(kernel, context.verifyEach),
        constants(std::move(constants)) {}

  const Kernel &kernel() const { return schedule.kernel(); }
  ArrayRef<Step> steps() const { return schedule.steps(); }
  const Target &target() const { return context->target; }
  /// Whether every call passes a constant for that input.
  bool isConstant(StringRef buffer) const { return constants.contains(buffer); }

  /// It is valid until the next step.
  Site site(StringRef block) const;
  std::vector<Site> readersOf(const Block &block) const;
  /// The innermost loops of a block that was just placed, one for each axis.
  Names axisLoops(StringRef block) const;

  /// Asks `PassContext::choose` for one of `candidates`, which come best first.
  int64_t choose(StringRef block, StringRef name,
                 ArrayRef<int64_t> candidates) const;
  /// The same for options that `partsOf` describes by a few numbers.
  template <typename T>
  T choose(StringRef block, StringRef name, const std::vector<T> &options,
           auto partsOf) const {
    std::vector<int64_t> answers;
    for (const T &option : options)
      answers.push_back(answerOf(partsOf(option)));
    return options[llvm::find(answers, choose(block, name, answers)) -
                   answers.begin()];
  }

  Names apply(StringRef primitive, std::vector<Attribute> arguments);
  /// Takes the step if it is legal.
  bool attempt(StringRef primitive, std::vector<Attribute> arguments);

  /// Returns the outer and the inner loop.
  std::pair<std::string, std::string> split(StringRef block, StringRef loop,
                                            int64_t factor);
  /// The same, in tiles of nearly equal size whose count `parts` divides.
  std::pair<std::string, std::string>
  splitEvenly(StringRef block, StringRef loop, int64_t limit, Index parts);
  std::string fuse(StringRef block, const Names &loops);
  void reorder(StringRef block, const Names &loops);
  void unroll(StringRef block, StringRef loop);
  void vectorize(StringRef block, StringRef loop);
  void parallel(StringRef block, StringRef loop);
  void computeAt(StringRef producer, StringRef block, StringRef loop);
  /// Returns the block that packs the buffer, if it is an input.
  Names transformLayout(StringRef buffer, std::vector<Index> map);
  /// Makes one dimension of a buffer its innermost.
  void moveLast(StringRef buffer, size_t dimension);
  /// The variables that the map of `transformLayout` is written in.
  std::vector<Index> dimensionsOf(StringRef buffer) const;

  static Attribute name(StringRef name) { return Index::var(name); }
  static Attribute loop(StringRef block, StringRef loop) {
    return format("{0}.{1}", block, loop);
  }

private:
  const PassContext *context;
  Schedule schedule;
  VarSet constants;
};

} // namespace plait::defaults
