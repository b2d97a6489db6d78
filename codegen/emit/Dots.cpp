// Emits the intrinsics of ir/scalar/Intrinsic.h. Each side of a dot product is
// one 32-bit word in each lane, which holds all its factors.

#include "codegen/emit/Values.h"
#include "ir/scalar/Intrinsic.h"

#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace plait {
namespace {

namespace ids = llvm::Intrinsic;

/// The instructions of x86-64 for vectors of one width. NEON has the first.
struct Instructions {
  unsigned lanes;
  /// What `pairs` needs. Empty holds everywhere.
  StringRef feature;
  /// `pairs` adds two products of 16 bits. The others need VNNI, and add two
  /// such products, or four of 8 bits, to a sum.
  ids::ID pairs, addPairs, addQuads;
  /// It adds two products of 8 bits, and saturates. It needs SSSE3 too.
  ids::ID bytePairs;
};

constexpr Instructions instructionsByWidth[] = {
    {4, "", ids::x86_sse2_pmadd_wd, ids::x86_avx512_vpdpwssd_128,
     ids::x86_avx512_vpdpbusd_128, ids::x86_ssse3_pmadd_ub_sw_128},
    {8, "avx2", ids::x86_avx2_pmadd_wd, ids::x86_avx512_vpdpwssd_256,
     ids::x86_avx512_vpdpbusd_256, ids::x86_avx2_pmadd_ub_sw},
    {16, "avx512bw", ids::x86_avx512_pmaddw_d_512, ids::x86_avx512_vpdpwssd_512,
     ids::x86_avx512_vpdpbusd_512, ids::x86_avx512_pmaddubs_w_512},
};

/// Reinterprets each operand as the vector that the instruction declares.
Num call(ids::ID id, ArrayRef<Num> operands,
         ArrayRef<llvm::Type *> overloads = {}) {
  Num first = operands.front();
  llvm::Function *callee =
      ids::getOrInsertDeclaration(&first.unit->module, id, overloads);
  llvm::SmallVector<llvm::Value *, 3> arguments;
  for (auto [operand, parameter] : llvm::zip_equal(operands, callee->args()))
    arguments.push_back(
        first.builder().CreateBitCast(operand.value, parameter.getType()));
  return first.wrap(first.builder().CreateCall(callee, arguments));
}

/// The factors of bytes, as 16-bit numbers: the even ones, and then the odd.
std::array<std::pair<Num, Num>, 2> widenBytes(Num left, Num right) {
  auto *halves =
      llvm::FixedVectorType::get(left.builder().getInt16Ty(), 2 * left.lanes());
  left.value = left.builder().CreateBitCast(left.value, halves);
  right.value = right.builder().CreateBitCast(right.value, halves);
  return {{{left & 0xff, (right << 8) >> 8},
           {left.binary(llvm::Instruction::LShr, 8), right >> 8}}};
}

Num addNeonProducts(const Intrinsic &intrinsic, Num sum, Num left, Num right) {
  if (intrinsic.depth == 2)
    return sum + ((left << 16) >> 16) * ((right << 16) >> 16) +
           (left >> 16) * (right >> 16);
  llvm::Type *types[] = {
      sum.type(), llvm::FixedVectorType::get(sum.builder().getInt8Ty(), 16)};
  if (sum.unit->has("i8mm"))
    return call(ids::aarch64_neon_usdot, {sum, left, right}, types);
  if (sum.unit->has("dotprod")) {
    // `sdot` needs signs on both sides, so the left factors lose 128. All rows
    // of a tile share what that takes from the sum.
    Num signs = sum.like(int32_t(0x80808080));
    return call(ids::aarch64_neon_sdot, {sum, left ^ signs, right}, types) -
           call(ids::aarch64_neon_sdot, {sum.like(0), signs, right}, types);
  }
  for (auto [first, second] : widenBytes(left, right))
    sum = sum + call(ids::aarch64_neon_saddlp, {first * second},
                     {sum.type(), first.type()});
  return sum;
}

Num addProducts(const Intrinsic &intrinsic, const Instructions &instructions,
                Num sum, Num left, Num right) {
  const Unit &unit = *sum.unit;
  if (unit.has("neon"))
    return addNeonProducts(intrinsic, sum, left, right);
  if (intrinsic.limit != 0)
    return sum + call(instructions.pairs,
                      {call(instructions.bytePairs, {left, right}),
                       sum.like(0x10001)});
  bool hasPairs = intrinsic.depth == 2;
  if ((unit.has("avx512vnni") && unit.has("avx512vl")) ||
      (unit.has("avxvnni") && instructions.lanes < 16))
    return call(hasPairs ? instructions.addPairs : instructions.addQuads,
                {sum, left, right});
  if (hasPairs)
    return sum + call(instructions.pairs, {left, right});

  // `pmaddubsw` saturates, so the even and the odd bytes are widened instead.
  for (auto [first, second] : widenBytes(left, right))
    sum = sum + call(instructions.pairs, {first, second});
  return sum;
}

} // namespace

