// Decides `Facts::proves`.

#include "ir/arith/Checked.h"
#include "ir/arith/Division.h"
#include "ir/arith/Facts.h"
#include "ir/arith/Inequalities.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

#include <random>
#include <unordered_map>

namespace plait {

using Kind = Atom::Kind;

/// Refutes the negation of a goal. It gathers the facts, and what is true of
/// each monomial in them, as linear inequalities.
class Prover {
public:
  explicit Prover(const Facts &facts) : facts(facts) {}

  bool proves(const Index &goal) {
    add(guardLess(goal, 0));
    for (const Index &guard : facts.guards)
      add(guard);
    for (const Facts::Variable &variable : facts.variables)
      if (variable.extent && !variable.extent->isConstant())
        add(guardLess(Index::var(variable.name), *variable.extent));
    describeRows();
    if (refutes(0))
      return true;
    // Products bring many rows, which can drown a proof that needs none of
    // them.
    if (llvm::all_of(described, [](auto &seen) { return seen.size() == 1; }))
      return false;
    opensProducts = true;
    for (const Monomial &monomial : std::vector(described))
      if (monomial.size() > 1)
        describeProduct(monomial);
    describeRows();
    return refutes(0);
  }

  /// The facts that share variables with `goal`, directly or through each
  /// other. A constant goal needs them all.
  static Facts factsAround(const Facts &all, const Index &goal) {
    if (goal.isConstant())
      return all;
    VarSet vars = goal.vars();
    auto isNear = [&](const Facts::Variable &variable) {
      return vars.contains(variable.name) ||
             (variable.extent && variable.extent->usesAny(vars));
    };
    for (size_t known = 0; std::exchange(known, vars.size()) != vars.size();) {
      for (const Index &guard : all.guards)
        if (guard.usesAny(vars))
          guard.collectVars(vars);
      for (const Facts::Variable &variable : all.variables) {
        if (!variable.extent || !isNear(variable))
          continue;
        vars.insert(variable.name);
        variable.extent->collectVars(vars);
      }
    }
    Facts near;
    llvm::copy_if(all.variables, std::back_inserter(near.variables), isNear);
    llvm::copy_if(all.guards, std::back_inserter(near.guards),
                  [&](const Index &guard) { return guard.usesAny(vars); });
    return near;
  }

  /// All that an answer depends on.
  static std::vector<Index> questionOf(const Facts &facts, const Index &goal) {
    std::vector<Index> question = facts.guards;
    for (const auto &[name, extent, range] : facts.variables)
      llvm::append_values(
          question, Index::var(name), extent.value_or(INT64_MIN),
          range.low.value_or(INT64_MIN), range.high.value_or(INT64_MAX));
    llvm::append_values(question, std::ssize(facts.guards), goal);
    return question;
  }

  /// The answer of `decide` for the facts around `goal`. The copies of an
  /// unrolled body ask the same questions over and over. Each way of deciding
  /// has its own `method`.
  static bool remembered(const Facts &facts, const Index &goal, int method,
                         function_ref<bool(const Facts &)> decide) {
    constexpr size_t maxAnswers = 1 << 14;
    auto hash = [](const std::vector<Index> &question) -> size_t {
      return llvm::hash_combine_range(
          llvm::map_range(question, [](auto &part) { return part.hash(); }));
    };
    static thread_local std::unordered_map<std::vector<Index>, bool,
                                           decltype(hash)>
        answers;
    Facts near = factsAround(facts, goal);
    std::vector<Index> question = questionOf(near, goal);
    question.emplace_back(method);
    if (auto found = answers.find(question); found != answers.end())
      return found->second;
    bool answer = decide(near);
    if (answers.size() == maxAnswers)
      answers.clear();
    return answers[std::move(question)] = answer;
  }

  /// Whether the intervals of the variables say all there is to say of `goal`.
  static bool isDecidedByRanges(const Facts &facts, const Index &goal) {
    for (const Term &term : goal.terms()) {
      if (term.factors.size() > 1 || term.factors[0].kind() != Kind::Var)
        return false;
      const std::string &name = term.factors[0].name();
      for (const Facts::Variable &variable : facts.variables)
        if (variable.extent && !variable.extent->isConstant() &&
            (variable.name == name || variable.extent->uses(name)))
          return false;
      if (llvm::any_of(facts.guards, [&](auto &g) { return g.uses(name); }))
        return false;
    }
    return !goal.isConstant();
  }

