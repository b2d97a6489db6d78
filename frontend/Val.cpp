#include "frontend/Val.h"

#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace plait::frontend {

Val Val::holding(const NarrowType *type) const {
  Val copy = *this;
  copy.narrow = type;
  return copy;
}

Val Val::op(StringRef name, ArrayRef<Val> others, Attributes attributes) const {
  std::vector<Value *> operands = {held};
  for (const Val &other : others)
    operands.push_back(other.held);
  return {*builder,
          builder->op(name, std::move(operands), std::move(attributes))};
}

Val Val::like(double number) const {
  return {*builder, builder->scalar(dtype(), number)};
}

Val Val::likeSize(const Index &size) const {
  return Val(*builder, builder->indices({size}, {})).cast(dtype());
}

Val Val::likeList(ArrayRef<double> numbers) const {
  Tensor tensor = Tensor::allocate(dtype(), {std::ssize(numbers)});
  for (auto [position, number] : llvm::enumerate(numbers))
    tensor.set(position, Scalar::fromDouble(dtype(), number));
  return {*builder, builder->constant(std::move(tensor))};
}

Val Val::positions(size_t axis) const {
  Shape line = replaced(Shape(rank(), 1), axis, dim(axis));
  return {*builder,
          builder->op("iota", {}, {{"shape", line}, {"axis", Index(axis)}})};
}

Val Val::cast(DType to) const { return {*builder, builder->cast(held, to)}; }

Val Val::widen() const { return cast(accumulatorOf(dtype())); }

Val Val::reshape(Shape to) const {
  return {*builder, builder->reshape(held, std::move(to))};
}

Val Val::transpose(ArrayRef<int64_t> permutation) const {
  return {*builder, builder->transpose(held, permutation)};
}

Val Val::expand(const Shape &to) const {
  if (to.size() < rank())
    fail({}, "{0} does not broadcast to {1}", type(), str(to));
  Shape from = shape();
  from.insert(from.begin(), to.size() - rank(), 1);
  Val raised = reshape(from);
  return from == to ? raised : raised.op("expand", {}, {{"shape", to}});
}

Val Val::slice(const Shape &starts, const Shape &steps, const Shape &to) const {
  if (to == shape() && starts == Shape(rank(), 0) && steps == Shape(rank(), 1))
    return *this;
  return op("slice", {}, {{"starts", starts}, {"steps", steps}, {"shape", to}});
}

Val Val::sliceAxis(size_t axis, const Index &start, const Index &count) const {
  return slice(replaced(Shape(rank(), 0), axis, start), Shape(rank(), 1),
               replaced(shape(), axis, count));
}

Val Val::at(size_t axis, const Index &position) const {
  Shape rest = shape();
  rest.erase(rest.begin() + axis);
  return sliceAxis(axis, position, 1).reshape(rest);
}

Val Val::fitAxis(size_t axis, const Index &size) const {
  Index kept = min(size, dim(axis));
  Shape zeros(rank(), 0);
  return sliceAxis(axis, 0, kept)
      .padZeros(zeros, replaced(zeros, axis, size - kept));
}

Val Val::insertAxis(size_t axis) const {
  Shape raised = shape();
  raised.insert(raised.begin() + axis, 1);
  return reshape(raised);
}

Val Val::moveAxis(size_t from, size_t to) const {
  std::vector<int64_t> order = axisRange(0, rank());
  order.erase(order.begin() + ptrdiff_t(from));
  order.insert(order.begin() + ptrdiff_t(to), ptrdiff_t(from));
  return transpose(order);
}

Val Val::reverse(size_t axis) const {
  return slice(replaced(Shape(rank(), 0), axis, dim(axis) - 1),
               replaced(Shape(rank(), 1), axis, -1), shape());
}

Val Val::padZeros(const Shape &before, const Shape &after) const {
  if (before == Shape(rank(), 0) && after == before)
    return *this;
  return op("pad", like(0), {{"before", before}, {"after", after}});
}

Val Val::repeat(const Shape &counts, bool eachElement) const {
  Shape spread, expanded, merged;
  for (auto [size, count] : llvm::zip_equal(shape(), counts)) {
    spread.push_back(size);
    expanded.push_back(size);
    merged.push_back(size * count);
    if (count != 1) {
      spread.insert(spread.end() - !eachElement, 1);
      expanded.insert(expanded.end() - !eachElement, count);
    }
  }
  return reshape(spread).expand(expanded).reshape(merged);
}

