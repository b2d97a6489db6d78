#include "transforms/Passes.h"
#include "transforms/loop/Cases.h"
#include "transforms/loop/Simplify.h"

#include "llvm/ADT/STLExtras.h"

// A piece of code is specialised as far out as its tests allow: at the
// allocation of a register tile, or else around one nest of loops. A test
// inside a reduction gets a body for each count of iterations that can remain.
// The others get two, one for the interior and a general one.

namespace plait {

using namespace lowering;

/// How many times over one piece of code may grow, and the rough count of
/// instructions that it may reach.
constexpr double maxGrowth = 16, maxCodeSize = 12000;

/// Roughly how many instructions `expr` takes once it is unrolled, which leaves
/// one operand of most choices by index.
static double codeSizeOf(const Expr &expr) {
  ArrayRef<Expr> operands = expr.operands();
  if (expr.asOp() == ScalarOp::Select && !touchesData(operands[0]))
    return std::max(codeSizeOf(operands[1]), codeSizeOf(operands[2]));
  double cost = expr.asOp() ? infoOf(*expr.asOp()).cost : expr.asLoad() ? 1 : 0;
  for (const Expr &operand : operands)
    cost += codeSizeOf(operand);
  return cost;
}

static double codeSizeOf(const Body &body) {
  double cost = 0;
  for (const Stmt &stmt : body)
    if (const Store *store = stmt.as<Store>())
      cost += 1 + codeSizeOf(store->value);
    else if (const If *branch = stmt.as<If>())
      cost += codeSizeOf(branch->thenBody) + codeSizeOf(branch->elseBody);
    else if (const While *repeat = stmt.as<While>())
      cost += codeSizeOf(repeat->body);
    else if (const For *loop = stmt.as<For>())
      cost +=
          codeSizeOf(loop->body) *
          (loop->kind == LoopKind::Unrolled ? loop->extent.constantTerm() : 1);
  return cost;
}

/// Whether each iteration of the serial `loop` updates the same elements.
static bool isReduction(const For &loop) {
  bool found = false;
  if (loop.kind != LoopKind::Serial)
    return false;
  walk(loop.body, [&](const Stmt &stmt) {
    const Store *store = stmt.as<Store>();
    if (!store || llvm::any_of(store->target.indices, [&](const Index &index) {
          return index.uses(loop.var);
        }))
      return;
    forEachLoad({stmt},
                [&](const Access &load) { found |= load == store->target; });
  });
  return found;
}

static bool holdsReduction(const Body &body) {
  bool found = false;
  walk(body, [&](const Stmt &stmt) {
    found = found || (stmt.as<For>() && isReduction(*stmt.as<For>()));
  });
  return found;
}

static bool isHint(const Stmt &stmt) { return stmt.as<Prefetch>(); }

/// Splits a serial loop whose body is one branch, taken up to some iteration.
///
///   for k in n:                    for k in m:  A(k)
///     if k < m:  A(k)       =>     for k in n - m:  B(k + m)
///     else:      B(k)
static Body splitAtBranch(const Stmt &stmt, const Facts &facts) {
  const For &loop = *stmt.as<For>();
  if (loop.kind != LoopKind::Serial || loop.extent.dependsOnData() ||
      loop.body.empty() || !llvm::all_of(llvm::drop_end(loop.body), isHint))
    return {stmt};
  const If *branch = loop.body.back().as<If>();
  if (!branch || branch->elseBody.empty() || touchesData(branch->condition))
    return {stmt};
  std::optional<Index> guard = asGuard(branch->condition);
  if (!guard || slopeOf(*guard, loop.var) >= 0)
    return {stmt};

  Index count =
      facts.simplify(max(min(endOf(*guard, loop.var), loop.extent), 0));
  Body first(loop.body.begin(), loop.body.end() - 1), second = first;
  llvm::append_range(first, branch->thenBody);
  llvm::append_range(second, branch->elseBody);
  second = substitute(second, {{loop.var, Index::var(loop.var) + count}});
  return {stmt.with(For{loop.var, count, loop.kind, first}),
          stmt.with(For{loop.var, loop.extent - count, loop.kind, second})};
}

namespace {

/// What is known and allowed at some point of the descent.
struct Scope {
  Facts facts;
  double growth = maxGrowth;
  /// The keys that enclosing branches have made the most of.
  std::vector<Index> settled;
  /// Whether the code is for full tiles, which always merit an interior.
  bool isCommon = true;

