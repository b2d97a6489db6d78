#include "transforms/defaults/Dots.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::defaults {

/// How many rows must use a run-time matrix for interleaving it to pay.
constexpr double reuseToInterleave = 16;

static bool isConstant(const Operand &operand) {
  return operand.source == Operand::Source::Constant;
}

static auto termsOf(const Nest &nest) {
  return llvm::make_filter_range(nest.operands, [](const Operand &operand) {
    return operand.role == Operand::Role::Term;
  });
}

/// The last reduce axis of a block that has one.
static const Axis &depthOf(const Block &sum) {
  return *llvm::find_if(llvm::reverse(sum.axes), std::mem_fn(&Axis::isReduce));
}

/// The intrinsic that takes whole runs of that axis, or null.
static const Intrinsic *intrinsicFor(const Block &sum) {
  if (!sum.reducer->isBuiltin || sum.reducer->name != "sum" ||
      llvm::none_of(sum.axes, std::mem_fn(&Axis::isReduce)))
    return nullptr;
  for (const Intrinsic &intrinsic : allIntrinsics())
    if (intrinsic.factorsOf(sum.values.front()) &&
        depthOf(sum).extent % intrinsic.depth == 0)
      return &intrinsic;
  return nullptr;
}

/// Whether a run-time operand is laid out as packed weights are.
static bool isInterleaved(const Nest &nest, const Operand &term,
                          const Intrinsic &intrinsic) {
  return term.source == Operand::Source::Scratch &&
         !term.access.indices.empty() &&
         term.access.indices.back() ==
             Index::var(nest.dims.back().var) % intrinsic.depth;
}

/// The buffer of `read` if its layout is free, and otherwise a copy of it.
static std::string ownBufferOf(Editor &editor, StringRef block,
                               const Access &read) {
  if (!editor.kernel().isInput(read.buffer))
    return read.buffer;
  Names copy = editor.apply("cache_read",
                            {Editor::name(block), Editor::name(read.buffer)});
  return editor.site(copy[0]).block->targets[0].buffer;
}

/// Lays out the operand that varies along the last dimension of the result as
/// `[..., depth / 4, columns, 4]`, if enough rows use it. Returns whether so.
static bool interleaveColumns(Editor &editor, const Block &sum,
                              const Access &read, const Scenario &scenario,
                              VarSet &settled) {
  const Axis *columns = nullptr;
  double rows = 1;
  for (const Axis &axis : sum.axes) {
    columns = axis.isReduce() ? columns : &axis;
    rows *= Operand{read}.uses({axis.name}) ? 1 : scenario(axis.extent);
  }
  const Axis &depth = depthOf(sum);
  auto along = Operand{read}.dimensionOf({depth.name});
  auto across =
      columns ? Operand{read}.dimensionOf({columns->name}) : std::nullopt;
  if (!along || !across || along == across || !read.indices[*along].asVar() ||
      rows < reuseToInterleave || editor.kernel().isOutput(read.buffer) ||
      settled.contains(read.buffer))
    return false;
  std::string buffer = ownBufferOf(editor, sum.name, read);
  std::vector<Index> dims = editor.dimensionsOf(buffer), map = dims;
  llvm::erase(map, dims[*along]);
  llvm::erase(map, dims[*across]);
  int64_t terms = intrinsicFor(sum)->depth;
  map.insert(map.end(),
             {dims[*along] / terms, dims[*across], dims[*along] % terms});
  editor.transformLayout(buffer, map);
  settled.insert(buffer);
  return true;
}

void gatherTerms(Editor &editor, StringRef block, const Scenario &scenario,
                 VarSet &settled) {
  const Block sum = *editor.site(block).block;
  if (!intrinsicFor(sum))
    return;
  std::vector<Read> reads = readsOf(sum.values);
  if (reads.size() != 2 || reads[0].access.buffer == reads[1].access.buffer)
    return;
  if (editor.isConstant(reads[0].access.buffer))
    std::swap(reads[0], reads[1]);
  const Access &factors = reads[0].access, &weights = reads[1].access;
  auto depth = Operand{factors}.dimensionOf({depthOf(sum).name});
  if (!depth || editor.isConstant(factors.buffer) ||
      editor.kernel().isOutput(factors.buffer) ||
      !(editor.isConstant(weights.buffer) ||
        interleaveColumns(editor, sum, weights, scenario, settled)) ||
      (editor.kernel().isInput(factors.buffer) &&
       *depth + 1 == factors.indices.size()))
    return;
  std::string buffer = ownBufferOf(editor, block, factors);
  editor.moveLast(buffer, *depth);
  settled.insert(buffer);
}

