#include "frontend/Container.h"

#include "frontend/Measure.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

Val Stack::at(NodeView &node, const Index &position) const {
  Val item = items.at(0, position);
  for (auto [axis, list] : llvm::enumerate(sizes))
    if (list)
      item =
          item.sliceAxis(axis, 0, measureSizes(node, list->at(0, position))[0]);
  return item;
}

Stack Stack::slice(const Index &start, const Index &length) const {
  Stack part{items.sliceAxis(0, start, length), sizes};
  for (std::optional<Val> &list : part.sizes)
    if (list)
      list = list->sliceAxis(0, start, length);
  return part;
}

Val Stack::sizesOn(size_t axis) const {
  if (sizes[axis])
    return *sizes[axis];
  Val zero = items.like(0).cast(DType::I64);
  return zero.likeSize(items.dim(axis + 1)).expand({count()});
}

static void checkRanks(const Stack &lhs, const Stack &rhs) {
  if (lhs.sizes.size() != rhs.sizes.size())
    unsupported({},
                "tensors of the ranks {0} and {1} can share a sequence only if "
                "all positions in it are constants",
                lhs.sizes.size(), rhs.sizes.size());
}

Stack Stack::followedBy(const Stack &other) const {
  checkRanks(*this, other);
  if (count() == 0 || other.count() == 0)
    return count() == 0 ? other : *this;
  Val first = items, second = other.items;
  Vals joined(sizes.size());
  for (auto [axis, list] : llvm::enumerate(joined)) {
    Index mine = first.dim(axis + 1), theirs = second.dim(axis + 1);
    if (mine != theirs || sizes[axis] || other.sizes[axis])
      list = concatenate({sizesOn(axis), other.sizesOn(axis)}, 0);
    Shape none(first.rank());
    Index largest = max(mine, theirs);
    first = first.padZeros(none, replaced(none, axis + 1, largest - mine));
    second = second.padZeros(none, replaced(none, axis + 1, largest - theirs));
  }
  return {concatenate({first, second}, 0), std::move(joined)};
}

Index Sequence::count() const {
  return (head ? head->count() : 0) + std::ssize(tail);
}

Stack Sequence::stacked() const {
  std::optional<Stack> all = head;
  for (ArrayRef<Val> rest = tail; !rest.empty();) {
    ArrayRef<Val> alike = rest.take_while(
        [&](const Val &item) { return item.shape() == rest[0].shape(); });
    Stack next = Stack::uniform(stack(alike, 0));
    all = all ? all->followedBy(next) : next;
    rest = rest.drop_front(alike.size());
  }
  if (!all)
    fail({}, "the sequence is empty");
  return *all;
}

/// The tensor only lends its element type.
static Val wrap(NodeView &node, DType dtype, Container container) {
  Val value = node.constant(Tensor::allocate(dtype, {0}));
  value.container =
      node.surroundings()
          .containers
          .emplace_back(std::make_shared<const Container>(std::move(container)))
          .get();
  return value;
}

Val Sequence::asValue(NodeView &node) const {
  return wrap(node, dtype, {*this});
}

Val Optional::asValue(NodeView &node) const {
  return wrap(node, content ? content->dtype() : DType::F32, {*this});
}

const Sequence *asSequence(const Val &value) {
  return value.container ? std::get_if<Sequence>(&value.container->content)
                         : nullptr;
}

const Optional *asOptional(const Val &value) {
  return value.container ? std::get_if<Optional>(&value.container->content)
                         : nullptr;
}

Sequence readSequence(const Val &value) {
  if (!asSequence(value))
    fail({}, "{0} must be a sequence, but is {1}",
         plait::quoted(value.value()->name),
         value.container ? "an optional" : "a tensor");
  Sequence sequence = *asSequence(value);
  if (std::shared_ptr<bool> isRead = std::move(sequence.isRead))
    *isRead = true;
  return sequence;
}

/// Zeros that can stand where a tensor of this type may.
static Val placeholder(NodeView &node, DType dtype, Shape shape) {
  for (Index &dim : shape)
    dim = dim.asConstant().value_or(0);
  return node.constant(Tensor::allocate(dtype, {})).expand(shape);
}

static Val placeholderFor(NodeView &node, const Val &value) {
  return value.container ? Sequence{value.dtype()}.asValue(node)
                         : placeholder(node, value.dtype(), value.shape());
}

static Optional asOptional(NodeView &node, const Val &value) {
  if (const Optional *optional = asOptional(value))
    return *optional;
  return {node.sizes({1}, {}).cast(DType::Bool), value};
}

static Val generalize(NodeView &node, Sequence sequence,
                      const Sequence &other) {
  if (sequence.head || !sequence.tail.empty())
    sequence = {sequence.dtype, sequence.stacked()};
  if (!other.head)
    return sequence.asValue(node);
  if (!sequence.head)
    sequence.head = Stack::uniform(placeholder(
        node, sequence.dtype, replaced(other.head->items.shape(), 0, 0)));
  checkRanks(*sequence.head, *other.head);
  for (auto [axis, list] : llvm::enumerate(other.head->sizes))
    if (list)
      sequence.head->sizes[axis] = sequence.head->sizesOn(axis);
  return sequence.asValue(node);
}

Val generalize(NodeView &node, const Val &value, const Val &other) {
  if (asOptional(value) || asOptional(other)) {
    Optional optional = asOptional(node, value);
    std::optional<Val> model = asOptional(node, other).content;
    if (model && !optional.content)
      optional.content = placeholderFor(node, *model);
    if (optional.content)
      optional.content = generalize(node, *optional.content,
                                    model.value_or(*optional.content));
    return optional.asValue(node);
  }
  if (!value.container && !other.container)
    return value;
  return generalize(node, readSequence(value), readSequence(other));
}

bool haveOneForm(const Val &lhs, const Val &rhs) {
  if (asOptional(lhs) || asOptional(rhs)) {
    const Optional *first = asOptional(lhs), *second = asOptional(rhs);
    return first && second &&
           first->content.has_value() == second->content.has_value() &&
           (!first->content || haveOneForm(*first->content, *second->content));
  }
  // Generalizing a sequence only ever adds parts.
  return partsOf(lhs).size() == partsOf(rhs).size();
}

std::vector<Value *> partsOf(const Val &value) {
  std::vector<Value *> parts;
  if (const Optional *optional = asOptional(value)) {
    parts.push_back(optional->isPresent.value());
    if (optional->content)
      llvm::append_range(parts, partsOf(*optional->content));
  } else if (const Sequence *sequence = asSequence(value); !sequence) {
    parts.push_back(value.value());
  } else if (sequence->head) {
    parts.push_back(sequence->head->items.value());
    for (const std::optional<Val> &list : sequence->head->sizes)
      if (list)
        parts.push_back(list->value());
  }
  return parts;
}

Val assemble(NodeView &node, const Val &model, ArrayRef<Value *> &parts) {
  auto next = [&] {
    return Val(node.surroundings().builder, parts.consume_front());
  };
  if (const Optional *form = asOptional(model)) {
    Optional optional{next()};
    if (form->content)
      optional.content = assemble(node, *form->content, parts);
    return optional.asValue(node);
  }
  if (!asSequence(model))
    return next().holding(model.element().narrow);
  Sequence sequence = *asSequence(model);
  if (sequence.head) {
    sequence.head->items = next();
    for (std::optional<Val> &list : sequence.head->sizes)
      if (list)
        list = next().reshape({sequence.head->count()});
  }
  return sequence.asValue(node);
}

} // namespace plait::frontend
