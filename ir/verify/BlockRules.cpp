#include "ir/verify/Examples.h"
#include "ir/verify/Footprint.h"
#include "ir/verify/Rules.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::verifier {

using WriteVisitor = function_ref<void(const Storage &, const Use &)>;

static void forEachBlockWrite(const Survey &survey, WriteVisitor visit) {
  for (const Storage &storage : survey.buffers)
    for (const Use &write : storage.writes)
      if (write.target)
        visit(storage, write);
}

static std::vector<Axis> axesOfKind(const Block &block, Axis::Kind kind) {
  std::vector<Axis> axes = block.axes;
  llvm::erase_if(axes, [&](const Axis &axis) { return axis.kind != kind; });
  return axes;
}

/// `spatial axis 'i'`, or `reduce axes 'j', 'k'`.
static std::string titleOf(ArrayRef<Axis> axes, Axis::Kind kind) {
  std::vector<std::string> names;
  for (const Axis &axis : axes)
    names.push_back(axis.name);
  return format("{0} {1} {2}",
                kind == Axis::Kind::Reduce ? "reduce" : "spatial",
                axes.size() == 1 ? "axis" : "axes",
                axes.empty() ? "(none)" : listed(names));
}

static bool usesAny(ArrayRef<Index> indices, const VarSet &vars) {
  return llvm::any_of(indices,
                      [&](const Index &index) { return index.usesAny(vars); });
}

void checkReduceAxesStayOutOfTheOutput(const Survey &survey) {
  forEachBlockWrite(survey, [](const Storage &storage, const Use &write) {
    const Place &place = *write.place;
    auto refuseFor = [&](StringRef culprit) {
      refuse(place.stmt->location(), "reduce axes stay out of the output",
             format("{0} indexes '{1}' in {2}", culprit, storage.name(),
                    place.title()),
             format("it stores to {0}", *write.target),
             "declare the axis spatial, or index by spatial axes alone");
    };
    VarSet loops = place.reduceLoops();
    for (const Axis &axis : place.block->axes) {
      loops.erase(axis.name);
      if (axis.isReduce() && usesAny(write.target->indices, {axis.name}))
        refuseFor(format("reduce axis '{0}'", axis.name));
    }
    for (const std::string &loop : loops)
      if (usesAny(write.target->indices, {loop}))
        refuseFor(format("loop '{0}', which feeds a reduce axis,", loop));
  });
}

void checkReduceAxesNeedAReducer(const Survey &survey) {
  forEachBlockWrite(survey, [](const Storage &storage, const Use &write) {
    const Place &place = *write.place;
    std::vector<Axis> axes = axesOfKind(*place.block, Axis::Kind::Reduce);
    if (!axes.empty() && !place.block->reducer)
      refuse(place.stmt->location(), "reduce axes need a reducer",
             format("{0} has {1} but a plain store to '{2}'", place.title(),
                    titleOf(axes, Axis::Kind::Reduce), storage.name()),
             "only the last value would remain",
             "combine the values with a reducer, such as sum(...)");
  });
}

/// The spatial points of `write` in one instance of its buffer, for each
/// instance.
static Mapping spatialMapping(const Use &write,
                              std::vector<Index> coordinates) {
  return {
      {write.loopsOutside(write.instanceDepth), {}, write.domain.conditions},
      {write.loopsFrom(write.instanceDepth), write.domain.guards},
      std::move(coordinates)};
}

static void checkIsOneToOne(const Survey &survey, const Use &write) {
  const Place &place = *write.place;
  constexpr StringRef rule = "one writer per element";
  if (write.access.dependsOnData())
    refuse(place.stmt->location(), rule,
           format("{0} writes an element of '{1}' twice, as {2} depends on "
                  "data",
                  place.title(), write.access.buffer, *write.target),
           "", "scatter with a plain store outside any block");

  Facts outer = survey.factsOutside(place, write.instanceDepth);
  std::optional<AxisView> view = viewByAxes(write, write.instanceDepth);
  if (view && isOneToOne(view->indices, view->axes, {}, outer))
    return;
  Mapping mapping = spatialMapping(write, write.access.indices);
  if (isOneToOne(mapping.coordinates, mapping.inner.loops, mapping.inner.guards,
                 outer))
    return;

  // An axis that the target leaves out is the likely culprit.
  std::vector<Axis> axes = axesOfKind(*place.block, Axis::Kind::Spatial),
                    unused;
  llvm::copy_if(axes, std::back_inserter(unused), [&](const Axis &axis) {
    return axis.extent != 1 && !usesAny(write.target->indices, {axis.name});
  });
  refuse(place.stmt->location(), rule,
         format("different points of {0} of {1} write one element of '{2}'",
                titleOf(unused.empty() ? axes : unused, Axis::Kind::Spatial),
                place.title(), write.access.buffer),
         findRepeat(survey, mapping, write.access.buffer),
         "give each spatial point an element of its own, or declare the axis "
         "reduce and name a reducer");
}

