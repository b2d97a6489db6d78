#include "transforms/graph/Collapse.h"

#include "transforms/graph/BlockList.h"
#include "transforms/schedule/Tree.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/STLExtras.h"

namespace plait {
namespace {

/// A mark on each dimension of a buffer, or axis of a block, that goes away.
using Marks = std::vector<bool>;

template <typename T>
std::vector<T> unmarked(const std::vector<T> &items, const Marks &marks) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i)
    if (!marks[i])
      kept.push_back(items[i]);
  return kept;
}

/// Multiplies each marked size into the one before it, if there is one.
Shape mergeMarked(const Shape &sizes, const Marks &marks) {
  Shape merged;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!marks[i])
      merged.push_back(sizes[i]);
    else if (!merged.empty())
      merged.back() = merged.back() * sizes[i];
  }
  return merged;
}

void forEachBuffer(Kernel &kernel, function_ref<void(Buffer &)> visit) {
  for (Buffer &buffer : llvm::concat<Buffer>(kernel.inputs, kernel.outputs))
    visit(buffer);
  for (Stmt &stmt : kernel.body)
    if (const Alloc *alloc = stmt.as<Alloc>()) {
      Buffer buffer = alloc->buffer;
      visit(buffer);
      stmt = stmt.with(Alloc{buffer});
    }
}

void forEachBlock(Kernel &kernel, function_ref<void(Block &)> visit) {
  for (Stmt &stmt : kernel.body)
    if (const Block *original = soleBlock(stmt)) {
      Block block = *original;
      visit(block);
      stmt = nestInLoops(std::move(block), stmt.location());
    }
}

void removeDims(Kernel &kernel, const llvm::StringMap<Marks> &marks) {
  forEachBuffer(kernel, [&](Buffer &buffer) {
    buffer.type.shape = mergeMarked(buffer.type.shape, marks.at(buffer.name));
  });
  kernel.body = mapAccesses(kernel.body, [&](const Access &access) {
    return Access{access.buffer,
                  unmarked(access.indices, marks.at(access.buffer))};
  });
}

void dropUnitAxes(Block &block) {
  Substitution zeros;
  for (const Axis &axis : block.axes)
    if (axis.extent == 1)
      zeros[axis.name] = 0;
  llvm::erase_if(block.axes, [](const Axis &axis) { return axis.extent == 1; });
  block = schedule::substituteInside(std::move(block), zeros);
  if (llvm::none_of(block.axes, std::mem_fn(&Axis::isReduce)))
    block.reducer = nullptr;
}

void dropUnits(Kernel &kernel) {
  llvm::StringMap<Marks> marks;
  forEachBuffer(kernel, [&](const Buffer &buffer) {
    Marks &dims = marks[buffer.name];
    for (const Index &size : buffer.type.shape)
      dims.push_back(size == 1);
  });
  forEachBlock(kernel, [&](Block &block) {
    dropUnitAxes(block);
    // The running program checks an index that depends on data.
    for (const Access &access : accessesOf(block))
      for (auto [dim, index] : llvm::enumerate(access.indices))
        if (index.dependsOnData())
          marks[access.buffer][dim] = false;
  });
  removeDims(kernel, marks);
}

/// Each dimension and each axis has a seam, between it and the one before. An
/// access ties the seams of a buffer to those of a block, and a seam closes
/// only if all that are tied to it can.
class Seams {
public:
  explicit Seams(Kernel &kernel) {
    forEachBuffer(kernel, [&](const Buffer &buffer) {
      buffers[buffer.name] = {add(buffer.type.rank()), buffer.type.shape};
    });
    for (const Stmt &stmt : kernel.body)
      if (const Block *block = soleBlock(stmt))
        tie(*block);
  }

  Marks closed(const Buffer &buffer) const {
    return closed(buffers.at(buffer.name).firstSeam, buffer.type.rank());
  }
  Marks closed(const Block &block) const {
    return closed(blocks.at(block.name), block.axes.size());
  }

private:
  /// The class of the seams that stay open.
  static constexpr unsigned open = 0;

