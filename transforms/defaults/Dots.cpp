#include "transforms/defaults/Dots.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::defaults {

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

void gatherTerms(Editor &editor, StringRef block, VarSet &settled) {
  const Block sum = *editor.site(block).block;
  if (!intrinsicFor(sum))
    return;
  std::vector<Read> reads = readsOf(sum.values);
  auto isWeights = [&](const Read &read) {
    return editor.isConstant(read.access.buffer);
  };
  if (reads.size() != 2 || llvm::count_if(reads, isWeights) != 1)
    return;
  const Access &factors = llvm::find_if_not(reads, isWeights)->access;
  std::string buffer = factors.buffer;
  auto depth = Operand{factors}.dimensionOf({depthOf(sum).name});
  if (!depth || editor.kernel().isOutput(buffer))
    return;
  if (editor.kernel().isInput(buffer)) {
    if (*depth + 1 == factors.indices.size())
      return;
    Names copy =
        editor.apply("cache_read", {Editor::name(block), Editor::name(buffer)});
    buffer = editor.site(copy[0]).block->targets[0].buffer;
  }
  editor.moveLast(buffer, *depth);
  settled.insert(buffer);
}

void findIntrinsic(Nest &nest, const Block &sum, const Target &target) {
  const Intrinsic *intrinsic = intrinsicFor(sum);
  // Weights can be packed, and the other factors must be neighbours already.
  if (!intrinsic || llvm::count_if(termsOf(nest), isConstant) != 1 ||
      !llvm::all_of(termsOf(nest), [&](const Operand &term) {
        const Dim &depth = nest.dims.back();
        return isConstant(term) ? term.dimensionOf(depth).has_value()
                                : term.stride(depth, 2) == 1;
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
    return term.uses(vector) == isConstant(term);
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
