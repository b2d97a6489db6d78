#pragma once

#include "ir/Module.h"
#include "ir/Target.h"

#include <functional>

namespace plait {

/// Answers a heuristic's question with one of `candidates`. `site` names the
/// node or kernel, and `name` the decision. It may be called from any thread.
using Chooser =
    std::function<int64_t(StringRef site, StringRef name,
                          ArrayRef<int64_t> candidates, int64_t preferred)>;

/// Runs the entry function of a module that has no inputs. The module's
/// kernels may be at any stage, and the evaluator may change it.
using Evaluator = std::function<std::vector<Tensor>(Module &)>;

struct Calibration;

/// What passes know beside the module.
struct PassContext {
  Target target;
  /// Forbids changes of algorithm, such as Winograd's.
  bool precise = false;
  /// Verifies after every pass and every schedule primitive.
  bool verifyEach = false;
  /// Without one, every choice is the preferred one.
  Chooser chooser;
  /// Without one, bulk constant work goes to the interpreter.
  Evaluator evaluator;
  /// If set, receives the steps of each default schedule.
  std::vector<Script> *defaultScripts = nullptr;
  /// The samples that `quantize` measures on, if there are any.
  const Calibration *calibration = nullptr;

  /// Every heuristic decides through this. Each candidate must give a right
  /// result; `preferred` counts as one of them.
  int64_t choose(StringRef site, StringRef name, ArrayRef<int64_t> candidates,
                 int64_t preferred) const {
    return chooser ? chooser(site, name, candidates, preferred) : preferred;
  }
};

struct Pass {
  /// The flag of `plait-opt`, without its dashes.
  StringRef name;
  StringRef summary;
  void (*run)(Module &, const PassContext &);
};

/// The points of the pipeline at which a module can be printed and resumed.
enum class Stage : uint8_t { Graph, Loops, Scheduled, Lowered };

ArrayRef<Pass> allPasses();
const Pass *findPass(StringRef name);

/// The passes that take a module at any stage up to `last`, in order. A pass
/// leaves alone what is already past it.
std::vector<const Pass *> pipelineTo(Stage last);

} // namespace plait
