#include "transforms/defaults/Nest.h"

#include "transforms/defaults/Dots.h"
#include "transforms/loop/Lowering.h"

#include "llvm/ADT/STLExtras.h"

#include <unordered_set>

namespace plait::defaults {

using Role = Operand::Role;
using Source = Operand::Source;

/// The most copies of a block that its selectors may make.
constexpr int64_t maxSelectorCopies = 64;

bool Operand::uses(const Dim &dim) const {
  return llvm::any_of(access.indices,
                      [&](const Index &index) { return index.uses(dim.var); });
}

static std::optional<size_t> positionOf(ArrayRef<Index> indices,
                                        StringRef var) {
  auto uses = [&](const Index &index) { return index.uses(var); };
  const Index *found = llvm::find_if(indices, uses);
  if (llvm::count_if(indices, uses) != 1 || found->coefficientOf(var) != 1)
    return std::nullopt;
  return found - indices.begin();
}

std::optional<size_t> Operand::dimensionOf(const Dim &dim) const {
  return positionOf(access.indices, dim.var);
}

std::optional<int64_t> Operand::stride(const Dim &dim, int64_t lanes) const {
  // Within one vector a division by a multiple of the lanes stands still.
  Facts facts;
  facts.addLoop("lane#", lanes);
  Index moving;
  for (auto [index, size] : llvm::zip(access.indices, type.shape))
    moving = moving * size + (index.uses(dim.var) ? index : 0);
  moving = moving.substitute(
      {{dim.var, Index::var("vector#") * lanes + Index::var("lane#")}});
  std::optional<Index> step = facts.simplify(moving).coefficientOf("lane#");
  return step ? step->asConstant() : std::nullopt;
}

bool Nest::reads(StringRef buffer) const {
  return llvm::any_of(operands, [&](const Operand &operand) {
    return operand.role != Role::Result && operand.access.buffer == buffer;
  });
}

Names Nest::results() const {
  Names names;
  for (const Operand &operand : operands)
    if (operand.role == Role::Result)
      names.push_back(operand.access.buffer);
  return names;
}

int64_t Nest::selectorCopies() const {
  int64_t copies = 1;
  for (const Dim &dim : dims)
    copies *= dim.isSelector ? dim.extent.constantTerm() : 1;
  return copies;
}

bool Nest::isBatch(size_t dim) const {
  return !dims[dim].isReduce && !dims[dim].isWhole && dim != vectorDim &&
         dim != rowDim && isContraction() &&
         llvm::all_of(operands, [&](const Operand &operand) {
           return operand.role != Operand::Role::Term ||
                  (operand.source != Operand::Source::Constant &&
                   operand.uses(dims[dim]));
         });
}

bool Nest::hasBatch() const {
  for (auto [position, dim] : llvm::enumerate(dims))
    if (dim.extent != 1 && isBatch(position))
      return true;
  return false;
}

bool Nest::isContraction() const {
  return vectorDim && !dims[*vectorDim].isReduce &&
         llvm::any_of(operands, [&](const Operand &operand) {
           return operand.role == Role::Term &&
                  !operand.uses(dims[*vectorDim]) && operand.type.rank() > 0;
         });
}

std::optional<size_t> Nest::axisOf(size_t dim) const {
  return positionOf(axes, dims[dim].var);
}

Extents extentsOf(const Nest &nest, const Scenario &scenario) {
  Extents extents;
  for (const Dim &dim : nest.dims)
    extents.push_back(scenario(dim.extent));
  return extents;
}

static double costOf(const Expr &expr, std::unordered_set<Expr> &seen) {
  ArrayRef<Expr> operands = expr.operands();
  if (operands.empty() || !seen.insert(expr).second)
    return 0;
  std::optional<ScalarOp> op = expr.asOp();
  if (op == ScalarOp::Select && !lowering::touchesData(operands[0]))
    return std::max(costOf(operands[1], seen), costOf(operands[2], seen));
  double cost = op ? infoOf(*op).cost : 1;
  auto isProduct = [](const Expr &e) { return e.asOp() == ScalarOp::Mul; };
  if (isFloat(expr.dtype()) && (op == ScalarOp::Add || op == ScalarOp::Sub) &&
      llvm::any_of(operands, isProduct))
    cost = 0;
  for (const Expr &operand : operands)
    cost += costOf(operand, seen);
  return cost;
}

double costOf(ArrayRef<Expr> values) {
  std::unordered_set<Expr> seen;
  double cost = 0;
  for (const Expr &value : values)
    cost += costOf(value, seen);
  return cost;
}

static void appendDistinct(std::vector<Access> &accesses, Access access,
                           const Facts &facts) {
  for (Index &index : access.indices)
    index = facts.simplify(index);
  if (!llvm::is_contained(accesses, access))
    accesses.push_back(std::move(access));
}

static std::vector<Access> distinctLoads(ArrayRef<Expr> values,
                                         const Substitution &axes,
                                         const Facts &facts) {
  std::vector<Access> seen, accesses;
  for (const Expr &value : values)
    value.walk([&](const Expr &expr) {
      const Access *load = expr.asLoad();
      if (load && !llvm::is_contained(seen, *load))
        appendDistinct(accesses, substitute(seen.emplace_back(*load), axes),
                       facts);
    });
  return accesses;
}

std::vector<Access> distinctReads(const Site &site, const Kernel &kernel) {
  return distinctLoads(site.block->values, site.block->bindings(),
                       site.factsAt(site.loops.size(), factsOf(kernel)));
}

std::optional<std::pair<std::string, int64_t>>
findDividedLoop(ArrayRef<Index> indices, const VarSet &loops, int64_t least) {
  std::optional<std::pair<std::string, int64_t>> best;
  for (const Index &index : indices)
    index.forEachAtom([&](const Atom &atom) {
      const std::string *var = atom.lhs().asVar();
      int64_t divisor = atom.rhs().asConstant().value_or(0);
      if ((atom.kind() == Atom::Kind::Div || atom.kind() == Atom::Kind::Mod) &&
          var && loops.contains(*var) && divisor >= least &&
          (!best || divisor < best->second))
        best = {*var, divisor};
    });
  return best;
}

static bool storesByAxes(const Block &block, const Access &target) {
  std::vector<Index> axes;
  for (const Axis &axis : block.axes)
    if (!axis.isReduce())
      axes.push_back(Index::var(axis.name));
  return axes == target.indices;
}

/// Where `site` reads the results of `reduction`, if that is one point.
static std::optional<std::vector<Index>> pointRead(ArrayRef<Access> reads,
                                                   const Block &reduction) {
  std::optional<std::vector<Index>> point;
  for (const Access &target : reduction.targets) {
    if (!storesByAxes(reduction, target))
      return std::nullopt;
    for (const Access &read : reads) {
      if (read.buffer != target.buffer)
        continue;
      if (point && *point != read.indices)
        return std::nullopt;
      point = read.indices;
    }
  }
  return point;
}

std::optional<std::string> reductionFinishedBy(const Editor &editor,
                                               StringRef block) {
  const Kernel &kernel = editor.kernel();
  Site site = editor.site(block);
  std::vector<Access> reads = distinctReads(site, kernel);
  std::vector<Site> sites = sitesOf(kernel.body);
  for (const Site &producer : llvm::reverse(sites)) {
    const Block &reduction = *producer.block;
    auto point = reduction.reducer ? pointRead(reads, reduction) : std::nullopt;
    if (!point || editor.readersOf(reduction).size() != 1 ||
        llvm::any_of(reduction.targets,
                     [&](auto &to) { return kernel.isOutput(to.buffer); }))
      continue;
    const Shape &shape =
        kernel.findBuffer(reduction.targets[0].buffer)->type.shape;
    std::vector<Range> loops = site.rangesFrom(0);
    bool isPermutation = llvm::all_of(loops, [&](const Range &loop) {
      auto position = positionOf(*point, loop.var);
      return loop.extent == 1 || (position && (*point)[*position].asVar() &&
                                  shape[*position] == loop.extent);
    });
    if (isPermutation && llvm::all_of(*point, [](const Index &index) {
          return index.asVar() || index == 0;
        }))
      return reduction.name;
  }
  return std::nullopt;
}

static void markSelectors(Nest &nest, ArrayRef<Expr> values,
                          const Substitution &axes, const Facts &facts) {
  std::vector<Index> gaps;
  for (const Expr &value : values)
    value.walk([&](const Expr &expr) {
      ArrayRef<Expr> sides = expr.operands();
      if (expr.asOp() == ScalarOp::Eq && sides[0].asIndex() &&
          sides[1].asIndex())
        gaps.push_back(*sides[0].asIndex() - *sides[1].asIndex());
    });
  int64_t copies = nest.selectorCopies();
  for (const Index &gap : gaps) {
    VarSet vars = facts.simplify(gap.substitute(axes)).vars();
    for (Dim &dim : nest.dims) {
      int64_t extent = dim.extent.asConstant().value_or(INT32_MAX);
      if (vars == VarSet{dim.var} && !dim.isSelector && !dim.isReduce &&
          extent > 1 && extent <= maxSelectorCopies / copies) {
        dim.isSelector = dim.isWhole = true;
        copies *= extent;
      }
    }
  }
}

static int64_t widestValue(const Block &block) {
  int64_t bytes = 1;
  for (const Expr &value : block.values) {
    bytes = std::max(bytes, bytesOf(value.dtype()));
    value.walk([&](const Expr &expr) {
      if (expr.dtype() != DType::I64)
        bytes = std::max(bytes, bytesOf(expr.dtype()));
    });
  }
  return bytes;
}

/// The innermost loop of a reduction then has no padding to test, and its steps
/// have no loads in common that would stay live.
static void putWindowsFirst(Nest &nest) {
  VarSet spatial;
  for (const Dim &dim : nest.dims)
    if (!dim.isReduce)
      spatial.insert(dim.var);
  std::vector<Dim> windows, others;
  for (Dim &dim : llvm::drop_begin(nest.dims, spatial.size())) {
    for (const Operand &operand : nest.operands)
      for (const Index &index : operand.access.indices)
        dim.isWindow |= llvm::any_of(spatial, [&](const std::string &var) {
          std::optional<Index> step = index.coefficientOf(var);
          return index.uses(dim.var) && step && *step != 0;
        });
    (dim.isWindow ? windows : others).push_back(dim);
  }
  llvm::copy(others, llvm::copy(windows, nest.dims.begin() + spatial.size()));
}

Nest describeNest(const Editor &editor, StringRef block, StringRef reduction) {
  const Kernel &kernel = editor.kernel();
  Site site = editor.site(block);
  Facts facts = site.factsAt(site.loops.size(), factsOf(kernel));
  Nest nest{.block = block.str(), .reduction = reduction.str()};
  for (const For *loop : site.loops)
    nest.dims.push_back({loop->var, loop->extent});
  markSelectors(nest, site.block->values, site.block->bindings(), facts);
  nest.finishCost = costOf(site.block->values);
  int64_t widest = widestValue(*site.block);

  auto addOperands = [&](ArrayRef<Access> accesses, Role role) {
    for (const Access &access : accesses) {
      const std::string &name = access.buffer;
      Source source = editor.isConstant(name) ? Source::Constant
                      : kernel.isInput(name) || kernel.isOutput(name)
                          ? Source::Parameter
                          : Source::Scratch;
      nest.operands.push_back(
          {access, kernel.findBuffer(name)->type, source, role});
    }
  };
  std::vector<Access> inputs = distinctReads(site, kernel), results;
  for (const Access &target : site.writes())
    appendDistinct(results, target, facts);

  if (!reduction.empty()) {
    Site producer = editor.site(reduction);
    const Block &sum = *producer.block;
    std::vector<Index> point = *pointRead(inputs, sum);
    std::erase_if(
        inputs, [&](auto &read) { return producer.writesBuffer(read.buffer); });
    Substitution values;
    auto spatial = point.begin();
    for (const Axis &axis : sum.axes) {
      if (axis.isReduce()) {
        nest.dims.push_back({axis.name + "'", axis.extent, true});
        facts.addLoop(nest.dims.back().var, axis.extent);
      }
      nest.axes.push_back(axis.isReduce() ? Index::var(nest.dims.back().var)
                                          : *spatial++);
      values[axis.name] = nest.axes.back();
    }
    addOperands(distinctLoads(sum.values, values, facts), Role::Term);
    putWindowsFirst(nest);
    markSelectors(nest, sum.values, values, facts);
    std::vector<Expr> partial;
    for (const Access &target : sum.targets)
      partial.push_back(
          Expr::load(kernel.findBuffer(target.buffer)->type.dtype, target));
    nest.stepCost = costOf(sum.reducer->combine(partial, sum.values));
    findIntrinsic(nest, sum, editor.target());
    findExpansions(nest, sum, editor);
    nest.accumulators = std::ssize(sum.targets);
    widest = std::max(widest, widestValue(sum));
  }
  addOperands(inputs, Role::Input);
  addOperands(results, Role::Result);
  nest.lanes = std::max<int64_t>(1, editor.target().vectorBytes / widest);
  return nest;
}

} // namespace plait::defaults
