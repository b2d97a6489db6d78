#include "frontend/Ports.h"

#include "frontend/Container.h"
#include "ir/Ports.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

std::vector<OnnxPort> tensorPortsOf(ArrayRef<OnnxPort> inputs) {
  using Dims = std::vector<OnnxPort::Dim>;
  std::vector<OnnxPort> ports;
  for (const OnnxPort &input : inputs) {
    OnnxPort &content = ports.emplace_back(input);
    // Padding and absence give other sizes than those that the names stand for.
    if (content.shape && (input.isSequence || input.isOptional))
      for (OnnxPort::Dim &dim : *content.shape)
        dim.name.clear();
    if (input.isSequence) {
      OnnxPort::Dim count{.name = input.name + "_count"}, rank;
      if (content.shape) {
        rank.size = content.shape->size();
        content.shape->insert(content.shape->begin(), count);
      }
      ports.push_back(
          {input.name + sizesSuffix, DType::I64, "", Dims{count, rank}});
    }
    if (input.isOptional)
      ports.push_back({input.name + presenceSuffix, DType::Bool, "", Dims()});
  }
  return ports;
}

Val joinInput(NodeView &node, const OnnxPort &input,
              function_ref<Val(const std::string &)> tensorNamed) {
  Val value = tensorNamed(input.name);
  if (input.isSequence) {
    if (value.rank() == 0)
      fail({}, "the shape of the sequence {0} must start with its length",
           plait::quoted(input.name));
    if (value.element().narrow)
      unsupported({}, "the sequence {0} holds {1}, which is not supported",
                  plait::quoted(input.name), value.element().name());
    Stack items = Stack::uniform(value);
    Val sizes = tensorNamed(input.name + sizesSuffix)
                    .reshape({items.count(), std::ssize(items.sizes)});
    for (auto [axis, list] : llvm::enumerate(items.sizes))
      if (!input.shape || !(*input.shape)[axis].size)
        list = sizes.at(1, axis);
    value = Sequence{value.dtype(), items}.asValue(node);
  }
  if (input.isOptional)
    value =
        Optional{tensorNamed(input.name + presenceSuffix), value}.asValue(node);
  return value;
}

std::vector<std::pair<std::string, Val>>
splitOutput(NodeView &node, const std::string &name, const Val &value) {
  if (const Optional *optional = asOptional(value)) {
    auto parts =
        splitOutput(node, name, optional->content.value_or(value.like(0)));
    parts.emplace_back(name + presenceSuffix, optional->isPresent);
    return parts;
  }
  const Sequence *sequence = asSequence(value);
  if (!sequence)
    return {{name, value}};
  Stack items = sequence->head || !sequence->tail.empty()
                    ? sequence->stacked()
                    : Stack::uniform(value.like(0).expand({0}));
  std::vector<Val> sizes;
  for (size_t axis = 0; axis < items.sizes.size(); ++axis)
    sizes.push_back(items.sizesOn(axis));
  return {{name, items.items},
          {name + sizesSuffix,
           sizes.empty() ? node.sizes({0}, {}).expand({items.count(), 0})
                         : stack(sizes, 1)}};
}

} // namespace plait::frontend
