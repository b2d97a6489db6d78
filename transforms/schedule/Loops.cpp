#include "transforms/schedule/Motion.h"
#include "transforms/schedule/Primitives.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::schedule {

static bool holdsSequentialCode(const For &loop) {
  bool found = loop.extent.dependsOnData();
  walk(loop.body, [&](const Stmt &stmt) { found |= isSequential(stmt); });
  return found;
}

/// The names of the loops around and inside the last `count` of `path`.
static VarSet loopsBeside(const Path &path, size_t count) {
  VarSet vars = varsOf(ArrayRef(path).drop_back(count));
  walk(path.back()->body, [&](const Stmt &stmt) {
    if (const For *loop = stmt.as<For>())
      vars.insert(loop->var);
  });
  return vars;
}

/// Replaces loop variables, first renaming the axes that would capture one of
/// the replacements.
static Body substituteLoops(const Body &body, const Substitution &values,
                            const Kernel &kernel) {
  Body safe = rewrite(body, [&](const Stmt &stmt) -> Body {
    const Block *block = stmt.as<Block>();
    if (!block)
      return {stmt};
    Block inside = {.targets = block->targets, .values = block->values};
    Substitution axes = block->bindings();
    VarSet incoming;
    for (const auto &[var, value] : values)
      if (!axes.contains(var) && uses({inside}, var))
        value.collectVars(incoming);
    return {stmt.with(renameAxes(*block, incoming, kernel))};
  });
  return substitute(safe, values);
}

/// The least factor, up to `limit`, that cuts `extent` into the fewest tiles
/// whose count is a multiple of `parts`.
static Index balancedFactor(const Index &extent, const Index &limit,
                            const Index &parts) {
  Index tiles = max(ceilDiv(extent, limit * parts), 1) * parts;
  return min(max(ceilDiv(extent, tiles), 1), limit);
}

static Index positive(const Request &request, size_t position, StringRef what) {
  Index value = request.index(position);
  if (!request.facts.proves(value - 1))
    refuse("the {0} {1} is not known to be positive; use one of at least 1",
           what, value);
  return value;
}

/// Cuts a loop into tiles of `factor` iterations, with a guard where the factor
/// may not divide the extent. The outer loop stays parallel, the inner one
/// vectorized, and both unrolled. A balanced split makes as many tiles, or the
/// next multiple of `parts`, and steps by the least factor that does. Where
/// that depends on symbols, the tile keeps its extent and gains a guard.
///
///   for i in n:            for io in ceilDiv(n, 8), ii in 8:
///     B(i)           =>      B(io * 8 + ii) where io * 8 + ii < n
Body split(Request &request) {
  Path path = request.loop(0);
  const For &loop = *path.back();
  Index size = positive(request, 1, "factor"), factor = size;
  Facts facts = factsWithin(ArrayRef(path).drop_back(), request.facts);
  if (request.size() > 2) {
    if (request.name(2) != "balanced")
      refuse("there is no way of splitting called '{0}'; write 'balanced', or "
             "leave it out",
             request.name(2));
    if (loop.extent.usesAny(varsOf(path)) || loop.extent.dependsOnData())
      refuse("the extent {0} of loop '{1}' varies, so its tiles cannot be "
             "balanced; split it plainly",
             loop.extent, loop.var);
    Index parts = request.size() > 3 ? positive(request, 3, "count") : 1;
    factor = request.facts.simplify(balancedFactor(loop.extent, size, parts));
    size = factor.isConstant() ? factor : size;
  }
  bool divides = factor == size && facts.simplify(loop.extent % factor) == 0;
  if (!divides && holdsSequentialCode(loop))
    refuse("loop '{0}' holds plain stores or control flow, which take no "
           "guard; use a factor that divides {1}",
           loop.var, loop.extent);

  VarSet others = loopsBeside(path, 1);
  std::string outer = request.nameLoop(loop.var + "o", others);
  std::string inner = request.nameLoop(loop.var + "i", others);
  Index position = Index::var(outer) * factor + Index::var(inner);
  Body body =
      substituteLoops(loop.body, {{loop.var, position}}, request.kernel);
  if (!divides)
    body = guardBlocks(body, guardLess(position, loop.extent));
  if (factor != size)
    body = guardBlocks(body, guardLess(Index::var(inner), factor));

  auto kindUnless = [&](LoopKind kind) {
    return loop.kind == kind ? LoopKind::Serial : loop.kind;
  };
  For tile = {inner, size, kindUnless(LoopKind::Parallel), std::move(body)};
  For tiles = {outer,
               facts.simplify(ceilDiv(loop.extent, factor)),
               kindUnless(LoopKind::Vectorized),
               {tile}};
  return Edits().replace(&loop, tiles).applyTo(request.kernel.body);
}

