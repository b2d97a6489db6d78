// Checks index arithmetic, facts and covers against enumeration, on seeded
// random cases. PLAIT_ARITH_CASES sets how many each test tries.

#include "ir/arith/Cover.h"
#include "ir/scalar/Expr.h"

#include "llvm/ADT/STLExtras.h"

#include <gtest/gtest.h>

#include <random>

using namespace plait;

namespace {

using Point = std::map<std::string, int64_t>;
using Kind = Atom::Kind;

int caseCount() {
  const char *wanted = std::getenv("PLAIT_ARITH_CASES");
  return wanted ? std::stoi(wanted) : 300;
}

int64_t valueAt(const Point &point, const Index &index) {
  return index.evaluate(
      [&](const Atom &atom) { return point.at(atom.name()); });
}

int64_t floorDiv(int64_t a, int64_t b) { return a / b - (a % b < 0); }

/// An expression, beside a function that computes it with no normal form.
struct Sample {
  Index index;
  std::function<int64_t(const Point &)> value;
};

class Random {
public:
  explicit Random(unsigned seed) : engine(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + engine() % (high - low + 1);
  }
  bool oneIn(int64_t count) { return between(1, count) == 1; }

  /// An expression of `vars`. Divisors are constants or `n + 1`.
  Sample sample(ArrayRef<std::string> vars, int depth) {
    if (depth == 0 || oneIn(6))
      return oneIn(4) ? constant(between(-4, 9))
                      : variable(vars[between(0, vars.size() - 1)]);
    Sample a = sample(vars, depth - 1), b = sample(vars, depth - 1);
    int64_t choice = between(0, 10);
    if (choice >= 5 && choice <= 9)
      b = oneIn(4) ? Sample{Index::var("n") + 1,
                            [](const Point &at) { return at.at("n") + 1; }}
                   : constant(between(1, 6));
    auto make = [&](const Index &index, int64_t (*op)(int64_t, int64_t)) {
      return Sample{
          index, [=](const Point &at) { return op(a.value(at), b.value(at)); }};
    };
    const Index &x = a.index, &y = b.index;
    switch (choice) {
    case 0:
    case 1:
      return make(x + y, [](auto p, auto q) { return p + q; });
    case 2:
      return make(x - y, [](auto p, auto q) { return p - q; });
    case 3:
      return make(min(x, y), [](auto p, auto q) { return p < q ? p : q; });
    case 4:
      return make(max(x, y), [](auto p, auto q) { return p > q ? p : q; });
    case 5:
    case 6:
      return make(x / y, floorDiv);
    case 7:
      return make(x % y, [](auto p, auto q) { return p - floorDiv(p, q) * q; });
    default:
      return make(x * y, [](auto p, auto q) { return p * q; });
    }
  }

private:
  static Sample constant(int64_t value) {
    return {value, [=](const Point &) { return value; }};
  }
  static Sample variable(const std::string &name) {
    return {Index::var(name), [=](const Point &at) { return at.at(name); }};
  }

