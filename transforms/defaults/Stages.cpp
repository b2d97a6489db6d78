#include "transforms/defaults/Stages.h"

#include "transforms/defaults/Dots.h"
#include "transforms/defaults/TileModel.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::defaults {

using Role = Operand::Role;
using Source = Operand::Source;

/// The instructions that a store and a load are worth.
constexpr double roundTripCost = 2;
/// How often an operand must be read for a dense copy of it to pay.
constexpr double reuseToTranspose = 4, reuseToPack = 48;

static Names blocksOf(const Editor &editor) {
  Names names;
  for (const Site &site : sitesOf(editor.kernel().body))
    names.push_back(site.block->name);
  return names;
}

static double pointsOf(const Block &block, const Scenario &scenario) {
  double points = 1;
  for (const Axis &axis : block.axes)
    points *= scenario(axis.extent);
  return points;
}

/// Whether each element that `read` meets goes into several results at once.
static bool isBroadcast(const Access &read, const Site &reader) {
  return reader.block->reducer &&
         llvm::any_of(reader.loops, [&](const For *loop) {
           return loop->extent != 1 && !reader.isReduceLoop(loop->var) &&
                  llvm::none_of(read.indices, [&](const Index &index) {
                    return index.coefficientOf(loop->var) != 0 &&
                           index.coefficientOf(loop->var);
                  });
         });
}

/// What the loads of a block cost in which neighbours lie apart.
static double gatherCostOf(const Editor &editor, const Site &site) {
  if (site.loops.empty())
    return 0;
  constexpr int64_t lanes = 4;
  Dim last{site.loops.back()->var, site.loops.back()->extent};
  double cost = 0;
  for (const Access &read : distinctReads(site, editor.kernel())) {
    Operand operand{read, editor.kernel().findBuffer(read.buffer)->type};
    std::optional<int64_t> stride = operand.stride(last, lanes);
    cost += stride == 0 || stride == 1 ? 0 : 4 * lanes;
  }
  return cost;
}

static bool isWorthInlining(const Editor &editor, const Site &site,
                            const Scenario &scenario) {
  const Block &block = *site.block;
  double uses = 0;
  bool feedsContraction = false;
  for (const Site &reader : editor.readersOf(block)) {
    for (const Access &read : distinctReads(reader, editor.kernel())) {
      if (!site.writesBuffer(read.buffer))
        continue;
      uses += pointsOf(*reader.block, scenario);
      feedsContraction |= isBroadcast(read, reader);
    }
  }
  double reuse = uses / pointsOf(block, scenario), cost = costOf(block.values);
  if (feedsContraction)
    return llvm::all_of(block.values,
                        [](auto &value) { return value.operands().empty(); });
  return (cost + gatherCostOf(editor, site)) * (reuse - 1) <= roundTripCost;
}

/// Consumers go first, so that the paths of a diamond have met in one block by
/// the time that their source is judged.
static void inlineCheapBlocks(Editor &editor, const Scenario &scenario) {
  Names blocks = blocksOf(editor);
  for (const std::string &name : llvm::reverse(blocks)) {
    Site site = editor.site(name);
    if (!site.block->reducer && isWorthInlining(editor, site, scenario))
      editor.attempt("inline", {Editor::name(name)});
  }
}

/// The loops that make up `index` as its digits, the highest first.
static Names digitsOf(const Index &index, const Site &site) {
  Names digits;
  Index weight = 1, sum;
  for (bool hasGrown = true; std::exchange(hasGrown, false);) {
    for (const For *loop : site.loops) {
      if (index.coefficientOf(loop->var) != weight || sum.uses(loop->var))
        continue;
      digits.insert(digits.begin(), loop->var);
      sum = sum + Index::var(loop->var) * weight;
      weight = weight * loop->extent;
      hasGrown = true;
    }
  }
  return sum == index ? digits : Names();
}

/// Fuses the loops that are the digits of `index`, if there are several.
static bool joinDigits(Editor &editor, StringRef block, const Index &index) {
  Site site = editor.site(block);
  Names digits = digitsOf(index, site), order;
  if (digits.size() < 2)
    return false;
  for (const For *loop : site.loops) {
    if (loop->var == digits.front())
      llvm::append_range(order, digits);
    else if (!llvm::is_contained(digits, loop->var))
      order.push_back(loop->var);
  }
  editor.reorder(block, order);
  editor.fuse(block, digits);
  return true;
}