  /// What one guard settles together with the ranges, as those of a tile's tail
  /// settle the tests of its rows.
  static std::optional<bool> decideByOneGuard(const Facts &facts,
                                              const Index &goal) try {
    std::optional<bool> answer;
    for (const Index &known : facts.guards) {
      if (facts.range(goal - known).low.value_or(-1) >= 0)
        return true;
      Index most = goal + known;
      if (!goal.isConstant() &&
          (most.isConstant() || isDecidedByRanges(facts, most)) &&
          facts.range(most).low.value_or(0) < 0)
        answer = false;
    }
    return answer;
  } catch (const Error &) {
    return std::nullopt;
  }

  /// Tries `goal` at a few points where the facts hold. A proof that fails is
  /// the slowest kind, and most goals that cannot be proved are plainly false.
  static bool hasCounterexample(const Facts &facts, const Index &goal) {
    // Few points meet the guards of a tail, so those that do not count little.
    constexpr int budget = 1024, costOfValidPoint = 48;
    std::minstd_rand random;
    // Hashes compare faster than names. A clash could only cost a proof.
    llvm::SmallVector<size_t, 16> hashes;
    for (const Facts::Variable &variable : facts.variables)
      hashes.push_back(Index::var(variable.name).asAtom()->hash());
    llvm::SmallVector<int64_t, 16> point;
    auto leaf = [&](const Atom &atom) -> int64_t {
      size_t position = llvm::find(hashes, atom.hash()) - hashes.begin();
      return position < point.size() ? point[position] : 0;
    };
    auto holds = [&](const Index &guard) { return guard.evaluate(leaf) >= 0; };
    auto draw = [&](const Facts::Variable &variable) {
      int64_t low = variable.range.low.value_or(
          std::min<int64_t>(0, variable.range.high.value_or(0)));
      int64_t high = variable.extent ? variable.extent->evaluate(leaf) - 1
                                     : checked::add(low, 1 << random() % 10);
      high = std::min(high, variable.range.high.value_or(high));
      if (high < low)
        return false;
      int64_t between = low + int64_t(random() % (uint64_t(high) - low + 1));
      point.push_back(std::array{low, high, between}[random() % 3]);
      return true;
    };
    std::vector<Index> guards = facts.guards;
    for (int spent = 0; spent < budget; ++spent) {
      point.clear();
      if (!llvm::all_of(facts.variables, draw))
        continue;
      // The guard that failed last is the likeliest to fail again.
      if (auto failed = llvm::find_if_not(guards, holds);
          failed != guards.end())
        std::rotate(guards.begin(), failed, failed + 1);
      else if (holds(goal))
        spent += costOfValidPoint;
      else
        return true;
    }
    return false;
  }

  static Facts factsOnlyOf(Facts facts, const VarSet &vars) {
    auto usesOthers = [&](const Index &index) {
      return !std::ranges::includes(vars, index.vars());
    };
    std::erase_if(facts.guards, usesOthers);
    std::erase_if(facts.variables, [&](auto &variable) {
      return !vars.contains(variable.name);
    });
    for (Facts::Variable &variable : facts.variables)
      if (variable.extent && usesOthers(*variable.extent))
        variable.extent.reset();
    return facts;
  }

  /// Tries every point, if there are few. That decides what elimination cannot,
  /// such as whether a sum of digits carries.
  static bool holdsAtEveryPoint(const Facts &facts, const Index &goal) {
    constexpr int64_t maxPoints = 1 << 15;
    std::vector<Index> guards = facts.guards;
    std::vector<int64_t> point;
    int64_t points = 1;
    for (const auto &[name, extent, range] : facts.variables) {
      if (!range.low || !range.high || *range.low < 0 ||
          *range.high < *range.low ||
          *range.high - *range.low >= maxPoints / points)
        return false;
      points *= *range.high - *range.low + 1;
      point.push_back(*range.low);
      if (extent && !extent->isConstant())
        guards.push_back(guardLess(Index::var(name), *extent));
    }
    guards.push_back(guardLess(goal, 0));
    for (const Index &guard : guards)
      if (guard.dependsOnData() || !llvm::all_of(guard.vars(), [&](auto &var) {
            return facts.find(var);
          }))
        return false;
    auto holds = [&](const Index &guard) {
      return guard.evaluate([&](const Atom &atom) {
        return point[facts.find(atom.name()) - facts.variables.data()];
      }) >= 0;
    };
    while (points-- > 0) {
      if (llvm::all_of(llvm::reverse(guards), holds))
        return false;
      for (auto [value, variable] : llvm::zip(point, facts.variables)) {
        if (value++ < *variable.range.high)
          break;
        value = *variable.range.low;
      }
    }
    return true;
  }

