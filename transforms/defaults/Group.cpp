#include "transforms/defaults/Group.h"

#include "transforms/defaults/Registers.h"
#include "transforms/defaults/Tasks.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait::defaults {
namespace {

/// A producer that the tasks compute more often than this, or that they leave
/// to one thread, may be better computed before them, unless it is tiny.
constexpr double suspectRecomputation = 1.2, negligibleCycles = 4000;
/// A buffer of this many second-level caches comes from further away.
constexpr double streamedCaches = 1.5;
/// Bytes per cycle for scratch that one core writes and others read.
constexpr double sharingRate = 3;
constexpr int64_t leastVectorsOfBatch = 3;
constexpr size_t maxTileChoices = 12;

class Group {
public:
  Group(Editor &editor, std::vector<Nest> &nests, const Scenarios &scenarios)
      : editor(editor), nests(nests), root(nests.back()), scenarios(scenarios),
        scenario(scenarios.large) {}

  /// Returns the blocks of the nests that it has scheduled.
  VarSet run() {
    std::vector<TaskTile> options;
    do {
      members = membersOf(root);
      options = taskTiles(members, editor.target(), scenarios);
    } while (excludeProducer(options.front()));
    task = editor.choose(root.name(), "task", options, [](TaskTile option) {
      option.sizes.push_back(option.threads > 1);
      return option.sizes;
    });
    ofTask =
        footprintOf(members, task.within(extentsOf(root, scenario)), scenario);
    narrowToItems();
    chooseRegisterTiles();
    place();
    prefetchStreams();
    VarSet blocks;
    for (const Nest *member : members)
      blocks.insert(member->block);
    return blocks;
  }

private:
  size_t rootPosition() const { return members.size() - 1; }

  /// `last`, after the nests that are not excluded and that only it needs.
  std::vector<Nest *> membersOf(Nest &last) const {
    std::vector<Nest *> found = {&last};
    auto isFound = [&](const Site &site) {
      return llvm::any_of(found, [&](const Nest *member) {
        return site.block->name == member->block ||
               site.block->name == member->reduction;
      });
    };
    for (Nest *nest = &last; nest-- != nests.data();) {
      std::vector<Site> readers =
          editor.readersOf(*editor.site(nest->block).block);
      bool isPrivate = llvm::none_of(nest->results(), [&](auto &buffer) {
        return editor.kernel().isOutput(buffer);
      });
      if (isPrivate && !readers.empty() && !excluded.contains(nest->block) &&
          llvm::all_of(readers, isFound))
        found.insert(found.begin(), nest);
    }
    return found;
  }

  /// The time of `members`, cut into the groups that the exclusions leave.
  double cyclesApart() const {
    double cycles = 0;
    for (std::vector<Nest *> left = members; !left.empty();) {
      std::vector<Nest *> group = membersOf(*left.back());
      cycles += taskTiles(group, editor.target(), scenarios).front().cycles;
      std::erase_if(
          left, [&](Nest *nest) { return llvm::is_contained(group, nest); });
    }
    return cycles;
  }

  bool excludeProducer(const TaskTile &best) {
    Extents points = extentsOf(root, scenario);
    Footprint needed = footprintOf(members, best.within(points), scenario);
    for (size_t position = rootPosition(); position-- > 0;) {
      const Nest &nest = *members[position];
      Extents whole = extentsOf(nest, scenario);
      double times = best.count(points) * pointsOf(needed.tiles[position]) /
                     pointsOf(whole);
      double cycles =
          TileModel(nest, editor.target()).tiles(whole, false).front().cycles;
      bool isSerial = best.threads < editor.target().threads;
      // Tasks of its own keep the operands of one item in the cache.
      bool isBatched = position == findBatched(members) && !root.hasBatch();
      if ((times <= suspectRecomputation && !isSerial && !isBatched) ||
          cycles * times <= negligibleCycles || isFirstPass(position))
        continue;
      excluded.insert(nest.block);
      double shared = 0;
      for (const Operand &operand : nest.operands)
        if (operand.role == Operand::Role::Result &&
            times > suspectRecomputation)
          shared += scenarios.mean(
              [&](const Scenario &at) { return at(operand.type.bytes()); });
      bool isCheaper = cyclesApart() + shared / sharingRate < best.cycles;
      if (editor.choose(nest.name(), "apart", {isCheaper, !isCheaper}))
        return true;
      excluded.erase(nest.block);
    }
    return false;
  }

