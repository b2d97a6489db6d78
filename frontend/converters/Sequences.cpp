#include "frontend/Container.h"
#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "frontend/Regions.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace plait::frontend {

/// A split into more pieces than this gives a stack.
static constexpr int64_t maxListedItems = 256;

static void checkItem(const Sequence &sequence, const Val &item) {
  if (item.dtype() != sequence.dtype)
    fail({}, "the sequence holds {0}, but is given {1}", sequence.dtype,
         item.type());
}

static void convertEmpty(NodeView &node) {
  node.yield(Sequence{dtypeOfCode(node.integer("dtype", 1))}.asValue(node));
}

static void convertConstruct(NodeView &node) {
  Sequence sequence{node.input(0).dtype(), std::nullopt, node.inputs()};
  for (const Val &item : sequence.tail)
    checkItem(sequence, item);
  node.yield(sequence.asValue(node));
}

static void convertLength(NodeView &node) {
  node.yield(node.sizes({readSequence(node.anyInput(0)).count()}, {}));
}

/// The position that an input gives, counted from the start. The slices that
/// use it refuse one that is out of range.
static Index positionOf(NodeView &node, size_t input, const Index &count,
                        const Index &last) {
  Val given = node.scalarInput(input).cast(DType::I64);
  std::optional<Shape> known = contentsOf(given.value());
  Index position;
  if (known && node.facts().proves(known->front()))
    position = known->front();
  else if (known && known->front().isConstant())
    position = known->front() + count;
  else
    position = measureSizes(
        node, select(given < 0, given + given.likeSize(count), given))[0];
  for (const Index &guard : {position, last - position})
    if (guard.isConstant() && guard.constantTerm() < 0)
      fail({}, "there is no position {0} in a sequence of {1}",
           known ? known->front() : position, count);
  return position;
}

/// The place in the tail of `sequence`, if `position` is known to lie there.
static std::optional<int64_t> placeInTail(const Sequence &sequence,
                                          const Index &position) {
  std::optional<int64_t> place =
      (position - sequence.count() + std::ssize(sequence.tail)).asConstant();
  return place >= 0 ? place : std::nullopt;
}

static Val itemAt(NodeView &node, const Sequence &sequence,
                  const Index &position) {
  std::optional<int64_t> place = placeInTail(sequence, position);
  return place ? sequence.tail[*place] : sequence.stacked().at(node, position);
}

static void convertAt(NodeView &node) {
  Sequence sequence = readSequence(node.anyInput(0));
  Index count = sequence.count();
  node.yield(itemAt(node, sequence, positionOf(node, 1, count, count - 1)));
}

static void convertInsert(NodeView &node) {
  Val given = node.anyInput(0), item = node.input(1);
  bool appends = !node.optionalInput(2) && asSequence(given);
  Sequence sequence = appends ? *asSequence(given) : readSequence(given);
  checkItem(sequence, item);
  Index count = sequence.count();
  Index position = appends ? count : positionOf(node, 2, count, count);
  std::optional<int64_t> place = placeInTail(sequence, position);
  if (place) {
    sequence.tail.insert(sequence.tail.begin() + *place, item);
  } else {
    Stack added = Stack::uniform(item.insertAxis(0));
    Stack all = count == 0 ? added.slice(0, 0) : sequence.stacked();
    sequence = {sequence.dtype,
                all.slice(0, position)
                    .followedBy(added)
                    .followedBy(all.slice(position, count - position))};
  }
  node.yield(sequence.asValue(node));
}

static void convertErase(NodeView &node) {
  Sequence sequence = readSequence(node.anyInput(0));
  Index count = sequence.count();
  if (count == 0)
    fail({}, "the sequence is empty");
  Index position =
      node.optionalInput(1) ? positionOf(node, 1, count, count - 1) : count - 1;
  if (std::optional<int64_t> place = placeInTail(sequence, position)) {
    sequence.tail.erase(sequence.tail.begin() + *place);
  } else {
    Stack all = sequence.stacked();
    sequence = {sequence.dtype,
                all.slice(0, position)
                    .followedBy(all.slice(position + 1, count - position - 1))};
  }
  node.yield(sequence.asValue(node));
}

