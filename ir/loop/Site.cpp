#include "ir/loop/Site.h"

#include "ir/scalar/DataAtoms.h"

namespace plait {

Facts factsOf(const Kernel &kernel) {
  Facts facts;
  for (const std::string &symbol : kernel.symbols())
    facts.addSize(symbol);
  for (const Requirement &requirement : kernel.requirements)
    facts.assume(requirement.condition, true);
  for (const Buffer &parameter :
       llvm::concat<const Buffer>(kernel.inputs, kernel.outputs))
    for (const Index &dim : parameter.type.shape)
      if (!dim.isConstant() && !dim.asVar())
        facts.assume(dim);
  return facts;
}

Facts Read::under(Facts facts) const {
  for (const auto &[condition, truth] : conditions)
    facts.assume(condition, truth);
  return facts;
}

static void collectReads(const Expr &expr,
                         std::vector<std::pair<Expr, bool>> &conditions,
                         std::vector<Read> &reads) {
  auto collect = [&](const Expr &part) {
    collectReads(part, conditions, reads);
  };
  ArrayRef<Expr> operands = expr.operands();
  if (const Access *access = expr.asLoad()) {
    for (const Index &index : access->indices)
      forEachData(index, collect);
    reads.push_back({*access, expr.dtype(), conditions});
  } else if (expr.asOp() == ScalarOp::Select) {
    collect(operands[0]);
    conditions.emplace_back(operands[0], true);
    collect(operands[1]);
    conditions.back().second = false;
    collect(operands[2]);
    conditions.pop_back();
  } else {
    llvm::for_each(operands, collect);
  }
}

std::vector<Read> readsOf(ArrayRef<Expr> values) {
  std::vector<Read> reads;
  std::vector<std::pair<Expr, bool>> conditions;
  for (const Expr &value : values)
    collectReads(value, conditions, reads);
  return reads;
}

/// The values of `block`, and the data that the indices of its targets use.
static std::vector<Expr> evaluatedBy(const Block &block) {
  std::vector<Expr> values = block.values;
  for (const Access &target : block.targets)
    for (const Index &index : target.indices)
      forEachData(index, [&](const Expr &data) { values.push_back(data); });
  return values;
}

std::vector<Access> Site::writes() const {
  Substitution bindings = block->bindings();
  std::vector<Access> accesses = block->targets;
  for (Access &access : accesses)
    access = substitute(access, bindings);
  return accesses;
}

std::vector<Read> Site::reads() const {
  Substitution bindings = block->bindings();
  std::vector<Expr> values = evaluatedBy(*block);
  for (Expr &value : values)
    value = value.substitute(bindings);
  return readsOf(values);
}

bool Site::readsBuffer(StringRef buffer) const {
  bool isRead = false;
  for (const Expr &value : evaluatedBy(*block))
    value.walk([&](const Expr &part) {
      const Access *access = part.asLoad();
      isRead = isRead || (access && access->buffer == buffer);
    });
  return isRead;
}

bool Site::writesBuffer(StringRef buffer) const {
  return llvm::any_of(block->targets, [&](const Access &target) {
    return target.buffer == buffer;
  });
}

bool Site::isReduceLoop(StringRef var) const {
  return llvm::any_of(block->axes, [&](const Axis &axis) {
    return axis.isReduce() && axis.binding.uses(var);
  });
}

std::optional<size_t> Site::depthOf(StringRef var) const {
  for (auto [depth, loop] : llvm::enumerate(loops))
    if (loop->var == var)
      return depth;
  return std::nullopt;
}

size_t Site::sharedDepth(const Site &other) const {
  return std::ranges::mismatch(loops, other.loops).in1 - loops.begin();
}

std::vector<Range> Site::rangesFrom(size_t depth) const {
  std::vector<Range> ranges;
  for (const For *loop : ArrayRef(loops).drop_front(depth))
    ranges.push_back({loop->var, loop->extent});
  return ranges;
}

VarSet Site::varsFrom(size_t depth) const {
  VarSet vars;
  for (const For *loop : ArrayRef(loops).drop_front(depth))
    vars.insert(loop->var);
  return vars;
}

Facts Site::factsAt(size_t depth, Facts base) const {
  for (const For *loop : ArrayRef(loops).take_front(depth))
    base.addLoop(loop->var, loop->extent);
  return base;
}

Facts Site::factsInside(Facts base) const {
  Facts facts = factsAt(loops.size(), std::move(base));
  for (const Index &guard : block->guards)
    facts.assume(guard);
  return facts;
}

static void collectSites(const Body &body, std::vector<const For *> &loops,
                         std::vector<Site> &sites) {
  for (const Stmt &stmt : body) {
    if (const auto *block = stmt.as<Block>()) {
      sites.push_back({&stmt, block, loops});
    } else if (const auto *loop = stmt.as<For>()) {
      loops.push_back(loop);
      collectSites(loop->body, loops, sites);
      loops.pop_back();
    } else if (const auto *branch = stmt.as<If>()) {
      collectSites(branch->thenBody, loops, sites);
      collectSites(branch->elseBody, loops, sites);
    } else if (const auto *repeat = stmt.as<While>()) {
      collectSites(repeat->body, loops, sites);
    }
  }
}

std::vector<Site> sitesOf(const Body &body) {
  std::vector<Site> sites;
  std::vector<const For *> loops;
  collectSites(body, loops, sites);
  return sites;
}

} // namespace plait
