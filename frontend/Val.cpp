#include "frontend/Val.h"

#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace plait::frontend {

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

Val Val::cast(DType to) const { return {*builder, builder->cast(held, to)}; }

Val Val::widen() const { return cast(accumulatorOf(dtype())); }

Val Val::reshape(Shape to) const {
  return {*builder, builder->reshape(held, std::move(to))};
}

Val Val::transpose(ArrayRef<int64_t> permutation) const {
  return {*builder, builder->transpose(held, permutation)};
}

Val Val::expand(const Shape &to) const {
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
