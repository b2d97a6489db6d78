#include "transforms/schedule/Rolling.h"

#include "transforms/schedule/Motion.h"
#include "transforms/schedule/Primitives.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

/// The longest tile that can roll, and the most values that may define it.
constexpr int64_t maxRingSize = 1 << 10;
constexpr size_t maxDefinitionSize = 1 << 10;

namespace {

/// A tile that moves `step` points along one axis in each iteration of a loop.
struct Roll {
  Site writer;
  const For *loop;
  size_t axis;
  int64_t step;
};

/// All that decides the result of a block at some point: two points whose
/// definitions are equal have equal results.
struct Definition {
  std::vector<Expr> values;
  std::vector<Index> reduceGuards;
};

} // namespace

/// Adds the definition of `producer` at `point`. A tile in `scope` is renewed
/// in each iteration, so a read of one stands for its own definition.
static void define(const Detached &producer, const Substitution &point,
                   const Path &scope, const Kernel &kernel,
                   Definition &definition) {
  const Block &block = producer.block;
  Facts facts = factsOf(kernel);
  for (const Index &guard : block.guards)
    for (const Axis &axis : block.axes)
      if (axis.isReduce() && guard.uses(axis.name))
        definition.reduceGuards.push_back(guard.substitute(point));

  auto expand = [&](const Expr &load) {
    const Access &access = *load.asLoad();
    std::vector<Site> writers = writersOf(kernel, access.buffer);
    if (llvm::none_of(writers, [&](const Site &writer) {
          return startsWith(writer.loops, scope);
        }))
      return load;
    requirePrivateTargets(kernel, writers.front());
    Path home = scopeOf(kernel, writers.front());
    if (definition.values.size() > maxDefinitionSize ||
        access.dependsOnData() || !startsWith(home, scope))
      refuse("it is not known how '{0}', which block '{1}' reads, changes from "
             "one iteration of loop '{2}' to the next; place its producer "
             "with compute_at, or keep it outside that loop",
             access.buffer, block.name, scope.back()->var);
    Detached source(writers.front(), home.size(), facts);
    Substitution inner = source.inverseOfStore(access.buffer, facts)
                             .box.preimage(access.indices);
    for (const Axis &axis : source.block.axes)
      if (axis.isReduce())
        inner[axis.name] = Index::var(source.block.name + "." + axis.name);
    // The source may stand in the loops of the blocks that it feeds.
    for (const auto &[var, value] : producer.loopValues)
      inner.emplace(var, value.substitute(point));
    inner.insert(point.begin(), point.end());
    define(source, inner, scope, kernel, definition);
    return Expr::parameter(load.dtype(),
                           std::to_string(definition.values.size()));
  };
  Block expanded = mapLoads(substituteInside(block, point), expand);
  llvm::append_range(definition.values, expanded.values);
}

/// Whether each point that `producer` would make in the next iteration of
/// `loop` is the one that it makes now, `step` further along `axis`.
static bool repeats(const Detached &producer, const Definition &definition,
                    const For &loop, const Axis &axis, int64_t step,
                    Facts facts) {
  Substitution later = {{loop.var, Index::var(loop.var) + 1}};
  Substitution further = {{axis.name, Index::var(axis.name) + step}};
  for (const Expr &value : definition.values)
    if (value.substitute(later) != value.substitute(further))
      return false;
  for (const Index &guard : definition.reduceGuards)
    if (guard.substitute(later) != guard.substitute(further))
      return false;
  for (const Axis &each : producer.block.axes)
    facts.addLoop(each.name, each.extent - (&each == &axis ? step : 0));
  Detached spatial = producer;
  spatial.dropReduction();
  for (const Index &guard : spatial.block.guards)
    facts.assume(guard.substitute(later));
  return llvm::all_of(spatial.block.guards, [&](const Index &guard) {
    return facts.proves(guard.substitute(further));
  });
}

/// Whether `axis` alone indexes one dimension of each target, and no other.
static bool indexesOneDimension(const Block &block, const Axis &axis) {
  return llvm::all_of(block.targets, [&](const Access &target) {
    return llvm::is_contained(target.indices, Index::var(axis.name)) &&
           llvm::count_if(target.indices, [&](const Index &index) {
             return index.uses(axis.name);
           }) == 1;
  });
}

static Roll findRoll(const Kernel &kernel, StringRef buffer) {
  Path scope = declarationOf(kernel, buffer).loops;
  std::vector<Site> writers = writersOf(kernel, buffer);
  if (scope.empty() || writers.empty())
    refuse("'{0}' is not a tile in a loop; place its producer with compute_at "
           "first",
           buffer);
  const For &loop = *scope.back();
  if (loop.kind == LoopKind::Parallel || loop.kind == LoopKind::Vectorized)
    refuse("'{0}' would roll across loop '{1}', whose iterations run at the "
           "same time; split the loop and keep the inner one serial",
           buffer, loop.var);
  const Site &writer = writers.front();
  requirePrivateTargets(kernel, writer);
  requireInputsReady(kernel, writer, writer);

  Facts facts = factsOf(kernel);
  Detached producer(writer, scopeOf(kernel, writer).size(), facts);
  Definition definition;
  define(producer, {}, scope, kernel, definition);
  for (auto [position, axis] : llvm::enumerate(producer.block.axes)) {
    int64_t extent = axis.extent.asConstant().value_or(0);
    if (extent > maxRingSize || !indexesOneDimension(producer.block, axis))
      continue;
    for (int64_t step = 1; step < extent; ++step)
      if (repeats(producer, definition, loop, axis, step,
                  factsWithin(scope, facts)))
        return {writer, &loop, position, step};
  }
  refuse("consecutive iterations of loop '{0}' are not proved to share part of "
         "'{1}'; roll a tile with a halo that moves along one dimension",
         loop.var, buffer);
}

