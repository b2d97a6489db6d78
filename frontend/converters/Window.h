#pragma once

#include "frontend/Converter.h"

namespace plait::frontend {

/// How a window slides over one spatial axis.
struct WindowAxis {
  Index size;
  int64_t stride, dilation;
  Index before, after;

  Index span() const { return (size - 1) * dilation + 1; }
  /// Shares out the padding. An odd cell goes last if `isUpper`, else first.
  void center(const Index &padding, bool isUpper);
};

/// The attributes that convolutions and pools share.
struct Window {
  /// Reads them as they are, for a window of these sizes.
  Window(NodeView &node, ArrayRef<Index> sizes);
  /// The same for the weights of a convolution over `x`.
  static Window ofWeights(NodeView &node, const Val &x, const Val &weights);

  /// Whether `auto_pad` asks for padding that depends on the input's size.
  bool isSame() const { return autoPad.starts_with("SAME"); }
  /// Applies `auto_pad` for sliding over the spatial dimensions of `x`.
  void padFor(const Val &x, const Facts &facts);
  /// How many places it takes along axes of these sizes.
  Shape countsOver(ArrayRef<Index> sizes) const;
  /// Where each cell lies on one axis, padding included, as `[cell, place]`.
  Val positions(const NodeView &node, ArrayRef<Index> counts,
                size_t position) const;
  /// The strides, dilations and padding as attributes of a core operator,
  /// after those of `leading` axes that the window does not slide over.
  Attributes attributes(size_t leading) const;

  std::vector<WindowAxis> axes;
  StringRef autoPad;
};

} // namespace plait::frontend