  std::mt19937 engine;
};

void forEachPoint(ArrayRef<Range> loops, ArrayRef<Index> guards, Point point,
                  function_ref<void(const Point &)> visit) {
  if (loops.empty()) {
    if (llvm::all_of(guards, [&](auto &g) { return valueAt(point, g) >= 0; }))
      visit(point);
    return;
  }
  for (int64_t i = 0, end = valueAt(point, loops[0].extent); i < end; ++i) {
    point[loops[0].var] = i;
    forEachPoint(loops.drop_front(), guards, point, visit);
  }
}

/// The values of the symbols `m` and `n` that the tests enumerate.
const std::vector<Range> sizes = {{"m", 4}, {"n", 6}};

Facts factsOfSizes() {
  Facts facts;
  for (const Range &size : sizes)
    facts.addSize(size.var);
  return facts;
}

TEST(Index, NormalFormKeepsTheValue) {
  for (int seed = 0; seed < caseCount(); ++seed) {
    Random random(seed);
    Sample sample = random.sample({"a", "b", "n"}, 4);
    Sample inner = random.sample({"a", "b", "n"}, 2);
    Index composed = sample.index.substitute({{"a", inner.index}});
    for (int trial = 0; trial < 20; ++trial) {
      Point at{{"a", random.between(-9, 9)},
               {"b", random.between(-9, 9)},
               {"n", random.between(0, 5)}};
      ASSERT_EQ(valueAt(at, sample.index), sample.value(at))
          << "seed " << seed << ": " << sample.index.str();
      int64_t actual = valueAt(at, composed);
      at["a"] = inner.value(at);
      ASSERT_EQ(actual, sample.value(at)) << "seed " << seed;
    }
  }
}

TEST(Facts, AnswersHoldAtEveryPoint) {
  int proved = 0;
  for (int seed = 0; seed < caseCount(); ++seed) {
    Random random(seed);
    Facts facts = factsOfSizes();
    std::vector<Range> loops = sizes;
    std::vector<std::string> vars = {"m", "n"};
    for (const char *var : {"i", "j"}) {
      loops.push_back({var, random.oneIn(2) ? random.between(1, 7)
                                            : random.sample(vars, 1).index});
      facts.addLoop(var, loops.back().extent);
      vars.push_back(var);
    }
    std::vector<Index> guards;
    while (guards.size() < 3 && random.oneIn(2)) {
      guards.push_back(random.sample(vars, 2).index -
                       random.sample(vars, 1).index);
      facts.assume(guards.back());
    }
    Index either = random.sample(vars, 1).index - 2;
    Index other = random.sample(vars, 1).index;
    bool hasChoice = random.oneIn(3);
    if (hasChoice)
      facts.assume(Expr::op(ScalarOp::Or, {holds(either), isEqual(other, 1)}),
                   true);

    Index index = random.sample(vars, 3).index, simple = facts.simplify(index);
    Interval range = facts.range(index);
    auto low = facts.lowerBound(index, {"i", "j"});
    auto high = facts.upperBound(index, {"i", "j"});
    std::optional<int64_t> least;
    SCOPED_TRACE(format("seed {0}: {1}", seed, index));
    forEachPoint(loops, guards, {}, [&](const Point &at) {
      if (hasChoice && valueAt(at, either) < 0 && valueAt(at, other) != 1)
        return;
      int64_t value = valueAt(at, index);
      least = std::min(least.value_or(value), value);
      ASSERT_EQ(valueAt(at, simple), value);
      ASSERT_LE(range.low.value_or(value), value);
      ASSERT_GE(range.high.value_or(value), value);
      ASSERT_LE(low ? valueAt(at, *low) : value, value);
      ASSERT_GE(high ? valueAt(at, *high) : value, value);
    });
    ASSERT_FALSE(HasFailure());
    if (least) {
      ASSERT_FALSE(facts.proves(index - *least - 1));
      proved += facts.proves(index - *least);
    }
  }
  EXPECT_GT(proved * 3, caseCount());
}

TEST(Facts, BoundsAFlattenedPositionByItsDigits) {
  Index m = Index::var("m"), n = Index::var("n"), rows = m - 2;
  Facts facts = factsOfSizes();
  facts.addLoop("i", 4);
  facts.addLoop("j", m + 4);
  facts.addLoop("k", n);
  Index row = Index::var("j") - 3;
  facts.assume(row);
  facts.assume(guardLess(row, rows));
  Index position =
      flatten({Index::var("i"), row, Index::var("k")}, {4, rows, n});
  EXPECT_TRUE(facts.provesWithin(position, rows * n * 4));
  EXPECT_FALSE(facts.provesWithin(position, rows * n * 4 - 1));
  EXPECT_FALSE(facts.proves(position - 1));
}

TEST(Facts, BoundsAQuotientByASize) {
  Index tiles = ceilDiv(Index::var("n"), 6);
  Index i = Index::var("i"), j = Index::var("j");
  Facts facts = factsOfSizes();
  facts.addLoop("i", ceilDiv(tiles * 2, 3));
  facts.addLoop("j", 6);
  facts.assume(guardLess(i * 6 + j, tiles * 4));
  EXPECT_TRUE(facts.provesWithin((i * 3 + j / 2) / tiles, 2));
  EXPECT_FALSE(facts.provesWithin((i * 3 + j / 2) / tiles, 1));
}

TEST(Facts, FixesAFactorAtItsLimit) {
  Index rows = min(Index::var("m"), 5), columns = Index::var("n");
  Facts facts = factsOfSizes();
  facts.addLoop("i", ceilDiv(rows, 2));
  facts.addLoop("j", columns);
  EXPECT_TRUE(facts.provesLess(Index::var("j"), ceilDiv(rows, 6) * columns));
  EXPECT_FALSE(facts.provesLess(Index::var("j"), rows / 5 * columns));
}

TEST(Facts, DecidesSmallDomainsExactly) {
  Index i = Index::var("i"), j = Index::var("j");
  Facts facts;
  facts.addLoop("i", 40);
  facts.addLoop("j", 40);
  // A square leaves a remainder of 0 or 1.
  EXPECT_TRUE(facts.provesLess((i * i + j * j) % 4, 3));
  EXPECT_FALSE(facts.provesLess((i * i + j * j) % 4, 2));
}

TEST(Facts, KeepsTheSpellingOfSizesInsideALoop) {
  Index n = Index::var("n"), rest = n - min(n, 1);
  Facts facts = factsOfSizes();
  facts.addLoop("i", rest * Index::var("m"));
  EXPECT_EQ(facts.simplify(Index::var("i") % rest), Index::var("i") % rest);
  EXPECT_EQ(facts.simplify(min(n, n + Index::var("m"))), n);
}

/// Loops and bindings as splits and fuses leave them.
struct Nest {
  Nest(Random &random, int steps) {
    const Index choices[] = {1, 2, 3, 5, 6, Index::var("m"), Index::var("n")};
    for (int64_t rank = random.between(1, 3); rank > 0; --rank) {
      extents.push_back(choices[random.between(0, std::size(choices) - 1)]);
      coordinates.push_back(addLoop(extents.back()));
    }
    while (steps-- > 0) {
      Range first = takeLoop(random);
      if (loops.empty() || random.oneIn(2)) {
        int64_t factor = random.between(1, 4);
        Index outer = addLoop(ceilDiv(first.extent, factor));
        if (!exactDiv(first.extent, factor))
          guards.push_back(guardLess(Index::var(first.var), first.extent));
        replace({{first.var, outer * factor + addLoop(factor)}});
      } else {
        Range second = takeLoop(random);
        Index fused = addLoop(first.extent * second.extent);
        replace({{first.var, fused / second.extent},
                 {second.var, fused % second.extent}});
      }
    }
  }

