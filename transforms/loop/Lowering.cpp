#include "transforms/loop/Lowering.h"

#include "ir/support/Locating.h"
#include "ir/support/Parallel.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

namespace plait::lowering {

/// The most steps of a vectorized loop that count as a tile.
constexpr int64_t maxShortSteps = 4;

void forEachKernel(Module &module, function_ref<void(Kernel &)> transform) {
  std::vector<Kernel *> kernels;
  for (Kernel &kernel : module.kernels())
    kernels.push_back(&kernel);
  parallelFor(kernels.size(), [&](size_t task) {
    locating(kernels[task]->location, [&] { transform(*kernels[task]); });
  });
}

bool touchesData(const Expr &expr) {
  return expr.asLoad() || expr.kind() == Expr::Kind::Fail ||
         llvm::any_of(expr.operands(), touchesData);
}

Facts inside(const For &loop, Facts facts) {
  if (loop.extent.dependsOnData())
    facts.addSize(loop.var);
  else
    facts.addLoop(loop.var, loop.extent);
  return facts;
}

Facts inside(const Expr &condition, bool truth, Facts facts) {
  for (const Expr &part : truth ? conjuncts(condition) : std::vector{condition})
    if (!touchesData(part))
      facts.assume(part, truth);
  return facts;
}

Stmt mapOperands(const Stmt &stmt, function_ref<Expr(const Expr &)> mapExpr,
                 function_ref<Index(const Index &)> mapIndex) {
  auto mapAccess = [&](Access access) {
    for (Index &index : access.indices)
      index = mapIndex(index);
    return access;
  };
  if (const Store *store = stmt.as<Store>())
    return stmt.with(Store{mapAccess(store->target), mapExpr(store->value)});
  if (const Prefetch *hint = stmt.as<Prefetch>())
    return stmt.with(Prefetch{mapAccess(hint->address),
                              mapIndex(hint->distance), hint->isStreaming});
  if (const For *loop = stmt.as<For>())
    return stmt.with(
        For{loop->var, mapIndex(loop->extent), loop->kind, loop->body});
  if (const If *branch = stmt.as<If>())
    return stmt.with(
        If{mapExpr(branch->condition), branch->thenBody, branch->elseBody});
  if (const While *loop = stmt.as<While>())
    return stmt.with(While{mapExpr(loop->condition), loop->body});
  return stmt;
}

void forEachLoad(const Body &body, function_ref<void(const Access &)> visit) {
  walk(body, [&](const Stmt &stmt) {
    forEachExpr(stmt, [&](const Expr &expr) {
      expr.walk([&](const Expr &node) {
        if (const Access *load = node.asLoad())
          visit(*load);
      });
    });
  });
}

void forEachTarget(const Body &body, function_ref<void(const Access &)> visit) {
  walk(body, [&](const Stmt &stmt) {
    if (const Store *store = stmt.as<Store>())
      visit(store->target);
    else if (const Block *block = stmt.as<Block>())
      llvm::for_each(block->targets, visit);
  });
}

/// Raises `widest` to the types in `expr` that vary with `lane`, and returns
/// whether `expr` does. Indices mostly become addresses and masks, and so do
/// not count.
static bool noteVaryingTypes(const Expr &expr, StringRef lane,
                             int64_t &widest) {
  if (const Index *index = expr.asIndex())
    return index->uses(lane);
  bool varies = expr.asLoad() && expr.uses(lane);
  for (const Expr &operand : expr.operands())
    varies |= noteVaryingTypes(operand, lane, widest);
  if (varies && (expr.asLoad() || expr.dtype() != DType::I64))
    widest = std::max(widest, bytesOf(expr.dtype()));
  return varies;
}

int64_t lanesOf(const For &loop, const Target &target) {
  int64_t widest = 1;
  auto note = [&](const Expr &value) {
    widest = std::max(widest, bytesOf(value.dtype()));
    noteVaryingTypes(value, loop.var, widest);
  };
  walk(loop.body, [&](const Stmt &stmt) {
    if (const Store *store = stmt.as<Store>())
      note(store->value);
    else if (const Block *block = stmt.as<Block>())
      llvm::for_each(block->values, note);
  });
  int64_t lanes = std::max<int64_t>(target.vectorBytes / widest, 1);
  int64_t extent = loop.extent.asConstant().value_or(lanes);
  return std::bit_ceil(uint64_t(std::clamp<int64_t>(extent, 1, lanes)));
}

bool isShortVector(const For &loop, const Target &target) {
  return loop.kind == LoopKind::Vectorized && loop.extent.isConstant() &&
         loop.extent.constantTerm() <= maxShortSteps * lanesOf(loop, target);
}

bool fitsRegisters(const Buffer &buffer, const Target &target) {
  double bytes = bytesOf(buffer.type.dtype);
  for (const Index &dim : buffer.type.shape) {
    if (!dim.isConstant())
      return false;
    bytes *= dim.constantTerm();
  }
  return bytes <= target.vectorBytes * target.vectorRegisters;
}

int64_t slopeOf(const Index &guard, StringRef var) {
  return guard.coefficientOf(var).value_or(0).asConstant().value_or(0);
}

Index endOf(const Index &guard, StringRef var) {
  return guard.substitute({{var.str(), 0}}) / -slopeOf(guard, var) + 1;
}

} // namespace plait::lowering