Val Val::alignAt(size_t axis, size_t outerRank) const {
  if (axis + rank() > outerRank)
    fail({}, "{0} does not fit at axis {1} of a tensor of rank {2}", type(),
         axis, outerRank);
  Shape aligned = shape();
  aligned.resize(outerRank - axis, 1);
  return reshape(aligned);
}

Val Val::rearrange(const Shape &parts,
                   ArrayRef<std::vector<int64_t>> groups) const {
  // A part of size 1 needs no axis, unless it is a whole dimension.
  Shape merged;
  std::vector<int64_t> order;
  for (const std::vector<int64_t> &group : groups) {
    merged.push_back(1);
    for (int64_t part : group) {
      merged.back() = merged.back() * parts[part];
      if (parts[part] != 1 || group.size() == 1)
        order.push_back(part);
    }
  }
  if (llvm::is_sorted(order))
    return reshape(merged);

  std::vector<int64_t> kept = order;
  llvm::sort(kept);
  Shape split;
  for (int64_t part : kept)
    split.push_back(parts[part]);
  for (int64_t &part : order)
    part = llvm::lower_bound(kept, part) - kept.begin();
  return reshape(split).transpose(order).reshape(merged);
}

Val Val::take(size_t axis, Val indices) const {
  return op("take", indices, {{"axis", Index(axis)}});
}

Val Val::gather(size_t axis, Val indices) const {
  return op("gather", indices, {{"axis", Index(axis)}});
}

/// The attribute that gives `count` axes the operands from `firstOperand` on.
static Shape numberTables(size_t rank, size_t firstAxis, size_t count,
                          size_t firstOperand) {
  Shape numbers(rank, 0);
  for (size_t table = 0; table < count; ++table)
    numbers[firstAxis + table] = firstOperand + table;
  return numbers;
}

Val Val::pick(size_t firstAxis, ArrayRef<Val> tables) const {
  return op("pick", tables,
            {{"tables", numberTables(rank(), firstAxis, tables.size(), 1)}});
}

Val Val::scatter(size_t firstAxis, ArrayRef<Val> tables, Val updates,
                 StringRef reducer) const {
  std::vector<Val> operands = {updates};
  llvm::append_range(operands, tables);
  return op("scatter", operands,
            {{"tables", numberTables(rank(), firstAxis, tables.size(), 2)},
             {"reducer", reducer.str()}});
}

Val Val::reduce(StringRef reducer, ArrayRef<int64_t> axes) const {
  if (axes.empty())
    return *this;
  return op("reduce", {},
            {{"reducer", reducer.str()}, {"axes", toShape(axes)}});
}

Val Val::mean(ArrayRef<int64_t> axes) const {
  Index count = 1;
  for (int64_t axis : axes)
    count = count * dim(axis);
  return widen().reduce("sum", axes).divideBySize(count).cast(dtype());
}

Val Val::divideBySize(const Index &size) const {
  if (size == 1)
    return *this;
  if (!isFloat(dtype()))
    return op("truncdiv", likeSize(size));
  if (size.isConstant())
    return *this * (1.0 / static_cast<double>(size.constantTerm()));
  return *this / likeSize(size);
}

Val concatenate(ArrayRef<Val> parts, size_t axis) {
  if (parts.size() == 1)
    return parts[0];
  if (parts.size() <= maxSelectChain)
    return parts[0].op("concat", parts.drop_front(), {{"axis", Index(axis)}});
  size_t half = parts.size() / 2;
  return concatenate({concatenate(parts.take_front(half), axis),
                      concatenate(parts.drop_front(half), axis)},
                     axis);
}

Val stack(ArrayRef<Val> parts, size_t axis) {
  std::vector<Val> raised;
  for (const Val &part : parts)
    raised.push_back(part.insertAxis(axis));
  return concatenate(raised, axis);
}

/// `operand` as a value, of the type of `other` if it is a number.
static Val beside(const Operand &operand, const Operand &other) {
  return operand.value ? *operand.value : other.value->like(operand.number);
}

Val apply(StringRef op, const Operand &lhs, const Operand &rhs) {
  return beside(lhs, rhs).op(op, beside(rhs, lhs));
}

Val select(Val condition, const Operand &ifTrue, const Operand &ifFalse) {
  return condition.op("select",
                      {beside(ifTrue, ifFalse), beside(ifFalse, ifTrue)});
}

std::vector<int64_t> axisRange(size_t begin, size_t end) {
  std::vector<int64_t> axes(end - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

} // namespace plait::frontend
