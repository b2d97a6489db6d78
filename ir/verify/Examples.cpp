#include "ir/verify/Examples.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <random>

namespace plait::verifier {
namespace {

using Values = std::vector<int64_t>;

/// Enumerates points. A visitor returns true to stop the enumeration, and each
/// function returns whether it was stopped.
class Search {
public:
  using Visitor = function_ref<bool()>;

  explicit Search(const Survey &survey)
      : kernel(survey.kernel), symbols(kernel.symbols()) {}

  /// Calls `attempt` for small values of the symbols until it sets `finding`.
  std::string run(Visitor attempt) {
    constexpr int64_t sizes[] = {1, 2, 3, 0, 5, 9, 17, 33};
    constexpr size_t count = std::size(sizes);
    size_t rounds = symbols.size() <= 1
                        ? std::max<size_t>(1, symbols.size() * count)
                        : 3 * count;
    for (size_t round = 0; round < rounds; ++round) {
      for (const std::string &symbol : symbols)
        point[symbol] = sizes[(round < count ? round : random()) % count];
      steps = maxSteps / rounds;
      try {
        if (isAllowed() && attempt())
          return symbols.empty() ? finding
                                 : finding + ", when " + describe(symbols);
      } catch (const GiveUp &) {
        continue;
      } catch (const Error &) {
        // Sizes at which an index overflows show nothing.
        continue;
      }
    }
    return "";
  }

  bool forAllPoints(const Domain &domain, Visitor visit) {
    return enumerate(domain.loops, [&] { return holds(domain) && visit(); });
  }

  /// Visits the first points, and if there are more, some near the edges.
  bool forSomePoints(const Domain &domain, Visitor visit) {
    int64_t left = maxSamples;
    auto check = [&] { return holds(domain) && visit(); };
    if (!enumerate(domain.loops, [&] { return --left < 0 || check(); }))
      return false;
    if (left >= 0)
      return true;
    for (int64_t sample = 0; sample < maxSamples; ++sample)
      if (jumpToEdges(domain.loops) && check())
        return true;
    return false;
  }

  int64_t valueOf(const Index &index) {
    return index.evaluate([&](const Atom &atom) {
      if (atom.kind() != Atom::Kind::Var || !point.contains(atom.name()))
        throw GiveUp();
      return point.at(atom.name());
    });
  }

  Values valuesOf(ArrayRef<Index> indices) {
    Values values;
    for (const Index &index : indices)
      values.push_back(valueOf(index));
    return values;
  }

  /// The present iteration of the outermost `depth` loops of `use`.
  Values iterationOf(const Use &use, size_t depth) {
    Values values;
    for (const For *loop : ArrayRef(use.place->loops).take_front(depth))
      values.push_back(point.lookup(loop->var));
    return values;
  }

  std::string describe(ArrayRef<std::string> vars) const {
    auto equation = [&](const std::string &var) {
      return format("{0} = {1}", var, point.lookup(var));
    };
    return llvm::join(llvm::map_range(vars, equation), ", ");
  }

  std::string describe(ArrayRef<Range> loops) const {
    std::vector<std::string> vars;
    for (const Range &loop : loops)
      vars.push_back(loop.var);
    return describe(vars);
  }

  /// ` at i = 1, j = 2`, or nothing outside all loops.
  std::string at(ArrayRef<Range> loops) const {
    return loops.empty() ? "" : " at " + describe(loops);
  }

  bool report(std::string text) {
    finding = std::move(text);
    return true;
  }

private:
  struct GiveUp {};
  static constexpr int64_t maxSteps = 100'000, maxSamples = 500;

  bool enumerate(ArrayRef<Range> loops, Visitor visit) {
    if (loops.empty())
      return visit();
    for (int64_t value = 0, end = valueOf(loops[0].extent); value < end;
         ++value) {
      if (--steps < 0)
        throw GiveUp();
      point[loops[0].var] = value;
      if (enumerate(loops.drop_front(), visit))
        return true;
    }
    return false;
  }

  bool jumpToEdges(ArrayRef<Range> loops) {
    for (const Range &loop : loops) {
      int64_t extent = valueOf(loop.extent);
      if (extent <= 0)
        return false;
      int64_t inset = std::min<int64_t>(random() % 3 / 2, extent - 1);
      point[loop.var] = random() % 2 ? inset : extent - 1 - inset;
    }
    return true;
  }

  /// A condition on data may go either way.
  bool mayBe(const Expr &condition, bool truth) const {
    Substitution values;
    for (const auto &[var, value] : point)
      values.emplace(var, value);
    std::optional<Scalar> value = condition.substitute(values).asConstant();
    return !value || (value->toInt() != 0) == truth;
  }

  bool holds(const Domain &domain) {
    return llvm::all_of(domain.guards,
                        [&](auto &guard) { return valueOf(guard) >= 0; }) &&
           llvm::all_of(domain.conditions, [&](auto &condition) {
             return mayBe(condition.first, condition.second);
           });
  }

