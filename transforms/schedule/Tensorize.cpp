#include "ir/scalar/Intrinsic.h"
#include "transforms/schedule/Primitives.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::schedule {

static const Intrinsic &intrinsicNamed(StringRef name) {
  std::vector<std::string> known;
  for (const Intrinsic &intrinsic : allIntrinsics()) {
    if (intrinsic.name == name)
      return intrinsic;
    known.push_back(intrinsic.name.str());
  }
  refuse("there is no intrinsic '{0}'; the intrinsics are {1}", name,
         listed(known));
}

/// The statement at the bottom of the perfect nest that starts at `loop`.
static const Block &soleBlockOf(const For &loop) {
  for (const For *inner = &loop; inner && inner->body.size() == 1;) {
    const Stmt &only = inner->body.front();
    if (only.as<Block>() && !isSequential(only))
      return *only.as<Block>();
    inner = only.as<For>();
    if (inner && inner->extent.uses(loop.var))
      break;
  }
  refuse("loop '{0}' holds more than plain loops around one block; tensorize "
         "before placing anything inside it",
         loop.var);
}

static Intrinsic::Factors requireProducts(const Block &block,
                                          const Intrinsic &intrinsic) {
  std::optional<Intrinsic::Factors> factors;
  if (block.reducer && block.reducer->isBuiltin && block.reducer->name == "sum")
    factors = intrinsic.factorsOf(block.values.front());
  if (!factors)
    refuse("block '{0}' is no sum of the products that '{1}' takes; write it "
           "as sum(i32(a) * i32({2})) with a: {3} and b: {4}",
           block.name, intrinsic.name,
           intrinsic.limit ? format("min(max(b, -{0}), {0})", intrinsic.limit)
                           : "b",
           intrinsic.left, intrinsic.right);
  return *factors;
}

/// The reduce axis of which `loop` is the lowest digit.
static Axis &axisOf(Block &block, const For &loop) {
  auto isFed = [&](const Axis &axis) { return axis.binding.uses(loop.var); };
  auto axis = llvm::find_if(block.axes, isFed);
  if (llvm::count_if(block.axes, isFed) == 1 && axis->isReduce()) {
    Index rest = axis->binding - Index::var(loop.var);
    if (!rest.uses(loop.var) && exactDiv(rest, loop.extent))
      return *axis;
  }
  refuse("loop '{0}' does not step through aligned runs of one reduce axis of "
         "block '{1}'; split a reduce loop by {2} and name the inner one",
         loop.var, block.name, loop.extent);
}

/// Has the block that fills a buffer clamp its elements, if only the right
/// factor reads them. Returns what is left of that factor.
static Expr clampWhenStoring(const Intrinsic::Factors &factors, int64_t limit,
                             const Kernel &kernel, Edits &edits) {
  const Expr &factor = factors.right;
  Expr element = *unclamped(factor, -limit, limit);
  const Access *load = element.asLoad();
  if (!load || !declarationOf(kernel, load->buffer).alloc ||
      llvm::any_of(readsOf(factors.left), [&](const Read &read) {
        return read.access.buffer == load->buffer;
      }))
    return factor;
  int64_t accesses = 0;
  mapAccesses(kernel.body, [&](const Access &access) {
    accesses += access.buffer == load->buffer;
    return access;
  });
  for (const Site &site : sitesOf(kernel.body)) {
    if (accesses != 2 || site.block->reducer ||
        site.block->targets.size() != 1 || !site.writesBuffer(load->buffer))
      continue;
    Block writer = *site.block;
    writer.values = {clamped(writer.values[0],
                             Expr::constant(element.dtype(), -limit),
                             Expr::constant(element.dtype(), limit))};
    edits.replace(site.block, writer);
    return element;
  }
  return factor;
}

/// Replaces a short reduce loop by the definition of an intrinsic. The axis
/// then counts whole runs, and what a tail lacks counts as zero.
///
///   for ko, ki in 4:                for ko:
///     S = sum(a(ko * 4 + ki))  =>     S = sum(a(ko * 4) + ... + a(ko * 4 + 3))
Body tensorize(Request &request) {
  Path path = request.loop(0);
  const For &loop = *path.back();
  const Intrinsic &intrinsic = intrinsicNamed(request.name(1));
  const Block &old = soleBlockOf(loop);
  Block block = old;
  Intrinsic::Factors factors = requireProducts(block, intrinsic);
  if (loop.extent != intrinsic.depth)
    refuse("loop '{0}' has the extent {1}, but '{2}' adds {3} products; split "
           "it by {3} and name the inner loop",
           loop.var, loop.extent, intrinsic.name, intrinsic.depth);
  Axis &axis = axisOf(block, loop);
  Index bound = guardLess(axis.binding, axis.extent);
  for (const Index &guard : block.guards)
    if (guard.uses(loop.var) && guard != bound)
      refuse("a guard of block '{0}' cuts loop '{1}' short within the axis "
             "'{2}'; split only by multiples of {3}",
             block.name, loop.var, axis.name, intrinsic.depth);

  Edits edits;
  if (intrinsic.limit != 0)
    factors.right =
        clampWhenStoring(factors, intrinsic.limit, request.kernel, edits);
  bool hasTail = request.facts.simplify(axis.extent % loop.extent) != 0;
  std::vector<Intrinsic::Factors> products;
  for (int64_t step = 0; step < intrinsic.depth; ++step) {
    Index position = Index::var(axis.name) * loop.extent + step;
    Substitution values = {{axis.name, position}};
    if (!block.bindings().contains(loop.var))
      values[loop.var] = step;
    auto atStep = [&](const Expr &factor) {
      Expr value = factor.substitute(values);
      return hasTail && step > 0 ? select(isLess(position, axis.extent), value,
                                          Expr::constant(value.dtype(), 0))
                                 : value;
    };
    products.push_back({atStep(factors.left), atStep(factors.right)});
  }
  block.values = {intrinsic.define(products)};
  axis.binding = *exactDiv(axis.binding - Index::var(loop.var), loop.extent);
  axis.extent = request.facts.simplify(ceilDiv(axis.extent, loop.extent));
  llvm::replace(block.guards, bound, guardLess(axis.binding, axis.extent));
  return edits
      .insertAfter(&loop, Edits().replace(&old, block).applyTo(loop.body))
      .erase(&loop)
      .applyTo(request.kernel.body);
}

} // namespace plait::schedule