/// Pieces of `x` along `axis`, each of one of `sizes`, which `width` bounds.
static Stack cut(NodeView &node, Val x, size_t axis, Val sizes,
                 const Index &width) {
  Val starts =
      sizes.op("accumulate", {}, {{"axis", Index(0)}, {"exclusive", Index(1)}});
  Val offsets = node.iota(width).insertAxis(0);
  // What pads a piece repeats the first element, but a piece may not overrun.
  Val places =
      select(offsets < sizes.insertAxis(1), starts.insertAxis(1) + offsets, 0);
  Stack pieces = Stack::uniform(x.gather(axis, places).moveAxis(axis, 0));
  pieces.sizes[axis] = sizes;
  return pieces;
}

static Sequence splitEvenly(NodeView &node, Val x, size_t axis,
                            const Index &size) {
  const Index &dim = x.dim(axis);
  if (size.isConstant() && size.constantTerm() < 1)
    fail({}, "the size of a piece must be positive, but is {0}", size);
  Index count = ceilDiv(dim, max(size, 1));
  Sequence sequence{x.dtype()};
  if (count.isConstant() && count.constantTerm() <= maxListedItems) {
    for (int64_t i = 0; i < count.constantTerm(); ++i)
      sequence.tail.push_back(
          x.sliceAxis(axis, size * i, min(size, dim - size * i)));
    return sequence;
  }
  Val starts = node.iota(count), most = starts.likeSize(size);
  sequence.head =
      cut(node, x, axis,
          apply("min", most, starts.likeSize(dim) - starts * most), size);
  if (exactDiv(dim, size))
    sequence.head->sizes[axis].reset();
  return sequence;
}

static Sequence splitBy(NodeView &node, Val x, size_t axis, Val sizes) {
  Sequence sequence{x.dtype()};
  if (!sizes.dim(0).isConstant()) {
    Index total = measureSizes(node, sizes.reduce("sum", {0}))[0];
    Index width =
        measureSizes(node, apply("max", sizes.reduce("maximum", {0}), 0))[0];
    sequence.head = cut(node, x.reshape(replaced(x.shape(), axis, total)), axis,
                        sizes, width);
    return sequence;
  }
  Shape each = measureSizes(node, sizes);
  Index start;
  // The reshape checks the total.
  x = x.reshape(replaced(x.shape(), axis,
                         std::accumulate(each.begin(), each.end(), start)));
  for (const Index &size : each) {
    sequence.tail.push_back(x.sliceAxis(axis, start, size));
    start = start + size;
  }
  return sequence;
}

static void convertSplit(NodeView &node) {
  Val x = node.input(0);
  size_t axis = resolveAxis(node.integer("axis", 0), x.rank());
  bool keepsAxis = node.flag("keepdims", true);
  std::optional<Val> split = node.optionalInput(1);
  if (split && split->rank() > 0)
    return node.yield(
        splitBy(node, x, axis, node.inputOfRank(1, 1).cast(DType::I64))
            .asValue(node));
  if (split)
    return node.yield(splitEvenly(node, x, axis, measureSizes(node, *split)[0])
                          .asValue(node));
  Val items = x.moveAxis(axis, 0);
  node.yield(Sequence{
      x.dtype(), Stack::uniform(keepsAxis ? items.insertAxis(axis + 1) : items)}
                 .asValue(node));
}

/// Cuts the padding off `axis`, on which all items must have one size.
static Val trimEvenly(NodeView &node, Val items, size_t axis, Val sizes) {
  Val largest = apply("max", sizes.reduce("maximum", {0}), 0);
  Shape known =
      measureSizes(node, concatenate({largest, sizes.reduce("sum", {0})}, 0));
  // The slice is in range only if the sizes add up to what equal ones would.
  Index shortfall = sizes.dim(0) * known[0] - known[1];
  return items.sliceAxis(axis + 1, shortfall * items.dim(axis + 1), known[0]);
}