/// Splits and fuses the loops of a block that reshapes what others produce,
/// until they run over the dimensions of the producers.
static void alignWithProducers(Editor &editor, StringRef block) {
  std::vector<Index> indices;
  auto refresh = [&] {
    indices.clear();
    for (const Access &read :
         distinctReads(editor.site(block), editor.kernel()))
      if (!editor.kernel().isInput(read.buffer))
        llvm::append_range(indices, read.indices);
  };
  auto splitOnce = [&] {
    auto divided = findDividedLoop(indices, editor.site(block).varsFrom(0), 2);
    if (divided)
      editor.split(block, divided->first, divided->second);
    return divided.has_value();
  };
  auto joinOnce = [&] {
    std::vector<Index> sums;
    VarSet loops = editor.site(block).varsFrom(0);
    for (const Index &index : indices)
      index.forEachAtom([&](const Atom &atom) {
        if (atom.rhs().isConstant() &&
            (atom.kind() == Atom::Kind::Div || atom.kind() == Atom::Kind::Mod))
          sums.push_back(atom.lhs());
      });
    for (const Index &index : indices)
      if (llvm::none_of(indices, [&](const Index &other) {
            return other != index &&
                   other.partUsing(index.vars()).usesAny(loops);
          }))
        sums.push_back(index);
    return llvm::any_of(
        sums, [&](auto &sum) { return joinDigits(editor, block, sum); });
  };
  refresh();
  for (size_t left = 4 * editor.site(block).loops.size();
       left > 0 && (splitOnce() || joinOnce()); --left)
    refresh();
}

/// Orders the loops of a block that may transpose as its reduction's axes are.
static void followReduction(Editor &editor, StringRef block, StringRef sum) {
  Nest nest = describeNest(editor, block, sum);
  VarSet loops = editor.site(block).varsFrom(0);
  Names order;
  for (const Index &axis : nest.axes)
    if (axis.asVar() && loops.contains(*axis.asVar()))
      order.push_back(*axis.asVar());
  editor.reorder(block, order);
}

/// Makes each group of a grouped contraction a loop, so that within it the
/// operand that depends on the group is the same in all lanes.
static void separateGroups(Editor &editor, Nest &nest) {
  constexpr int64_t narrowestVector = 4;
  std::vector<Index> indices;
  for (const Operand &operand : nest.operands)
    if (operand.role == Role::Term)
      llvm::append_range(indices, operand.access.indices);
  if (auto divided = findDividedLoop(
          indices, editor.site(nest.block).varsFrom(0), narrowestVector)) {
    editor.split(nest.block, divided->first, divided->second);
    nest = describeNest(editor, nest.block, nest.reduction);
  }
}

/// Copies each operand of a matrix product that varies along the result's last
/// dimension, but is transposed or has long rows.
static void copyScatteredOperands(Editor &editor, StringRef block,
                                  const Scenario &scenario) {
  Site site = editor.site(block);
  const Axis *last = nullptr;
  for (const Axis &axis : site.block->axes)
    last = axis.isReduce() ? last : &axis;
  if (!last)
    return;
  Dim columns{last->name, last->extent};
  Names scattered;
  for (const Access &read : distinctReads(site, editor.kernel())) {
    Operand operand{read, editor.kernel().findBuffer(read.buffer)->type};
    if (!editor.kernel().isInput(read.buffer) ||
        editor.isConstant(read.buffer) || read.dependsOnData() ||
        !operand.dimensionOf(columns) || !isBroadcast(read, site))
      continue;
    double reuse =
        pointsOf(*site.block, scenario) / scenario.elements(operand.type.shape);
    bool hasLongRows = scenario(columns.extent) * bytesOf(operand.type.dtype) >
                       16 * editor.target().vectorBytes;
    if (operand.stride(columns, 1 << 10) == 1
            ? hasLongRows && reuse >= reuseToPack
            : reuse >= reuseToTranspose)
      scattered.push_back(read.buffer);
  }
  for (const std::string &buffer : scattered)
    editor.attempt("cache_read", {Editor::name(block), Editor::name(buffer)});
}

/// Cuts a reduction over the rows of a large operand into bands. Each thread
/// then sums the rows that it holds, and only partial results cross over.
static void shareReduction(Editor &editor, StringRef name,
                           const Scenario &scenario) {
  constexpr double leastPoints = 1 << 15;
  constexpr int64_t symbolicBands = 8;
  Site site = editor.site(name);
  std::vector<Access> reads = distinctReads(site, editor.kernel());
  int64_t threads = editor.target().threads;
  auto rows = llvm::find_if(reads, [&](const Access &read) {
    return read.indices.size() == site.loops.size() &&
           !editor.isConstant(read.buffer) &&
           llvm::all_of(read.indices, [&](const Index &index) {
             return index.asVar() && site.depthOf(*index.asVar());
           });
  });
  if (!site.block->reducer || threads == 1 || rows == reads.end() ||
      pointsOf(*site.block, scenario) < leastPoints)
    return;
  for (const Index &index : rows->indices) {
    const For &loop = *site.loops[*site.depthOf(*index.asVar())];
    int64_t extent = scenario(loop.extent);
    if (!site.isReduceLoop(loop.var)) {
      // A symbolic batch may well be 1.
      if (loop.extent.isConstant())
        return;
      continue;
    }
    if (extent < 4 * threads ||
        (&index == &rows->indices.back() && site.loops.size() > 1))
      return;
    int64_t bands =
        loop.extent.isConstant() ? threads : symbolicBands * threads;
    std::string outer =
        editor.split(name, std::string(loop.var), (extent + bands - 1) / bands)
            .first;
    editor.apply("rfactor", {Editor::loop(name, outer)});
    return;
  }
}

