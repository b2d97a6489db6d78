#include "transforms/defaults/Registers.h"

#include "transforms/defaults/Dots.h"
#include "transforms/defaults/Transposes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace plait::defaults {

using Role = Operand::Role;
using Source = Operand::Source;

/// A reduce loop this short costs more in branches than in code.
constexpr int64_t shortLoop = 4;
constexpr int64_t streams = 4;
/// How many bytes ahead weights that are expanded just once are asked for.
constexpr int64_t streamLead = 8192;
/// The same for a streaming prefetch, whose line is soon lost again.
constexpr int64_t streamingLead = 1024;
/// The second-level caches that a last-level one holds at most.
constexpr int64_t lastCacheRatio = 96;

static bool isWeights(const Nest &nest, const Operand &operand) {
  return operand.role == Role::Term && operand.source == Source::Constant &&
         nest.vectorDim && operand.dimensionOf(nest.dims[*nest.vectorDim]) &&
         !operand.access.dependsOnData();
}

void packWeights(Editor &editor, Nest &nest, const RegisterTile &tile) {
  VarSet packed;
  for (Operand &operand : nest.operands) {
    std::string buffer = operand.access.buffer;
    if (!isWeights(nest, operand) || !operand.type.staticShape() ||
        !packed.insert(buffer).second)
      continue;
    size_t across = *operand.dimensionOf(nest.dims[*nest.vectorDim]);
    if (llvm::any_of(nest.operands,
                     [&](const Operand &other) {
                       return other.access.buffer == buffer &&
                              other.access.indices[across] !=
                                  operand.access.indices[across];
                     }) ||
        llvm::count_if(sitesOf(editor.kernel().body), [&](const Site &site) {
          return site.readsBuffer(buffer);
        }) > 1)
      continue;
    std::vector<Index> dims = editor.dimensionsOf(buffer);
    // A single panel is padded to whole vectors, so that no load is masked.
    int64_t width = tile.width;
    if (operand.type.shape[across] == width)
      width = width < nest.lanes ? llvm::PowerOf2Ceil(width)
                                 : llvm::alignTo(width, nest.lanes);
    // Weights that are read just once come faster as several distant streams,
    // unless their panels are as short as those of quantized ones.
    if (!nest.rowDim && nest.expanded == 0 && width % nest.lanes == 0 &&
        operand.type.bytes().constantTerm() > editor.target().l2Bytes)
      width /= std::gcd(width / nest.lanes, streams);
    bool hasPanels = !nest.dims[*nest.vectorDim].isReduce;
    std::vector<Index> map;
    if (hasPanels)
      map.push_back(dims[across] / width);
    auto append = [&](size_t position) {
      if (position != across && !llvm::is_contained(map, dims[position]))
        map.push_back(dims[position]);
    };
    for (const Dim &dim : nest.dims)
      for (auto [position, index] : llvm::enumerate(operand.access.indices))
        if (index.uses(dim.var))
          append(position);
    for (size_t position = 0; position < dims.size(); ++position)
      append(position);
    map.push_back(hasPanels ? dims[across] % width : dims[across]);
    interleaveTerms(nest, operand, dims, map);
    if (map == dims)
      continue;

    // The packing runs once, at compile time, so little code matters most.
    std::string pack = editor.transformLayout(buffer, map)[0];
    Names loops = editor.axisLoops(pack);
    editor.parallel(pack, loops.front());
    operand.packed = editor.site(pack).block->targets[0].buffer;
  }
}

namespace {

class Tiler {
public:
  Tiler(Editor &editor, const Nest &nest, const RegisterTile &tile,
        Placement placement)
      : editor(editor), nest(nest), tile(tile), model(nest, editor.target()),
        placement(std::move(placement)) {}