static void convertConcat(NodeView &node) {
  Sequence sequence = readSequence(node.anyInput(0));
  bool addsAxis = node.flag("new_axis");
  if (!sequence.head && !sequence.tail.empty()) {
    size_t axis =
        resolveAxis(node.integer("axis"), sequence.tail[0].rank() + addsAxis);
    for (const Val &item : sequence.tail)
      if (item.rank() != sequence.tail[0].rank())
        fail({}, "the items {0} and {1} differ in rank",
             sequence.tail[0].type(), item.type());
    return node.yield(addsAxis ? stack(sequence.tail, axis)
                               : concatenate(sequence.tail, axis));
  }
  auto [items, sizes] = sequence.stacked();
  size_t axis = resolveAxis(node.integer("axis"), sizes.size() + addsAxis);
  for (auto [other, list] : llvm::enumerate(sizes))
    if (list && (addsAxis || other != axis))
      items = trimEvenly(node, items, other, *list);
  items = items.moveAxis(0, axis);
  if (addsAxis)
    return node.yield(items);

  Shape shape = items.shape();
  Index width = shape[axis + 1];
  shape[axis] = shape[axis] * width;
  shape.erase(shape.begin() + ptrdiff_t(axis) + 1);
  items = items.reshape(shape);
  if (sizes[axis]) {
    Val isReal = node.iota(width).insertAxis(0) < sizes[axis]->insertAxis(1);
    items =
        items.take(axis, positionsWhere(node, isReal.reshape({shape[axis]})));
  }
  node.yield(items);
}

static void convertMap(NodeView &node) {
  Index count = readSequence(node.anyInput(0)).count();
  ValList starts;
  for (const OnnxPort &output : node.graph("body").outputs) {
    if (!output.element)
      fail({}, "the output {0} of the body has no type",
           plait::quoted(output.name));
    starts.push_back(Sequence{output.element->dtype}.asValue(node));
  }
  auto body = [&](const Index &step, ValList results) {
    Vals items;
    for (size_t position = 0; position < node.inputCount(); ++position) {
      Val input = node.anyInput(position);
      if (!input.container) {
        items.emplace_back(input);
        continue;
      }
      Sequence sequence = readSequence(input);
      if (sequence.count() != count)
        sequence = {sequence.dtype, sequence.stacked().slice(0, count)};
      items.emplace_back(itemAt(node, sequence, step));
    }
    for (auto [result, item] :
         llvm::zip(results, node.applyGraph("body", items)))
      result = node.standard("SequenceInsert", {result, item});
    return results;
  };
  if (count.isConstant() && count.constantTerm() <= maxListedItems)
    for (int64_t step = 0; step < count.constantTerm(); ++step)
      starts = body(step, starts);
  else
    starts = repeat(node, count, starts, body);
  for (const Val &result : starts)
    node.yield(result);
}

static Val truth(NodeView &node, bool value) {
  return node.sizes({value}, {}).cast(DType::Bool);
}

static void convertOptional(NodeView &node) {
  node.ignore({"type"});
  std::optional<Val> content = node.anyOptionalInput(0);
  node.yield(Optional{truth(node, content.has_value()), content}.asValue(node));
}

static void convertHasElement(NodeView &node) {
  std::optional<Val> value = node.anyOptionalInput(0);
  const Optional *optional = value ? asOptional(*value) : nullptr;
  node.yield(optional ? optional->isPresent : truth(node, value.has_value()));
}

static void convertGetElement(NodeView &node) {
  Val value = node.anyInput(0);
  const Optional *optional = asOptional(value);
  if (!optional)
    return node.yield(value);
  if (!optional->content)
    fail({}, "the optional is empty");
  Val content = *optional->content;
  // Taking the only one of the contents that are present fails if none is.
  Index present = measureSizes(node, optional->isPresent.cast(DType::I64))[0];
  if (!content.container && !present.isConstant())
    content = content.insertAxis(0).sliceAxis(0, 0, present).at(0, 0);
  node.yield(content);
}

std::vector<Converter> sequenceConverters() {
  return {
      {"ConcatFromSequence", 11, convertConcat},
      {"Optional", 15, convertOptional},
      {"OptionalGetElement", 15, convertGetElement},
      {"OptionalHasElement", 15, convertHasElement},
      {"SequenceAt", 11, convertAt},
      {"SequenceConstruct", 11, convertConstruct},
      {"SequenceEmpty", 11, convertEmpty},
      {"SequenceErase", 11, convertErase},
      {"SequenceInsert", 11, convertInsert},
      {"SequenceLength", 11, convertLength},
      {"SequenceMap", 17, convertMap},
      {"SplitToSequence", 11, convertSplit},
  };
}

} // namespace plait::frontend
