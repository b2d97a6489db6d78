#pragma once

#include "codegen/emit/Unit.h"

namespace plait {

/// A vector access whose lanes lie at constant distances from one pointer. It
/// touches no memory below the first or above the last of its active lanes.
struct LaneAccess {
  Unit &unit;
  llvm::Type *element;
  llvm::Value *pointer;
  /// One for each lane, in elements.
  ArrayRef<int64_t> offsets;
  /// Null if all lanes are active.
  llvm::Value *mask = nullptr;
  /// The alias class of the memory.
  llvm::MDNode *tag = nullptr;
  /// Whether the memory is to become registers, which masked instructions and
  /// accesses that overlap in part would prevent.
  bool isTile = false;

  bool isContiguous() const;
  /// Inactive lanes come out as zero.
  llvm::Value *load() const;
  /// Where lanes share an element, the last one wins.
  void store(llvm::Value *value) const;
};

/// Loads a column of the matrix of `lanes` by `lanes` at `square`. The columns
/// share their shuffles, of which all together take `lanes * log2(lanes)`.
llvm::Value *loadColumn(Unit &unit, llvm::Type *element, llvm::Value *square,
                        int lanes, int column, llvm::MDNode *tag);

/// Loads or stores lanes at any addresses.
llvm::Value *gather(Unit &unit, llvm::Type *element, llvm::Value *pointers,
                    llvm::Value *mask, llvm::MDNode *tag);
void scatter(Unit &unit, llvm::Value *value, llvm::Value *pointers,
             llvm::Value *mask, llvm::MDNode *tag);

/// Loads or stores a scalar, or consecutive elements under an optional mask.
llvm::Value *loadFrom(Unit &unit, llvm::Type *type, llvm::Value *pointer,
                      llvm::Value *mask, llvm::MDNode *tag);
void storeTo(Unit &unit, llvm::Value *value, llvm::Value *pointer,
             llvm::Value *mask, llvm::MDNode *tag);

/// The address `offset` elements past `pointer`. It may lie outside the buffer,
/// as the partial sums of an address do.
llvm::Value *advance(Unit &unit, llvm::Type *element, llvm::Value *pointer,
                     llvm::Value *offset);

} // namespace plait