  Anchors run() {
    if (!nest.reduction.empty() && nest.vectorDim && !isAcrossLanes())
      layOutAccumulators();
    // Narrowing the reduction to the task first keeps its tiles inside that.
    if (outer && !nest.reduction.empty())
      editor.computeAt(nest.reduction, outer->block, outer->loop);
    Anchors anchors = tileFinish();
    if (nest.reduction.empty())
      return anchors;
    if (!steps.empty())
      editor.computeAt(nest.reduction, nest.block, steps.back());
    if (isAcrossLanes())
      tileAcrossLanes();
    else
      tileReduction();
    if (nest.isContraction() && tile.rows == 1 && !steps.empty())
      prefetchRowsOfStep();
    return anchors;
  }

private:
  /// A row at a symbolic position, as each step of a loop takes one, is cold.
  /// The tile asks for its part first, and needs it only after the reduction.
  void prefetchRowsOfStep() {
    VarSet loops = editor.site(nest.block).varsFrom(0);
    for (const Dim &dim : nest.dims)
      loops.insert(dim.var);
    auto isPosition = [&](const Index &index) {
      return !index.isConstant() && !index.usesAny(loops);
    };
    for (const Operand &operand : nest.operands) {
      if (operand.role != Role::Input || operand.source != Source::Parameter ||
          operand.access.dependsOnData() ||
          operand.stride(nest.dims[*nest.vectorDim], nest.lanes) != 1 ||
          llvm::none_of(operand.access.indices, isPosition))
        continue;
      int64_t line =
          editor.target().cacheLineBytes / bytesOf(operand.type.dtype);
      for (int64_t offset = 0; offset < tile.width; offset += line)
        editor.attempt("prefetch",
                       {Editor::name(nest.block),
                        Editor::name(operand.access.buffer),
                        Editor::loop(nest.block, steps.back()), Index(offset)});
    }
  }

  bool isAcrossLanes() const {
    return nest.vectorDim && nest.dims[*nest.vectorDim].isReduce;
  }

  void layOutAccumulators() {
    const Block sum = *editor.site(nest.reduction).block;
    ArrayRef<Axis> before =
        ArrayRef(sum.axes).take_front(*nest.axisOf(*nest.vectorDim));
    for (const Access &target : sum.targets)
      editor.moveLast(target.buffer,
                      llvm::count_if(before, [](const Axis &axis) {
                        return !axis.isReduce();
                      }));
  }

  Index extentOf(StringRef block, StringRef loop) const {
    Site site = editor.site(block);
    return site.loops[*site.depthOf(loop)]->extent;
  }

  /// Leaves in `loops[dim]` the loop over the tiles, if there is more than one,
  /// and returns the loop within a tile.
  std::string cut(std::optional<size_t> dim, int64_t size) {
    if (!dim || nest.dims[*dim].isReduce || loops[*dim].empty())
      return "";
    std::optional<int64_t> extent =
        extentOf(nest.block, loops[*dim]).asConstant();
    if (size == 0 || (extent && *extent <= size))
      return std::exchange(loops[*dim], "");
    auto [tiles, within] = editor.split(nest.block, loops[*dim], size);
    loops[*dim] = tiles;
    return within;
  }

  void vectorize(StringRef block, const std::string &loop) {
    int64_t extent = extentOf(block, loop).asConstant().value_or(0);
    if (extent <= nest.lanes || extent > tile.width)
      return editor.vectorize(block, loop);
    auto [vectors, lanes] = editor.split(block, loop, nest.lanes);
    editor.unroll(block, vectors);
    editor.vectorize(block, lanes);
  }

  /// Whether each panel of a contraction meets all rows before the next does.
  bool hasPanelsOutside() const {
    return !nest.rowDim || loops[*nest.rowDim].empty() ||
           editor.choose(nest.name(), "panels_outside", {1, 0});
  }

  /// The lower the rank, the further out the loop over a dimension's tiles.
  int rankOf(size_t dim) const {
    if (nest.dims[dim].isWhole)
      return nest.dims[dim].isSelector ? 6 : 5;
    if (nest.isBatch(dim))
      return -1;
    // Squares follow the result's rows, since stores miss at a higher price.
    if (dim == turned)
      return dim == squareDimOf(nest) ? 3 : 5;
    if (dim == nest.vectorDim)
      return nest.isContraction() && hasPanelsOutside() ? 0 : 4;
    if (dim == nest.rowDim)
      return 3;
    bool picksWeights = nest.isContraction() &&
                        llvm::any_of(nest.operands, [&](const Operand &term) {
                          return term.role == Role::Term &&
                                 term.uses(nest.dims[*nest.vectorDim]) &&
                                 term.uses(nest.dims[dim]);
                        });
    return picksWeights ? 1 : 2;
  }