  /// The two passes of a small transform meet in the first-level cache.
  bool isFirstPass(size_t position) const {
    std::vector<size_t> readers = readersOf(position);
    auto isPass = [](const Nest *nest) {
      return nest->selectorCopies() > 1 && nest->reduction.empty();
    };
    return readers.size() == 1 && isPass(members[position]) &&
           isPass(members[readers[0]]);
  }

  /// Finds the producers that go with one item of `batched` at no extra work.
  void narrowToItems() {
    followsItem.resize(members.size());
    batched = findBatched(members);
    if (!batched)
      return;
    Footprint item =
        footprintOf(members, ofTask.tiles.back(), scenario, batched);
    double items =
        pointsOf(ofTask.tiles[*batched]) / pointsOf(item.tiles[*batched]);
    for (size_t position = *batched; items > 1 && position-- > 0;) {
      followsItem[position] =
          pointsOf(item.tiles[position]) * items <=
              1.01 * pointsOf(ofTask.tiles[position]) &&
          llvm::all_of(readersOf(position), [&](size_t reader) {
            return reader == batched || followsItem[reader];
          });
      if (followsItem[position])
        ofTask.tiles[position] = item.tiles[position];
    }
  }

  void chooseRegisterTiles() {
    for (auto [nest, extents] : llvm::zip(members, ofTask.tiles)) {
      std::vector<RegisterTile> options =
          TileModel(*nest, editor.target())
              .tiles(extents, widthMustDivide(*nest, extents, scenario));
      // A batch often has a few rows, whose sums alone hide no latency.
      if (nest->isContraction() && nest->rowDim && extents[*nest->rowDim] > 1 &&
          scenarios.small(nest->dims[*nest->rowDim].extent) == 1)
        llvm::sort(options, [&](const auto &lhs, const auto &rhs) {
          auto rank = [&](const RegisterTile &tile) {
            return std::tuple(tile.width < leastVectorsOfBatch * nest->lanes,
                              tile.cycles, tile.rows, tile.width);
          };
          return rank(lhs) < rank(rhs);
        });
      options.resize(std::min(options.size(), maxTileChoices));
      tiles.push_back(editor.choose(nest->name(), "tile", options,
                                    [](const RegisterTile &tile) {
                                      return Extents{tile.rows, tile.width};
                                    }));
      packWeights(editor, *nest, tiles.back());
    }
  }

  /// Which producers shrink in step when the root's vector is cut to `width`.
  std::vector<bool> followersAt(int64_t width) const {
    std::vector<bool> follows(members.size());
    Extents panel = ofTask.tiles.back();
    int64_t &extent = panel[*root.vectorDim];
    if (width >= extent)
      return follows;
    double share = 1.0 * width / std::exchange(extent, width);
    Footprint narrow = footprintOf(members, panel, scenario);
    follows.back() = true;
    for (size_t position = rootPosition(); position-- > 0;) {
      const Nest &nest = *members[position];
      follows[position] =
          pointsOf(narrow.tiles[position]) <=
              1.01 * share * pointsOf(ofTask.tiles[position]) &&
          (!nest.isContraction() ||
           narrow.tiles[position][*nest.vectorDim] == tiles[position].width) &&
          llvm::all_of(readersOf(position),
                       [&](size_t reader) { return follows[reader]; });
    }
    return follows;
  }

  std::vector<size_t> readersOf(size_t producer) const {
    std::vector<size_t> readers;
    for (size_t position = producer + 1; position < members.size(); ++position)
      if (llvm::any_of(members[producer]->results(), [&](auto &buffer) {
            return members[position]->reads(buffer);
          }))
        readers.push_back(position);
    return readers;
  }

