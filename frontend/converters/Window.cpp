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

Window Window::ofWeights(NodeView &node, const Val &x, const Val &weights) {
  if (weights.rank() != x.rank())
    fail({}, "the input {0} and the weights {1} differ in rank", x.type(),
         weights.type());
  ArrayRef<Index> sizes = ArrayRef(weights.shape()).drop_front(2);
  if (node.has("kernel_shape")) {
    Shape stated = toShape(node.integers("kernel_shape", sizes.size(), 1));
    if (!sizes.equals(stated) && weights.type().staticShape())
      fail({}, "the attribute 'kernel_shape' is {0}, but the weights are {1}",
           str(stated), weights.type());
  }
  return {node, sizes};
}

void Window::padFor(const Val &x, const Facts &facts) {
  if (!isSame())
    return;
  for (auto [axis, dim] : llvm::zip(axes, llvm::drop_begin(x.shape(), 2))) {
    Index reach = (ceilDiv(dim, axis.stride) - 1) * axis.stride + axis.span();
    axis.center(facts.simplify(max(reach - dim, 0)), autoPad == "SAME_UPPER");
  }
}

Shape Window::countsOver(ArrayRef<Index> sizes) const {
  Shape counts;
  for (auto [axis, size] : llvm::zip_equal(axes, sizes))
    counts.push_back(
        (axis.before + size + axis.after - axis.span()) / axis.stride + 1);
  return counts;
}

Val Window::positions(const NodeView &node, ArrayRef<Index> counts,
                      size_t position) const {
  const WindowAxis &axis = axes[position];
  size_t rank = axes.size();
  Shape cells;
  for (const WindowAxis &each : axes)
    cells.push_back(each.size);
  Shape all = cells;
  llvm::append_range(all, counts);
  Val cell = node.iota(axis.size), place = node.iota(counts[position]);
  cell = (cell * cell.likeSize(axis.dilation)).alignAt(position, 2 * rank);
  place = place * place.likeSize(axis.stride);
  place = place - place.likeSize(axis.before);
  return (cell + place.alignAt(rank + position, 2 * rank))
      .expand(all)
      .reshape({product(cells), product(counts)});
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