  bool isAllowed() {
    for (const Buffer &buffer :
         llvm::concat<const Buffer>(kernel.inputs, kernel.outputs))
      for (int64_t dim : valuesOf(buffer.type.shape))
        if (dim < 0)
          return false;
    return llvm::all_of(kernel.requirements, [&](const Requirement &required) {
      return mayBe(required.condition, true);
    });
  }

  const Kernel &kernel;
  std::vector<std::string> symbols;
  llvm::StringMap<int64_t> point;
  std::minstd_rand random;
  int64_t steps = 0;
  std::string finding;
};

std::string element(StringRef name, const Values &values) {
  return name.str() + str(std::vector<Index>(values.begin(), values.end()));
}

} // namespace

std::string findEscape(const Survey &survey, const Domain &domain,
                       const Index &index, const Index &extent) {
  Search search(survey);
  return search.run([&] {
    return search.forSomePoints(domain, [&] {
      int64_t value = search.valueOf(index);
      return (value < 0 || value >= search.valueOf(extent)) &&
             search.report(format("{0} reaches {1}{2}", index, value,
                                  search.at(domain.loops)));
    });
  });
}

std::string findRepeat(const Survey &survey, const Mapping &mapping,
                       StringRef name) {
  Search search(survey);
  auto findAmongInnerPoints = [&] {
    std::map<Values, std::string> seen;
    return search.forSomePoints(mapping.inner, [&] {
      Values image = search.valuesOf(mapping.coordinates);
      std::string point = search.describe(mapping.inner.loops);
      const std::string &first = seen.try_emplace(image, point).first->second;
      return first != point &&
             search.report(format("({0}) and ({1}) both give {2}", first, point,
                                  element(name, image)));
    });
  };
  return search.run([&] {
    return search.forSomePoints(mapping.outer, findAmongInnerPoints);
  });
}

std::string findSkip(const Survey &survey, const Mapping &mapping,
                     ArrayRef<Range> axes) {
  Search search(survey);
  // An axis may hide a loop, so the box runs over names of its own.
  Domain box;
  std::vector<Index> position;
  for (auto [dim, axis] : llvm::enumerate(axes)) {
    box.loops.push_back({Cover::coordinateName(dim), axis.extent});
    position.push_back(Index::var(box.loops.back().var));
  }
  auto findAmongInnerPoints = [&] {
    std::set<Values> images;
    search.forAllPoints(mapping.inner, [&] {
      images.insert(search.valuesOf(mapping.coordinates));
      return false;
    });
    return search.forAllPoints(box, [&] {
      Values values = search.valuesOf(position);
      return !images.contains(values) &&
             search.report(format("no iteration gives {0}{1}",
                                  element("", values),
                                  search.at(mapping.outer.loops)));
    });
  };
  return search.run([&] {
    return search.forSomePoints(mapping.outer, findAmongInnerPoints);
  });
}

std::string findUnwritten(const Survey &survey, const Storage &storage,
                          const Use &read) {
  Search search(survey);
  return search.run([&] {
    // For each instance and element, the writes, and when each happens in
    // terms of the loops that it shares with the read.
    using Event = std::pair<Values, size_t>;
    std::map<std::pair<Values, Values>, std::vector<Event>> writes;
    auto key = [&](const Use &use) {
      return std::pair(search.iterationOf(use, storage.depth),
                       search.valuesOf(use.access.indices));
    };
    for (const Use &write : storage.writes) {
      size_t shared = write.place->sharedDepth(*read.place);
      search.forAllPoints(write.domain, [&] {
        writes[key(write)].emplace_back(search.iterationOf(write, shared),
                                        write.place->order);
        return false;
      });
    }
    auto isEarlier = [&](const Event &write) {
      return write < Event(search.iterationOf(read, write.first.size()),
                           read.place->order);
    };
    return search.forSomePoints(read.domain, [&] {
      if (llvm::any_of(writes[key(read)], isEarlier))
        return false;
      std::string missing = element(storage.name(), key(read).second);
      return search.report(read.place->stmt
                               ? format("nothing has written {0}{1}", missing,
                                        search.at(read.domain.loops))
                               : "nothing writes " + missing);
    });
  });
}

std::string findConflict(const Survey &survey, const Use &first,
                         const Use &second, size_t depth) {
  Search search(survey);
  const std::string &loop = first.place->loops[depth]->var;
  auto key = [&](const Use &use) {
    return std::pair(search.iterationOf(use, depth),
                     search.valuesOf(use.access.indices));
  };
  return search.run([&] {
    std::map<std::pair<Values, Values>, std::set<int64_t>> iterations;
    search.forSomePoints(first.domain, [&] {
      iterations[key(first)].insert(search.valueOf(Index::var(loop)));
      return false;
    });
    return search.forSomePoints(second.domain, [&] {
      int64_t current = search.valueOf(Index::var(loop));
      for (int64_t other : iterations[key(second)])
        if (other != current)
          return search.report(format(
              "{0} = {1} and {0} = {2} both touch {3}", loop, other, current,
              element(first.access.buffer, key(second).second)));
      return false;
    });
  });
}

} // namespace plait::verifier
