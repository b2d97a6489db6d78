#include "transforms/schedule/Motion.h"
#include "transforms/schedule/Primitives.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

/// Gives `block` one spatial axis for each dimension of `buffer`, and makes it
/// store there.
static std::vector<Index> storeToAll(Detached &block, const Buffer &buffer) {
  std::vector<Index> point;
  for (auto [dim, extent] : llvm::enumerate(buffer.type.shape))
    point.push_back(
        block.addAxis(format("d{0}", dim), Axis::Kind::Spatial, extent));
  block.block.targets = {{buffer.name, point}};
  return point;
}

static void requireReads(const Site &site, const Buffer &buffer) {
  if (site.readsBuffer(buffer.name))
    return;
  std::vector<std::string> known;
  for (const Read &read : readsOf(site.block->values))
    if (!llvm::is_contained(known, read.access.buffer))
      known.push_back(read.access.buffer);
  refuse("block '{0}' does not read '{1}'; it reads {2}", site.block->name,
         buffer.name, listed(known));
}

/// The guards under which `writer` has stored to `point` of `buffer`.
static std::vector<Index> writtenWhere(const Site &writer, size_t depth,
                                       StringRef buffer, ArrayRef<Index> point,
                                       const Facts &facts) {
  Detached producer(writer, depth, facts);
  producer.dropReduction();
  Inverse inverse = producer.inverseOfStore(buffer, facts);
  std::vector<Index> guards = inverse.guardsAt(point);
  for (auto [index, end] : llvm::zip(point, inverse.box.end))
    guards.push_back(guardLess(index, end));
  for (const Index &guard : producer.block.guards)
    guards.push_back(guard.substitute(inverse.box.preimage(point)));
  return guards;
}

/// Makes a block read a copy of a buffer. `compute_at` then narrows the copy to
/// a tile, which packs that tile densely.
///
///   Y[i] = f(X[i])    =>    X_cache[d0] = X[d0]
///                           Y[i] = f(X_cache[i])
Body cacheRead(Request &request) {
  const Kernel &kernel = request.kernel;
  Site site = request.block(0);
  const Buffer &source = request.buffer(1);
  requireReads(site, source);
  requireInputsReady(kernel, site, site);
  size_t depth = declarationOf(kernel, source.name).loops.size();
  std::vector<Site> writers = writersOf(kernel, source.name);
  for (const Site &writer : writers)
    if (writer.sharedDepth(site) > depth)
      refuse("'{0}' is not complete before loop '{1}', in which block '{2}' "
             "writes it; take this step before moving block '{3}' there",
             source.name, site.loops[depth]->var, writer.block->name,
             site.block->name);

  NameSet taken = kernel.names();
  Detached copy(request.nameBlock("copy_" + source.name));
  copy.location = site.stmt->location();
  Buffer cache = {taken.fresh(source.name + "_cache"), source.type};
  std::vector<Index> point = storeToAll(copy, cache);
  copy.block.values = {Expr::load(source.type.dtype, {source.name, point})};
  if (writers.size() == 1 && !isUsedSequentially(kernel, source.name))
    copy.block.guards =
        writtenWhere(writers.front(), depth, source.name, point, request.facts);
  return Edits()
      .insertBefore({site, depth}, {site.stmt->with(Alloc{cache}),
                                    copy.attach(wholeTile(copy.block), taken)})
      .replace(site.block,
               renameBuffer({*site.stmt}, source.name, cache.name)[0].node())
      .applyTo(kernel.body);
}

/// The allocation `packed`, and a block that fills it from `input`.
static Body packInput(Request &request, const Buffer &input,
                      const Buffer &packed, ArrayRef<std::string> vars,
                      const Inverse &inverse) {
  Detached pack(request.nameBlock("pack_" + input.name));
  pack.location = request.kernel.location;
  std::vector<Index> point = storeToAll(pack, packed);
  Substitution preimage = inverse.box.preimage(point);
  Access source = {input.name, {}};
  for (const std::string &var : vars)
    source.indices.push_back(preimage[var]);

  Facts facts = request.facts;
  for (const Range &range : spatialRanges(pack.block))
    facts.addLoop(range.var, range.extent);
  std::vector<Index> inside;
  for (const Index &guard : inverse.guardsAt(point))
    if (!llvm::is_contained(inside, guard) && !facts.proves(guard))
      inside.push_back(guard);
  DType dtype = input.type.dtype;
  pack.block.values = {select(holds(inside), Expr::load(dtype, source),
                              Expr::constant(dtype, 0))};
  return {Stmt(Alloc{packed}, pack.location),
          pack.attach(wholeTile(pack.block), request.kernel.names())};
}

