#pragma once

#include "codegen/emit/Num.h"
#include "ir/scalar/ScalarOp.h"

/// The operations of `ScalarOp.h` as instructions, for scalars and vectors
/// alike. In a register a `bool` is one bit, and an `f16` or `bf16` is the
/// `f32` of equal value.
namespace plait {

llvm::Type *registerType(Unit &unit, DType dtype);
llvm::Type *memoryType(Unit &unit, DType dtype);
/// Zero bits give the value zero in every type.
Num fromMemory(DType dtype, Num stored);
Num toMemory(DType dtype, Num value);

Num emitConstant(Unit &unit, Scalar value);
Num emitCast(DType from, DType to, Num value);
/// `dtype` is that of the operands. `op` is not `Select`.
Num emitOperation(ScalarOp op, DType dtype, ArrayRef<Num> operands);

} // namespace plait
