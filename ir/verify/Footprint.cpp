#include "ir/verify/Footprint.h"

#include "ir/arith/Division.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::verifier {

using Guards = std::vector<Index>;

static Index negate(const Index &guard) { return guardLess(guard, 0); }
static bool isImpossible(const Facts &facts) { return facts.proves(-1); }

static Substitution atCoordinates(ArrayRef<Index> values) {
  Substitution result;
  for (auto [dim, value] : llvm::enumerate(values))
    result.emplace(Cover::coordinateName(dim), value);
  return result;
}

std::optional<AxisView> viewByAxes(const Use &write, size_t depth) {
  const Block &block = *write.place->block;
  VarSet inner = write.place->varsFrom(depth);
  AxisView view;
  Substitution renamed;
  for (const Axis &axis : block.axes) {
    if (axis.isReduce())
      continue;
    if (axis.extent.usesAny(inner))
      return std::nullopt;
    view.axes.push_back({axis.name + "'", axis.extent});
    view.bindings.push_back(axis.binding);
    renamed.emplace(axis.name, Index::var(view.axes.back().var));
  }
  for (const Index &index : write.target->indices) {
    view.indices.push_back(index.substitute(renamed));
    if (view.indices.back().usesAny(inner))
      return std::nullopt;
  }
  return view;
}

/// Where the indices hold both `x / d` and `x % d`, joins them into `x`, and
/// the matching `coordinates` likewise. The image of the pair is no box if `d`
/// does not divide the range of `x`, but that of `x` is.
static bool joinDigits(std::vector<Index> &indices,
                       std::vector<Index> &coordinates, Guards &guards) {
  for (size_t low = 0; low < indices.size(); ++low) {
    const Atom *remainder = indices[low].asAtom();
    if (!remainder || remainder->kind() != Atom::Kind::Mod)
      continue;
    Index whole = remainder->lhs(), radix = remainder->rhs();
    size_t high = llvm::find(indices, whole / radix) - indices.begin();
    if (high == indices.size() || high == low)
      continue;
    guards.push_back(coordinates[low]);
    guards.push_back(guardLess(coordinates[low], radix));
    indices[high] = whole;
    coordinates[high] = coordinates[high] * radix + coordinates[low];
    indices.erase(indices.begin() + low);
    coordinates.erase(coordinates.begin() + low);
    return true;
  }
  return false;
}

/// The values of which `limit` is the minimum or maximum. A proof about each
/// needs no cases.
static std::vector<Index> operandsOf(Atom::Kind kind, const Index &limit) {
  const Atom *atom = limit.asAtom();
  if (!atom || atom->kind() != kind || isBalancedStep(*atom))
    return {limit};
  std::vector<Index> operands = operandsOf(kind, atom->lhs());
  llvm::append_range(operands, operandsOf(kind, atom->rhs()));
  return operands;
}

auto WrittenElements::trace(std::vector<Index> indices, const Domain &domain,
                            const Facts &outer) -> std::optional<Footprint> {
  Footprint footprint;
  std::vector<Index> coordinates(indices.size());
  for (auto [dim, coordinate] : llvm::enumerate(coordinates))
    coordinate = Index::var(Cover::coordinateName(dim));
  std::optional<Cover> cover;
  while (!(cover = findCover(indices, domain.loops, domain.guards, outer)))
    if (!joinDigits(indices, coordinates, footprint.guards))
      return std::nullopt;

  for (auto [value, begin, end] :
       llvm::zip_equal(coordinates, cover->begin, cover->end)) {
    for (const Index &limit : operandsOf(Atom::Kind::Max, begin))
      footprint.guards.push_back(value - limit);
    for (const Index &limit : operandsOf(Atom::Kind::Min, end))
      footprint.guards.push_back(guardLess(value, limit));
  }
  VarSet inner = varsOf(domain.loops);
  for (const Index &guard : domain.guards)
    if (!guard.usesAny(inner))
      footprint.guards.push_back(guard);
  footprint.loops = cover->preimage(coordinates);
  return footprint;
}

static Domain innerDomain(const Use &write, size_t depth) {
  return {write.loopsFrom(depth), write.domain.guards};
}

auto WrittenElements::traceLoops(const Use &write, size_t depth) const
    -> std::optional<Footprint> {
  return trace(write.access.indices, innerDomain(write, depth),
               survey.factsOutside(*write.place, depth));
}