  /// The width of the last contraction that can work through the task panel by
  /// panel, with the root. It is 0 if there is none.
  int64_t panelWidth() const {
    if (!root.vectorDim || root.dims[*root.vectorDim].isReduce)
      return 0;
    for (size_t position = members.size(); position-- > 0;)
      if (members[position]->isContraction() &&
          followersAt(tiles[position].width)[position])
        return tiles[position].width;
    return 0;
  }

  /// Makes the loop over the tasks, and returns what is left of the root.
  Placement cutTasks() {
    Placement placement;
    Names outer;
    Shape whole;
    for (const Dim &dim : root.dims)
      whole.push_back(dim.extent);
    for (auto [position, dim] : llvm::enumerate(root.dims)) {
      if (dim.isReduce)
        continue;
      int64_t size = task.sizes[position];
      std::string tasks, within = dim.var;
      if (size == 1)
        tasks = std::exchange(within, "");
      else if (position == task.balanced)
        std::tie(tasks, within) =
            editor.splitEvenly(root.block, dim.var, size, task.parts(whole));
      else if (size > 1)
        std::tie(tasks, within) = editor.split(root.block, dim.var, size);
      if (size > 0)
        outer.insert(position == root.vectorDim ? outer.begin() : outer.end(),
                     tasks);
      placement.loops.push_back(within);
    }
    if (outer.empty())
      return placement;
    size_t shared = task.threads > 1 ? arrangeForThreads(outer) : 0;
    reorderInside(outer, placement.loops);
    if (shared > 0) {
      std::string fused =
          editor.fuse(root.block, {outer.begin(), outer.begin() + shared});
      editor.parallel(root.block, outer[shared - 1] = fused);
    }
    placement.outer = {root.block, outer.back()};
    return placement;
  }

  /// How many of the loops, from the first, the threads share. A fused loop
  /// divides by extents, and little can be proved of one that is clamped.
  size_t arrangeForThreads(Names &loops) const {
    Site site = editor.site(root.block);
    auto extentOf = [&](StringRef loop) {
      return site.loops[*site.depthOf(loop)]->extent;
    };
    bool isClamped = false;
    for (auto [dim, size] : llvm::zip(root.dims, task.sizes))
      (size > 0 ? dim.extent : 0).forEachAtom([&](const Atom &atom) {
        isClamped |=
            atom.kind() == Atom::Kind::Min || atom.kind() == Atom::Kind::Max;
      });
    if (!isClamped)
      return loops.size();
    auto longest = llvm::max_element(loops, [&](auto &lhs, auto &rhs) {
      return scenarios.small(extentOf(lhs)) < scenarios.small(extentOf(rhs));
    });
    std::rotate(loops.begin(), longest, longest + 1);
    return 1;
  }

  void reorderInside(Names outer, const Names &inner) {
    llvm::append_range(outer, inner);
    llvm::erase(outer, "");
    editor.reorder(root.block, outer);
  }

  bool keepsWeights() const {
    if (scenarios.weightBytes < editor.target().l2Bytes / 2.0)
      return true;
    double bytes = 0;
    for (const Buffer &input : editor.kernel().inputs)
      bytes +=
          editor.isConstant(input.name) ? ofTask.bytes.lookup(input.name) : 0;
    return bytes < editor.target().l2Bytes / 2.0 &&
           task.count(extentsOf(root, scenario)) >=
               4 * editor.target().threads &&
           !(root.vectorDim && task.sizes[*root.vectorDim] > 0);
  }

  /// Tiling may show that no read is ever reached, as in a window of padding.
  bool isUsedJustIn(const Nest &nest, const Place &place) const {
    Site anchor = editor.site(place.block);
    size_t depth = *anchor.depthOf(place.loop);
    std::vector<Site> readers =
        editor.readersOf(*editor.site(nest.block).block);
    return !readers.empty() && llvm::all_of(readers, [&](const Site &reader) {
      return reader.sharedDepth(anchor) > depth;
    });
  }

