#include "transforms/schedule/Schedule.h"

#include "ir/verify/Verifier.h"
#include "transforms/schedule/Annotations.h"
#include "transforms/schedule/Primitives.h"
#include "transforms/schedule/Tidy.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait {

using namespace schedule;

constexpr size_t unlimited = SIZE_MAX;

static const Primitive primitives[] = {
    {"split", "outer, inner = split(loop, factor[, balanced[, parts]])",
     "Cuts a loop into tiles, with a guard for the tail", 2, 4, split},
    {"fuse", "fused = fuse(loop, loop, ...)", "Merges directly nested loops", 1,
     unlimited, fuse},
    {"reorder", "reorder(loop, ...)", "Permutes loops of one perfect nest", 1,
     unlimited, reorder},
    {"parallel", "parallel(loop)", "Shares a loop among threads", 1, 1,
     schedule::parallel},
    {"vectorize", "vectorize(loop)", "Runs a loop in vector lanes", 1, 1,
     vectorize},
    {"unroll", "unroll(loop)", "Repeats the body of a loop of constant extent",
     1, 1, unroll},
    {"compute_at", "compute_at(block, loop)",
     "Computes a producer tile by tile in a loop of its readers", 2, 2,
     computeAt},
    {"reverse_compute_at", "reverse_compute_at(block, loop)",
     "Moves a consumer into a loop of its producer", 2, 2, reverseComputeAt},
    {"inline", "inline(block)", "Substitutes a block's value in its readers", 1,
     1, inlineBlock},
    {"reverse_inline", "reverse_inline(block)",
     "Folds a consumer into its producer", 1, 1, reverseInline},
    {"cache_read", "copy = cache_read(block, buffer)",
     "Makes a block read a copy of a buffer", 2, 2, cacheRead},
    {"cache_write", "copy = cache_write(block)",
     "Makes a block write a new buffer, which is then copied", 1, 1,
     cacheWrite},
    {"rfactor", "partial = rfactor(loop)",
     "Keeps a partial result for each iteration of a reduce loop", 1, 1,
     rfactor},
    {"tensorize", "tensorize(loop, intrinsic)",
     "Replaces a short reduce loop by a dot-product instruction", 2, 2,
     tensorize},
    {"transform_layout",
     "[pack =] transform_layout(buffer, [name, ...], [index, ...])",
     "Permutes, tiles or merges the dimensions of a buffer", 3, 3,
     transformLayout},
    {"rolling_buffer", "rolling_buffer(buffer)",
     "Keeps the halo of a tile for the next iteration", 1, 1, rollingBuffer},
    {"prefetch", "prefetch(block, buffer, loop, distance[, streaming])",
     "Asks for memory ahead of a block's reads", 4, 5, prefetch},
    {"prefetch_at", "prefetch_at(buffer, loop, position)",
     "Asks for an element of a buffer from any loop", 3, 3, prefetchAt},
};

ArrayRef<Primitive> allPrimitives() { return primitives; }

static const Primitive &primitiveFor(const Step &step) {
  std::vector<std::string> known;
  for (const Primitive &primitive : primitives) {
    known.push_back(primitive.name.str());
    if (primitive.name != step.primitive)
      continue;
    size_t count = step.arguments.size();
    if (count < primitive.minArguments || count > primitive.maxArguments)
      refuse("it has too {0} arguments; write {1}",
             count < primitive.minArguments ? "few" : "many",
             primitive.signature);
    return primitive;
  }
  refuse("there is no such primitive; the primitives are {0}", listed(known));
}

/// The step as a script spells it, without its results.
static std::string describe(const Step &step) {
  std::vector<std::string> arguments;
  for (const Attribute &argument : step.arguments)
    if (const auto *index = std::get_if<Index>(&argument))
      arguments.push_back(index->str());
    else if (const auto *name = std::get_if<std::string>(&argument))
      arguments.push_back(*name);
    else if (const auto *list = std::get_if<std::vector<Index>>(&argument))
      arguments.push_back(str(*list));
    else if (const auto *number = std::get_if<double>(&argument))
      arguments.push_back(Scalar::fromDouble(DType::F64, *number).str());
    else
      arguments.emplace_back("[...]");
  return format("{0}({1})", step.primitive, llvm::join(arguments, ", "));
}

std::vector<std::string> Schedule::apply(Step step) {
  Kernel next = current;
  try {
    if (current.stage == Kernel::Stage::Lowered)
      refuse("kernel '{0}' is lowered; schedule it before lower-blocks",
             current.name);
    Request request(current, step);
    next.body = tidy(primitiveFor(step).run(request), current);
    step.results = request.results();
    checkAnnotations(next);
    if (verifyEach)
      verify(next);
  } catch (const Error &error) {
    throw Error(step.location.isKnown() ? step.location : current.location,
                format("cannot apply {0}: {1}", describe(step), error.message),
                error.kind);
  }
  current = std::move(next);
  return trace.emplace_back(std::move(step)).results;
}

} // namespace plait