/// Goes from the element to the axes, and from there to the loops. Each step
/// keeps a shape that their composition may lose.
auto WrittenElements::traceAxes(const Use &write, size_t depth) const
    -> std::optional<Footprint> {
  std::optional<AxisView> view = viewByAxes(write, depth);
  if (!view)
    return std::nullopt;
  Facts outer = survey.factsOutside(*write.place, depth);
  auto toAxes = trace(view->indices, {view->axes}, outer);
  auto toLoops = trace(view->bindings, innerDomain(write, depth), outer);
  if (!toAxes || !toLoops)
    return std::nullopt;

  std::vector<Index> axes;
  for (const Range &axis : view->axes)
    axes.push_back(toAxes->loops.at(axis.var));
  Substitution atAxes = atCoordinates(axes);
  Footprint footprint{toAxes->guards};
  for (const Index &guard : toLoops->guards)
    footprint.guards.push_back(guard.substitute(atAxes));
  for (const auto &[loop, value] : toLoops->loops)
    footprint.loops.emplace(loop, value.substitute(atAxes));
  return footprint;
}

auto WrittenElements::footprintOf(const Use &write, size_t depth)
    -> const std::optional<Footprint> & {
  auto [entry, isNew] = known.try_emplace({&write, depth});
  std::optional<Footprint> &footprint = entry->second;
  if (!isNew)
    return footprint;
  footprint = traceLoops(write, depth);
  if (!footprint)
    footprint = traceAxes(write, depth);
  if (!footprint)
    return footprint;
  // Reads are in bounds, so the edges of the buffer need no second proof.
  Facts inBounds = survey.base;
  for (auto [dim, extent] : llvm::enumerate(storage.buffer->type.shape))
    inBounds.addLoop(Cover::coordinateName(dim), extent);
  llvm::erase_if(footprint->guards,
                 [&](const Index &guard) { return inBounds.proves(guard); });
  llvm::append_range(footprint->guards, write.place->branches);
  return footprint;
}

/// Proves that `write`, at these values of its loops from `depth` inward, runs
/// before `read`.
static bool runsEarlier(const Use &write, const Substitution &loops,
                        const Use &read, size_t depth, Facts facts) {
  for (size_t end = write.place->sharedDepth(*read.place); depth < end;
       ++depth) {
    const std::string &var = write.place->loops[depth]->var;
    Index lead = Index::var(var) - loops.at(var);
    if (facts.proves(lead - 1))
      return true;
    if (!facts.proves(lead))
      return false;
    facts.assume(-lead);
  }
  return write.place->order < read.place->order;
}

/// Joins `next` to `region` if they differ only in a range that one ends where
/// the other begins. This keeps a long concatenation to one region.
static bool extend(Guards &region, const Guards &next) {
  auto isNew = [&](const Index &guard) {
    return !llvm::is_contained(region, guard);
  };
  auto seam = llvm::find_if(region, [&](const Index &guard) {
    return llvm::is_contained(next, negate(guard));
  });
  if (seam == region.end() || region.size() != next.size() ||
      llvm::count_if(next, isNew) > 2)
    return false;
  Index otherSide = negate(*seam);
  region.erase(seam);
  for (const Index &guard : next)
    if (guard != otherSide && isNew(guard))
      region.push_back(guard);
  return true;
}

/// Proves that all guards of some region hold. Where one of the first region
/// does not, the others must take over.
static bool provesSome(Facts facts, ArrayRef<Guards> regions, int &splitsLeft) {
  if (regions.empty())
    return isImpossible(facts);
  for (const Index &guard : regions.front()) {
    if (facts.proves(guard))
      continue;
    Facts outside = facts;
    outside.assume(negate(guard));
    --splitsLeft;
    if (splitsLeft < 0 ||
        !provesSome(std::move(outside), regions.drop_front(), splitsLeft))
      return false;
    facts.assume(guard);
  }
  return true;
}

bool WrittenElements::include(const Use &read, size_t outermost) {
  // An index that depends on data may be anywhere in its dimension.
  Facts facts = read.facts;
  std::vector<Index> element;
  for (auto [dim, index] : llvm::enumerate(read.access.indices)) {
    if (!index.dependsOnData()) {
      element.push_back(facts.simplify(index));
      continue;
    }
    element.push_back(Index::var(format("any#{0}", dim)));
    facts.addLoop(*element.back().asVar(), storage.buffer->type.shape[dim]);
  }
  Substitution atElement = atCoordinates(element);

  std::vector<Guards> regions;
  // Adds what `write` has written since the loop at `depth` began.
  auto addRegion = [&](const Use &write, size_t depth) {
    const std::optional<Footprint> &footprint = footprintOf(write, depth);
    if (!footprint)
      return false;
    Guards guards;
    for (const Index &guard : footprint->guards)
      guards.push_back(guard.substitute(atElement));
    if (depth < write.place->sharedDepth(*read.place)) {
      Substitution loops;
      for (const auto &[loop, value] : footprint->loops)
        loops.emplace(loop, value.substitute(atElement));
      if (!runsEarlier(write, loops, read, depth,
                       Domain{{}, guards}.addTo(facts)))
        return false;
    } else if (write.place->order >= read.place->order) {
      return false;
    }
    if (regions.empty() || !extend(regions.back(), guards))
      regions.push_back(std::move(guards));
    return true;
  };

  // The present iteration nearly always suffices, so each round looks one loop
  // further back.
  for (size_t back = 0; back <= read.place->loops.size(); ++back) {
    bool hasGrown = false;
    for (const Use &write : storage.writes) {
      size_t shared = write.place->sharedDepth(*read.place);
      if (write.target &&
          shared >= back + std::max(outermost, write.instanceDepth))
        hasGrown |= addRegion(write, shared - back);
    }
    int splitsLeft = 256;
    if (hasGrown && provesSome(facts, regions, splitsLeft))
      return true;
  }
  return isImpossible(facts);
}

