#include "transforms/defaults/Tasks.h"

#include "transforms/defaults/Dots.h"
#include "transforms/defaults/TileModel.h"
#include "transforms/defaults/Transposes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <numeric>

namespace plait::defaults {

using Source = Operand::Source;

/// Bytes that one core moves in a cycle. Threads keep the same rows from kernel
/// to kernel, so activations are near unless a thread takes other threads'
/// rows.
constexpr double memoryRate = 6, ownRowRate = 20, otherRowRate = 6;
/// Weights that come again are prefetched, and much of their time is hidden.
constexpr double repeatRate = 25;
constexpr double secondLevelRate = 48, thirdLevelRate = 20;
constexpr double forkCycles = 3000, taskCycles = 40;
/// The least work for which a call takes another thread.
constexpr double shareCycles = 1.5 * forkCycles;
/// The part of a cache that a task can count on.
constexpr double usableCache = 0.7;
/// Prefetching overlaps arithmetic and the stream of weights, but for this
/// part.
constexpr double unhiddenShare = 0.4;
constexpr size_t maxChoices = 24;
/// A product of many guessed sizes is huge, and tasks to match overflow proofs.
constexpr int64_t maxSymbolicTask = 1 << 20;

Index TaskTile::parts(ArrayRef<Index> whole) const {
  Index others = 1;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (size > 0 && dim != balanced)
      others = others * ceilDiv(whole[dim], size);
  int64_t common = others.constantTerm();
  for (const Term &term : others.terms())
    common = std::gcd(common, term.coefficient);
  int64_t left = threads / std::gcd(threads, common);
  if (left == 1)
    return 1;
  Index wanted = others.isConstant()
                     ? left
                     : (left - 1) / max(*exactDiv(others, common), 1) + 1;
  return grain > 0 ? min(max(product(whole) / grain, 1), wanted) : wanted;
}

Extents TaskTile::within(Extents whole) const {
  if (balanced) {
    int64_t &extent = whole[*balanced];
    int64_t step = parts(Shape(whole.begin(), whole.end())).constantTerm();
    extent = llvm::divideCeil(
        extent, llvm::divideCeil(extent, sizes[*balanced] * step) * step);
  }
  for (auto [extent, size] : llvm::zip(whole, sizes))
    extent = size == 0 ? extent : std::min(extent, size);
  return whole;
}

double TaskTile::count(const Extents &whole) const {
  double tasks = 1;
  for (auto [extent, size] : llvm::zip(whole, within(whole)))
    tasks *= llvm::divideCeil(extent, size);
  return tasks;
}

bool widthMustDivide(const Nest &nest, const Extents &tile,
                     const Scenario &scenario) {
  if (!nest.vectorDim || nest.reduction.empty())
    return false;
  const Dim &dim = nest.dims[*nest.vectorDim];
  return !dim.isReduce && (tile[*nest.vectorDim] < scenario(dim.extent) ||
                           !nest.axes[*nest.axisOf(*nest.vectorDim)].asVar());
}

namespace {

class TaskModel {
public:
  TaskModel(ArrayRef<const Nest *> nests, const Target &target,
            double weightBytes)
      : nests(nests), root(*nests.back()), square(squareDimOf(root)),
        target(target), weightRate(weightBytes <= usableCache * target.l2Bytes
                                       ? 2 * secondLevelRate
                                       : memoryRate) {
    for (const Nest *nest : nests) {
      models.emplace_back(*nest, target);
      for (const Operand &operand : nest->operands) {
        Use &use = uses[operand.access.buffer];
        use.source = operand.source;
        use.isRevisited |= operand.role == Operand::Role::Term &&
                           nest->isContraction() &&
                           !operand.uses(nest->dims[*nest->vectorDim]);
      }
    }
    for (const Nest *nest : nests.drop_back())
      for (const std::string &name : nest->results())
        uses[name].isLocal = true;
  }

  /// The time of the busiest thread.
  double cycles(const TaskTile &task, const Scenario &scenario) {
    Extents whole = extentsOf(root, scenario), tile = task.within(whole);
    int64_t threads = task.threads;
    double tasks = task.count(whole), rounds = std::ceil(tasks / threads);
    // At a size that is not known, half a task is left over on average.
    if (threads > 1 && tasks > threads && !task.balanced &&
        hasSymbolicCount(task))
      rounds = tasks / threads + 0.5;
    Footprint one = footprintOf(nests, tile, scenario);

    double work = taskCycles;
    for (size_t position = 0; position < nests.size(); ++position)
      work += computeCycles(position, one.tiles[position], scenario);
    // The last task of each dimension may be partial, and the first thread is
    // spared none.
    double filled = pointsOf(whole) / (tasks * pointsOf(tile));
    rounds *= threads == 1 ? filled : rounds > 1 ? (1 + filled) / 2 : 1;
    return withMemory(rounds * work, task, one, rounds, scenario) +
           (threads > 1 && tasks > 1 ? forkCycles : 0);
  }

private:
  struct Use {
    Source source;
    /// It is read again for each panel of a contraction.
    bool isRevisited = false;
    /// It is made inside the task.
    bool isLocal = false;
  };

