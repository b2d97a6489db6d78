#pragma once

#include "transforms/Pass.h"

namespace plait {

/// Replaces calls of functions by their bodies.
void inlineFuncs(Module &module, const PassContext &context);

/// Replaces what depends only on constants by its value. Bulk work is left
/// alone until it stands in scheduled kernels, and then goes to the evaluator
/// all at once.
void foldConstants(Module &module, const PassContext &context);

/// Turns convolutions and matrix products of dequantized operands into ones of
/// 8-bit integers, and moves integers where data is only moved or pooled.
void useIntegers(Module &module, const PassContext &context);

/// Makes matrix products and gathers read dequantized weights from packed
/// integers, which they expand as they run.
void keepPacked(Module &module, const PassContext &context);

/// Applies algebraic identities, merges equal nodes and removes unused ones.
void simplifyGraph(Module &module, const PassContext &context);

/// Moves out of each loop the work that all steps share, and computes at once
/// the matrix products of the rows that the steps take from a tensor.
void hoistInvariants(Module &module, const PassContext &context);

/// Makes one matrix product of those that share their left operand.
void mergeProducts(Module &module, const PassContext &context);

/// Has a loop that concatenates to a carried value `append` to it instead, with
/// the axis that grows stored first.
void growCarriedInPlace(Module &module, const PassContext &context);
/// The same for an input of the entry function that one of its outputs feeds.
void growStateInPlace(Module &module, StringRef input, StringRef output);

/// Makes convolutions channels-last, and pushes the transposes that this takes
/// through the graph until they cancel.
void chooseLayouts(Module &module, const PassContext &context);

/// Gives each convolution and matrix product its cheapest algorithm.
void chooseAlgorithms(Module &module, const PassContext &context);

/// Turns all operators but views into calls of kernels, each the blocks of a
/// group of operators one after another. Equal kernels exist once.
void fuseKernels(Module &module, const PassContext &context);

/// Runs the module's `schedule` scripts and removes them.
void applySchedules(Module &module, const PassContext &context);

/// Gives each unscheduled kernel its default schedule.
void scheduleKernels(Module &module, const PassContext &context);

/// Moves blocks that read only constant arguments, such as those that pack
/// weights, into kernels of their own.
void hoistConstants(Module &module, const PassContext &context);

/// Moves each allocation into the innermost loop that holds all its uses, and
/// shrinks it to what one iteration touches.
void compactBuffers(Module &module, const PassContext &context);

/// Erases blocks into plain loops, conditions and stores.
void lowerBlocks(Module &module, const PassContext &context);

/// Gives full tiles, and each tail, a body without conditions.
void peelTiles(Module &module, const PassContext &context);

/// Replaces each unrolled loop by copies of its body.
void unrollLoops(Module &module, const PassContext &context);

/// Cuts each vectorized loop into steps of one vector and a masked tail.
void vectorizeLoops(Module &module, const PassContext &context);

/// Moves two loops that are independent next to each other, where the running
/// program can give each a thread.
void pairLoops(Module &module, const PassContext &context);

/// Assigns each intermediate tensor a slot, shared among those that are never
/// live together.
void planMemory(Module &module, const PassContext &context);

} // namespace plait
