#include "ir/verify/Survey.h"

#include "ir/scalar/DataAtoms.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::verifier {

Facts Domain::addTo(Facts facts) const {
  for (const Range &loop : loops)
    facts.addLoop(loop.var, loop.extent);
  for (const Index &guard : guards)
    facts.assume(guard);
  for (const auto &[condition, truth] : conditions)
    facts.assume(condition, truth);
  return facts;
}

Domain Domain::substitute(const Substitution &values) const {
  Domain result;
  for (const Range &loop : loops)
    result.loops.push_back({*Index::var(loop.var).substitute(values).asVar(),
                            loop.extent.substitute(values)});
  for (const Index &guard : guards)
    result.guards.push_back(guard.substitute(values));
  for (const auto &[condition, truth] : conditions)
    result.conditions.emplace_back(condition.substitute(values), truth);
  return result;
}

std::optional<size_t> Place::reductionDepth() const {
  for (size_t depth = 0; block && depth < loops.size(); ++depth)
    if (isReduceLoop(loops[depth]->var))
      return depth;
  return std::nullopt;
}

VarSet Place::reduceLoops() const {
  VarSet vars;
  for (const For *loop : loops)
    if (block && isReduceLoop(loop->var))
      vars.insert(loop->var);
  return vars;
}

std::string Place::title() const {
  if (block)
    return format("block '{0}'", block->name);
  if (const auto *store = stmt->as<Store>())
    return format("the store to {0}", store->target);
  if (const auto *loop = stmt->as<For>())
    return format("the extent of loop '{0}'", loop->var);
  if (const auto *alloc = stmt->as<Alloc>())
    return format("the shape of '{0}'", alloc->buffer.name);
  return stmt->as<Prefetch>() ? "a prefetch" : "a condition";
}

std::vector<Range> Use::loopsFrom(size_t depth) const {
  VarSet inner = place->varsFrom(depth);
  std::vector<Range> loops = domain.loops;
  llvm::erase_if(loops,
                 [&](const Range &loop) { return !inner.contains(loop.var); });
  return loops;
}

std::vector<Range> Use::loopsOutside(size_t depth) const {
  return ArrayRef(domain.loops).drop_back(loopsFrom(depth).size());
}

namespace {

/// Walks a kernel and fills in its survey.
class Surveyor {
public:
  explicit Surveyor(Survey &survey) : survey(survey) {}

  void declare(const Buffer &buffer, Storage::Kind kind, size_t depth) {
    positions[buffer.name] = survey.buffers.size();
    survey.buffers.push_back({&buffer, kind, depth});
  }

  void visit(const Body &body, const Place &outer) {
    for (const Stmt &stmt : body) {
      Place &place = survey.places.emplace_back(outer);
      place.stmt = &stmt;
      place.block = stmt.as<Block>();
      place.order = survey.places.size();
      if (place.block)
        recordBlock(place);
      else
        recordPlain(place);
      descend(place);
    }
  }

private:
  void descend(const Place &place) {
    if (const auto *loop = place.stmt->as<For>()) {
      Place inner = place;
      inner.loops.push_back(loop);
      inner.domain.loops.push_back({loop->var, withoutData(loop->extent)});
      visit(loop->body, inner);
    } else if (const auto *branch = place.stmt->as<If>()) {
      visit(branch->thenBody, enterBranch(place, branch->condition, true));
      visit(branch->elseBody, enterBranch(place, branch->condition, false));
    } else if (const auto *repeat = place.stmt->as<While>()) {
      visit(repeat->body, enterBranch(place, repeat->condition, true));
    } else if (const auto *alloc = place.stmt->as<Alloc>()) {
      declare(alloc->buffer, Storage::Kind::Local, place.loops.size());
    }
  }

  static Place enterBranch(Place place, const Expr &condition, bool truth) {
    Index taken = Index::var(format("taken#{0}", place.order));
    place.branches.push_back(truth ? taken : guardLess(taken, 0));
    place.domain.conditions.emplace_back(condition, truth);
    place.branchDepth = place.loops.size();
    return place;
  }

  /// Two equal loads may give different values, so each becomes an unknown of
  /// its own.
  Index withoutData(const Index &index) {
    return mapData(index, [&](const Expr &) {
      return Expr::index(
          Index::var(format("{0}{1}", unknownPrefix, unknowns++)));
    });
  }