void findIntrinsic(Nest &nest, const Block &sum, const Target &target) {
  const Intrinsic *intrinsic = intrinsicFor(sum);
  auto isWeights = [&](const Operand &term) {
    return isConstant(term) || isInterleaved(nest, term, *intrinsic);
  };
  // Weights can be packed, and the other factors must be neighbours already.
  if (!intrinsic || llvm::count_if(termsOf(nest), isWeights) != 1 ||
      !llvm::all_of(termsOf(nest), [&](const Operand &term) {
        const Dim &depth = nest.dims.back();
        return isConstant(term) ? term.dimensionOf(depth).has_value()
                                : isWeights(term) || term.stride(depth, 2) == 1;
      }))
    return;
  nest.intrinsic = intrinsic;
  // Without VNNI each pair of terms takes a multiplication and an addition,
  // and pairs that saturate share the addition.
  if (intrinsic->limit != 0)
    nest.stepCost = intrinsic->depth - 1;
  else if (intrinsic->depth == 4 &&
           StringRef(target.features).contains("dotprod"))
    nest.stepCost = StringRef(target.features).contains("i8mm") ? 1 : 2;
  else
    nest.stepCost =
        StringRef(target.features).contains("vnni") ? 1 : intrinsic->depth;
}

void findExpansions(Nest &nest, const Block &sum, const Editor &editor) {
  std::vector<Expr> expansions;
  for (const Expr &value : sum.values)
    value.walk([&](const Expr &part) {
      if (part.kind() != Expr::Kind::Cast || !isFloat(part.dtype()) ||
          !isInteger(part.operands().front().dtype()))
        return;
      std::vector<Read> reads = readsOf(part);
      if (reads.size() == 1 && editor.isConstant(reads[0].access.buffer))
        expansions.push_back(part);
    });
  nest.expandCost = costOf(expansions);
  nest.expanded = std::ssize(expansions);
}

bool sharesExpansions(const Nest &nest) {
  return nest.expanded > 0 && nest.isContraction() &&
         llvm::none_of(termsOf(nest), [&](const Operand &term) {
           return isConstant(term) && nest.rowDim &&
                  term.uses(nest.dims[*nest.rowDim]);
         });
}

int64_t termsPerStep(const Nest &nest) {
  if (!nest.intrinsic || !nest.isContraction())
    return 1;
  const Dim &vector = nest.dims[*nest.vectorDim];
  bool runsAlongWeights = llvm::all_of(termsOf(nest), [&](const Operand &term) {
    return term.uses(vector) ==
           (isConstant(term) || isInterleaved(nest, term, *nest.intrinsic));
  });
  return runsAlongWeights ? nest.intrinsic->depth : 1;
}

void interleaveTerms(const Nest &nest, const Operand &weights,
                     ArrayRef<Index> dims, std::vector<Index> &map) {
  int64_t terms = termsPerStep(nest);
  if (terms == 1)
    return;
  const Index &depth = dims[*weights.dimensionOf(nest.dims.back())];
  if (auto position = llvm::find(map, depth); position != map.end()) {
    *position = depth / terms;
    map.push_back(depth % terms);
  }
}

std::string tensorizeTerms(Editor &editor, const Nest &nest, StringRef loop) {
  auto [steps, terms] =
      editor.split(nest.reduction, loop, nest.intrinsic->depth);
  editor.apply("tensorize", {Editor::loop(nest.reduction, terms),
                             Editor::name(nest.intrinsic->name)});
  return steps;
}

} // namespace plait::defaults