/// Moves the vector's dimension of each scratch operand last, unless an earlier
/// call has settled its layout.
static void layOutScratch(Editor &editor, const Nest &nest, VarSet &settled) {
  if (!nest.vectorDim)
    return;
  const Dim &dim = nest.dims[*nest.vectorDim];
  for (const Operand &operand : nest.operands) {
    const std::string &buffer = operand.access.buffer;
    if (operand.source != Source::Scratch || !operand.uses(dim) ||
        !settled.insert(buffer).second)
      continue;
    std::optional<size_t> moved = operand.dimensionOf(dim);
    if (moved && operand.stride(dim, nest.lanes) != 1)
      editor.moveLast(buffer, *moved);
  }
}

/// A reader's dimension is whole if it runs over a whole one of its producer.
static void propagateWhole(std::vector<Nest> &nests) {
  for (const Nest &producer : nests)
    for (const Operand &result : producer.operands)
      for (const Dim &selector : producer.dims)
        if (auto position = result.dimensionOf(selector);
            position && selector.isSelector && producer.reduction.empty() &&
            result.role == Role::Result)
          for (Nest &reader : nests)
            for (const Operand &read : reader.operands)
              if (read.role == Role::Input &&
                  read.access.buffer == result.access.buffer)
                for (Dim &dim : reader.dims)
                  dim.isWhole |= read.dimensionOf(dim) == position;
}

static bool writesOutput(const Editor &editor, StringRef block) {
  return llvm::any_of(editor.site(block).block->targets, [&](auto &target) {
    return editor.kernel().isOutput(target.buffer);
  });
}

std::vector<Nest> formNests(Editor &editor, const Scenario &scenario) {
  inlineCheapBlocks(editor, scenario);
  for (const std::string &name : blocksOf(editor))
    shareReduction(editor, name, scenario);
  std::map<std::string, std::string> reductionOf;
  VarSet finished, settled;
  Names blocks = blocksOf(editor);
  for (const std::string &name : llvm::reverse(blocks)) {
    if (editor.site(name).block->reducer) {
      gatherTerms(editor, name, scenario, settled);
      copyScatteredOperands(editor, name, scenario);
      if (!finished.contains(name))
        reductionOf[editor.apply("cache_write", {Editor::name(name)})[0]] =
            name;
      continue;
    }
    if (writesOutput(editor, name))
      alignWithProducers(editor, name);
    std::optional<std::string> sum = reductionFinishedBy(editor, name);
    if (!sum)
      continue;
    finished.insert(reductionOf[name] = *sum);
    if (writesOutput(editor, name))
      followReduction(editor, name, *sum);
  }

  std::vector<Nest> nests;
  for (const std::string &name : blocksOf(editor)) {
    if (editor.site(name).block->reducer)
      continue;
    nests.push_back(describeNest(editor, name, reductionOf[name]));
    if (writesOutput(editor, name))
      separateGroups(editor, nests.back());
  }
  propagateWhole(nests);
  // A change of layout outdates the operands of every nest that it touches.
  auto refresh = [&](Nest &nest) {
    nest.operands = describeNest(editor, nest.block, nest.reduction).operands;
  };
  for (Nest &nest : llvm::reverse(nests)) {
    chooseTileDims(editor, nest, scenario, settled);
    size_t stepsBefore = editor.steps().size();
    layOutScratch(editor, nest, settled);
    if (editor.steps().size() != stepsBefore)
      llvm::for_each(nests, refresh);
  }
  return nests;
}

Nest formNest(Editor &editor, StringRef block, const Scenario &scenario) {
  Nest nest =
      editor.site(block).block->reducer
          ? describeNest(editor,
                         editor.apply("cache_write", {Editor::name(block)})[0],
                         block)
          : describeNest(editor, block, "");
  VarSet settled;
  for (const Operand &operand : nest.operands)
    settled.insert(operand.access.buffer);
  chooseTileDims(editor, nest, scenario, settled);
  return nest;
}

} // namespace plait::defaults