  Index addLoop(const Index &extent) {
    loops.push_back({format("v{0}", names++), extent});
    return Index::var(loops.back().var);
  }
  Range takeLoop(Random &random) {
    auto position = loops.begin() + random.between(0, loops.size() - 1);
    Range loop = *position;
    loops.erase(position);
    return loop;
  }
  void replace(const Substitution &values) {
    for (Index &index : llvm::concat<Index>(coordinates, guards))
      index = index.substitute(values);
  }
  std::string str() const {
    std::string text = plait::str(coordinates) + " where " + plait::str(guards);
    for (const Range &loop : loops)
      text += format(", {0} in {1}", loop.var, loop.extent);
    return text;
  }

  std::vector<Range> loops;
  std::vector<Index> extents, coordinates, guards;
  int names = 0;
};

/// Checks what `findCover` and `isOneToOne` claim when the first `fixed` loops
/// are parameters. Returns the cover.
std::optional<Cover> checkClaims(const Nest &nest, size_t fixed) {
  std::vector<Range> outer = sizes, inner = nest.loops;
  Facts facts = factsOfSizes();
  for (; fixed > 0; --fixed) {
    outer.push_back(inner.front());
    facts.addLoop(inner.front().var, inner.front().extent);
    inner.erase(inner.begin());
  }
  std::vector<Index> outerGuards = nest.guards;
  llvm::erase_if(outerGuards, [&](const Index &guard) {
    return llvm::any_of(inner,
                        [&](auto &loop) { return guard.uses(loop.var); });
  });
  auto cover = findCover(nest.coordinates, inner, nest.guards, facts);
  if (!cover && !isOneToOne(nest.coordinates, inner, nest.guards, facts))
    return cover;

  forEachPoint(outer, outerGuards, {}, [&](const Point &parameters) {
    std::set<Point> images;
    forEachPoint(inner, nest.guards, parameters, [&](const Point &at) {
      Point image = parameters;
      for (auto [dim, coordinate] : llvm::enumerate(nest.coordinates)) {
        int64_t value = valueAt(at, coordinate);
        image[Cover::coordinateName(dim)] = value;
        ASSERT_TRUE(!cover ||
                    (valueAt(parameters, cover->begin[dim]) <= value &&
                     value < valueAt(parameters, cover->end[dim])));
      }
      ASSERT_TRUE(images.insert(image).second);
      for (const Range &loop : cover ? inner : std::vector<Range>())
        ASSERT_EQ(valueAt(image, cover->inverse.at(loop.var)), at.at(loop.var));
    });
    if (!cover)
      return;
    int64_t volume = 1;
    for (auto [begin, end] : llvm::zip(cover->begin, cover->end))
      volume *= std::max<int64_t>(0, valueAt(parameters, end - begin));
    ASSERT_EQ(std::ssize(images), volume);
  });
  return cover;
}

TEST(Cover, UndoesSplitsAndFuses) {
  for (int seed = 0; seed < caseCount(); ++seed) {
    Random random(seed);
    Nest nest(random, seed % 5);
    SCOPED_TRACE(format("seed {0}: {1}", seed, nest.str()));
    std::optional<Cover> cover = checkClaims(nest, 0);
    EXPECT_TRUE(cover);
    if (!cover)
      continue;
    Facts facts = factsOfSizes();
    for (const Index &extent : nest.extents)
      facts.assume(extent - 1);
    for (auto [begin, end, extent] :
         llvm::zip(cover->begin, cover->end, nest.extents))
      EXPECT_TRUE(facts.provesEqual(begin, 0) && facts.provesEqual(end, extent))
          << begin.str() << " to " << end.str();
  }
}

TEST(Cover, ClaimsOnlyWhatHolds) {
  for (int seed = 0; seed < caseCount(); ++seed) {
    Random random(seed);
    Nest nest(random, seed % 3);
    std::vector<std::string> vars = {"n"};
    for (const Range &loop : nest.loops)
      vars.push_back(loop.var);
    auto pick = [&](auto &items) -> auto & {
      return items[random.between(0, items.size() - 1)];
    };
    do {
      Index noise = random.sample(vars, 1).index;
      Index &coordinate = pick(nest.coordinates);
      int64_t small = random.between(1, 4);
      switch (random.between(0, 7)) {
      case 0:
        coordinate = coordinate + noise;
        break;
      case 1:
        coordinate = random.oneIn(2) ? small - coordinate : coordinate * small;
        break;
      case 2: {
        Index low = coordinate % small;
        coordinate = coordinate / random.between(small, small + 1);
        nest.coordinates.push_back(low);
        break;
      }
      case 3:
        nest.guards.push_back(random.oneIn(2) ? coordinate - small
                                              : small - coordinate);
        break;
      case 4:
        nest.guards.push_back(random.oneIn(2) ? noise - small : small - noise);
        break;
      case 5:
        if (!nest.guards.empty())
          nest.guards.pop_back();
        break;
      case 6:
        nest.coordinates[0] = nest.coordinates[0] * small + coordinate;
        if (nest.coordinates.size() > 1)
          nest.coordinates.pop_back();
        break;
      default:
        Index &extent = pick(nest.loops).extent;
        extent = extent + random.between(0, 1);
      }
    } while (random.oneIn(3));
    size_t fixed = random.between(0, nest.loops.size() - 1);
    SCOPED_TRACE(format("seed {0}, {1} fixed: {2}", seed, fixed, nest.str()));
    checkClaims(nest, fixed);
    ASSERT_FALSE(HasFailure());
  }
}

} // namespace
