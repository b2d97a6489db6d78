#include "transforms/loop/Cases.h"

#include "transforms/schedule/Tree.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace plait::lowering {

/// The most points at which an index is evaluated to list its values.
constexpr int64_t maxListedPoints = 1 << 13;
/// The longest serial loop that counts as running over a window.
constexpr int64_t maxWindow = 16;

static int64_t commonFactorOf(const Index &index) {
  int64_t factor = 0;
  for (const Term &term : index.terms())
    factor = std::gcd(factor, term.coefficient);
  return std::max<int64_t>(factor, 1);
}

Index keyOf(const Index &guard) {
  return *exactDiv(guard - guard.constantTerm(), commonFactorOf(guard));
}

/// The least value of its key for which `guard` holds.
static int64_t thresholdOf(const Index &guard) {
  return llvm::divideCeilSigned(-guard.constantTerm(), commonFactorOf(guard));
}

static Facts factsAt(const Test &test, Facts facts) {
  for (const For *loop : test.loops)
    facts = inside(*loop, std::move(facts));
  return facts;
}

std::optional<Index> outerKeyOf(const Test &test) {
  Index inner = test.guard.partUsing(schedule::varsOf(test.loops));
  for (const std::string &var : inner.vars())
    if (!test.tileVars.contains(var))
      return std::nullopt;
  return keyOf(test.guard - inner);
}

/// Every value that `index` may take, if its variables have few.
static std::optional<std::set<int64_t>> valuesOf(const Index &index,
                                                 const Facts &facts) {
  bool dividesByConstants = true;
  index.forEachAtom([&](const Atom &atom) {
    if (atom.kind() == Atom::Kind::Div || atom.kind() == Atom::Kind::Mod)
      dividesByConstants &= atom.rhs().isConstant();
  });
  struct Digit {
    int64_t stride, count;
  };
  llvm::StringMap<Digit> digits;
  int64_t points = 1;
  for (const std::string &var : index.vars()) {
    auto [low, high] = facts.range(Index::var(var));
    if (!low || !high || *low < 0 || *high < 0 ||
        *high >= maxListedPoints / points)
      return std::nullopt;
    digits[var] = {points, *high + 1};
    points *= *high + 1;
  }
  if (!dividesByConstants)
    return std::nullopt;
  std::set<int64_t> values;
  for (int64_t point = 0; point < points; ++point)
    values.insert(index.evaluate([&](const Atom &var) {
      auto [stride, count] = digits.at(var.name());
      return point / stride % count;
    }));
  return values;
}

/// Adds the values of its key at which `test` starts to pass in one more copy
/// of the tile. A mask counts only once, where all its lanes pass.
static void addThresholds(const Test &test, const Facts &facts,
                          std::set<int64_t> &thresholds) {
  Index inner = test.guard.partUsing(test.tileVars);
  std::optional<std::set<int64_t>> offsets =
      valuesOf(inner, factsAt(test, facts));
  if (!offsets)
    return;
  bool isMask = llvm::any_of(test.loops, [&](const For *loop) {
    return loop->kind == LoopKind::Vectorized && inner.uses(loop->var);
  });
  for (int64_t offset : *offsets) {
    thresholds.insert(thresholdOf(test.guard - inner + offset));
    if (isMask)
      break;
  }
}

std::vector<std::vector<Index>> casesOf(const Index &key, ArrayRef<Test> tests,
                                        const Facts &facts) {
  std::set<int64_t> thresholds = {INT64_MIN};
  for (const Test &test : tests)
    if (test.isBranch && outerKeyOf(test) == key)
      addThresholds(test, facts, thresholds);
  std::optional<std::set<int64_t>> values = valuesOf(key, facts);

  std::vector<std::vector<Index>> cases;
  int64_t next = INT64_MAX;
  for (int64_t begin : llvm::reverse(thresholds)) {
    int64_t end = std::exchange(next, begin);
    std::vector<Index> guards;
    if (begin != INT64_MIN)
      guards.push_back(key - begin);
    if (end != INT64_MAX)
      guards.push_back(guardLess(key, end));
    if (values && values->lower_bound(begin) == values->lower_bound(end))
      continue;
    if (llvm::none_of(guards, [&](const Index &guard) {
          return facts.provesLess(guard, 0);
        }))
      cases.push_back(std::move(guards));
  }
  return cases;
}

/// A guard that may hold, and that makes `test` pass for all values of `vars`.
static std::optional<Index> guardOver(const VarSet &vars, const Test &test,
                                      Facts facts) {
  std::optional<Index> least = facts.lowerBound(test.guard, vars);
  if (!least || facts.provesLess(*least, 0))
    return std::nullopt;
  if (std::optional<std::set<int64_t>> values = valuesOf(*least, facts);
      values && *values->rbegin() < 0)
    return std::nullopt;
  facts.assume(*least);
  return facts.proves(test.guard) ? least : std::nullopt;
}

Interior interiorOf(ArrayRef<Test> tests, const Facts &facts) {
  Interior interior;
  for (const Test &test : tests) {
    VarSet vars = schedule::varsOf(test.loops);
    bool spansWindows = llvm::all_of(test.loops, [&](const For *loop) {
      return test.tileVars.contains(loop->var) || !test.guard.uses(loop->var) ||
             loop->extent.asConstant().value_or(INT64_MAX) <= maxWindow;
    });
    Facts here = factsAt(test, facts);
    std::optional<Index> guard =
        spansWindows ? guardOver(vars, test, here) : std::nullopt;
    if (!guard || guard->usesAny(vars)) {
      bool usesLongVector = llvm::any_of(test.loops, [&](const For *loop) {
        return loop->kind == LoopKind::Vectorized &&
               !test.tileVars.contains(loop->var) && test.guard.uses(loop->var);
      });
      interior.improvesInside |= !usesLongVector && vars != test.tileVars &&
                                 guardOver(test.tileVars, test, here);
      continue;
    }
    if (facts.proves(*guard))
      continue;
    auto same = llvm::find_if(interior.guards, [&](const Index &other) {
      return keyOf(other) == keyOf(*guard);
    });
    if (same == interior.guards.end())
      interior.guards.push_back(*guard);
    else if (thresholdOf(*guard) > thresholdOf(*same))
      *same = *guard;
  }
  return interior;
}

} // namespace plait::lowering