std::optional<Expr> ValueEmitter::loadWord(ArrayRef<Expr> parts) {
  const Access *first = parts.front().asLoad();
  if (!first || first->dependsOnData())
    return std::nullopt;
  Memory memory = buffers.at(first->buffer);
  Index start = flatten(first->indices, memory.type.shape);
  for (auto [step, part] : llvm::enumerate(parts)) {
    const Access *load = part.asLoad();
    if (!load || load->buffer != first->buffer ||
        flatten(load->indices, memory.type.shape) != start + int64_t(step))
      return std::nullopt;
  }
  std::optional<Index> position = exactDiv(start, std::ssize(parts));
  if (!position)
    return std::nullopt;
  std::string view = first->buffer + "#words";
  memory.type = {DType::I32, {memory.type.elements() / std::ssize(parts)}};
  buffers[view] = memory;
  return Expr::load(DType::I32, {view, {*position}});
}

Expr ValueEmitter::wordOf(ArrayRef<Expr> parts) {
  if (std::optional<Expr> word = loadWord(parts))
    return *word;
  if (llvm::all_of(parts, [&](const Expr &part) {
        return part.asOp() == ScalarOp::Select &&
               part.operands()[0] == parts.front().operands()[0];
      })) {
    std::vector<Expr> ifTrue, ifFalse;
    for (const Expr &part : parts) {
      ifTrue.push_back(part.operands()[1]);
      ifFalse.push_back(part.operands()[2]);
    }
    return plait::select(parts.front().operands()[0], wordOf(ifTrue),
                         wordOf(ifFalse));
  }
  bool isBytes = bytesOf(parts.front().dtype()) == 1;
  Expr word = Expr::constant(DType::I32, 0);
  for (const Expr &part : llvm::reverse(parts))
    word = word * Expr::constant(DType::I32, isBytes ? 1 << 8 : 1 << 16) +
           Expr::cast(DType::I32,
                      Expr::cast(isBytes ? DType::U8 : DType::U16, part));
  return word;
}

std::optional<Num> ValueEmitter::addDot(const Expr &value) {
  const Instructions *instructions =
      llvm::find_if(instructionsByWidth, [&](const Instructions &row) {
        return row.lanes == lanes &&
               (row.feature.empty() || unit.has(row.feature));
      });
  if (value.asOp() != ScalarOp::Add ||
      instructions == std::end(instructionsByWidth))
    return std::nullopt;
  for (const Intrinsic &intrinsic : allIntrinsics()) {
    std::vector<Expr> left, right;
    for (const auto &product : intrinsic.match(value.operands()[1])) {
      left.push_back(product.left);
      right.push_back(product.right);
    }
    if (left.empty() || (intrinsic.limit != 0 && !unit.has("ssse3")))
      continue;
    Num sum = expr(value.operands()[0]).broadcast(lanes);
    Num leftWords = expr(wordOf(left)).broadcast(lanes);
    Num rightWords = expr(wordOf(right)).broadcast(lanes);
    return addProducts(intrinsic, *instructions, sum, leftWords, rightWords);
  }
  return std::nullopt;
}

} // namespace plait
