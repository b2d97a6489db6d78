#include "ir/arith/Cover.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {
namespace {

using Kind = Atom::Kind;

/// A map from the guarded points of a box of variables. Each step changes the
/// variables, but neither the image nor how often a point of it is met.
class Mapping {
public:
  Mapping(ArrayRef<Index> coordinates, ArrayRef<Range> domain,
          ArrayRef<Index> allGuards, Facts parameters)
      : outer(std::move(parameters)), coordinates(coordinates), loops(domain) {
    VarSet vars = loopVars();
    for (const Index &guard : allGuards) {
      if (guard.usesAny(vars))
        guards.push_back(guard);
      else
        outer.assume(guard);
    }
    Facts inside = facts();
    for (Range &loop : loops) {
      inverse[loop.var] = Index::var(loop.var);
      if (!loop.extent.usesAny(vars))
        continue;
      Index var = Index::var(loop.var);
      if (const Atom *least = loop.extent.asAtom();
          least && least->kind() == Kind::Min) {
        // This is a tile that its extent clips, where a guard could.
        Index tile = least->lhs(), rest = least->rhs();
        if (tile.usesAny(vars))
          std::swap(tile, rest);
        guards.push_back(guardLess(var, rest));
        loop.extent = tile;
        if (!tile.usesAny(vars))
          continue;
      }
      guards.push_back(guardLess(var, loop.extent));
      std::optional<Index> most = inside.upperBound(loop.extent, vars);
      isBox &= most.has_value();
      loop.extent = most.value_or(0);
    }
  }

  /// Undoes splits and fuses. Returns false if the domain cannot be bounded.
  bool reduce() {
    size_t stepsLeft =
        8 + 4 * (loops.size() + guards.size() + coordinates.size());
    while (isBox && stepsLeft-- > 0 &&
           (dropUnitLoop() || mergeLoops() || absorbGuard() || simplify() ||
            splitLoop() || dropGuard() || coarsenGuard() || narrowLoop())) {
    }
    return isBox;
  }

  std::optional<Cover> cover() const {
    if (!guards.empty())
      return std::nullopt;
    Cover result;
    Substitution values;
    for (auto [dim, coordinate] : llvm::enumerate(coordinates)) {
      const Range *loop = onlyLoopOf(coordinate);
      if (!loop && coordinate.usesAny(loopVars()))
        return std::nullopt;
      Index first = coordinate, extent = 1;
      if (loop) {
        std::optional<Index> step = coordinate.coefficientOf(loop->var);
        if ((step != 1 && step != -1) || values.contains(loop->var))
          return std::nullopt;
        Index origin = coordinate - *step * Index::var(loop->var);
        values[loop->var] =
            (Index::var(Cover::coordinateName(dim)) - origin) * *step;
        extent = loop->extent;
        first = step == 1 ? origin : origin - extent + 1;
      }
      result.begin.push_back(first);
      result.end.push_back(first + extent);
    }
    if (values.size() != loops.size())
      return std::nullopt;
    for (const auto &[var, value] : inverse)
      result.inverse[var] = value.substitute(values);
    return result;
  }

  /// A variable follows from a coordinate if its step exceeds all that the
  /// other unknown variables can add.
  bool isOneToOne() const {
    Facts inside = facts();
    std::vector<Range> unknown = loops;
    std::erase_if(unknown,
                  [&](auto &loop) { return inside.proves(1 - loop.extent); });
    for (size_t next = 0; next < unknown.size();) {
      if (llvm::any_of(coordinates, [&](const Index &coordinate) {
            return dominates(unknown[next], unknown, coordinate, inside);
          })) {
        unknown.erase(unknown.begin() + next);
        next = 0;
      } else {
        ++next;
      }
    }
    return unknown.empty();
  }

private:
  static bool dominates(const Range &loop, ArrayRef<Range> unknown,
                        const Index &coordinate, const Facts &facts) {
    if (!coordinate.uses(loop.var))
      return false;
    Index margin;
    for (const Range &other : unknown) {
      std::optional<Index> step = coordinate.coefficientOf(other.var);
      if (!step || llvm::any_of(unknown, [&](const Range &any) {
            return step->uses(any.var);
          }))
        return false;
      if (!facts.proves(*step)) {
        step = -*step;
        if (!facts.proves(*step))
          return false;
      }
      margin = margin + *step * (&other == &loop ? 1 : 1 - other.extent);
    }
    return facts.proves(margin - 1);
  }

  VarSet loopVars() const {
    VarSet vars;
    for (const Range &loop : loops)
      vars.insert(loop.var);
    return vars;
  }

  Facts facts() const {
    Facts result = outer;
    for (const Range &loop : loops)
      result.addLoop(loop.var, loop.extent);
    return result;
  }