  /// Puts each loop at its worst end. That settles most bounds of accesses, and
  /// takes products of any degree in its stride.
  static bool holdsAtTheCorner(const Facts &facts, const Index &goal) {
    VarSet loops = loopsOf(facts);
    if (!goal.usesAny(loops))
      return false;
    std::optional<Index> least = facts.lowerBound(goal, loops);
    return least && facts.range(*least).low.value_or(-1) >= 0;
  }

  /// A minimum is at least zero if each of its operands is, which needs no
  /// cases.
  static bool holdsForEachOperand(const Facts &facts, const Index &goal,
                                  int stepsLeft) {
    for (const Term &term : goal.terms()) {
      const Atom &atom = term.factors.front();
      if (term.factors.size() > 1 || isBalancedStep(atom) ||
          atom.kind() != (term.coefficient > 0 ? Kind::Min : Kind::Max))
        continue;
      return llvm::all_of(
          std::array{atom.lhs(), atom.rhs()}, [&](auto &operand) {
            return decide(facts,
                          goal - Index(term) + operand * term.coefficient,
                          stepsLeft);
          });
    }
    return false;
  }

  /// Replaces a factor that the facts hold at its upper limit, such as the
  /// count of tiles of an axis that is never longer than one.
  static bool holdsWithFactorFixed(const Facts &facts, const Index &goal,
                                   int stepsLeft) {
    for (const Term &term : goal.terms()) {
      for (const Atom &factor : term.factors) {
        std::optional<int64_t> high = facts.range(factor).high;
        if (term.factors.size() == 1 || !high ||
            !decide(facts, Index(factor) - *high, stepsLeft))
          continue;
        auto fix = [&](const Atom &atom) {
          return atom == factor ? Index(*high) : Index(atom);
        };
        return decide(facts, goal.mapAtoms(fix), stepsLeft);
      }
    }
    return false;
  }

  /// For a positive `d`, `x / d <= k` says that `x < (k + 1) * d`, and
  /// `x / d >= k` that `x >= k * d`.
  static bool holdsMultipliedOut(const Facts &facts, const Index &goal,
                                 int stepsLeft) {
    for (const Term &term : goal.terms()) {
      const Atom &atom = term.factors.front();
      if (term.factors.size() > 1 || std::abs(term.coefficient) > 1 ||
          atom.kind() != Kind::Div || atom.rhs().isConstant() ||
          !Prover(facts).isPositive(atom.rhs()))
        continue;
      Index rest = goal - Index(term);
      return decide(facts,
                    term.coefficient > 0
                        ? atom.lhs() + rest * atom.rhs()
                        : guardLess(atom.lhs(), (rest + 1) * atom.rhs()),
                    stepsLeft);
    }
    return false;
  }

  /// The simplest size by which `goal` multiplies something that moves.
  static std::optional<Index> lowestStride(const Facts &facts,
                                           const Index &goal) {
    VarSet loops = loopsOf(facts);
    std::map<Monomial, Index> strides;
    for (const Term &term : goal.terms()) {
      Monomial moving;
      Term fixed{term.coefficient, {}};
      for (const Atom &atom : term.factors)
        (Index(atom).usesAny(loops) ? moving : fixed.factors).push_back(atom);
      if (!moving.empty())
        strides[moving] = strides[moving] + Index(fixed);
    }
    std::optional<Index> lowest;
    for (const Index &stride : llvm::make_second_range(strides))
      if (!stride.isConstant() &&
          (!lowest || leadingTerm(stride).factors.size() <
                          leadingTerm(*lowest).factors.size()))
        lowest = leadingTerm(stride).coefficient > 0 ? stride : -stride;
    return lowest;
  }

  /// Bounds a flattened position one digit at a time: `high * stride + low` is
  /// at least zero if both digits are, perhaps once `low` has borrowed.
  static bool holdsByDigits(const Facts &facts, const Index &goal,
                            int stepsLeft) {
    std::optional<Index> stride = lowestStride(facts, goal);
    if (!stride || !decide(facts, *stride, stepsLeft))
      return false;
    Index high = polynomialQuotient(goal, *stride), low = goal - high * *stride;
    return llvm::any_of(std::array{0, 1}, [&](int64_t borrowed) {
      return decide(facts, low + *stride * borrowed, stepsLeft) &&
             decide(facts, high - borrowed, stepsLeft);
    });
  }

