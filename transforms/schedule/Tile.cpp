#include "transforms/schedule/Tile.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

/// The largest constant extent that is sought for a tile of a symbolic axis.
constexpr int64_t maxSoughtExtent = 1 << 12;

Tile wholeTile(const Block &block) {
  Tile tile;
  for (const Axis &axis : block.axes)
    tile.push_back({0, axis.extent});
  return tile;
}

std::vector<Range> spatialRanges(const Block &block) {
  std::vector<Range> ranges;
  for (const Axis &axis : block.axes)
    if (!axis.isReduce())
      ranges.push_back({axis.name, axis.extent});
  return ranges;
}

/// The least constant, up to `limit`, that is proved to exceed `offset`.
static std::optional<int64_t> leastBound(const Index &offset, int64_t limit,
                                         const Facts &facts) {
  if (limit < 1 || !facts.provesLess(offset, limit))
    return std::nullopt;
  // The limit itself is the usual answer, so its neighbour is tried first.
  int64_t low = 1;
  for (int64_t probe = limit - 1; low < limit; probe = (low + limit - 1) / 2)
    if (facts.provesLess(offset, probe))
      limit = probe;
    else
      low = probe + 1;
  return limit;
}

/// A bound without loops that exceeds `offset` at `visit`.
static std::optional<Index> extentFor(const Index &offset, const Visit &visit,
                                      size_t depth, const Index &whole) {
  const Facts &facts = visit.facts;
  VarSet loops = visit.site->varsFrom(0);
  std::optional<Index> last =
      facts.upperBound(offset, visit.site->varsFrom(depth));
  if (last && last->isConstant())
    return leastBound(offset, last->constantTerm() + 1, facts)
        .value_or(last->constantTerm() + 1);
  if (auto bound = leastBound(
          offset, whole.asConstant().value_or(maxSoughtExtent), facts))
    return *bound;
  for (const Index &guard : visit.site->block->guards)
    if (!(guard + offset).usesAny(loops))
      return guard + offset + 1;
  if (last && !last->usesAny(loops))
    return *last + 1;
  return std::nullopt;
}

static std::optional<Span> boundingSpan(const Axis &axis,
                                        ArrayRef<Visit> visits,
                                        const Path &outer, const Facts &base) {
  Facts facts = factsWithin(outer, base);
  std::vector<Index> values;
  std::optional<Index> first;
  for (const Visit &visit : visits) {
    auto found = visit.point.find(axis.name);
    if (found == visit.point.end() || found->second.dependsOnData())
      return std::nullopt;
    values.push_back(visit.facts.simplify(found->second));
    std::optional<Index> low = visit.facts.lowerBound(
        values.back(), visit.site->varsFrom(outer.size()));
    if (!low)
      return std::nullopt;
    if (!first || facts.proves(*first - *low))
      first = facts.simplify(*low);
    else if (!facts.proves(*low - *first))
      return std::nullopt;
  }
  if (!first)
    return std::nullopt;

  Index extent = 0;
  for (auto [visit, value] : llvm::zip(visits, values)) {
    std::optional<Index> bound =
        extentFor(value - *first, visit, outer.size(), axis.extent);
    if (!bound)
      return std::nullopt;
    extent = base.simplify(max(extent, *bound));
  }
  bool moves = first->usesAny(varsOf(outer));
  if (base.proves(extent - axis.extent) || (!moves && !extent.isConstant()))
    return std::nullopt;
  return Span{*first, extent};
}

Tile boundingTile(const Block &block, ArrayRef<Visit> visits, const Path &outer,
                  const Facts &base) {
  Tile tile = wholeTile(block);
  for (auto [axis, span] : llvm::zip(block.axes, tile))
    if (axis.extent != 1)
      span = boundingSpan(axis, visits, outer, base).value_or(span);
  return tile;
}

Tile tileWithin(const Site &site, size_t depth, const Facts &base) {
  Visit visit = {&site, site.block->bindings(), site.factsInside(base)};
  Path outer(site.loops.begin(), site.loops.begin() + depth);
  return boundingTile(*site.block, visit, outer, base);
}

std::vector<Index> Inverse::guardsAt(ArrayRef<Index> point) const {
  Substitution values;
  for (auto [dim, index] : llvm::enumerate(point))
    values[Cover::coordinateName(dim)] = index;
  std::vector<Index> result;
  result.reserve(guards.size());
  for (const Index &guard : guards)
    result.push_back(guard.substitute(values));
  return result;
}