  const Range *onlyLoopOf(const Index &index) const {
    auto isUsed = [&](const Range &loop) { return index.uses(loop.var); };
    return llvm::count_if(loops, isUsed) == 1 ? &*llvm::find_if(loops, isUsed)
                                              : nullptr;
  }

  Index addLoop(const Index &extent) {
    loops.push_back({format("digit#{0}", freshCount++), extent});
    return Index::var(loops.back().var);
  }

  void replaceLoops(const Substitution &values) {
    for (Index &index : llvm::concat<Index>(coordinates, guards))
      index = index.substitute(values);
    retire(values);
  }

  void retire(const Substitution &values) {
    for (auto &entry : inverse)
      entry.second = entry.second.substitute(values);
    std::erase_if(loops, [&](auto &loop) { return values.contains(loop.var); });
  }

  /// A guard must keep a variable, as only a range can say that it fails.
  bool staysExpressible(const Index &guard) const {
    return guard.usesAny(loopVars()) || outer.proves(guard);
  }

  bool dropUnitLoop() {
    for (const Range &loop : loops) {
      Substitution zero = {{loop.var, 0}};
      if (loop.extent == 1 && llvm::all_of(guards, [&](const Index &guard) {
            return staysExpressible(guard.substitute(zero));
          })) {
        replaceLoops(zero);
        return true;
      }
    }
    return false;
  }

  /// Joins two variables that occur only as `high * extent + low`.
  bool mergeLoops() {
    for (const Range &high : loops)
      for (const Range &low : loops)
        if (&high != &low && merge(Range(high), Range(low)))
          return true;
    return false;
  }

  bool merge(const Range &high, const Range &low) {
    auto all = llvm::concat<Index>(coordinates, guards);
    auto usesHigh = [&](const Index &index) { return index.uses(high.var); };
    if (llvm::none_of(all, usesHigh) || llvm::any_of(all, [&](auto &index) {
          return usesHigh(index) && !index.uses(low.var);
        }))
      return false;
    Index joined = Index::var(format("digit#{0}", freshCount));
    Substitution values = {
        {low.var, joined - Index::var(high.var) * low.extent}};
    std::vector<Index> replaced;
    for (const Index &index : all)
      if (usesHigh(replaced.emplace_back(index.substitute(values))))
        return false;
    if (!outer.proves(high.extent) && !outer.proves(low.extent))
      return false;
    llvm::move(replaced, all.begin());
    addLoop(high.extent * low.extent);
    retire({{high.var, joined / low.extent}, {low.var, joined % low.extent}});
    return true;
  }

  /// Narrows the range of a variable by a guard of that variable alone.
  bool absorbGuard() {
    for (bool isUpper : {true, false}) {
      for (auto [position, guard] : llvm::enumerate(guards)) {
        const Range *only = onlyLoopOf(guard);
        auto step = only ? guard.coefficientOf(only->var) : std::nullopt;
        if (!step || !step->isConstant() ||
            (step->constantTerm() < 0) != isUpper)
          continue;
        Range &loop = loops[only - loops.data()];
        Index rest = guard - *step * Index::var(loop.var);
        guards.erase(guards.begin() + position);
        if (isUpper) {
          loop.extent = outer.simplify(min(loop.extent, rest / -*step + 1));
        } else {
          Index first = outer.simplify(max(0, ceilDiv(-rest, *step)));
          Range old = loop;
          replaceLoops({{old.var, first + addLoop(old.extent - first)}});
        }
        return true;
      }
    }
    return false;
  }

  /// What holds of the parameters inside the loops may not where those are
  /// empty, but then the image is empty too.
  bool simplify() {
    Facts inside = facts();
    bool hasChanged = false;
    for (Index &index : llvm::concat<Index>(coordinates, guards)) {
      if (startsAtMaximum(index))
        continue;
      bool isGuard =
          index.usesAny(loopVars()) && llvm::is_contained(guards, index);
      Index simple = inside.simplify(index);
      if (simple == index || losesShortLoop(index, simple, inside) ||
          (isGuard && !staysExpressible(simple)))
        continue;
      index = simple;
      hasChanged = true;
    }
    return hasChanged;
  }

  /// Deciding the start of a narrowed loop would leave it in the extent alone,
  /// and the end of the box would no longer be the guard that it came from.
  bool startsAtMaximum(const Index &index) const {
    Index start = index;
    for (const Range &loop : loops)
      if (index.coefficientOf(loop.var) == 1)
        start = start - Index::var(loop.var);
    const Atom *atom = start.asAtom();
    return atom && atom->kind() == Kind::Max && !start.usesAny(loopVars());
  }

  /// A loop of at most one iteration must stay in a coordinate, which then
  /// shows whether it runs.
  bool losesShortLoop(const Index &before, const Index &after,
                      const Facts &inside) const {
    return llvm::any_of(loops, [&](const Range &loop) {
      return before.uses(loop.var) && !after.uses(loop.var) &&
             inside.range(loop.extent).high.value_or(2) <= 1;
    });
  }

