#pragma once

#include "ir/Module.h"
#include "ir/verify/Survey.h"

/// The checks behind `verify`. Each throws if its rule is broken or cannot be
/// proved. docs/verifier.md has an example for each.
namespace plait::verifier {

/// Names, scopes, ranks and types. Every other check relies on them.
void checkWellFormed(const Kernel &kernel);
void checkWellFormed(const Reducer &reducer);
/// Definitions, types, symbols, calls and slots of all functions.
void checkFuncs(const Module &module);

/// Index arithmetic has no meaning for a negative divisor.
void checkDivisors(const Survey &survey);

void checkReduceAxesStayOutOfTheOutput(const Survey &survey);
void checkReduceAxesNeedAReducer(const Survey &survey);
void checkOneWriterPerElement(const Survey &survey);
void checkTheAccumulatorIsPrivate(const Survey &survey);
void checkEveryPointOnce(const Survey &survey);
void checkInBounds(const Survey &survey);
/// These two rely on all of the above.
void checkWrittenBeforeRead(const Survey &survey);
void checkNoRaces(const Survey &survey);
void checkReducerObeysItsLaws(const Reducer &reducer);

} // namespace plait::verifier
