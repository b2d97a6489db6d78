#include "codegen/emit/Lanes.h"

#include <bit>
#include <map>

namespace plait {
namespace {

using llvm::Constant;
using llvm::FixedVectorType;
using Shuffle = llvm::SmallVector<int, 16>;

llvm::Align alignmentOf(llvm::Type *type) {
  return llvm::Align(type->getScalarSizeInBits() / 8);
}

llvm::Instruction *tagged(llvm::Instruction *access, llvm::MDNode *tag) {
  access->setMetadata(llvm::LLVMContext::MD_tbaa, tag);
  return access;
}

bool isFull(llvm::Value *mask) {
  auto *constant = llvm::dyn_cast_or_null<Constant>(mask);
  return !mask || (constant && constant->isAllOnesValue());
}

/// The active lanes of an access, as far as a constant mask shows them.
class Pattern {
public:
  explicit Pattern(const LaneAccess &access)
      : access(access), builder(access.unit.builder),
        lanes(access.offsets.size()),
        isDynamic(access.mask && !llvm::isa<Constant>(access.mask)) {
    auto *known = llvm::dyn_cast_or_null<Constant>(access.mask);
    for (int lane = 0; lane < lanes; ++lane) {
      if (known && known->getAggregateElement(lane)->isNullValue())
        continue;
      active.push_back(lane);
      laneAt[access.offsets[lane]] = lane;
    }
  }

  llvm::Value *load() const {
    if (laneAt.empty())
      return zeros();
    int64_t last = laneAt.rbegin()->first;
    uint64_t span = last - laneAt.begin()->first + 1;
    int width =
        isDynamic ? lanes : std::min<uint64_t>(lanes, std::bit_floor(span));
    std::vector<int64_t> starts = cover(width);
    if (!paysOff(starts))
      return isDynamic ? gather(access.unit, access.element, pointers(),
                                access.mask, access.tag)
                       : loadEach();
    if (!isDynamic)
      starts.back() = last - width + 1;
    llvm::Value *result = zeros();
    for (int64_t start : starts) {
      llvm::Value *chunk = loadFrom(
          access.unit, FixedVectorType::get(access.element, width), at(start),
          isDynamic ? maskFrom(start) : nullptr, access.tag);
      result = merge(result, chunk, start, width);
    }
    return result;
  }

  void store(llvm::Value *value) const {
    std::vector<int64_t> starts = cover(lanes);
    if (isDynamic && !paysOff(starts))
      return scatter(access.unit, value, pointers(), access.mask, access.tag);
    // Before AVX-512, a masked store can cost as much as forty plain ones.
    if (!isDynamic && (!access.unit.has("avx512bw") || !paysOff(starts)))
      return storeRuns(value);
    for (int64_t start : starts)
      storeTo(access.unit,
              builder.CreateShuffleVector(value, lanesFrom(start, lanes, -1)),
              at(start), maskFrom(start), access.tag);
  }

private:
  /// The starts of the fewest chunks of `width` that hold all elements.
  std::vector<int64_t> cover(int width) const {
    std::vector<int64_t> starts;
    for (auto [offset, lane] : laneAt)
      if (starts.empty() || offset >= starts.back() + width)
        starts.push_back(offset);
    return starts;
  }

  /// Whether whole chunks serve, and better than single elements. A mask cannot
  /// be moved to an element that two lanes share, and without mask registers
  /// LLVM 22 can lose the false lanes of a mask that it shuffles.
  bool paysOff(ArrayRef<int64_t> starts) const {
    return !access.isTile && 2 * starts.size() <= active.size() &&
           (!isDynamic ||
            (laneAt.size() == active.size() && access.unit.has("avx512bw")));
  }

  llvm::Value *zeros() const {
    return Constant::getNullValue(FixedVectorType::get(access.element, lanes));
  }
  llvm::Value *at(int64_t offset) const {
    return advance(access.unit, access.element, access.pointer,
                   builder.getInt64(offset));
  }
  llvm::Value *pointers() const {
    llvm::SmallVector<Constant *> offsets;
    for (int64_t offset : access.offsets)
      offsets.push_back(builder.getInt64(offset));
    return advance(access.unit, access.element, access.pointer,
                   llvm::ConstantVector::get(offsets));
  }

  /// The lane of each element of a chunk, or `absent`.
  Shuffle lanesFrom(int64_t start, int width, int absent) const {
    Shuffle shuffle;
    for (int64_t offset = start; offset < start + width; ++offset)
      shuffle.push_back(laneAt.contains(offset) ? laneAt.at(offset) : absent);
    return shuffle;
  }

  llvm::Value *maskFrom(int64_t start) const {
    auto *type = FixedVectorType::get(builder.getInt1Ty(), lanes);
    return builder.CreateShuffleVector(
        access.mask ? access.mask : Constant::getAllOnesValue(type),
        Constant::getNullValue(type), lanesFrom(start, lanes, lanes));
  }

  /// Gives the lanes of `result` that lie in `chunk` their elements.
  llvm::Value *merge(llvm::Value *result, llvm::Value *chunk, int64_t start,
                     int width) const {
    Shuffle spread(lanes, -1), blend = llvm::to_vector<16>(llvm::seq(lanes));
    for (int lane : active)
      if (int64_t position = access.offsets[lane] - start;
          position >= 0 && position < width) {
        spread[lane] = position;
        blend[lane] += lanes;
      }
    return builder.CreateShuffleVector(
        result, builder.CreateShuffleVector(chunk, spread), blend);
  }