  static bool decide(const Facts &facts, const Index &goal,
                     int stepsLeft = maxRewrites) try {
    if (facts.range(goal).low.value_or(-1) >= 0)
      return true;
    if (hasCounterexample(facts, goal))
      return false;
    return holdsAtTheCorner(facts, goal) ||
           (stepsLeft > 0 && (holdsMultipliedOut(facts, goal, stepsLeft - 1) ||
                              holdsByDigits(facts, goal, stepsLeft - 1))) ||
           Prover(facts).proves(goal) ||
           (stepsLeft > 0 &&
            (holdsForEachOperand(facts, goal, stepsLeft - 1) ||
             holdsWithFactorFixed(facts, goal, stepsLeft - 1))) ||
           holdsAtEveryPoint(facts, goal) ||
           holdsAtEveryPoint(factsOnlyOf(facts, goal.vars()), goal);
  } catch (const Error &) {
    // An overflow on the way proves nothing, and is not the user's doing.
    return false;
  }

private:
  static constexpr size_t maxRows = 96;
  static constexpr size_t maxCaseSplits = 5;
  static constexpr int maxRewrites = 5;

  static VarSet loopsOf(const Facts &facts) {
    VarSet loops;
    for (const Facts::Variable &variable : facts.variables)
      if (variable.extent)
        loops.insert(variable.name);
    return loops;
  }

  /// Spells remainders by quotients, which relates the two.
  Index expand(const Index &index) {
    return index.mapAtoms([&](const Atom &atom) {
      if (atom.kind() != Kind::Mod || !isPositive(atom.rhs()))
        return Index(atom);
      Index rest = atom.lhs() - atom.lhs() / atom.rhs() * atom.rhs();
      if (containsAtom(rest, atom))
        return Index(atom);
      rest = expand(rest);
      addRow(rest);
      addRow(guardLess(rest, expand(atom.rhs())));
      return rest;
    });
  }

  static bool containsAtom(const Index &index, const Atom &atom) {
    return llvm::any_of(index.terms(), [&](const Term &term) {
      return llvm::is_contained(term.factors, atom);
    });
  }

  void addRow(const Index &row) {
    if (!llvm::is_contained(rows, row))
      rows.push_back(row);
  }
  void add(const Index &guard) { addRow(expand(guard)); }

  void describeRows() {
    for (size_t next = 0; next < rows.size() && next < maxRows; ++next) {
      Index row = rows[next];
      for (const Term &term : row.terms())
        describe(term.factors);
    }
  }

  void describe(const Monomial &monomial) {
    if (llvm::is_contained(described, monomial))
      return;
    described.push_back(monomial);
    Index whole(Term{1, monomial});
    Interval range = facts.range(whole);
    if (range.low)
      addRow(whole - *range.low);
    if (range.high)
      addRow(*range.high - whole);
    if (monomial.size() == 1)
      describeAtom(monomial[0]);
    else if (opensProducts)
      describeProduct(monomial);
  }

  void describeAtom(const Atom &atom) {
    if (isBalancedStep(atom))
      return;
    Index self(atom);
    if (atom.kind() == Kind::Min || atom.kind() == Kind::Max) {
      int64_t sign = atom.kind() == Kind::Min ? 1 : -1;
      Index left = expand(atom.lhs() - self) * sign;
      Index right = expand(atom.rhs() - self) * sign;
      addRow(left);
      addRow(right);
      if (choices.size() < maxCaseSplits)
        choices.emplace_back(-left, -right);
    } else if (atom.kind() == Kind::Div && isPositive(atom.rhs())) {
      Index rest = atom.lhs() - self * atom.rhs();
      add(rest);
      add(guardLess(rest, atom.rhs()));
      if (atom.rhs().isConstant())
        return;
      if (provesAside(atom.lhs()))
        addRow(self);
      for (const Index &bound : upperBounds(self))
        add(bound - self);
    }
  }

  /// Multiplies what is known of each factor by the other factors.
  void describeProduct(const Monomial &monomial) {
    for (size_t factor = 0; factor < monomial.size(); ++factor) {
      Monomial alone = {monomial[factor]}, others = monomial;
      others.erase(others.begin() + factor);
      Index scale(Term{1, others});
      describe(alone);
      if (!provesAside(scale))
        continue;
      for (const Index &row : std::vector(rows)) {
        ArrayRef<Term> terms = row.terms();
        bool isLinear = llvm::all_of(
            terms, [](const Term &term) { return term.factors.size() == 1; });
        if (isLinear && rows.size() < maxRows &&
            llvm::any_of(terms, [&](auto &t) { return t.factors == alone; }))
          addRow(row * scale);
      }
    }
  }