  /// The dimension along which an operand is dense that the lanes scatter. Its
  /// loop goes innermost, to use up the cache lines that one vector touches.
  std::optional<size_t> findTurnedDim() const {
    for (const Operand &operand : nest.operands) {
      auto stride = nest.vectorDim
                        ? operand.stride(nest.dims[*nest.vectorDim], nest.lanes)
                        : 0;
      for (auto [position, dim] : llvm::enumerate(nest.dims))
        if (stride >= nest.lanes && operand.stride(dim, nest.lanes) == 1)
          return position;
    }
    return std::nullopt;
  }

  Anchors tileFinish() {
    bool isPlainMap = nest.reduction.empty() &&
                      llvm::none_of(nest.dims, std::mem_fn(&Dim::isWhole));
    std::optional<size_t> square = squareDimOf(nest);
    if (square && (loops[*square].empty() || loops[*nest.vectorDim].empty()))
      square.reset();
    turned = square ? square : isPlainMap ? findTurnedDim() : std::nullopt;
    std::string lanes =
        cut(nest.vectorDim, isPlainMap && !turned ? 0 : tile.width);
    std::string rows = tile.rows > 1 ? cut(nest.rowDim, tile.rows) : "";
    if (square)
      std::tie(loops[*square], rows) =
          editor.split(nest.block, loops[*square], nest.lanes);

    std::vector<std::pair<int, size_t>> ranked;
    for (size_t dim = 0; dim < loops.size(); ++dim)
      if (!loops[dim].empty())
        ranked.emplace_back(rankOf(dim), dim);
    llvm::sort(ranked);
    Anchors anchors{.tile = outer};
    Names order, unrolled;
    for (auto [rank, dim] : ranked) {
      order.push_back(loops[dim]);
      if (nest.dims[dim].isSelector)
        unrolled.push_back(loops[dim]);
      else
        steps.push_back(loops[dim]);
      if (!nest.dims[dim].isWhole)
        anchors.tile = {nest.block, loops[dim]};
      if (rank < 0)
        anchors.item = anchors.tile;
      if (rank == 0)
        anchors.panel = anchors.tile;
      if (rank == 2 || rank == 3)
        revisits.push_back(loops[dim]);
    }
    if (!rows.empty())
      unrolled.push_back(order.emplace_back(rows));
    if (!lanes.empty())
      order.push_back(lanes);
    editor.reorder(nest.block, order);
    for (const std::string &loop : unrolled)
      editor.unroll(nest.block, loop);
    if (!lanes.empty())
      vectorize(nest.block, lanes);
    if (square)
      loadSquares(editor, nest, steps.back());
    return anchors;
  }

  /// The loops of the reduction, by the part that they play in its tile.
  struct Roles {
    Names idle, reduce, selectors;
    std::string rows, lanes, window;
  };

  Roles findRoles() const {
    Roles roles;
    Site site = editor.site(nest.reduction);
    Names names = editor.axisLoops(nest.reduction);
    for (auto [axis, name] : llvm::enumerate(names)) {
      auto is = [axis = axis, this](std::optional<size_t> dim) {
        return dim && nest.axisOf(*dim) == axis;
      };
      if (is(nest.vectorDim))
        roles.lanes = name;
      else if (is(nest.rowDim) && tile.rows > 1)
        roles.rows = name;
      else if (is(model.window))
        roles.window = name;
      else if (site.block->axes[axis].isReduce())
        continue;
      else if (llvm::any_of(llvm::seq(nest.dims.size()), [&](size_t dim) {
                 return nest.dims[dim].isSelector && is(dim);
               }))
        roles.selectors.push_back(name);
      else
        roles.idle.push_back(name);
    }
    for (auto [position, dim] : llvm::enumerate(nest.dims))
      if (dim.isReduce && position != nest.vectorDim &&
          position != model.window)
        roles.reduce.push_back(names[*nest.axisOf(position)]);
    return roles;
  }