  bool hasSymbolicCount(const TaskTile &task) const {
    return llvm::any_of(llvm::zip(root.dims, task.sizes), [](const auto &pair) {
      return std::get<1>(pair) > 0 && !std::get<0>(pair).extent.isConstant();
    });
  }

  double computeCycles(size_t position, const Extents &tile,
                       const Scenario &scenario) {
    bool mustDivide = widthMustDivide(*nests[position], tile, scenario);
    auto [entry, isNew] = known.try_emplace({position, tile, mustDivide});
    if (isNew)
      entry->second = models[position].tiles(tile, mustDivide).front().cycles;
    return entry->second;
  }

  /// The box of all tasks of one thread. The vector's chunks are dealt first.
  Extents shareOf(const TaskTile &task, const Extents &whole) const {
    Extents share = whole, tile = task.within(whole);
    int64_t threads = task.threads;
    auto deal = [&](size_t dim) {
      int64_t count = llvm::divideCeil(whole[dim], tile[dim]);
      share[dim] = std::min<int64_t>(
          whole[dim], llvm::divideCeil(count, threads) * tile[dim]);
      threads = llvm::divideCeil(threads, count);
    };
    if (root.vectorDim)
      deal(*root.vectorDim);
    for (size_t dim = 0; dim < whole.size(); ++dim)
      if (dim != root.vectorDim)
        deal(dim);
    return share;
  }

  double withMemory(double work, const TaskTile &task, const Footprint &one,
                    double rounds, const Scenario &scenario) const {
    Extents whole = extentsOf(root, scenario), share = shareOf(task, whole);
    Footprint all = footprintOf(nests, share, scenario);
    Extents panel = one.tiles.back();
    bool crossesRows = false;
    if (root.vectorDim) {
      size_t dim = *root.vectorDim;
      // The rows of a transpose are a much longer side, such as an image's
      // pixels.
      size_t across = square && 4 * whole[*square] < whole[dim] ? *square : dim;
      crossesRows = share[across] < whole[across] && hasRows(whole);
      if (llvm::any_of(nests, std::mem_fn(&Nest::isContraction)))
        panel[dim] = std::min(panel[dim], 4 * root.lanes);
    }
    Footprint narrow = footprintOf(nests, panel, scenario, findBatched(nests));

    double cycles = 0, weights = 0, resident = 0, shared = 0, repeated = 0,
           scratch = 0;
    for (const auto &[name, use] : uses) {
      double bytes = one.bytes.lookup(name);
      if (use.isLocal) {
        scratch += 2 * rounds * bytes;
        resident += narrow.bytes.lookup(name);
        continue;
      }
      double distinct = std::min(all.bytes.lookup(name), rounds * bytes);
      if (use.source == Source::Constant)
        weights += distinct / weightRate;
      else
        cycles += distinct / (crossesRows ? otherRowRate : ownRowRate);
      repeated += rounds * bytes - distinct;
      if (use.isRevisited) {
        resident += bytes;
        scratch += rounds * bytes;
      } else if (rounds * bytes > 1.5 * distinct) {
        shared += bytes;
      }
    }
    auto missed = [&](double bytes, double cacheBytes) {
      return std::clamp(bytes / (usableCache * cacheBytes) - 1, 0.0, 1.0);
    };
    return cycles + std::max(work, weights) +
           unhiddenShare * std::min(work, weights) +
           scratch * (missed(resident, target.l1Bytes) / (2 * secondLevelRate) +
                      missed(resident, target.l2Bytes) / thirdLevelRate +
                      missed(resident, 3 * target.l2Bytes) / memoryRate) +
           repeated * (0.2 + missed(resident + shared, target.l2Bytes)) /
               repeatRate;
  }

  bool hasRows(const Extents &whole) const {
    for (auto [position, dim] : llvm::enumerate(root.dims))
      if (position != root.vectorDim && !dim.isReduce && whole[position] > 1)
        return true;
    return false;
  }