void checkOneWriterPerElement(const Survey &survey) {
  forEachBlockWrite(survey, [&](const Storage &storage, const Use &write) {
    checkIsOneToOne(survey, write);
    // The targets of one block are next to each other.
    for (const Use *other = &write + 1;
         other != std::to_address(storage.writes.end()) &&
         other->place == write.place;
         ++other)
      if (!areDisjoint(write, *other, write.instanceDepth))
        refuse(
            write.place->stmt->location(), "one writer per element",
            format("the targets {0} and {1} of {2} share an element of '{3}'",
                   *write.target, *other->target, write.place->title(),
                   storage.name()),
            "", "give each target elements of its own");
  });
}

void checkTheAccumulatorIsPrivate(const Survey &survey) {
  constexpr StringRef rule = "the accumulator is private";
  forEachBlockWrite(survey, [&](const Storage &storage, const Use &write) {
    const Place &place = *write.place;
    for (const Use &read : storage.reads)
      if (read.place == &place)
        refuse(place.stmt->location(), rule,
               format("{0} reads its own output '{1}'", place.title(),
                      storage.name()),
               format("it reads {0}", read.access),
               "read another buffer; a reducer does the accumulating");

    std::optional<size_t> depth = place.reductionDepth();
    if (!depth)
      return;
    const std::string &loop = place.loops[*depth]->var;
    for (const Use &use :
         llvm::concat<const Use>(storage.reads, storage.writes))
      if (use.place != &place && use.place->sharedDepth(place) > *depth)
        refuse(use.place->stmt->location(), rule,
               format("{0} uses '{1}' before reducer '{2}' of {3} ends",
                      use.place->title(), storage.name(),
                      place.block->reducer->name, place.title()),
               format("both are inside the reduce loop '{0}'", loop),
               format("move it after loop '{0}'", loop));
  });
}

static constexpr StringRef everyPointOnce = "every point once";

/// A reduction starts before its outermost reduce loop, for the spatial points
/// inside. So which those are cannot depend on a reduce loop.
static void checkReduceLoopsStandApart(const Use &write) {
  const Place &place = *write.place;
  VarSet spatialLoops;
  for (const Range &loop : write.loopsFrom(write.instanceDepth))
    if (loop.extent != 1)
      spatialLoops.insert(loop.var);
  for (const std::string &loop : place.reduceLoops()) {
    auto refuseAs = [&](StringRef fault, StringRef advice) {
      refuse(place.stmt->location(), everyPointOnce,
             format("loop '{0}' feeds a reduce axis of {1}, which writes '{2}'",
                    loop, place.title(), write.access.buffer),
             fault, advice);
    };
    constexpr StringRef separate =
        "give spatial and reduce axes separate loops";
    if (*place.depthOf(loop) < write.instanceDepth)
      refuseAs("the buffer's alloc, or a branch around the block, is inside it",
               "move that outside the loop");
    for (const Axis &axis : axesOfKind(*place.block, Axis::Kind::Spatial))
      if (axis.binding.uses(loop) || axis.extent.uses(loop))
        refuseAs(format("it also feeds spatial axis '{0}'", axis.name),
                 separate);
    for (const Range &other : write.domain.loops)
      if (other.extent.uses(loop))
        refuseAs(format("it also sets the extent of loop '{0}'", other.var),
                 separate);
    for (const Index &guard : place.block->guards)
      if (guard.uses(loop) && guard.usesAny(spatialLoops))
        refuseAs(
            format("the guard {0} ties it to a spatial loop", holds(guard)),
            "move that condition into a select");
  }
}