  /// Orders the loops of `block` as `serial`, `unrolled` and `lanes`.
  void arrange(const std::string &block, Names serial, Names unrolled,
               const std::string &lanes) {
    llvm::erase(unrolled, "");
    llvm::append_range(serial, unrolled);
    if (!lanes.empty())
      serial.push_back(lanes);
    editor.reorder(block, serial);
    for (const std::string &loop : unrolled)
      if (extentOf(block, loop).isConstant())
        editor.unroll(block, loop);
    if (!lanes.empty())
      vectorize(block, lanes);
  }

  void tileReduction() {
    const std::string &block = nest.reduction;
    Roles roles = findRoles();
    if (termsPerStep(nest) > 1)
      roles.reduce.back() = tensorizeTerms(editor, nest, roles.reduce.back());
    Names unrolled = {roles.window, roles.rows};
    if (model.isWindowInside(tile.rows))
      std::swap(unrolled[0], unrolled[1]);
    unrolled.insert(unrolled.begin(), roles.selectors.begin(),
                    roles.selectors.end());
    bool isShort =
        !nest.dims.back().isWindow && !model.window &&
        roles.reduce.size() > 1 &&
        extentOf(block, roles.reduce.back()).asConstant().value_or(INT64_MAX) <=
            shortLoop;
    if (isShort) {
      unrolled.insert(unrolled.begin(), roles.reduce.back());
      roles.reduce.pop_back();
    } else if (!roles.reduce.empty()) {
      splitAtDivision(roles.reduce);
    }
    llvm::append_range(roles.idle, roles.reduce);
    arrange(block, roles.idle, unrolled, roles.lanes);
    if (!nest.isContraction() || isShort || roles.reduce.empty())
      return;
    if (llvm::any_of(
            nest.operands,
            [](const Operand &term) { return !term.packed.empty(); }) &&
        editor.choose(block, "prefetch", {1, 0}))
      prefetchWeights(roles.reduce);
    if (extentOf(block, roles.reduce.back()).asConstant().value_or(1) % 2 == 0)
      if (int64_t copies = editor.choose(block, "unroll", {1, 2}); copies > 1)
        editor.unroll(block,
                      editor.split(block, roles.reduce.back(), copies).second);
  }

  /// Keeps the divisions of a reshaped operand out of the innermost loop.
  void splitAtDivision(Names &reduce) {
    std::vector<Index> indices;
    for (const Access &read :
         distinctReads(editor.site(nest.reduction), editor.kernel()))
      llvm::append_range(indices, read.indices);
    if (auto divided =
            findDividedLoop(indices, {reduce.back()}, 2 * shortLoop)) {
      auto [high, low] =
          editor.split(nest.reduction, reduce.back(), divided->second);
      reduce.back() = high;
      reduce.push_back(low);
    }
  }

  /// The iterations of a loop around the reduction that a whole task runs.
  Index liveExtentOf(const std::string &loop) const {
    Site site = editor.site(nest.reduction);
    size_t depth = *site.depthOf(loop);
    Index extent = site.loops[depth]->extent;
    for (const Index &guard : site.block->guards) {
      Index first = guard - guard.partUsing(site.varsFrom(depth));
      int64_t slope =
          guard.coefficientOf(loop).value_or(0).asConstant().value_or(0);
      if (slope < 0 && !first.isConstant() && !first.usesAny(site.varsFrom(0)))
        return first / -slope + 1;
    }
    return extent;
  }

