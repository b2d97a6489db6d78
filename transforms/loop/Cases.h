#pragma once

#include "transforms/loop/Lowering.h"

/// Finds the conditions under which a piece of code needs fewer tests.
namespace plait::lowering {

/// A guard of a branch or of a predicated load, somewhere inside that code.
struct Test {
  Index guard;
  /// The loops between the start of the code and the test.
  std::vector<const For *> loops;
  /// Those of them that are unrolled, or short and vectorized.
  VarSet tileVars;
  bool isBranch = false;
  bool isInReduction = false;
};

/// A guard without its constant and its common factor. Guards with one key hold
/// in a known order as the key grows.
Index keyOf(const Index &guard);

/// The key of the part of `test` that its loops do not change, unless loops
/// beyond the tile take part.
std::optional<Index> outerKeyOf(const Test &test);

/// The disjoint ranges of `key` that may occur, highest first, in each of which
/// all uniform `tests` of that key are decided. Each range comes as guards.
std::vector<std::vector<Index>> casesOf(const Index &key, ArrayRef<Test> tests,
                                        const Facts &facts);

/// The guards under which tests pass in every iteration of their loops.
struct Interior {
  std::vector<Index> guards;
  /// Whether another test could join them inside a serial loop.
  bool improvesInside = false;
};
Interior interiorOf(ArrayRef<Test> tests, const Facts &facts);

} // namespace plait::lowering
