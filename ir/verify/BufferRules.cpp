#include "ir/verify/Examples.h"
#include "ir/verify/Footprint.h"
#include "ir/verify/Rules.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::verifier {

/// Proves that an index of `use` is from 0 to below `extent` at all points of
/// its block's axes. Unlike a proof about the loops, this one gets no harder
/// as they are split and fused.
static bool isWithinForAllAxes(const Survey &survey, const Use &use, size_t dim,
                               const Index &extent) {
  if (!use.source)
    return false;
  const Index &index = use.source->access.indices[dim];
  Facts facts = survey.base;
  VarSet loops = use.place->varsFrom(0), hidden = loops;
  for (const Axis &axis : use.place->block->axes) {
    if (axis.extent.usesAny(loops))
      return false;
    hidden.erase(axis.name);
    // A reduction writes even if it has no points.
    if (!use.target || !axis.isReduce())
      facts.addLoop(axis.name, axis.extent);
  }
  return !index.usesAny(hidden) &&
         (facts.provesWithin(index, extent) ||
          use.source->under(facts).provesWithin(index, extent));
}

void checkInBounds(const Survey &survey) {
  for (const Storage &storage : survey.buffers) {
    auto check = [&](const Use &use, StringRef verb) {
      for (auto [dim, index, extent] :
           llvm::enumerate(use.access.indices, storage.buffer->type.shape))
        if (!index.dependsOnData() &&
            !isWithinForAllAxes(survey, use, dim, extent) &&
            !use.facts.provesWithin(index, extent))
          refuse(
              use.place->stmt->location(), "in bounds",
              format("{0} {1} outside '{2}', which is {3}", use.place->title(),
                     verb, storage.name(), storage.buffer->type),
              findEscape(survey, use.domain, index, extent),
              format("keep {0} from 0 to below {1} with a guard, a select or "
                     "a 'require'",
                     index, extent));
    };
    for (const Use &read : storage.reads)
      check(read, "reads");
    for (const Use &write : storage.writes)
      check(write, "writes");
  }
}

/// Lowering fills a buffer with zeros if a plain store writes it.
static bool startsFilled(const Storage &storage) {
  return storage.kind == Storage::Kind::Input ||
         llvm::any_of(storage.writes,
                      [](const Use &write) { return !write.target; });
}

/// What the caller does with an output: it reads all of it, from `end`.
static Use readOfWhole(const Survey &survey, const Storage &storage,
                       const Place &end) {
  Use read{&end, {storage.name()}};
  for (auto [dim, extent] : llvm::enumerate(storage.buffer->type.shape)) {
    read.domain.loops.push_back({format("element#{0}", dim), extent});
    read.access.indices.push_back(Index::var(read.domain.loops.back().var));
  }
  read.facts = read.domain.addTo(survey.base);
  return read;
}

void checkWrittenBeforeRead(const Survey &survey) {
  constexpr StringRef rule = "written before read";
  Place end;
  end.order = survey.places.size() + 1;
  for (const Storage &storage : survey.buffers) {
    if (startsFilled(storage))
      continue;
    WrittenElements written(survey, storage);
    for (const Use &read : storage.reads)
      if (!written.include(read, storage.depth))
        refuse(read.place->stmt->location(), rule,
               format("{0} reads '{1}', as {2}, before it is written",
                      read.place->title(), storage.name(), read.access),
               findUnwritten(survey, storage, read),
               "an earlier block must write every element that it reads");

    if (storage.kind != Storage::Kind::Output)
      continue;
    Use whole = readOfWhole(survey, storage, end);
    if (!written.include(whole, 0))
      refuse(survey.kernel.location, rule,
             format("output '{0}' is not fully written", storage.name()),
             findUnwritten(survey, storage, whole),
             format("blocks must write all of {0}", storage.buffer->type));
  }
}

namespace {

/// Checks that the iterations of one parallel or vectorized loop are
/// independent.
class RaceChecker {
public:
  RaceChecker(const Survey &survey, const Place &place)
      : survey(survey), loop(*place.stmt->as<For>()),
        depth(place.loops.size()) {}

  void checkStatement(const Place &place) const {
    if (!encloses(place))
      return;
    const auto *alloc = place.stmt->as<Alloc>();
    if (alloc && loop.kind == LoopKind::Vectorized)
      refuseAt(place, format("holds the alloc of '{0}'", alloc->buffer.name),
               "its lanes would share the buffer",
               "allocate it outside the loop, with a dimension for the lanes");
    if (!place.block)
      return;
    for (const Axis &axis : place.block->axes)
      if (axis.isReduce() && axis.binding.uses(loop.var))
        refuseAt(
            place,
            format("feeds reduce axis '{0}' of {1}", axis.name, place.title()),
            format("its iterations all update '{0}' through reducer '{1}'",
                   place.block->targets[0].buffer, place.block->reducer->name),
            format("keep it serial, or make it spatial with rfactor({0})",
                   loop.var));
  }

  void checkBuffer(const Storage &storage) const {
    std::vector<const Use *> writes;
    for (const Use &write : storage.writes)
      if (storage.depth <= depth && encloses(*write.place))
        writes.push_back(&write);
    if (writes.empty())
      return;

    for (auto [position, write] : llvm::enumerate(writes))
      for (const Use *other : ArrayRef(writes).drop_front(position))
        if (other != write || !writesEachElementOnce(*write))
          checkApart(*write, *other, "writes");

    WrittenElements written(survey, storage);
    for (const Use &read : storage.reads)
      if (encloses(*read.place) && !written.include(read, depth + 1))
        for (const Use *write : writes)
          checkApart(*write, read, "reads");
  }

private:
  /// The rules on blocks have shown this, for the loops inside an instance.
  bool writesEachElementOnce(const Use &write) const {
    return write.target && write.instanceDepth <= depth;
  }

  void checkApart(const Use &write, const Use &other, StringRef verb) const {
    if (!areDisjointAcross(survey, write, other, depth))
      refuseAt(*other.place,
               format("has one iteration where {0} writes an element of '{1}', "
                      "and another where {2} {3} it",
                      write.place->title(), write.access.buffer,
                      other.place->title(), verb),
               findConflict(survey, write, other, depth),
               "keep it serial, or give each iteration its own part of the "
               "buffer");
  }

  bool encloses(const Place &place) const {
    return place.loops.size() > depth && place.loops[depth] == &loop;
  }

  [[noreturn]] void refuseAt(const Place &place, StringRef claim,
                             StringRef example, StringRef advice) const {
    refuse(place.stmt->location(), "no races",
           format("{0} loop '{1}' {2}",
                  loop.kind == LoopKind::Parallel ? "parallel" : "vectorized",
                  loop.var, claim),
           example, advice);
  }

  const Survey &survey;
  const For &loop;
  size_t depth;
};

} // namespace

void checkNoRaces(const Survey &survey) {
  for (const Place &place : survey.places) {
    const auto *loop = place.stmt->as<For>();
    if (!loop || (loop->kind != LoopKind::Parallel &&
                  loop->kind != LoopKind::Vectorized))
      continue;
    RaceChecker checker(survey, place);
    for (const Place &inner : survey.places)
      checker.checkStatement(inner);
    for (const Storage &storage : survey.buffers)
      checker.checkBuffer(storage);
  }
}

} // namespace plait::verifier