  /// While all row tiles use one slab of the weights, each asks for its share
  /// of the next, so that memory is busy all the time.
  void prefetchWeights(const Names &reduce) {
    const std::string &block = nest.reduction;
    auto flattened = [&](const Names &names) {
      Shape vars, extents;
      for (const std::string &name : names) {
        vars.push_back(Index::var(name));
        extents.push_back(liveExtentOf(name));
      }
      return std::pair(flatten(vars, extents), product(extents));
    };
    auto [step, depth] = flattened(reduce);
    auto [visit, visits] = flattened(revisits);
    bool isStream = visits == 1 && nest.expanded > 0;
    for (const Operand &operand : nest.operands) {
      if (operand.packed.empty())
        continue;
      const Type type = editor.kernel().findBuffer(operand.packed)->type;
      if (visits == 1 && tile.rows == 1 && !isStream) {
        streamWeights(operand.packed, type, reduce.back());
        continue;
      }
      if (type.bytes().constantTerm() <= editor.target().l1Bytes)
        continue;
      // One step reads a row of the panel for each tap that it names outright.
      int64_t width =
          product(
              ArrayRef(type.shape).take_back(termsPerStep(nest) > 1 ? 2 : 1))
              .constantTerm();
      for (auto [index, size] :
           llvm::zip(operand.access.indices, operand.type.shape))
        width *= index.isConstant() ? size.constantTerm() : 1;
      int64_t line = editor.target().cacheLineBytes / bytesOf(type.dtype);
      int64_t most =
          llvm::divideCeil(width, placement.scenarios->small(visits));
      if (most > line && placement.keepsWeights)
        continue;
      Index share = min((width - 1) / max(visits, 1) + 1,
                        int64_t(llvm::alignTo(most, line)));
      Index ahead =
          depth * width + (visit * depth + step) * share - step * width;
      if (isStream)
        ahead = streamLead / bytesOf(type.dtype);
      for (int64_t offset = 0; offset < most; offset += line)
        editor.apply("prefetch",
                     {Editor::name(block), Editor::name(operand.packed),
                      Editor::loop(block, reduce.back()), ahead + offset});
    }
  }

  /// Weights that have left every cache by the next call would only push out
  /// what has not.
  void streamWeights(StringRef packed, const Type &type, StringRef loop) {
    const std::string &block = nest.reduction;
    const Target &target = editor.target();
    bool pays = target.favorsStreaming && placement.scenarios->weightBytes >
                                              lastCacheRatio * target.l2Bytes;
    if (type.bytes().constantTerm() <= target.l2Bytes ||
        !editor.choose(block, "streaming", {pays, !pays}))
      return;
    int64_t bytes = bytesOf(type.dtype),
            width = type.shape.back().constantTerm();
    int64_t panel = product(ArrayRef(type.shape).drop_front()).constantTerm();
    for (int64_t lane = 0; lane < tile.width;
         lane += target.cacheLineBytes / bytes)
      editor.apply(
          "prefetch",
          {Editor::name(block), Editor::name(packed), Editor::loop(block, loop),
           Index(lane / width * panel + lane % width + streamingLead / bytes),
           Editor::name("streaming")});
  }

  /// Keeps a partial result in each lane, and then combines those as a tree.
  void tileAcrossLanes() {
    const std::string &block = nest.reduction;
    Roles roles = findRoles();
    auto [vectors, lanes] = editor.split(block, roles.lanes, tile.width);
    Names serial = roles.idle;
    llvm::append_range(serial, roles.reduce);
    serial.push_back(vectors);
    auto factor = [&](const std::string &loop) {
      return editor.apply("rfactor", {Editor::loop(block, loop)})[0];
    };
    arrange(factor(lanes), serial, {roles.window, roles.rows}, lanes);
    for (int64_t width = tile.width; width > shortLoop;) {
      width = width > nest.lanes ? nest.lanes : shortLoop;
      Names unrolled = editor.axisLoops(block);
      auto [parts, part] = editor.split(block, unrolled.back(), width);
      unrolled.back() = parts;
      arrange(factor(part), {}, unrolled, part);
    }
    arrange(block, {}, editor.axisLoops(block), "");
  }

  Editor &editor;
  const Nest &nest;
  RegisterTile tile;
  TileModel model;
  Placement placement;
  const std::optional<Place> &outer = placement.outer;
  Names &loops = placement.loops;
  /// The loops over the tiles, and those of them that keep the same weights.
  Names steps, revisits;
  std::optional<size_t> turned;
};

} // namespace

Anchors tileRegisters(Editor &editor, const Nest &nest,
                      const RegisterTile &tile, Placement placement) {
  return Tiler(editor, nest, tile, std::move(placement)).run();
}

} // namespace plait::defaults
