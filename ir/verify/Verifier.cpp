#include "ir/verify/Verifier.h"

#include "ir/support/Parallel.h"
#include "ir/verify/Rules.h"

#include "llvm/ADT/SetVector.h"

namespace plait {

using namespace verifier;

static void checkRules(const Kernel &kernel) {
  Survey survey(kernel);
  checkDivisors(survey);
  checkReduceAxesStayOutOfTheOutput(survey);
  checkReduceAxesNeedAReducer(survey);
  checkOneWriterPerElement(survey);
  checkTheAccumulatorIsPrivate(survey);
  checkEveryPointOnce(survey);
  checkInBounds(survey);
  checkWrittenBeforeRead(survey);
  checkNoRaces(survey);

  llvm::SetVector<const Reducer *> reducers;
  for (const Place &place : survey.places)
    if (place.block && place.block->reducer && !place.block->reducer->isBuiltin)
      reducers.insert(place.block->reducer.get());
  for (const Reducer *reducer : reducers)
    verify(*reducer);
}

void verify(const Kernel &kernel) {
  try {
    checkWellFormed(kernel);
    if (kernel.stage != Kernel::Stage::Lowered)
      checkRules(kernel);
  } catch (const Error &error) {
    throw error.at(kernel.location);
  }
}

void verify(const Reducer &reducer) {
  try {
    checkWellFormed(reducer);
    checkReducerObeysItsLaws(reducer);
  } catch (const Error &error) {
    throw error.at(reducer.location);
  }
}

void verify(const Module &module) {
  for (const ReducerRef &reducer : module.reducers)
    verify(*reducer);
  std::vector<const Kernel *> kernels;
  for (const Kernel &kernel : module.kernels())
    kernels.push_back(&kernel);
  parallelFor(kernels.size(), [&](size_t task) { verify(*kernels[task]); });
  checkFuncs(module);
}

} // namespace plait