  void place() {
    int64_t width = panelWidth();
    std::vector<bool> follows =
        width > 0 ? followersAt(width) : std::vector<bool>(members.size());
    Placement placement = cutTasks();
    std::optional<Place> inPanel;
    inTask = placement.outer;
    bool keeps = placement.keepsWeights = keepsWeights();
    placement.scenarios = &scenarios;
    if (width > 0 && !root.isContraction()) {
      std::string &loop = placement.loops[*root.vectorDim];
      auto [panels, within] = editor.split(root.block, loop, width);
      loop = within;
      reorderInside({panels}, placement.loops);
      placement.outer = inPanel = {root.block, panels};
    }
    std::vector<Anchors> anchors(members.size());
    anchors.back() = tileRegisters(editor, root, tiles.back(), placement);
    if (root.isContraction())
      inPanel = anchors.back().panel;

    for (size_t position = rootPosition(); position-- > 0;) {
      const Nest &nest = *members[position];
      std::optional<Place> at = follows[position] && inPanel ? inPanel : inTask;
      if (followsItem[position] && anchors[*batched].item)
        at = anchors[*batched].item;
      if (isFirstPass(position))
        at = anchors[readersOf(position)[0]].tile;
      if (at && !isUsedJustIn(nest, *at))
        at.reset();
      if (at)
        editor.computeAt(nest.block, at->block, at->loop);
      anchors[position] =
          tileRegisters(editor, nest, tiles[position],
                        {editor.axisLoops(nest.block), at, keeps, &scenarios});
    }
  }

  /// Where a contraction works between the loads and the stores of a task, it
  /// leaves memory idle. So it asks for the next stretch of each large buffer.
  void prefetchStreams() {
    auto worker = llvm::find_if(members, std::mem_fn(&Nest::isContraction));
    if (!inTask || worker >= members.end() - 1 || !root.reduction.empty() ||
        (root.vectorDim && task.sizes[*root.vectorDim] > 0))
      return;
    Site site = editor.site((*worker)->reduction);
    Shape vars, extents;
    for (const For *loop : site.loops) {
      if (loop->kind == LoopKind::Unrolled ||
          loop->kind == LoopKind::Vectorized)
        break;
      vars.push_back(Index::var(loop->var));
      extents.push_back(loop->extent);
    }
    size_t depth = *site.depthOf(inTask->loop) + 1;
    Attribute loop = Editor::loop(site.block->name, *vars.back().asVar());
    Index tasks = product(ArrayRef(extents).take_front(depth));
    Index current = flatten(ArrayRef(vars).take_front(depth),
                            ArrayRef(extents).take_front(depth));
    Index step = flatten(ArrayRef(vars).drop_front(depth),
                         ArrayRef(extents).drop_front(depth));
    int64_t steps = scenario(product(ArrayRef(extents).drop_front(depth)));

    std::vector<Buffer> parameters = editor.kernel().inputs;
    llvm::append_range(parameters, editor.kernel().outputs);
    for (const auto &[name, type] : parameters) {
      double elements = scenario.elements(type.shape),
             box = ofTask.boxes.lookup(name);
      int64_t stride = std::ceil(elements / scenario(tasks) / steps);
      if (editor.isConstant(name) || box == 0 || box > elements / 4 ||
          !tasks.isConstant() ||
          elements * bytesOf(type.dtype) <
              streamedCaches * editor.target().l2Bytes ||
          stride * bytesOf(type.dtype) > editor.target().cacheLineBytes ||
          !editor.choose(name, "stream", {1, 0}))
        continue;
      editor.apply("prefetch_at",
                   {Editor::name(name), loop,
                    current * (type.elements() / tasks) + step * stride +
                        static_cast<int64_t>(box)});
    }
  }

  Editor &editor;
  std::vector<Nest> &nests;
  Nest &root;
  const Scenarios &scenarios;
  const Scenario &scenario;
  /// Producers come first, and the root last.
  std::vector<Nest *> members;
  VarSet excluded;
  TaskTile task;
  std::optional<Place> inTask;
  Footprint ofTask;
  std::optional<size_t> batched;
  std::vector<bool> followsItem;
  std::vector<RegisterTile> tiles;
};

} // namespace

void scheduleGroup(Editor &editor, std::vector<Nest> &nests,
                   const Scenarios &scenarios) {
  VarSet done = Group(editor, nests, scenarios).run();
  std::erase_if(nests, [&](auto &nest) { return done.contains(nest.block); });
}

} // namespace plait::defaults
