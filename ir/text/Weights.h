#pragma once

#include "ir/Tensor.h"

namespace llvm {
class MemoryBuffer;
} // namespace llvm

// A weights file is a 64-byte header and then the bytes of each tensor, at
// multiples of 64. The header and the text that refers to the file both carry a
// hash of the tensors, so a mismatch shows without reading them.

namespace plait {

class WeightsWriter {
public:
  /// Returns the offset of `tensor` in the file.
  int64_t add(const Tensor &tensor);
  bool empty() const { return tensors.empty(); }
  /// The hash of what has been added, as the text spells it.
  std::string hash() const;
  void write(llvm::raw_ostream &os) const;

private:
  std::vector<Tensor> tensors;
  int64_t payloadBytes = 0;
  uint64_t contentHash = 0;
};

class WeightsReader {
public:
  /// Maps the file `name`, which must lie in `folder` and have that `hash`.
  WeightsReader(StringRef folder, StringRef name, StringRef hash);

  /// A view of the file, which keeps it mapped. The shape must be static.
  Tensor read(const Type &type, int64_t offset) const;

private:
  std::string name;
  std::shared_ptr<const llvm::MemoryBuffer> file;
};

} // namespace plait