  ArrayRef<const Nest *> nests;
  const Nest &root;
  std::optional<size_t> square;
  const Target &target;
  double weightRate;
  std::vector<TileModel> models;
  std::map<std::string, Use> uses;
  std::map<std::tuple<size_t, Extents, bool>, double> known;
};

} // namespace

/// Sizes below `extent`: small ones, and those that cut it evenly.
static std::set<int64_t> sizesBelow(int64_t extent, int64_t threads) {
  std::set<int64_t> sizes;
  for (int64_t step : {1,  2,  3,  4,  5,  6,  7,  8,  10,  12, 14,
                       16, 18, 24, 30, 36, 48, 60, 96, 192, 384}) {
    sizes.insert(step);
    for (int64_t parts : {step, step * threads})
      sizes.insert(llvm::divideCeil(extent, parts));
  }
  sizes.erase(sizes.lower_bound(extent), sizes.end());
  return sizes;
}

/// Outer dimensions shrink to 1 before inner ones are cut, so that a task is a
/// band of consecutive rows.
static std::vector<Extents> bandsOf(const Nest &root, const Extents &whole,
                                    int64_t threads) {
  Extents sizes(whole.size());
  std::vector<Extents> bands = {sizes};
  for (auto [position, dim] : llvm::enumerate(root.dims)) {
    if (dim.isReduce || dim.isWhole || position == root.vectorDim)
      continue;
    for (int64_t size : sizesBelow(whole[position], threads)) {
      sizes[position] = size;
      bands.push_back(sizes);
    }
    sizes[position] = 1;
  }
  return bands;
}

static std::set<int64_t> chunksOf(const Nest &root, const Extents &whole,
                                  int64_t threads) {
  std::set<int64_t> chunks = {0};
  if (!root.vectorDim || root.dims[*root.vectorDim].isReduce)
    return chunks;
  int64_t extent = whole[*root.vectorDim];
  if (!root.reduction.empty() &&
      !root.axes[*root.axisOf(*root.vectorDim)].asVar())
    return chunks;
  for (int64_t parts : {int64_t(2), threads / 2, threads})
    for (int64_t vectors : {1, 3, 4})
      chunks.insert(
          llvm::alignTo(llvm::divideCeil(extent, std::max<int64_t>(parts, 1)),
                        vectors * root.lanes));
  for (int64_t vectors : {4, 64})
    chunks.insert(vectors * root.lanes);
  chunks.erase(chunks.lower_bound(extent), chunks.end());
  return chunks;
}

/// A balanced step times such a stride is beyond the verifier's proofs.
static bool hasSymbolicStride(const Nest *nest) {
  for (const Operand &operand : nest->operands)
    for (const Index &index : operand.access.indices)
      for (const Term &term : index.terms())
        if (operand.source == Source::Scratch && term.factors.size() > 1)
          return true;
  return false;
}

/// Work that one thread does best at the sizes of the estimate may come in any
/// size. Each call then uses as many threads as it has work for.
static void shareLargerCalls(TaskTile &task, const Nest &root,
                             const Extents &whole, int64_t threads) {
  constexpr double worthAFork = 4 * forkCycles;
  if (task.count(whole) > 1)
    return;
  for (auto [position, dim] : llvm::enumerate(root.dims)) {
    bool isVector = position == root.vectorDim;
    if (dim.isReduce || dim.isWhole || dim.extent.isConstant() ||
        (isVector && !root.reduction.empty()))
      continue;
    double scale = std::ceil(worthAFork / task.cycles);
    task.sizes[position] = llvm::alignTo(whole[position] * scale, root.lanes);
    task.balanced = position;
    task.grain = pointsOf(whole) * scale;
    task.threads = threads;
    return;
  }
}

std::vector<TaskTile> taskTiles(ArrayRef<const Nest *> nests,
                                const Target &target,
                                const Scenarios &scenarios) {
  const Nest &root = *nests.back();
  Extents whole = extentsOf(root, scenarios.large);
  bool isFixed = llvm::all_of(nests, [&](const Nest *nest) {
    return extentsOf(*nest, scenarios.small) ==
           extentsOf(*nest, scenarios.large);
  });
  bool canBalance =
      scenarios.balancesTasks && llvm::none_of(nests, hasSymbolicStride);
  TaskModel model(nests, target, scenarios.weightBytes);
  std::vector<TaskTile> options;
  for (Extents sizes : bandsOf(root, whole, target.threads)) {
    for (int64_t chunk : chunksOf(root, whole, target.threads)) {
      if (root.vectorDim)
        sizes[*root.vectorDim] = chunk;
      if (!isFixed && !sizes.empty() &&
          *llvm::max_element(sizes) > maxSymbolicTask)
        continue;
      for (int64_t threads : std::set<int64_t>{1, target.threads}) {
        TaskTile task{sizes, threads};
        for (auto [position, dim] : llvm::enumerate(root.dims))
          if (canBalance && sizes[position] > 1 && position != root.vectorDim &&
              !dim.extent.isConstant())
            task.balanced = position;
        if (threads > 1 && task.count(whole) == 1)
          continue;
        auto cycles = [&](const Scenario &at) {
          return model.cycles(task, at);
        };
        if (task.balanced && threads > 1)
          task.grain = std::ceil(pointsOf(whole) * shareCycles /
                                 (threads * cycles(scenarios.large)));
        task.cycles =
            isFixed ? cycles(scenarios.large) : scenarios.mean(cycles);
        // Packed weights are a decoder's, whose calls mostly have one row.
        if (sharesExpansions(root) &&
            extentsOf(root, scenarios.small) != whole &&
            (chunk == 0 || chunk * (threads - 1) >= whole[*root.vectorDim]))
          task.cycles *= threads;
        options.push_back(task);
      }
    }
  }
  llvm::sort(options, [](const TaskTile &lhs, const TaskTile &rhs) {
    return std::tie(lhs.cycles, lhs.sizes, lhs.threads) <
           std::tie(rhs.cycles, rhs.sizes, rhs.threads);
  });
  options.resize(std::min(options.size(), maxChoices));
  if (canBalance && nests.size() == 1 &&
      options.front().threads < target.threads)
    shareLargerCalls(options.front(), root, whole, target.threads);
  return options;
}

} // namespace plait::defaults
