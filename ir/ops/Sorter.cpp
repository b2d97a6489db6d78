#include "ir/ops/Sorter.h"

#include <cmath>

namespace plait {

using enum ScalarOp;

/// How many keys are ranked at once, in parts of a vector or two.
constexpr int64_t rankedKeys = 64, partKeys = 16;

/// The entries in a first run. Each doubling costs as much again, and saves one
/// pass of merges.
static int64_t runLength(DType dtype) { return bytesOf(dtype) > 4 ? 128 : 256; }

Sorter::Sorter(Rule &rule, DType dtype, const Index &capacity, bool descends)
    : rule(rule), descends(descends), half(capacity + rankedKeys),
      keys(rule.allocate("Keys", {dtype, {2 * half}})),
      positions(rule.allocate("Places", {DType::I64, {2 * half}})),
      length(rule, "Length"), source(rule, "Source"),
      nans(
          rule.allocate("Nans", {DType::I64, {isFloat(dtype) ? capacity : 0}})),
      nanCount(rule, "NanCount") {}

Expr Sorter::entry(const Index &place,
                   function_ref<Expr(const Index &)> ofNumber,
                   function_ref<Expr(const Index &)> ofNan) const {
  if (!isFloat(keys.type.dtype))
    return ofNumber(*source + place);
  if (descends)
    return select(isLess(place, *nanCount), ofNan(place),
                  ofNumber(*source + place - *nanCount));
  return select(isLess(place, *length), ofNumber(*source + place),
                ofNan(place - *length));
}

Expr Sorter::key(const Index &place) const {
  return entry(
      place, [&](const Index &at) { return load(keys, at); },
      [&](const Index &) { return Expr::constant(keys.type.dtype, NAN); });
}

Expr Sorter::position(const Index &place) const {
  return entry(
      place, [&](const Index &at) { return load(positions, at); },
      [&](const Index &at) { return load(nans, at); });
}

Expr Sorter::leads(const Expr &first, const Expr &second) const {
  return Expr::op(descends ? Gt : Lt, {first, second});
}

Expr Sorter::precedes(const Expr &first, const Expr &second) const {
  const Expr &high = descends ? first : second;
  const Expr &low = descends ? second : first;
  return Expr::op(And, {Expr::op(Not, {Expr::op(Le, {high, low})}),
                        Expr::op(Eq, {low, low})});
}

void Sorter::clear() {
  length.set(0);
  source.set(0);
  nanCount.set(0);
}

void Sorter::append(const Expr &key, const Index &position) {
  Expr isNan = isFloat(key.dtype()) ? Expr::op(Ne, {key, key})
                                    : Expr::constant(DType::Bool, 0);
  rule.when(Expr::op(Not, {isNan}), [&] {
    rule.store(keys, *length, key);
    rule.store(positions, *length, Expr::index(position));
    length.add(1);
  });
  rule.when(isNan, [&] {
    rule.store(nans, *nanCount, Expr::index(position));
    nanCount.add(1);
  });
}

void Sorter::copy(const Index &from, const Index &to) {
  rule.store(keys, to, load(keys, from));
  rule.store(positions, to, load(positions, from));
}

void Sorter::sort(const Index &count) {
  sortRuns();
  int64_t first = runLength(keys.type.dtype);
  if (rule.facts().proves(first + rankedKeys - half))
    return;
  Counter width(rule, "Width");
  width.set(first);
  width.runTo(*length, *width, [&] { mergeRuns(*width, count); });
}

/// The place of a key in its run is the number of those that come before it.
void Sorter::sortRuns() {
  DType dtype = keys.type.dtype;
  int64_t run = runLength(dtype);
  Counter group(rule, "Group");
  group.runTo(*length, rankedKeys, [&] {
    Buffer own = rule.allocate("Own", {dtype, {rankedKeys}}),
           counts = rule.allocate("Counts", {DType::I32, {rankedKeys}}),
           ranks = rule.allocate("Ranks", counts.type),
           rival = rule.allocate("Rival", {dtype});
    auto inLanes = [&](function_ref<void(const Index &)> body) {
      auto inPart = [&](Point part) {
        rule.loop(
            Range{"lane", partKeys},
            [&](Point at) { body(part[0] * partKeys + at[0]); },
            LoopKind::Vectorized);
      };
      rule.loop(Range{"part", rankedKeys / partKeys}, inPart,
                LoopKind::Unrolled);
    };
    inLanes([&](const Index &lane) {
      rule.store(own, lane, load(keys, *group + lane));
    });

    Index start = *group / run * run;
    Counter other(rule, "Other");
    other.set(start);
    auto countTo = [&](const Index &end,
                       function_ref<Expr(const Index &lane)> isBefore) {
      other.runTo(min(end, *length), 1, [&] {
        rule.store(rival, {}, load(keys, *other));
        inLanes([&](const Index &lane) {
          Expr count = load(counts, lane);
          rule.store(counts, lane,
                     select(isBefore(lane),
                            count + Expr::constant(DType::I32, 1), count));
        });
      });
    };
    auto wins = [&](const Index &lane) {
      return leads(load(rival, {}), load(own, lane));
    };
    auto winsOrTies = [&](const Index &lane) {
      return Expr::op(Not, {leads(load(own, lane), load(rival, {}))});
    };
    countTo(*group, winsOrTies);
    countTo(*group + rankedKeys, [&](const Index &lane) {
      auto narrow = [](const Index &index) {
        return Expr::cast(DType::I32, Expr::index(index));
      };
      Expr isEarlier = Expr::op(Lt, {narrow(*other - *group), narrow(lane)});
      return Expr::op(
          Or, {wins(lane), Expr::op(And, {winsOrTies(lane), isEarlier})});
    });
    countTo(start + run, wins);

    // The counts stay in registers only if no variable indexes them.
    inLanes([&](const Index &lane) {
      rule.store(ranks, lane, load(counts, lane));
    });
    other.set(0);
    other.runTo(min(*length - *group, rankedKeys), 1, [&] {
      Index rank = toIndex(Expr::cast(DType::I64, load(ranks, *other)));
      copy(*group + *other, half + start + rank);
    });
  });
  source.set(half);
}

void Sorter::mergeRuns(const Index &width, const Index &count) {
  Counter start(rule, "Start"), left(rule, "Left"), right(rule, "Right"),
      next(rule, "Next"), takesRight(rule, "TakesRight");
  Index target = half - *source;
  start.runTo(*length, 2 * width, [&] {
    Index middle = *source + min(*start + width, *length);
    Index end = min(*start + 2 * width, *length);
    left.set(*source + *start);
    right.set(middle);
    next.set(target + *start);
    next.runTo(target + min(*start + count, end), 1, [&] {
      Expr isAhead =
          Expr::op(And, {isLess(*right, *source + end),
                         leads(load(keys, *right), load(keys, *left))});
      takesRight.set(toIndex(Expr::cast(
          DType::I64, Expr::op(Or, {isAhead, isEqual(*left, middle)}))));
      copy(*left + *takesRight * (*right - *left), *next);
      left.add(1 - *takesRight);
      right.add(*takesRight);
    });
  });
  source.set(target);
}

} // namespace plait