  /// No slower than a gather, and much faster on some processors.
  llvm::Value *loadEach() const {
    llvm::Value *result = zeros();
    for (int lane : active) {
      llvm::Value *element =
          loadFrom(access.unit, access.element, at(access.offsets[lane]),
                   nullptr, access.tag);
      result = builder.CreateInsertElement(result, element, lane);
    }
    return result;
  }

  /// Stores consecutive elements together, a power of two at a time.
  void storeRuns(llvm::Value *value) const {
    for (auto run = laneAt.begin(); run != laneAt.end();) {
      auto [start, lane] = *run;
      unsigned width = 1;
      while (laneAt.contains(start + width))
        ++width;
      width = std::bit_floor(width);
      llvm::Value *part =
          width == 1
              ? builder.CreateExtractElement(value, lane)
              : builder.CreateShuffleVector(value, lanesFrom(start, width, -1));
      storeTo(access.unit, part, at(start), nullptr, access.tag);
      std::advance(run, width);
    }
  }

  const LaneAccess &access;
  llvm::IRBuilder<> &builder;
  int lanes;
  bool isDynamic;
  llvm::SmallVector<int, 16> active;
  /// The last active lane at each offset.
  std::map<int64_t, int> laneAt;
};

} // namespace

bool LaneAccess::isContiguous() const {
  return llvm::equal(offsets, llvm::seq<int64_t>(offsets.size()));
}

llvm::Value *LaneAccess::load() const {
  if (!isContiguous())
    return Pattern(*this).load();
  return loadFrom(unit, FixedVectorType::get(element, offsets.size()), pointer,
                  mask, tag);
}

void LaneAccess::store(llvm::Value *value) const {
  if (isContiguous() && (isFull(mask) || !llvm::isa<Constant>(mask)))
    return storeTo(unit, value, pointer, mask, tag);
  Pattern(*this).store(value);
}

llvm::Value *loadColumn(Unit &unit, llvm::Type *element, llvm::Value *square,
                        int lanes, int column, llvm::MDNode *tag) {
  llvm::SmallVector<llvm::Value *, 16> rows;
  for (int row = 0; row < lanes; ++row)
    rows.push_back(loadFrom(
        unit, FixedVectorType::get(element, lanes),
        advance(unit, element, square, unit.builder.getInt64(row * lanes)),
        nullptr, tag));
  // Each round settles one bit: it keeps the elements whose position has that
  // bit of the column, and lets the bit tell the two rows of a pair apart.
  for (int bit = 1; bit < lanes; bit *= 2) {
    Shuffle shuffle;
    for (int lane = 0; lane < lanes; ++lane)
      shuffle.push_back((lane & ~bit) + (column & bit) +
                        (lane & bit ? lanes : 0));
    for (int pair = 0; pair < lanes / (2 * bit); ++pair)
      rows[pair] = unit.builder.CreateShuffleVector(
          rows[2 * pair], rows[2 * pair + 1], shuffle);
  }
  return rows[0];
}

llvm::Value *gather(Unit &unit, llvm::Type *element, llvm::Value *pointers,
                    llvm::Value *mask, llvm::MDNode *tag) {
  llvm::Type *type = pointers->getType()->getWithNewType(element);
  return tagged(unit.builder.CreateMaskedGather(type, pointers,
                                                alignmentOf(type), mask,
                                                Constant::getNullValue(type)),
                tag);
}

void scatter(Unit &unit, llvm::Value *value, llvm::Value *pointers,
             llvm::Value *mask, llvm::MDNode *tag) {
  tagged(unit.builder.CreateMaskedScatter(value, pointers,
                                          alignmentOf(value->getType()), mask),
         tag);
}

llvm::Value *loadFrom(Unit &unit, llvm::Type *type, llvm::Value *pointer,
                      llvm::Value *mask, llvm::MDNode *tag) {
  llvm::Align alignment = alignmentOf(type);
  if (isFull(mask))
    return tagged(unit.builder.CreateAlignedLoad(type, pointer, alignment),
                  tag);
  return tagged(unit.builder.CreateMaskedLoad(type, pointer, alignment, mask,
                                              Constant::getNullValue(type)),
                tag);
}

void storeTo(Unit &unit, llvm::Value *value, llvm::Value *pointer,
             llvm::Value *mask, llvm::MDNode *tag) {
  llvm::Align alignment = alignmentOf(value->getType());
  if (isFull(mask))
    tagged(unit.builder.CreateAlignedStore(value, pointer, alignment), tag);
  else
    tagged(unit.builder.CreateMaskedStore(value, pointer, alignment, mask),
           tag);
}

llvm::Value *advance(Unit &unit, llvm::Type *element, llvm::Value *pointer,
                     llvm::Value *offset) {
  if (offset == unit.builder.getInt64(0))
    return pointer;
  return unit.builder.CreateGEP(element, pointer, offset, "",
                                llvm::GEPNoWrapFlags::noUnsignedSignedWrap());
}

} // namespace plait
