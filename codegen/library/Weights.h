#pragma once

#include "codegen/Target.h"
#include "ir/Tensor.h"

#include "llvm/ADT/MapVector.h"

namespace plait {

/// The weights of all variants of a library, with equal ones held once. It
/// refers to the tensors that it is given.
class WeightPool {
public:
  /// Gives the offset of each weight from `weightDataSymbol`.
  std::vector<int64_t> add(ArrayRef<Tensor> weights);

  /// Streams an object file that defines that symbol. LLVM's own writer would
  /// copy the weights several times.
  void write(const Architecture &architecture, llvm::raw_ostream &os) const;

private:
  /// By the bytes of each weight.
  llvm::MapVector<StringRef, int64_t> offsets;
  uint64_t bytes = 0;
};

} // namespace plait
