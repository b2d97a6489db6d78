#include "transforms/loop/Safety.h"

#include "ir/support/Locating.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::lowering {

/// A check repeats its index, so nested checks grow exponentially.
constexpr int64_t maxCheckedIndexSize = 1 << 14;

static bool visitsAll(const Buffer &buffer, ArrayRef<Index> indices,
                      ArrayRef<Range> loops, ArrayRef<Index> guards,
                      const Facts &facts) {
  VarSet vars;
  for (const Range &loop : loops)
    vars.insert(loop.var);
  for (const Index &guard : guards)
    if (!guard.usesAny(vars) && !facts.proves(guard))
      return false;
  std::optional<Cover> cover = findCover(indices, loops, guards, facts);
  if (!cover)
    return false;
  for (auto [begin, end, dim] :
       llvm::zip(cover->begin, cover->end, buffer.type.shape))
    if (!facts.proves(-begin) || !facts.proves(end - dim))
      return false;
  return true;
}

/// Whether one store in `stmt`, which stands in `loops`, writes every element.
static bool writesAll(const Stmt &stmt, const Buffer &buffer,
                      std::vector<Range> loops, const Facts &facts) {
  auto covers = [&](const Access &target, ArrayRef<Index> guards) {
    return target.buffer == buffer.name && !target.dependsOnData() &&
           visitsAll(buffer, target.indices, loops, guards, facts);
  };
  if (const Store *store = stmt.as<Store>())
    return covers(store->target, {});
  if (const Block *block = stmt.as<Block>())
    return llvm::any_of(block->targets, [&](const Access &target) {
      return covers(substitute(target, block->bindings()), block->guards);
    });
  const For *loop = stmt.as<For>();
  if (!loop || loop->extent.dependsOnData())
    return false;
  loops.push_back({loop->var, loop->extent});
  return llvm::any_of(loop->body, [&](const Stmt &inner) {
    return writesAll(inner, buffer, loops, facts);
  });
}

/// Whether `buffer`, whose scope is `scope`, needs to start as zeros.
static bool needsZeros(const Buffer &buffer, const Body &scope,
                       const Facts &facts) {
  bool hasPlainStore = false;
  walk(scope, [&](const Stmt &stmt) {
    const Store *store = stmt.as<Store>();
    hasPlainStore |= store && store->target.buffer == buffer.name;
  });
  if (!hasPlainStore)
    return false;
  for (const Stmt &stmt : scope) {
    bool isRead = false;
    forEachLoad({stmt}, [&](const Access &load) {
      isRead |= load.buffer == buffer.name;
    });
    if (isRead)
      break;
    if (writesAll(stmt, buffer, {}, facts))
      return false;
  }
  return true;
}

static Stmt zeroFill(const Buffer &buffer, NameSet names,
                     const Location &location) {
  Access element = {buffer.name, {}};
  for (size_t dim = 0; dim < buffer.type.rank(); ++dim)
    element.indices.push_back(Index::var(names.fresh(format("z{0}", dim))));
  Stmt fill(Store{element, Expr::constant(buffer.type.dtype, 0)}, location);
  LoopKind kind = LoopKind::Vectorized;
  for (size_t dim = buffer.type.rank(); dim-- > 0; kind = LoopKind::Serial)
    fill = fill.with(For{
        *element.indices[dim].asVar(), buffer.type.shape[dim], kind, {fill}});
  return fill;
}

static Body fillAllocations(const Body &body, const NameSet &names,
                            const Facts &facts) {
  Body result;
  for (const Stmt &stmt : body) {
    result.push_back(mapBodies(stmt, [&](const Body &inner) {
      return fillAllocations(inner, names, facts);
    }));
    const Alloc *alloc = stmt.as<Alloc>();
    if (alloc && needsZeros(alloc->buffer, body, facts))
      result.push_back(zeroFill(alloc->buffer, names, stmt.location()));
  }
  return result;
}

Body fillWithZeros(const Kernel &kernel) {
  Facts facts = factsOf(kernel);
  NameSet names = kernel.names();
  Body body;
  for (const Buffer &output : kernel.outputs)
    if (needsZeros(output, kernel.body, facts))
      body.push_back(zeroFill(output, names, kernel.location));
  llvm::append_range(body, fillAllocations(kernel.body, names, facts));
  return body;
}

/// `value` where `access` is in range, and a failure elsewhere.
static Expr ifInRange(const Access &access, Expr value, const Kernel &kernel,
                      const Facts &facts) {
  const Shape &shape = kernel.findBuffer(access.buffer)->type.shape;
  for (size_t dim = shape.size(); dim-- > 0;) {
    const Index &index = access.indices[dim];
    if (!index.dependsOnData() || facts.provesWithin(index, shape[dim]))
      continue;
    Expr position = Expr::index(index);
    if (position.size() > maxCheckedIndexSize)
      unsupported({},
                  "an index of '{0}' nests too many loads to be checked; "
                  "store part of it in a buffer first",
                  access.buffer);
    Expr inRange =
        allOf({Expr::op(ScalarOp::Ge, {position, Expr::index(0)}),
               Expr::op(ScalarOp::Lt, {position, Expr::index(shape[dim])})});
    std::string message =
        format("an index of '{0}' is out of range: dimension {1} runs from 0 "
               "to below {2}",
               access.buffer, dim, shape[dim]);
    value = select(inRange, value, Expr::failure(value.dtype(), message));
  }
  return value;
}

Body checkAccesses(const Kernel &kernel) {
  Facts facts = factsOf(kernel);
  auto checkExpr = [&](const Expr &expr) {
    return expr.rewrite([&](const Expr &node) {
      const Access *load = node.asLoad();
      return load && load->dependsOnData()
                 ? ifInRange(*load, node, kernel, facts)
                 : node;
    });
  };
  auto checkIndex = [&](const Index &index) {
    return index.dependsOnData() ? toIndex(checkExpr(Expr::index(index)))
                                 : index;
  };
  return rewrite(kernel.body, [&](const Stmt &old) -> Body {
    return {locating(old.location(), [&] {
      Stmt stmt = mapOperands(old, checkExpr, checkIndex);
      const Store *store = stmt.as<Store>();
      if (!store || !store->target.dependsOnData())
        return stmt;
      Expr inRange = ifInRange(store->target, Expr::constant(DType::Bool, 1),
                               kernel, facts);
      return stmt.with(If{inRange, {stmt}, {}});
    })};
  });
}

} // namespace plait::lowering