/// Checks that each loop of `nest` holds only the next and that no extent
/// depends on another loop of it. Returns the prefetches between the loops.
static std::vector<Body> requirePerfect(ArrayRef<const For *> nest) {
  std::vector<Body> prefetches(nest.size());
  VarSet vars = varsOf(nest);
  for (auto [depth, loop] : llvm::enumerate(nest)) {
    if (loop->extent.usesAny(vars) || loop->extent.dependsOnData())
      refuse("the extent {0} of loop '{1}' varies within the nest; leave that "
             "loop out",
             loop->extent, loop->var);
    for (const Stmt &stmt : loop->body)
      if (stmt.as<Prefetch>())
        prefetches[depth].push_back(stmt);
      else if (loop != nest.back() && stmt.as<For>() != nest[depth + 1])
        refuse("loop '{0}' holds more than loop '{1}'; arrange the loops "
               "before placing blocks between them",
               loop->var, nest[depth + 1]->var);
  }
  return prefetches;
}

static Body withoutPrefetches(Body body) {
  std::erase_if(body, [](const Stmt &stmt) { return stmt.as<Prefetch>(); });
  return body;
}

static void requireOneRole(const Kernel &kernel, const Path &path,
                           ArrayRef<const For *> nest) {
  for (const Site &site : sitesOf(kernel.body)) {
    if (!startsWith(site.loops, path))
      continue;
    const For *spatial = nullptr, *reduce = nullptr;
    for (const For *loop : nest)
      if (loop->extent != 1)
        (site.isReduceLoop(loop->var) ? reduce : spatial) = loop;
    if (spatial && reduce)
      refuse("loop '{0}' feeds a reduce axis of block '{1}' and loop '{2}' "
             "does not; fuse spatial loops and reduce loops separately",
             reduce->var, site.block->name, spatial->var);
  }
}

static LoopKind commonKind(ArrayRef<const For *> nest) {
  const For *annotated = nullptr;
  for (const For *loop : nest) {
    if (loop->kind == LoopKind::Serial)
      continue;
    if (annotated && annotated->kind != loop->kind)
      refuse("loops '{0}' and '{1}' are annotated differently; fuse first and "
             "annotate the result",
             annotated->var, loop->var);
    annotated = loop;
  }
  return annotated ? annotated->kind : LoopKind::Serial;
}

/// Merges directly nested loops into one.
///
///   for i in n, j in 7:          for f in n * 7:
///     B(i, j)              =>      B(f / 7, f % 7)
Body fuse(Request &request) {
  Path path = request.loop(0);
  for (size_t i = 1; i < request.size(); ++i) {
    Path next = request.loop(i);
    if (next.size() != path.size() + 1 || !startsWith(next, path))
      refuse("loop '{0}' is not directly inside loop '{1}'; list adjacent "
             "loops from the outside in, or reorder them first",
             next.back()->var, path.back()->var);
    path = std::move(next);
  }
  ArrayRef<const For *> nest = ArrayRef(path).take_back(request.size());
  Body body;
  for (const Body &prefetches : requirePerfect(nest))
    llvm::append_range(body, prefetches);
  llvm::append_range(body, withoutPrefetches(nest.back()->body));
  requireOneRole(request.kernel, path, nest);

  Shape extents;
  std::vector<StringRef> vars;
  for (const For *loop : nest) {
    extents.push_back(loop->extent);
    vars.push_back(loop->var);
  }
  std::string name =
      request.nameLoop(llvm::join(vars, "_"), loopsBeside(path, nest.size()));
  std::vector<Index> digits = unflatten(Index::var(name), extents);
  Substitution values;
  for (auto [loop, digit] : llvm::zip(nest, digits))
    values[loop->var] = loop->extent == 1 ? Index(0) : digit;
  For fused = {name, product(extents), commonKind(nest),
               substituteLoops(body, values, request.kernel)};
  return Edits().replace(nest.front(), fused).applyTo(request.kernel.body);
}