  /// Replaces a variable that is divided by its quotient and remainder.
  bool splitLoop() {
    std::optional<Atom> best;
    VarSet vars = loopVars();
    for (const Index &index : llvm::concat<Index>(coordinates, guards))
      index.forEachAtom([&](const Atom &atom) {
        if ((atom.kind() != Kind::Div && atom.kind() != Kind::Mod) ||
            atom.rhs().usesAny(vars))
          return;
        const Range *loop = onlyLoopOf(atom.lhs());
        if (loop && atom.lhs().coefficientOf(loop->var) == 1 &&
            (!best || exactDiv(best->rhs(), atom.rhs())))
          best = atom;
      });
    // A remainder is at least zero just where its divisor is positive.
    if (!best || !facts().proves(Index::var("any#") % best->rhs()))
      return false;
    Range loop = *onlyLoopOf(best->lhs());
    Index var = Index::var(loop.var), radix = best->rhs();
    Index shift = best->lhs() - var;
    std::optional<Index> count =
        shift == 0 ? exactDiv(loop.extent, radix) : std::nullopt;
    if (!count) {
      count = ceilDiv(loop.extent, radix) + (shift == 0 ? 0 : 1);
      guards.push_back(guardLess(var, loop.extent));
      if (shift != 0)
        guards.push_back(var);
    }
    Index high = addLoop(*count) + shift / radix;
    replaceLoops({{loop.var, high * radix + addLoop(radix) - shift}});
    // Left under their divisions, the digits would merge again.
    simplify();
    return true;
  }

  bool dropGuard() {
    for (size_t position = 0; position < guards.size(); ++position) {
      std::vector<Index> others = guards;
      others.erase(others.begin() + position);
      Facts inside = facts();
      for (const Index &other : others)
        inside.assume(other);
      if (inside.proves(guards[position])) {
        guards = std::move(others);
        return true;
      }
    }
    return false;
  }

  /// Drops the low digits of a guard, where they cannot change its sign.
  bool coarsenGuard() {
    Facts inside = facts();
    auto countLoops = [&](const Index &index) {
      return llvm::count_if(loops, [&](auto &l) { return index.uses(l.var); });
    };
    for (Index &guard : guards) {
      for (const Range &loop : loops) {
        std::optional<Index> step = guard.coefficientOf(loop.var);
        if (!step || step->usesAny(loopVars()))
          continue;
        if (!inside.proves(*step))
          step = -*step;
        if (!inside.proves(*step - 1))
          continue;
        Index coarse = inside.simplify(guard / *step);
        if (countLoops(coarse) < countLoops(guard) &&
            staysExpressible(coarse)) {
          guard = coarse;
          return true;
        }
      }
    }
    return false;
  }

  /// Cuts off the iterations that a guard fails whatever the other variables
  /// are, as it does after a split by more than the extent.
  bool narrowLoop() {
    Facts inside = facts();
    for (const Index &guard : guards) {
      for (Range &loop : loops) {
        std::optional<Index> step = guard.coefficientOf(loop.var);
        if (!step || step->asConstant().value_or(0) >= 0 ||
            !loop.extent.isConstant())
          continue;
        Index rest = guard - *step * Index::var(loop.var);
        int64_t most = inside.range(rest).high.value_or(-1);
        int64_t last = most / -step->constantTerm();
        if (most >= 0 && last < loop.extent.constantTerm() - 1) {
          loop.extent = last + 1;
          return true;
        }
      }
    }
    return false;
  }

  Facts outer;
  std::vector<Index> coordinates, guards;
  std::vector<Range> loops;
  /// The original variables, in terms of the present ones.
  Substitution inverse;
  int freshCount = 0;
  bool isBox = true;
};

} // namespace

std::string Cover::coordinateName(size_t dim) {
  return format("coordinate#{0}", dim);
}

Substitution Cover::preimage(ArrayRef<Index> coordinates) const {
  Substitution values, result;
  for (auto [dim, coordinate] : llvm::enumerate(coordinates))
    values[coordinateName(dim)] = coordinate;
  for (const auto &[var, value] : inverse)
    result[var] = value.substitute(values);
  return result;
}

std::optional<Cover> findCover(ArrayRef<Index> coordinates,
                               ArrayRef<Range> domain, ArrayRef<Index> guards,
                               const Facts &outer) {
  Mapping mapping(coordinates, domain, guards, outer);
  return mapping.reduce() ? mapping.cover() : std::nullopt;
}

bool isOneToOne(ArrayRef<Index> coordinates, ArrayRef<Range> domain,
                ArrayRef<Index> guards, const Facts &outer) {
  Mapping mapping(coordinates, domain, guards, outer);
  return mapping.reduce() && mapping.isOneToOne();
}

} // namespace plait
