#pragma once

#include "codegen/Codegen.h"

namespace plait {

/// What a compiled model tells whoever loads it.
struct Description {
  std::vector<Port> inputs, outputs;
  /// So many of the last outputs feed the last inputs, and callers see neither.
  size_t states = 0;
  /// One for each kernel call, with nothing counted.
  std::vector<CallProfile> calls;

  std::string encode() const;
  /// Gives nothing unless `encode` could have written `bytes`.
  static std::optional<Description> decode(StringRef bytes);
};

Port portOf(StringRef name, const Type &type);
/// `f32[n, 4]`.
std::string typeOf(const Port &port);

} // namespace plait