/// Rebuilds the perfect `nest` with its loops in `order`. A prefetch follows
/// its loop, and sinks further if it uses a loop that is now inside that one.
static For permute(ArrayRef<const For *> nest, ArrayRef<const For *> order) {
  std::vector<Body> prefetches = requirePerfect(nest);
  Body body = withoutPrefetches(nest.back()->body);
  for (const For *loop : llvm::reverse(order)) {
    Body here;
    for (auto [owner, pending] : llvm::zip(nest, prefetches)) {
      Body later;
      for (const Stmt &stmt : pending)
        (owner == loop || uses({stmt}, loop->var) ? here : later)
            .push_back(stmt);
      pending = std::move(later);
    }
    llvm::append_range(here, body);
    body = {For{loop->var, loop->extent, loop->kind, std::move(here)}};
  }
  return *body.front().as<For>();
}

/// The verifier accepts either order of two writes of an element, so it cannot
/// tell that a permutation has changed which one a block sees.
static void requireNoOverwrites(const Kernel &kernel, const For &loop) {
  std::vector<Site> sites = sitesOf(loop.body);
  for (const Site &site : sites)
    for (const Access &target : site.block->targets) {
      const std::string &buffer = target.buffer;
      auto isUser = [&](const Site &other) {
        return other.readsBuffer(buffer) || other.writesBuffer(buffer);
      };
      if (sites.size() > 1 && llvm::count_if(sites, isUser) > 1 &&
          (writersOf(kernel, buffer).size() > 1 ||
           isUsedSequentially(kernel, buffer)))
        refuse("'{0}' has several writers, whose order in loop '{1}' matters; "
               "give each block a buffer of its own",
               buffer, loop.var);
    }
}

/// Permutes the named loops among their positions in one perfect nest.
///
///   for i, j, k:  B(i, j, k)    =>    for k, j, i:  B(i, j, k)
Body reorder(Request &request) {
  Path named, deepest;
  std::set<size_t> depths;
  for (size_t i = 0; i < request.size(); ++i) {
    Path path = request.loop(i);
    if (!startsWith(path, deepest) && !startsWith(deepest, path))
      refuse("loops '{0}' and '{1}' are in different nests; name loops that "
             "enclose one another",
             deepest.back()->var, path.back()->var);
    if (!depths.insert(path.size() - 1).second)
      refuse("loop '{0}' is named twice; name each loop once",
             path.back()->var);
    named.push_back(path.back());
    if (path.size() > deepest.size())
      deepest = std::move(path);
  }
  Path order = deepest;
  for (auto [depth, loop] : llvm::zip(depths, named))
    order[depth] = loop;
  if (order == deepest)
    return request.kernel.body;

  // Loops that keep their place at either end need not be perfectly nested.
  ArrayRef<const For *> from = deepest, to = order;
  while (from.front() == to.front())
    from = from.drop_front(), to = to.drop_front();
  while (from.back() == to.back())
    from = from.drop_back(), to = to.drop_back();
  if (holdsSequentialCode(*from.front()))
    refuse("loop '{0}' holds plain stores or control flow, whose order "
           "matters; only loops around blocks can be reordered",
           from.front()->var);
  requireNoOverwrites(request.kernel, *from.front());
  return Edits()
      .replace(from.front(), permute(from, to))
      .applyTo(request.kernel.body);
}

static Body annotate(Request &request, LoopKind kind) {
  Path path = request.loop(0);
  For loop = *path.back();
  loop.kind = kind;
  return Edits().replace(path.back(), loop).applyTo(request.kernel.body);
}

/// Shares the iterations of a loop among threads.
///
///   for i in n    =>    parallel for i in n
Body parallel(Request &request) {
  return annotate(request, LoopKind::Parallel);
}

/// Runs the iterations of a loop, of any extent, in the lanes of vectors.
///
///   for i in n    =>    vectorized for i in n
Body vectorize(Request &request) {
  return annotate(request, LoopKind::Vectorized);
}

/// Repeats the body of a loop of constant extent.
///
///   for i in 4    =>    unrolled for i in 4
Body unroll(Request &request) { return annotate(request, LoopKind::Unrolled); }

} // namespace plait::schedule
