#pragma once

#include "ir/loop/Site.h"
#include "transforms/Pass.h"

/// What the loop passes share.
namespace plait::lowering {

/// Calls `transform` on all kernels at once.
void forEachKernel(Module &module, function_ref<void(Kernel &)> transform);

/// Whether `expr` loads or may fail, so that it matters when it is evaluated.
bool touchesData(const Expr &expr);

/// What holds inside a loop or a branch. Nothing is assumed of data, which the
/// statements inside may change.
Facts inside(const For &loop, Facts facts);
Facts inside(const Expr &condition, bool truth, Facts facts);

/// Replaces the expressions and the indices of `stmt` itself.
Stmt mapOperands(const Stmt &stmt, function_ref<Expr(const Expr &)> mapExpr,
                 function_ref<Index(const Index &)> mapIndex);

/// Visits the loads of `body`, those inside indices too.
void forEachLoad(const Body &body, function_ref<void(const Access &)> visit);
/// Visits the targets of the blocks and stores of `body`.
void forEachTarget(const Body &body, function_ref<void(const Access &)> visit);

/// The lanes of one step of a vectorized loop: as many as a register holds of
/// its widest type, or fewer if its extent is a small constant.
int64_t lanesOf(const For &loop, const Target &target);

/// Whether `loop` is vectorized and takes a few steps at most.
bool isShortVector(const For &loop, const Target &target);

/// Whether the vector registers together could hold `buffer`.
bool fitsRegisters(const Buffer &buffer, const Target &target);

/// The constant `c` for which `guard` is `c * var + rest`, or else 0.
int64_t slopeOf(const Index &guard, StringRef var);

/// The first iteration for which a guard of negative slope fails.
Index endOf(const Index &guard, StringRef var);

} // namespace plait::lowering