  void recordBlock(Place &place) {
    place.domain.guards = place.block->guards;
    // A target that depends on data is refused, so its loads do not matter.
    recordReads(place, readsOf(place.block->values));

    VarSet reduceLoops = place.reduceLoops();
    Domain spatial = place.domain;
    llvm::erase_if(spatial.loops, [&](const Range &loop) {
      return reduceLoops.contains(loop.var);
    });
    llvm::erase_if(spatial.guards, [&](const Index &guard) {
      return guard.usesAny(reduceLoops);
    });
    for (auto [access, target] :
         llvm::zip_equal(place.writes(), place.block->targets)) {
      Use &write = recordWrite(place, access, spatial);
      write.target = &target;
      write.source = Read{target, storageOf(target).buffer->type.dtype};
    }
  }

  void recordPlain(const Place &place) {
    std::vector<Expr> values;
    forEachExpr(*place.stmt,
                [&](const Expr &value) { values.push_back(value); });
    recordReads(place, readsOf(values));
    if (const auto *store = place.stmt->as<Store>())
      recordWrite(place, store->target, place.domain);
  }

  void recordReads(const Place &place, ArrayRef<Read> reads) {
    if (reads.empty())
      return;
    // Neighbouring reads share most of their conditions. `known[n]` holds the
    // facts under the first `n` conditions of the last read.
    std::vector<Facts> known = {factsIn(place, place.domain)};
    ArrayRef<std::pair<Expr, bool>> last;
    Substitution bindings;
    if (place.block)
      bindings = place.block->bindings();
    for (auto [position, read] : llvm::enumerate(reads)) {
      if (llvm::any_of(reads.take_front(position), [&](const Read &earlier) {
            return earlier.access == read.access &&
                   earlier.conditions == read.conditions;
          }))
        continue;
      Use use{&place, substitute(read.access, bindings), nullptr, place.domain};
      known.resize(std::ranges::mismatch(last, read.conditions).in1 -
                   last.begin() + 1);
      last = read.conditions;
      for (const auto &[condition, truth] : last.drop_front(known.size() - 1))
        known.emplace_back(Facts(known.back()))
            .assume(condition.substitute(bindings), truth);
      use.facts = known.back();
      for (const auto &[condition, truth] : read.conditions)
        use.domain.conditions.emplace_back(condition.substitute(bindings),
                                           truth);
      if (place.block)
        use.source = read;
      storageOf(read.access).reads.push_back(std::move(use));
    }
  }

  Use &recordWrite(const Place &place, const Access &access,
                   const Domain &domain) {
    Storage &storage = storageOf(access);
    storage.writes.push_back({&place, access, nullptr, domain,
                              factsIn(place, domain),
                              std::max(storage.depth, place.branchDepth)});
    return storage.writes.back();
  }

  Facts factsIn(const Place &place, const Domain &domain) const {
    Facts facts = domain.addTo(survey.base);
    for (const Index &branch : place.branches)
      facts.assume(branch);
    return facts;
  }

  Storage &storageOf(const Access &access) {
    return survey.buffers[positions.at(access.buffer)];
  }

  Survey &survey;
  llvm::StringMap<size_t> positions;
  unsigned unknowns = 0;
};

} // namespace

Survey::Survey(const Kernel &kernel) : kernel(kernel), base(factsOf(kernel)) {
  Surveyor surveyor(*this);
  for (const Buffer &input : kernel.inputs)
    surveyor.declare(input, Storage::Kind::Input, 0);
  for (const Buffer &output : kernel.outputs)
    surveyor.declare(output, Storage::Kind::Output, 0);
  surveyor.visit(kernel.body, Place());
}

Facts Survey::factsOutside(const Place &place, size_t depth) const {
  Domain outer = place.domain;
  outer.loops.resize(depth);
  llvm::erase_if(outer.guards, [inner = place.varsFrom(depth)](auto &guard) {
    return guard.usesAny(inner);
  });
  return outer.addTo(base);
}

VarSet varsOf(ArrayRef<Range> loops) {
  VarSet vars;
  for (const Range &loop : loops)
    vars.insert(loop.var);
  return vars;
}

std::string listed(ArrayRef<std::string> names) {
  return "'" + llvm::join(names, "', '") + "'";
}

void refuse(const Location &location, StringRef rule, StringRef claim,
            StringRef example, StringRef advice) {
  if (example.empty())
    fail(location, "{0}: cannot rule out that {1}; {2}", rule, claim, advice);
  fail(location, "{0}: {1}: {2}; {3}", rule, claim, example, advice);
}

} // namespace plait::verifier
