#include "codegen/Plan.h"
#include "ir/loop/Site.h"

#include <unordered_set>

namespace plait {
namespace {

/// The iterations from `begin` to below `end`, in terms of symbols.
struct Span {
  Index begin, end;
};

/// The iterations of the enclosing loops in which a statement runs.
struct Domain {
  std::map<std::string, Span> spans;
  VarSet loops;
  Facts facts;

  Index points() const {
    Index count = 1;
    for (const auto &[loop, span] : spans)
      count = count * max(span.end - span.begin, 0);
    return count;
  }

  /// Keeps the iterations in which `guard` holds, if it bounds a single loop.
  bool narrow(const Index &guard) {
    for (auto &[loop, span] : spans) {
      std::optional<Index> coefficient = guard.coefficientOf(loop);
      int64_t step = coefficient ? coefficient->asConstant().value_or(0) : 0;
      Index rest = guard - Index::var(loop) * step;
      if (!step || rest.usesAny(loops))
        continue;
      if (step > 0)
        span.begin = max(span.begin, ceilDiv(-rest, step));
      else
        span.end = min(span.end, rest / -step + 1);
      return true;
    }
    return false;
  }
};

int64_t count(const Expr &expr, std::unordered_set<Expr> &seen) {
  if (expr.operands().empty() || !seen.insert(expr).second)
    return 0;
  int64_t total =
      isFloat(expr.dtype()) && expr.asOp() && expr.asOp() != ScalarOp::Select;
  for (const Expr &operand : expr.operands())
    total += count(operand, seen);
  return total;
}

Index count(const Body &body, const Domain &domain);

Index count(const For &loop, Domain domain) {
  std::optional<Index> extent =
      domain.facts.upperBound(loop.extent, domain.loops);
  bool isKnown = extent && !extent->dependsOnData();
  domain.spans[loop.var] = {0, isKnown ? *extent : 1};
  domain.loops.insert(loop.var);
  domain.facts.addLoop(loop.var, loop.extent);
  return count(loop.body, domain);
}

Index count(const If &branch, const Domain &domain) {
  Domain taken = domain, skipped = domain;
  std::vector<Expr> conditions = conjuncts(branch.condition);
  bool isSplit = false;
  for (const Expr &condition : conditions)
    if (std::optional<Index> guard = asGuard(condition))
      if (taken.narrow(*guard) && conditions.size() == 1)
        isSplit = skipped.narrow(-*guard - 1);
  Index first = count(branch.thenBody, taken);
  Index second = count(branch.elseBody, skipped);
  return isSplit || second == 0 ? first + second : max(first, second);
}

Index count(const Body &body, const Domain &domain) {
  Index nested = 0;
  int64_t direct = 0;
  for (const Stmt &stmt : body) {
    if (const auto *store = stmt.as<Store>()) {
      std::unordered_set<Expr> seen;
      direct += count(store->value, seen);
    } else if (const auto *loop = stmt.as<For>()) {
      nested = nested + count(*loop, domain);
    } else if (const auto *branch = stmt.as<If>()) {
      nested = nested + count(*branch, domain);
    } else if (const auto *repeat = stmt.as<While>()) {
      nested = nested + count(repeat->body, domain);
    }
  }
  return direct ? nested + domain.points() * direct : nested;
}

} // namespace

Index countFlops(const Kernel &kernel) {
  return count(kernel.body, Domain{.facts = factsOf(kernel)});
}

} // namespace plait
