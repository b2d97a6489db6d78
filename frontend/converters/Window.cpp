#include "frontend/converters/Window.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

void WindowAxis::center(const Index &padding, bool isUpper) {
  before = (isUpper ? padding : padding + 1) / 2;
  after = padding - before;
}

Window::Window(NodeView &node, ArrayRef<Index> sizes)
    : autoPad(node.choice("auto_pad",
                          {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
  size_t rank = sizes.size();
  std::vector<int64_t> strides = node.integers("strides", rank, 1);
  std::vector<int64_t> dilations = node.integers("dilations", rank, 1);
  // Some converters write `pads` beside `auto_pad`, which takes precedence.
  std::vector<int64_t> pads = node.integers("pads", 2 * rank, 0);
  if (autoPad != "NOTSET")
    pads.assign(2 * rank, 0);
  for (size_t axis = 0; axis < rank; ++axis)
    axes.push_back({sizes[axis], strides[axis], dilations[axis], pads[axis],
                    pads[rank + axis]});
}

void Window::padFor(const Val &x, const Facts &facts) {
  if (!isSame())
    return;
  for (auto [axis, dim] : llvm::zip(axes, llvm::drop_begin(x.shape(), 2))) {
    Index reach = (ceilDiv(dim, axis.stride) - 1) * axis.stride + axis.span();
    axis.center(facts.simplify(max(reach - dim, 0)), autoPad == "SAME_UPPER");
  }
}

Attributes Window::attributes(size_t leading) const {
  Shape strides(leading, 1), dilations(leading, 1);
  Shape before(leading, 0), after(leading, 0);
  for (const WindowAxis &axis : axes) {
    strides.emplace_back(axis.stride);
    dilations.emplace_back(axis.dilation);
    before.push_back(axis.before);
    after.push_back(axis.after);
  }
  return {{"strides", strides},
          {"dilations", dilations},
          {"before", before},
          {"after", after}};
}

} // namespace plait::frontend
