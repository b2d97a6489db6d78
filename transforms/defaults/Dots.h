#pragma once

#include "transforms/defaults/Nest.h"

namespace plait::defaults {

/// If an intrinsic can take the reduction `block`, lays out the factors that
/// are not constant for it, and adds their buffers to `settled`.
void gatherTerms(Editor &editor, StringRef block, const Scenario &scenario,
                 VarSet &settled);

/// Notes in `nest` the intrinsic that can take the last axis of `sum`, if there
/// is one, and what a step then costs.
void findIntrinsic(Nest &nest, const Block &sum, const Target &target);

/// Notes in `nest` the floats that a step of `sum` converts from constant
/// integers.
void findExpansions(Nest &nest, const Block &sum, const Editor &editor);

/// Whether the nest expands weights, and all rows of its tile use the same.
bool sharesExpansions(const Nest &nest);

/// How many terms of the reduction one step of the register tile adds. It is
/// above 1 if the nest has an intrinsic, and its vector runs along the weights.
int64_t termsPerStep(const Nest &nest);

/// Changes the `map` of packed weights so that the terms of a step are
/// neighbours. `dims` are the variables of the map.
void interleaveTerms(const Nest &nest, const Operand &weights,
                     ArrayRef<Index> dims, std::vector<Index> &map);

/// Tensorizes the last reduce loop, and returns the loop over its steps.
std::string tensorizeTerms(Editor &editor, const Nest &nest, StringRef loop);

} // namespace plait::defaults
