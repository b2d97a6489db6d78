#include "transforms/defaults/Transposes.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::defaults {

/// Wider squares, of bytes, do not fit the registers.
constexpr int64_t widestSquare = 16;

std::optional<size_t> squareDimOf(const Nest &nest, const Operand &operand) {
  auto isLong = [&](const Dim &dim) {
    return dim.extent.asConstant().value_or(INT64_MAX) >= nest.lanes;
  };
  auto readsIt = [&](const Operand &other) {
    return other.access.buffer == operand.access.buffer;
  };
  if (!nest.vectorDim || !nest.reduction.empty() || nest.lanes > widestSquare ||
      operand.role != Operand::Role::Input || operand.access.dependsOnData() ||
      operand.type.elements() == 0 ||
      llvm::any_of(nest.dims, std::mem_fn(&Dim::isWhole)) ||
      llvm::count_if(nest.operands, readsIt) > 1)
    return std::nullopt;
  const Dim &vector = nest.dims[*nest.vectorDim];
  std::optional<size_t> rows = operand.dimensionOf(vector);
  if (!rows || *rows + 1 == operand.type.rank() || !isLong(vector))
    return std::nullopt;
  for (auto [position, dim] : llvm::enumerate(nest.dims))
    if (operand.dimensionOf(dim) == operand.type.rank() - 1 && isLong(dim))
      return position;
  return std::nullopt;
}

std::optional<size_t> squareDimOf(const Nest &nest) {
  for (const Operand &operand : nest.operands)
    if (std::optional<size_t> dim = squareDimOf(nest, operand))
      return dim;
  return std::nullopt;
}

void loadSquares(Editor &editor, const Nest &nest, StringRef loop) {
  for (const Operand &operand : nest.operands) {
    if (squareDimOf(nest, operand) != squareDimOf(nest))
      continue;
    std::string copy =
        editor.apply("cache_read", {Editor::name(nest.block),
                                    Editor::name(operand.access.buffer)})[0];
    editor.computeAt(copy, nest.block, loop);
    Names loops = editor.axisLoops(copy);
    editor.attempt(
        "unroll",
        {Editor::loop(
            copy, loops[*operand.dimensionOf(nest.dims[*nest.vectorDim])])});
    editor.vectorize(copy, loops.back());
  }
}

} // namespace plait::defaults