/// New names for all that may differ between two executions of `use` within
/// one iteration of the `depth` outermost loops.
static Substitution renameInner(const Use &use, size_t depth) {
  Substitution renamed;
  for (const Range &loop :
       ArrayRef(use.place->domain.loops).drop_front(depth)) {
    renamed.emplace(loop.var, Index::var(loop.var + "'"));
    for (const std::string &var : loop.extent.vars())
      if (StringRef(var).starts_with(unknownPrefix))
        renamed.emplace(var, Index::var(var + "'"));
  }
  return renamed;
}

/// Proves that `second`, with its variables replaced, never meets `first`.
static bool neverMeet(const Use &first, const Use &second, size_t depth,
                      const Substitution &renamed, Facts facts) {
  Domain other = second.domain;
  other.loops = second.loopsFrom(depth);
  facts = other.substitute(renamed).addTo(std::move(facts));
  for (auto [mine, theirs] :
       llvm::zip_equal(first.access.indices, second.access.indices)) {
    if (mine.dependsOnData() || theirs.dependsOnData())
      continue;
    Index gap = facts.simplify(mine - theirs.substitute(renamed));
    if (facts.proves(gap - 1) || facts.proves(negate(gap)))
      return true;
    facts.assume(gap);
    facts.assume(-gap);
  }
  return isImpossible(facts);
}

bool areDisjoint(const Use &first, const Use &second, size_t depth) {
  return neverMeet(first, second, depth, renameInner(second, depth),
                   first.facts);
}

/// Proves that the indices which both uses spell alike, and from shared loops
/// alone, tell the iterations of the loop at `depth` apart.
static bool agreeOnTheIteration(const Survey &survey, const Use &first,
                                const Use &second, size_t depth) {
  size_t shared = first.place->sharedDepth(*second.place);
  VarSet unshared = first.place->varsFrom(shared);
  unshared.merge(second.place->varsFrom(shared));
  std::vector<Index> common;
  VarSet used{first.place->loops[depth]->var};
  for (auto [mine, theirs] :
       llvm::zip_equal(first.access.indices, second.access.indices)) {
    if (mine == theirs && !mine.dependsOnData() && !mine.usesAny(unshared)) {
      common.push_back(mine);
      mine.collectVars(used);
    }
  }

  std::vector<Range> loops;
  VarSet inner = first.place->varsFrom(depth);
  for (const Range &loop : first.place->rangesFrom(depth)) {
    if (!used.contains(loop.var))
      continue;
    if (loop.extent.dependsOnData() || loop.extent.usesAny(inner))
      return false;
    loops.push_back(loop);
  }
  Domain outer{first.loopsOutside(depth)};
  return isOneToOne(common, loops, {}, outer.addTo(survey.base));
}

/// Proves that `late` never meets, in a later iteration of the loop at `depth`,
/// what `early` has touched.
static bool neverMeetLater(const Use &early, const Use &late, size_t depth) {
  const Range &loop = early.place->domain.loops[depth];
  Facts facts = early.facts;
  facts.addSize("skipped#");
  Index later = Index::var(loop.var) + 1 + Index::var("skipped#");
  facts.assume(guardLess(later, loop.extent));
  Substitution renamed = renameInner(late, depth + 1);
  renamed.emplace(loop.var, later);
  return neverMeet(early, late, depth + 1, renamed, std::move(facts));
}

bool areDisjointAcross(const Survey &survey, const Use &first,
                       const Use &second, size_t depth) {
  return agreeOnTheIteration(survey, first, second, depth) ||
         (neverMeetLater(first, second, depth) &&
          (&first == &second || neverMeetLater(second, first, depth)));
}

} // namespace plait::verifier