  /// Bounds of `index` in symbols alone.
  std::vector<Index> upperBounds(const Index &index) {
    VarSet loops = loopsOf(facts);
    std::vector<Index> bounds;
    if (!index.usesAny(loops))
      return bounds;
    const Atom *atom = index.asAtom();
    if (atom && atom->kind() == Kind::Div && isPositive(atom->rhs())) {
      for (const Index &bound : upperBounds(atom->lhs()))
        bounds.push_back(bound / atom->rhs());
      return bounds;
    }
    if (std::optional<Index> bound = facts.upperBound(index, loops))
      bounds.push_back(*bound);
    for (const Index &guard : facts.guards)
      if (!(guard + index).usesAny(loops))
        bounds.push_back(guard + index);
    return bounds;
  }

  /// Proves a side condition, whose own side conditions nest only so deep.
  bool provesAside(const Index &goal) {
    if (facts.range(goal).low.value_or(-1) >= 0)
      return true;
    if (depth == 1)
      return false;
    auto eliminates = [&](const Facts &given) {
      Prover inner(given);
      inner.depth = depth + 1;
      return !hasCounterexample(given, goal) && inner.proves(goal);
    };
    // Most are about sizes, and so are the same question in every loop.
    return remembered(factsOnlyOf(facts, goal.vars()), goal, -1, eliminates) ||
           remembered(facts, goal, -1, eliminates);
  }

  /// A divisor that is at least zero is positive if it divides something that
  /// is, as the extent of a fused loop is.
  bool isPositive(const Index &divisor) {
    if (divisor.isConstant())
      return divisor.constantTerm() > 0;
    for (const auto &[known, answer] : positives)
      if (known == divisor)
        return answer;
    bool answer = provesAside(dividesAnExtent(divisor) ? divisor : divisor - 1);
    positives.emplace_back(divisor, answer);
    return answer;
  }

  bool dividesAnExtent(const Index &divisor) const {
    std::function<bool(const Index &)> divides = [&](const Index &positive) {
      if (exactDiv(positive, divisor))
        return true;
      // `x / c + k` is positive where `x + c * k - c + 1` is.
      const Index variable = positive - positive.constantTerm();
      const Atom *atom = variable.asAtom();
      return atom && atom->kind() == Kind::Div && atom->rhs().isConstant() &&
             divides(atom->lhs() + atom->rhs() * (positive.constantTerm() - 1) +
                     1);
    };
    VarSet loops;
    for (const Facts::Variable &variable : facts.variables) {
      if (variable.extent && divides(*variable.extent))
        return true;
      if (variable.extent)
        loops.insert(variable.name);
    }
    return llvm::any_of(facts.guards, [&](const Index &guard) {
      Index moving = guard.partUsing(loops);
      return facts.range(moving).high.value_or(1) <= 0 &&
             divides(guard - moving + 1);
    });
  }

  /// A minimum or maximum equals one of its operands, so both cases are tried.
  bool refutes(size_t choice) {
    if (areContradictory(rows))
      return true;
    if (choice == choices.size())
      return false;
    for (const Index &row : {choices[choice].first, choices[choice].second}) {
      rows.push_back(row);
      bool isRefuted = refutes(choice + 1);
      rows.pop_back();
      if (!isRefuted)
        return false;
    }
    return true;
  }

  const Facts &facts;
  int depth = 0;
  bool opensProducts = false;
  std::vector<Index> rows;
  std::vector<Monomial> described;
  std::vector<std::pair<Index, Index>> choices;
  std::vector<std::pair<Index, bool>> positives;
};

bool Facts::proves(const Index &guard) const {
  if (range(guard).low.value_or(-1) >= 0)
    return true;
  for (const Index &known : guards)
    if (known.isConstant() || (known.terms() == guard.terms() &&
                               known.constantTerm() <= guard.constantTerm()))
      return true;
  // Every false constant asks the same: whether the facts contradict each
  // other.
  if (guard.isConstant() && guard != -1)
    return proves(-1);
  if (Prover::isDecidedByRanges(*this, guard))
    return false;
  // A proof asks for bounds, which ask for proofs, and that may never end.
  constexpr int maxNesting = 3;
  static thread_local int nesting = 0;
  if (nesting == maxNesting)
    return false;
  llvm::SaveAndRestore nested(nesting, nesting + 1);
  return Prover::remembered(*this, guard, nesting, [&](const Facts &near) {
    std::optional<bool> quick = Prover::decideByOneGuard(near, guard);
    return quick ? *quick : Prover::decide(near, guard);
  });
}

} // namespace plait