  struct Dims {
    unsigned firstSeam;
    Shape shape;
  };

  /// Adds the seams of `rank` dimensions. The first and one past the last have
  /// nothing to join.
  unsigned add(size_t rank) {
    unsigned first = count;
    count += rank + 1;
    classes.grow(count);
    classes.join(first, open);
    classes.join(first + rank, open);
    return first;
  }

  Marks closed(unsigned first, size_t rank) const {
    Marks marks;
    for (size_t i = 0; i < rank; ++i)
      marks.push_back(classes.findLeader(first + i) != open);
    return marks;
  }

  void tie(const Block &block) {
    unsigned first = blocks[block.name] = add(block.axes.size());
    for (size_t axis = 1; axis < block.axes.size(); ++axis)
      if (block.axes[axis].kind != block.axes[axis - 1].kind)
        classes.join(first + axis, open);
    for (const Access &access : accessesOf(block))
      tie(block, access);
    for (const Expr &value : block.values)
      value.walk([&](const Expr &expr) {
        if (const Index *index = expr.asIndex())
          keepApart(block, *index);
      });
  }

  void tie(const Block &block, const Access &access) {
    const auto &[bufferSeams, shape] = buffers.at(access.buffer);
    unsigned blockSeams = blocks.at(block.name);
    std::optional<size_t> previous;
    for (size_t dim = 0; dim <= shape.size(); ++dim) {
      std::optional<size_t> axis;
      if (dim < shape.size()) {
        axis = findAxis(block, access.indices[dim], shape[dim]);
        if (!axis)
          keepApart(block, access.indices[dim]);
      }
      if (axis && previous && *axis == *previous + 1) {
        classes.join(bufferSeams + dim, blockSeams + *axis);
      } else {
        classes.join(bufferSeams + dim, open);
        if (axis)
          classes.join(blockSeams + *axis, open);
        if (previous)
          classes.join(blockSeams + *previous + 1, open);
      }
      previous = axis;
    }
  }

  /// The axis that `index` is, if it runs over the whole `size`.
  static std::optional<size_t> findAxis(const Block &block, const Index &index,
                                        const Index &size) {
    if (const std::string *name = index.asVar())
      for (auto [position, axis] : llvm::enumerate(block.axes))
        if (axis.name == *name && axis.extent == size)
          return position;
    return std::nullopt;
  }

  /// Opens the seams on both sides of each axis that `index` computes with.
  void keepApart(const Block &block, const Index &index) {
    unsigned first = blocks.at(block.name);
    for (auto [position, axis] : llvm::enumerate(block.axes))
      if (index.uses(axis.name)) {
        classes.join(first + position, open);
        classes.join(first + position + 1, open);
      }
  }

  unsigned count = open + 1;
  llvm::IntEqClasses classes{count};
  llvm::StringMap<Dims> buffers;
  llvm::StringMap<unsigned> blocks;
};

/// A merged axis keeps the name of its outermost part, so an access only has to
/// lose the indices of the others.
void mergeAdjacent(Kernel &kernel) {
  Seams seams(kernel);
  llvm::StringMap<Marks> marks;
  forEachBuffer(kernel, [&](const Buffer &buffer) {
    marks[buffer.name] = seams.closed(buffer);
  });
  removeDims(kernel, marks);
  forEachBlock(kernel, [&](Block &block) {
    Marks closed = seams.closed(block);
    Shape extents;
    for (const Axis &axis : block.axes)
      extents.push_back(axis.extent);
    extents = mergeMarked(extents, closed);
    block.axes = unmarked(block.axes, closed);
    for (auto [axis, extent] : llvm::zip(block.axes, extents))
      axis.extent = extent;
  });
}

} // namespace

Kernel collapseDimensions(Kernel kernel) {
  dropUnits(kernel);
  mergeAdjacent(kernel);
  kernel.sizes.clear();
  kernel.declareFreeSymbols();
  return kernel;
}

} // namespace plait