/// Stores a buffer under a one-to-one map of its indices, padded to whole
/// tiles. An input is copied by a new block, which fills the padding with zero.
///
///   W: [64, 50]                W_packed: [4, 64, 16]
///   ... W[k, j]        =>      W_packed[a, k, b] = W[k, a * 16 + b], or 0
///                              ... W_packed[j / 16, k, j % 16]
Body transformLayout(Request &request) {
  const Kernel &kernel = request.kernel;
  const Buffer &buffer = request.buffer(0);
  if (kernel.isOutput(buffer.name))
    refuse("callers rely on the layout of the output '{0}'; apply cache_write "
           "and transform the new buffer",
           buffer.name);
  std::vector<std::string> vars = request.names(1);
  if (vars.size() != buffer.type.rank())
    refuse("'{0}' has rank {1}, not {2}; name each of its dimensions",
           buffer.name, buffer.type.rank(), vars.size());
  std::vector<Range> domain;
  for (auto [var, extent] : llvm::zip(vars, buffer.type.shape)) {
    if (llvm::is_contained(kernel.symbols(), var))
      refuse("'{0}' is a symbol; give the dimension another name", var);
    domain.push_back({var, extent});
  }
  std::vector<Index> map = request.indices(2, VarSet(vars.begin(), vars.end()));
  std::optional<Inverse> inverse = invert(map, domain, request.facts);
  if (!inverse || !llvm::all_of(inverse->box.begin, [&](const Index &begin) {
        return request.facts.proves(begin);
      }))
    refuse("{0} is not proved to map '{1}' one-to-one and without gaps to "
           "indices from 0; permute dimensions, split them as in [i / 8, i % "
           "8] or merge them",
           str(map), buffer.name);

  bool isInput = kernel.isInput(buffer.name);
  Buffer laidOut = {isInput ? kernel.names().fresh(buffer.name + "_packed")
                            : buffer.name,
                    {buffer.type.dtype, inverse->box.end}};
  Body body = kernel.body;
  if (!isInput) {
    const Stmt *old = declarationOf(kernel, buffer.name).alloc;
    Alloc alloc = *old->as<Alloc>();
    alloc.buffer = laidOut;
    body = Edits().replace(old, alloc).applyTo(body);
  }
  body = mapAccesses(body, [&](const Access &access) {
    if (access.buffer != buffer.name)
      return access;
    Substitution point;
    for (auto [var, index] : llvm::zip(vars, access.indices))
      point[var] = index;
    return substitute(Access{laidOut.name, map}, point);
  });
  if (isInput) {
    Body pack = packInput(request, buffer, laidOut, vars, *inverse);
    body.insert(body.begin(), pack.begin(), pack.end());
  }
  return body;
}

static Body insertPrefetch(const Kernel &kernel, const Path &path,
                           Prefetch hint) {
  For loop = *path.back();
  const std::string &buffer = hint.address.buffer;
  Path scope = declarationOf(kernel, buffer).loops;
  if (!startsWith(path, scope) || scope.size() == path.size())
    refuse("'{0}' is allocated inside loop '{1}'; choose a loop inside '{2}'",
           buffer, startsWith(scope, path) ? loop.var : scope.back()->var,
           scope.back()->var);
  if (loop.body.empty())
    refuse("loop '{0}' is empty; choose one that does work", loop.var);
  loop.body.insert(loop.body.begin(), loop.body.front().with(std::move(hint)));
  return Edits().replace(path.back(), loop).applyTo(kernel.body);
}

/// Asks, at the top of any loop, for an element by its row-major position. This
/// keeps memory busy during work that does not touch the buffer.
///
///   for k:  ...    =>    for k:  prefetch X[0, 0] + k * 16;  ...
Body prefetchAt(Request &request) {
  const Buffer &buffer = request.buffer(0);
  Path path = request.loop(1);
  return insertPrefetch(request.kernel, path,
                        {{buffer.name, Shape(buffer.type.rank(), 0)},
                         request.index(2, varsOf(path))});
}

/// Asks, at the top of a loop, for the memory that lies some elements past
/// where a block first reads a buffer in that iteration.
///
///   for k:                       for k:
///     for j:  ... W[k, j]   =>     prefetch W[k, 0] + 64
///                                  for j:  ... W[k, j]
Body prefetch(Request &request) {
  Site site = request.block(0);
  const Buffer &buffer = request.buffer(1);
  Path path = request.loop(2);
  Index distance = request.index(3, varsOf(path));
  bool isStreaming = request.size() > 4;
  if (isStreaming && request.name(4) != "streaming")
    refuse("there is no kind of prefetch called '{0}'; write 'streaming', or "
           "leave it out",
           request.name(4));
  requireReads(site, buffer);
  if (!startsWith(site.loops, path))
    refuse("loop '{0}' does not enclose block '{1}'; choose one that does",
           path.back()->var, site.block->name);
  std::vector<Read> reads = site.reads();
  Access address = llvm::find_if(reads, [&](const Read &read) {
                     return read.access.buffer == buffer.name;
                   })->access;
  if (address.dependsOnData())
    refuse("the address {0} depends on data; prefetch what loops alone index",
           address);

  Substitution start;
  for (const std::string &var : site.varsFrom(path.size()))
    start[var] = 0;
  return insertPrefetch(request.kernel, path,
                        {substitute(address, start), distance, isStreaming});
}

} // namespace plait::schedule
