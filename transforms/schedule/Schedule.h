#pragma once

#include "ir/Module.h"

namespace plait {

namespace schedule {
class Request;
} // namespace schedule

/// One kind of step.
struct Primitive {
  StringRef name, signature, summary;
  size_t minArguments, maxArguments;
  Body (*run)(schedule::Request &);
};

ArrayRef<Primitive> allPrimitives();

/// A kernel under transformation, and the steps that it has taken.
class Schedule {
public:
  /// With `verifyEach`, a step whose result the verifier refuses is refused.
  /// Without it, the caller verifies once at the end.
  explicit Schedule(Kernel kernel, bool verifyEach = true)
      : current(std::move(kernel)), verifyEach(verifyEach) {}

  /// Applies one primitive and returns the names of the loops or blocks that
  /// it makes: `step.results`, or fresh ones if that is empty. A refused step
  /// throws and changes nothing.
  std::vector<std::string> apply(Step step);

  const Kernel &kernel() const { return current; }
  /// The accepted steps, which replay to the same kernel.
  ArrayRef<Step> steps() const { return trace; }

private:
  Kernel current;
  bool verifyEach;
  std::vector<Step> trace;
};

} // namespace plait