/// Inverts a map whose coordinates are distinct variables or zero.
static std::optional<Inverse> invertPermutation(ArrayRef<Index> coordinates,
                                                ArrayRef<Range> domain) {
  Cover box = {Shape(coordinates.size(), 0), Shape(coordinates.size(), 1), {}};
  auto explained = static_cast<size_t>(llvm::count(coordinates, Index(0)));
  for (const Range &range : domain) {
    size_t dim =
        llvm::find(coordinates, Index::var(range.var)) - coordinates.begin();
    if (dim < coordinates.size()) {
      box.end[dim] = range.extent;
      box.inverse[range.var] = Index::var(Cover::coordinateName(dim));
      ++explained;
    } else if (range.extent == 1) {
      box.inverse[range.var] = 0;
    } else {
      return std::nullopt;
    }
  }
  if (explained != coordinates.size())
    return std::nullopt;
  return Inverse{std::move(box), {}};
}

namespace {

/// Two coordinates that are `x / divisor` and `x % divisor`.
struct Digits {
  size_t quotient, remainder;
  Index dividend, divisor;
};

} // namespace

static std::optional<Digits> findDigits(ArrayRef<Index> coordinates) {
  for (auto [remainder, index] : llvm::enumerate(coordinates)) {
    const Atom *atom = index.asAtom();
    if (!atom || atom->kind() != Atom::Kind::Mod)
      continue;
    size_t quotient = llvm::find(coordinates, atom->lhs() / atom->rhs()) -
                      coordinates.begin();
    if (quotient < coordinates.size())
      return Digits{quotient, remainder, atom->lhs(), atom->rhs()};
  }
  return std::nullopt;
}

/// Rounds each extent up to a multiple of what its variable is divided by.
static std::vector<Range> padToTiles(std::vector<Range> domain,
                                     ArrayRef<Index> coordinates) {
  for (Range &range : domain) {
    int64_t tile = 1;
    for (const Index &index : coordinates)
      index.forEachAtom([&](const Atom &atom) {
        if (atom.kind() == Atom::Kind::Div && atom.rhs().isConstant() &&
            atom.lhs() == Index::var(range.var))
          tile = std::max(tile, atom.rhs().constantTerm());
      });
    range.extent = ceilDiv(range.extent, tile) * tile;
  }
  return domain;
}

std::optional<Inverse> invert(std::vector<Index> coordinates,
                              ArrayRef<Range> domain, const Facts &facts) {
  if (std::optional<Inverse> inverse = invertPermutation(coordinates, domain))
    return inverse;

  // Joining digits first leaves a box even where the last tile is partial.
  std::vector<Index> point;
  point.reserve(coordinates.size());
  for (size_t dim = 0; dim < coordinates.size(); ++dim)
    point.push_back(Index::var(Cover::coordinateName(dim)));
  std::vector<Digits> joined;
  while (std::optional<Digits> digits = findDigits(coordinates)) {
    auto [quotient, remainder, dividend, divisor] = *digits;
    point[quotient] = point[quotient] * divisor + point[remainder];
    coordinates[quotient] = dividend;
    coordinates[remainder] = point[remainder] = 0;
    joined.push_back(*digits);
  }
  std::optional<Cover> cover =
      findCover(coordinates, padToTiles(domain, coordinates), {}, facts);
  if (!cover)
    return std::nullopt;

  Inverse result = {{cover->begin, cover->end, cover->preimage(point)}, {}};
  for (auto [index, begin, end] : llvm::zip(point, cover->begin, cover->end))
    llvm::append_values(result.guards, index - begin, guardLess(index, end));
  for (const Range &range : domain)
    result.guards.push_back(
        guardLess(result.box.inverse[range.var], range.extent));
  for (const Digits &digits : llvm::reverse(joined)) {
    Index &end = result.box.end[digits.quotient];
    Index &begin = result.box.begin[digits.quotient];
    begin = begin / digits.divisor;
    end = facts.simplify(ceilDiv(end, digits.divisor));
    result.box.end[digits.remainder] = digits.divisor;
  }
  return result;
}

} // namespace plait::schedule
