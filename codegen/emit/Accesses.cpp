#include "codegen/emit/Lanes.h"
#include "codegen/emit/Scalars.h"
#include "codegen/emit/Values.h"
#include "codegen/runtime/Runtime.h"

namespace plait {
namespace {

/// Where in `plait_zeros` a pointer to it stands. Later loads of a tile mostly
/// lie above the first.
constexpr int64_t zerosOrigin = PlaitZeroBytes / 4;
/// A line that is needed within so many bytes is fetched into the first cache,
/// and any other into the second.
constexpr int64_t nearBytes = 1024;

/// Whether `plait_zeros` holds all elements at `offsets` from its origin.
bool fitsInZeros(const Interval &offsets, DType dtype) {
  return offsets.low && offsets.high &&
         *offsets.low >= -zerosOrigin / bytesOf(dtype) &&
         *offsets.high < (PlaitZeroBytes - zerosOrigin) / bytesOf(dtype);
}

} // namespace

ValueEmitter::Place ValueEmitter::locate(const Access &access) const {
  const Memory &memory = buffers.at(access.buffer);
  Place place{access, memory, memoryType(unit, memory.type.dtype),
              flatten(access.indices, memory.type.shape)};
  place.varying = varyingPart(place.flat);
  place.offsets = laneValues(place.varying);
  if (!place.offsets && !place.flat.dependsOnData()) {
    // A loop over several axes at once often walks them contiguously.
    place.flat = facts.simplify(place.flat);
    place.varying = varyingPart(place.flat);
    place.offsets = laneValues(place.varying);
  }
  return place;
}

bool ValueEmitter::isInBounds(const Place &place) const {
  auto [low, high] = facts.range(place.flat);
  return low >= 0 && high &&
         high < facts.range(place.memory.type.elements()).low;
}

/// Adds the terms of each loop in one step, from the outermost on, and the
/// constant last. The accesses of a tile then share all steps but the last,
/// which folds into the instruction.
llvm::Value *ValueEmitter::address(const Place &place, llvm::Value *pointer,
                                   const Index &offset) {
  std::map<size_t, Index> steps;
  for (const Term &term : offset.terms()) {
    Index part(term);
    Index &step = steps[depthOf(part)];
    step = step + part;
  }
  for (const auto &[depth, step] : steps)
    pointer = advance(unit, place.element, pointer, index(step).value);
  return advance(unit, place.element, pointer,
                 builder.getInt64(offset.constantTerm()));
}

/// Chooses between the buffer and `plait_zeros` in the outermost loop where
/// `condition` is known, and from which the rest of the offset stays in the
/// zeros. Loads that differ only by a constant share the choice.
llvm::Value *ValueEmitter::addressOrZeros(const Place &place,
                                          llvm::Value *condition) {
  Index uniform = place.flat - place.varying;
  DType dtype = place.memory.type.dtype;
  for (size_t depth = predicate.depth; depth <= preheaders.size(); ++depth) {
    Index outer;
    for (const Term &term : uniform.terms())
      if (Index part(term); depthOf(part) <= depth)
        outer = outer + part;
    size_t key =
        llvm::hash_combine(predicate.hash, place.memory.base, outer.hash());
    int64_t &anchor =
        anchors.try_emplace(key, uniform.constantTerm()).first->second;
    auto fits = [&] {
      return fitsInZeros(facts.range(place.flat - outer - anchor), dtype);
    };
    if (!fits())
      anchor = uniform.constantTerm();
    if (!fits())
      continue;
    llvm::Value *zeros =
        advance(unit, builder.getInt8Ty(), unit.external("plait_zeros"),
                builder.getInt64(zerosOrigin));
    llvm::Value *chosen = builder.CreateSelect(
        condition, address(place, place.memory.base, outer + anchor), zeros);
    return address(place, chosen, uniform - outer - anchor);
  }
  return nullptr;
}

llvm::Value *ValueEmitter::addresses(const Place &place) {
  // An active lane is in bounds, so in a small buffer 32 bits give its place.
  int64_t size = place.memory.type.elements().asConstant().value_or(INT64_MAX);
  unsigned bits = size <= INT32_MAX ? 32 : bitsFor(place.varying);
  Index uniform = size <= INT32_MAX ? 0 : place.flat - place.varying;
  llvm::Value *pointer = address(place, place.memory.base, uniform);
  return advance(unit, place.element, pointer,
                 sum(place.flat - uniform, bits).broadcast(lanes).value);
}

ValueEmitter::Guarded ValueEmitter::load(const Access &access,
                                         bool prefersZeros) {
  Place place = locate(access);
  const Memory &memory = place.memory;
  bool isGuarded = (predicate.uniform || predicate.mask) &&
                   ((prefersZeros && !memory.isTile) || place.isGather() ||
                    !isInBounds(place));
  Predicate guard = isGuarded ? predicate : Predicate{};
  auto loaded = [&](llvm::Value *stored, bool isZeroed) {
    return Guarded{fromMemory(memory.type.dtype, {unit, stored}), isZeroed};
  };

  if (!isGuarded && memory.isTile &&
      place.varying == Index::var(lane) * lanes &&
      memory.type.elements() == lanes * lanes && lanes > 1)
    if (auto column = (place.flat - place.varying).asConstant())
      return loaded(loadColumn(unit, place.element, memory.base, lanes, *column,
                               memory.tag),
                    false);

  bool isUniform = place.varying == 0;
  llvm::Value *condition = isUniform ? holdsAnywhere(guard) : guard.uniform;
  llvm::Value *pointer = nullptr;
  if (!place.isGather())
    pointer = condition
                  ? addressOrZeros(place, condition)
                  : address(place, memory.base, place.flat - place.varying);
  if (isUniform)
    return loaded(loadFrom(unit, place.element, pointer, nullptr, memory.tag),
                  isGuarded && !guard.mask);
  if (pointer)
    return loaded(LaneAccess{unit, place.element, pointer, *place.offsets,
                             guard.mask, memory.tag, memory.isTile}
                      .load(),
                  isGuarded);
  llvm::Value *mask = both(guard.uniform, guard.mask);
  if (mask)
    mask = Num(unit, mask).broadcast(lanes).value;
  return loaded(gather(unit, place.element, addresses(place), mask, memory.tag),
                isGuarded);
}

void ValueEmitter::store(const Access &access, Num value) {
  Place place = locate(access);
  const Memory &memory = place.memory;
  Num stored = toMemory(memory.type.dtype, value);
  if (place.isGather())
    return scatter(unit, stored.broadcast(lanes).value, addresses(place),
                   predicate.mask, memory.tag);
  llvm::Value *pointer =
      address(place, memory.base, place.flat - place.varying);
  if (place.varying == 0 && !stored.lanes())
    return unit.when(holdsAnywhere(predicate), [&] {
      storeTo(unit, stored.value, pointer, nullptr, memory.tag);
    });

  stored = stored.broadcast(lanes);
  LaneAccess target{unit,           place.element, pointer,      *place.offsets,
                    predicate.mask, memory.tag,    memory.isTile};
  // No other thread sees this function's stack, so it may be written back.
  if (target.mask && llvm::isa<llvm::AllocaInst>(memory.base) &&
      target.isContiguous() && isInBounds(place)) {
    Num mask(unit, std::exchange(target.mask, nullptr));
    stored = mask.choose(stored, stored.wrap(target.load()));
  }
  target.store(stored.value);
}

void ValueEmitter::prefetch(const Prefetch &request) {
  Place place = locate(request.address);
  Index offset = place.flat + request.distance;
  if (varies(offset)) {
    // The first lane stands for all, but its loads may be out of bounds.
    if (offset.dependsOnData())
      return;
    offset = offset.substitute({{lane, 0}});
  }
  int64_t distance = request.distance.asConstant().value_or(0);
  bool isNear =
      distance > 0 && distance <= nearBytes / bytesOf(place.memory.type.dtype);
  llvm::Value *pointer = address(place, place.memory.base, offset);
  constexpr int read = 0, firstCache = 3, secondCache = 2, noCache = 0,
                data = 1;
  int locality = request.isStreaming ? noCache
                 : isNear            ? firstCache
                                     : secondCache;
  builder.CreateIntrinsic(llvm::Intrinsic::prefetch, {pointer->getType()},
                          {pointer, builder.getInt32(read),
                           builder.getInt32(locality), builder.getInt32(data)});
}

} // namespace plait