/// One roll for each block that writes rolling allocations.
static std::vector<Roll> findRolls(const Kernel &kernel) {
  std::vector<Roll> rolls;
  walk(kernel.body, [&](const Stmt &stmt) {
    const Alloc *alloc = stmt.as<Alloc>();
    if (!alloc || !alloc->isRolling || llvm::any_of(rolls, [&](Roll &roll) {
          return roll.writer.writesBuffer(alloc->buffer.name);
        }))
      return;
    try {
      rolls.push_back(findRoll(kernel, alloc->buffer.name));
    } catch (const Error &error) {
      throw error.at(stmt.location());
    }
  });
  return rolls;
}

void checkRolling(const Kernel &kernel) { findRolls(kernel); }

/// Extends the guards in `isNew` to the blocks that work only for a guarded
/// one, on tiles inside the loops of its guard.
static void guardFeeders(const Kernel &kernel,
                         llvm::DenseMap<const Block *, Index> &isNew) {
  std::vector<Site> sites = sitesOf(kernel.body);
  for (const Site &site : llvm::reverse(sites)) {
    std::vector<Site> readers = readersOf(kernel, site);
    if (readers.empty() || !isNew.contains(readers.front().block))
      continue;
    Index guard = isNew.at(readers.front().block);
    bool isFeeder = llvm::all_of(readers, [&](const Site &reader) {
      return isNew.contains(reader.block) && isNew.at(reader.block) == guard &&
             llvm::all_of(site.block->targets, [&](const Access &target) {
               Path home = declarationOf(kernel, target.buffer).loops;
               return !guard.usesAny(reader.varsFrom(home.size()));
             });
    });
    if (isFeeder)
      isNew.try_emplace(site.block, guard);
  }
}

Body rollBuffers(const Kernel &kernel) {
  struct Ring {
    size_t dim;
    Index start, size;
  };
  llvm::StringMap<Ring> rings;
  llvm::DenseMap<const Block *, Index> isNew;
  VarSet loops;
  Edits edits;
  for (const Roll &roll : findRolls(kernel)) {
    const Axis &axis = roll.writer.block->axes[roll.axis];
    Index var = Index::var(roll.loop->var);
    loops.insert(roll.loop->var);
    isNew[roll.writer.block] =
        axis.binding - min(var, 1) * (axis.extent - roll.step);
    for (const Access &target : roll.writer.block->targets) {
      size_t dim = llvm::find(target.indices, Index::var(axis.name)) -
                   target.indices.begin();
      rings[target.buffer] = {dim, var * roll.step, axis.extent};
      const Stmt *old = declarationOf(kernel, target.buffer).alloc;
      edits.erase(old).insertBefore(
          roll.loop, {old->with(Alloc{old->as<Alloc>()->buffer})});
    }
  }
  if (rings.empty())
    return kernel.body;

  guardFeeders(kernel, isNew);
  for (const Site &site : sitesOf(kernel.body)) {
    Block block = exposeLoops(*site.block, loops, kernel);
    if (isNew.contains(site.block))
      block.guards.push_back(isNew[site.block]);
    edits.replace(site.block, block);
  }
  return mapAccesses(edits.applyTo(kernel.body), [&](Access access) {
    if (auto found = rings.find(access.buffer); found != rings.end()) {
      auto &[dim, start, size] = found->second;
      access.indices[dim] = (start + access.indices[dim]) % size;
    }
    return access;
  });
}

/// Marks a tile whose halo the next iteration of its loop needs again. Lowering
/// then keeps the tile in a ring and computes only its new part.
///
///   for i in n:                    alloc P[3]
///     alloc P[3]                   for i in n:
///     for p in 3:          =>        for p in 3 where i == 0 or p == 2:
///       P[p] = f(i + p)                P[(i + p) % 3] = f(i + p)
Body rollingBuffer(Request &request) {
  const Kernel &kernel = request.kernel;
  Roll roll = findRoll(kernel, request.buffer(0).name);
  Edits edits;
  for (const Access &target : roll.writer.block->targets) {
    const Stmt *old = declarationOf(kernel, target.buffer).alloc;
    edits.replace(old, Alloc{old->as<Alloc>()->buffer, /*isRolling=*/true});
  }
  return edits.applyTo(kernel.body);
}

} // namespace plait::schedule