  Scope under(const Expr &condition, bool truth, double grown) const {
    return {inside(condition, truth, facts), growth / grown, settled, isCommon};
  }
};

class Peeler {
public:
  explicit Peeler(const Target &target) : target(target) {}

  Body peel(const Body &body, const Scope &scope) const;

private:
  bool declaresTile(const Body &body) const;
  bool isInnermostTile(const Body &body) const;
  void collect(const Body &body, Test place, bool entersAll,
               std::vector<Test> &tests) const;

  std::optional<Body> specialize(const Body &code, bool isTile,
                                 Scope scope) const;
  std::optional<Body> byCounts(const Body &code, const Index &key,
                               ArrayRef<Test> tests, Scope scope) const;
  Body descend(const Stmt &stmt, const Scope &scope) const;

  const Target &target;
};

} // namespace

bool Peeler::declaresTile(const Body &body) const {
  return llvm::any_of(body, [&](const Stmt &stmt) {
    const Alloc *alloc = stmt.as<Alloc>();
    return alloc && fitsRegisters(alloc->buffer, target);
  });
}

/// Whether `body` declares a tile, and holds no threads and no reduction into a
/// tile that is declared further in.
bool Peeler::isInnermostTile(const Body &body) const {
  bool result = declaresTile(body);
  if (result)
    walk(body, [&](const Stmt &stmt) {
      if (const For *loop = stmt.as<For>())
        result &= loop->kind != LoopKind::Parallel &&
                  !(declaresTile(loop->body) && holdsReduction(loop->body));
    });
  return result;
}

/// Finds the tests in the loops of `body`. Unless it `entersAll`, it stays out
/// of serial loops that hold several statements, as those can be specialised
/// one by one.
void Peeler::collect(const Body &body, Test place, bool entersAll,
                     std::vector<Test> &tests) const {
  auto add = [&](const Expr &condition, bool isBranch) {
    for (const Expr &part : conjuncts(condition)) {
      std::optional<Index> guard = asGuard(part);
      if (!guard || guard->dependsOnData() || place.loops.empty())
        continue;
      place.guard = *guard;
      place.isBranch = isBranch;
      if (llvm::none_of(tests, [&](const Test &test) {
            return test.guard == *guard && test.loops == place.loops;
          }))
        tests.push_back(place);
    }
  };
  for (const Stmt &stmt : body) {
    if (const Store *store = stmt.as<Store>()) {
      store->value.walk([&](const Expr &node) {
        if (node.asOp() == ScalarOp::Select &&
            !touchesData(node.operands()[2]) && touchesData(node.operands()[1]))
          add(node.operands()[0], /*isBranch=*/false);
      });
    } else if (const If *branch = stmt.as<If>()) {
      if (branch->elseBody.empty())
        add(branch->condition, /*isBranch=*/true);
      collect(branch->thenBody, place, entersAll, tests);
      collect(branch->elseBody, place, entersAll, tests);
    } else if (const For *loop = stmt.as<For>()) {
      bool isVector = loop->kind == LoopKind::Vectorized;
      bool isUnrolled = loop->kind == LoopKind::Unrolled;
      bool isSingle =
          loop->body.size() - llvm::count_if(loop->body, isHint) == 1;
      if (loop->kind == LoopKind::Parallel ||
          !(entersAll || isVector || isSingle ||
            (isUnrolled && !declaresTile(loop->body))))
        continue;
      Test inner = place;
      inner.loops.push_back(loop);
      if (isUnrolled || isShortVector(*loop, target))
        inner.tileVars.insert(loop->var);
      inner.isInReduction = inner.isInReduction || isReduction(*loop);
      collect(loop->body, std::move(inner), entersAll || isVector, tests);
    }
  }
}

std::optional<Body> Peeler::byCounts(const Body &code, const Index &key,
                                     ArrayRef<Test> tests, Scope scope) const {
  std::vector<std::pair<Expr, Body>> cases;
  double whole = codeSizeOf(code), growth = 0;
  for (const std::vector<Index> &guards : casesOf(key, tests, scope.facts)) {
    Expr condition = holds(guards);
    Body body = simplify(code, inside(condition, true, scope.facts));
    growth += codeSizeOf(body) / whole;
    if (growth > scope.growth)
      return std::nullopt;
    if (!body.empty())
      cases.emplace_back(condition, std::move(body));
  }
  scope.settled.push_back(key);
  Body chain;
  for (const auto &[condition, body] : llvm::reverse(cases)) {
    Scope inner = scope.under(condition, true, std::max(growth, 1.0));
    inner.isCommon &= &body == &cases.front().second;
    chain = {code.front().with(If{condition, peel(body, inner), chain})};
  }
  return chain;
}

std::optional<Body> Peeler::specialize(const Body &code, bool isTile,
                                       Scope scope) const {
  std::vector<Test> tests;
  collect(code, {}, isTile, tests);
  std::erase_if(tests, [&](const Test &test) {
    std::optional<Index> key = outerKeyOf(test);
    return key && (*key == 0 || llvm::is_contained(scope.settled, *key));
  });
  if (tests.empty())
    return std::nullopt;
  double affordable = maxCodeSize / std::max(codeSizeOf(code), 1.0);
  scope.growth = std::min(scope.growth, affordable);

  std::vector<Index> tried;
  for (const Test &test : tests) {
    std::optional<Index> key = outerKeyOf(test);
    if (!test.isBranch || !test.isInReduction || !key ||
        llvm::is_contained(tried, *key))
      continue;
    tried.push_back(*key);
    if (std::optional<Body> chain = byCounts(code, *key, tests, scope))
      return chain;
  }

  Interior interior = interiorOf(tests, scope.facts);
  if (interior.guards.empty() || (interior.improvesInside && !isTile) ||
      (scope.isCommon ? affordable : scope.growth) < 2)
    return std::nullopt;
  for (const Index &guard : interior.guards)
    scope.settled.push_back(keyOf(guard));
  Expr condition = holds(interior.guards);
  Scope inner = scope.under(condition, true, 2);
  return Body{code.front().with(
      If{condition, peel(simplify(code, inner.facts), inner), code})};
}

Body Peeler::descend(const Stmt &stmt, const Scope &scope) const {
  if (const If *branch = stmt.as<If>()) {
    const auto &[condition, thenBody, elseBody] = *branch;
    return {
        stmt.with(If{condition, peel(thenBody, scope.under(condition, true, 1)),
                     peel(elseBody, scope.under(condition, false, 1))})};
  }
  const For *loop = stmt.as<For>();
  if (loop && loop->kind == LoopKind::Vectorized)
    return {stmt};
  Scope inner = scope;
  if (loop)
    inner.facts = inside(*loop, scope.facts);
  if (loop && loop->kind == LoopKind::Unrolled) {
    inner.growth =
        std::min(inner.growth, maxCodeSize / (codeSizeOf({stmt}) + 1));
    inner.isCommon = false;
  }
  Stmt peeled =
      mapBodies(stmt, [&](const Body &body) { return peel(body, inner); });
  return loop ? splitAtBranch(peeled, scope.facts) : Body{peeled};
}

Body Peeler::peel(const Body &body, const Scope &scope) const {
  if (isInnermostTile(body))
    if (std::optional<Body> cases = specialize(body, /*isTile=*/true, scope))
      return *cases;
  Body result;
  for (const Stmt &stmt : body) {
    std::optional<Body> cases;
    if (stmt.as<For>())
      cases = specialize({stmt}, /*isTile=*/false, scope);
    llvm::append_range(result, cases ? *cases : descend(stmt, scope));
  }
  return result;
}

void peelTiles(Module &module, const PassContext &context) {
  forEachKernel(module, [&](Kernel &kernel) {
    if (kernel.stage != Kernel::Stage::Lowered)
      return;
    Facts facts = factsOf(kernel);
    kernel.body =
        simplify(Peeler(context.target).peel(kernel.body, {facts}), facts);
  });
}

} // namespace plait