/// Proves that `cover` includes each point of `axes`, and that nothing but the
/// bindings keeps the block from running there.
static bool reachesAll(const Cover &cover, ArrayRef<Range> axes,
                       const Domain &inner, Facts facts) {
  for (auto [dim, axis] : llvm::enumerate(axes))
    facts.addLoop(Cover::coordinateName(dim), axis.extent);
  for (auto [axis, begin, end] : llvm::zip_equal(axes, cover.begin, cover.end))
    if (!facts.proves(-begin) || !facts.proves(end - axis.extent))
      return false;
  VarSet loops = varsOf(inner.loops);
  return llvm::all_of(inner.guards, [&](const Index &guard) {
    return guard.usesAny(loops) || facts.proves(guard);
  });
}

/// Checks that the bindings of the axes of one kind, which are the coordinates
/// of `mapping`, stay in their domain and repeat no point. Unless the block
/// writes a tile, they also skip none.
static void checkAxes(const Survey &survey, const Use &write, Axis::Kind kind,
                      Mapping mapping, bool isTile) {
  const Place &place = *write.place;
  std::vector<Axis> axes = axesOfKind(*place.block, kind);
  std::vector<Range> box;
  for (const Axis &axis : axes) {
    mapping.coordinates.push_back(axis.binding);
    box.push_back({axis.name, axis.extent});
  }
  auto refuseAs = [&](StringRef verb, ArrayRef<Axis> culprits,
                      StringRef example, StringRef advice) {
    refuse(place.stmt->location(), everyPointOnce,
           format("{0}, which writes '{1}', {2} {3}", place.title(),
                  write.access.buffer, verb, titleOf(culprits, kind)),
           example, advice);
  };
  constexpr StringRef bindLikeDigits =
      "bind each axis to a loop, or to loops as digits, as in 'ko * 8 + ki' "
      "with 'ki in 8', and let every loop around the block feed an axis";

  const Domain &inner = mapping.inner;
  Facts outer = mapping.outer.addTo(survey.base);
  Facts running = kind == Axis::Kind::Spatial
                      ? survey.factsOutside(place, write.instanceDepth)
                      : outer;
  std::optional<Cover> cover =
      findCover(mapping.coordinates, inner.loops, inner.guards, running);
  if (!cover) {
    if (std::string example = findRepeat(survey, mapping, ""); !example.empty())
      refuseAs("repeats a point of", axes, example, bindLikeDigits);
    std::string example = isTile ? "" : findSkip(survey, mapping, box);
    refuseAs(example.empty() ? "skips or repeats a point of"
                             : "skips a point of",
             axes, example, bindLikeDigits);
  }
  for (auto [axis, begin, end] :
       llvm::zip_equal(axes, cover->begin, cover->end))
    if (!(running.proves(begin) && running.proves(axis.extent - end)) &&
        !inner.addTo(outer).provesWithin(axis.binding, axis.extent))
      refuseAs("leaves the range of", axis,
               findEscape(survey, place.domain, axis.binding, axis.extent),
               format("keep it from 0 to below {0} with a 'where' guard",
                      axis.extent));
  if (!isTile && !reachesAll(*cover, box, inner, outer))
    refuseAs("skips a point of", axes, findSkip(survey, mapping, box),
             "its loops and guards must reach each axis from 0 to below its "
             "extent");
}

void checkEveryPointOnce(const Survey &survey) {
  forEachBlockWrite(survey, [&](const Storage &storage, const Use &write) {
    checkReduceLoopsStandApart(write);
    checkAxes(survey, write, Axis::Kind::Spatial, spatialMapping(write, {}),
              /*isTile=*/storage.depth > 0);
    if (!write.place->block->reducer)
      return;

    VarSet reduceLoops = write.place->reduceLoops();
    Domain reduction{write.place->domain.loops, write.place->domain.guards};
    llvm::erase_if(reduction.loops, [&](const Range &loop) {
      return !reduceLoops.contains(loop.var);
    });
    llvm::erase_if(reduction.guards, [&](const Index &guard) {
      return !guard.usesAny(reduceLoops);
    });
    checkAxes(survey, write, Axis::Kind::Reduce, {write.domain, reduction},
              /*isTile=*/false);
  });
}

} // namespace plait::verifier
