#include "codegen/emit/Math.h"
#include "codegen/emit/Scalars.h"
#include "codegen/emit/Values.h"
#include "codegen/runtime/Runtime.h"

#include <numeric>

namespace plait {
namespace {

using llvm::Instruction;

/// No address space is larger, and sums of such sizes do not overflow.
constexpr int64_t largestSize = int64_t(1) << 60;
/// Two numbers below this have a sum that fits in 32 bits.
constexpr int64_t smallLimit = 1 << 30;

bool isSmall(const Interval &range) {
  return range.low && range.high && *range.low > -smallLimit &&
         *range.high < smallLimit;
}

/// Whether `value` is plainly at least zero. Each access asks, so a proof would
/// take too long, and all that it could save is three instructions.
bool isNatural(const Index &value, const Facts &facts) {
  if (facts.range(value).low >= 0)
    return true;
  auto isNaturalFactor = [&](const Atom &atom) {
    return atom.kind() == Atom::Kind::Mod ||
           facts.range(Index(atom)).low >= 0 ||
           (atom.kind() == Atom::Kind::Div && isNatural(atom.lhs(), facts));
  };
  return value.constantTerm() >= 0 &&
         llvm::all_of(value.terms(), [&](const Term &term) {
           return term.coefficient > 0 &&
                  llvm::all_of(term.factors, isNaturalFactor);
         });
}

} // namespace

Index ValueEmitter::varyingPart(const Index &value) const {
  return varies(value) ? value.partUsing({lane}) : 0;
}

std::optional<llvm::SmallVector<int64_t, 16>>
ValueEmitter::laneValues(const Index &value) const {
  if (value.dependsOnData() || value.vars().size() > varies(value))
    return std::nullopt;
  llvm::SmallVector<int64_t, 16> values;
  for (int64_t position = 0; position < lanes; ++position)
    values.push_back(value.evaluate([&](const Atom &) { return position; }));
  return values;
}

size_t ValueEmitter::depthOf(const VarSet &vars) const {
  size_t depth = 0;
  for (const std::string &name : vars)
    depth = std::max(depth, variables.at(name).depth);
  return depth;
}

size_t ValueEmitter::depthOf(const Index &value) const {
  return value.dependsOnData() ? preheaders.size() : depthOf(value.vars());
}

unsigned ValueEmitter::bitsFor(const Index &value) const {
  return varies(value) && isSmall(facts.range(value)) ? 32 : 64;
}

Num ValueEmitter::sum(const Index &value, unsigned bits) {
  Num zero(unit, builder.getIntN(bits, 0));
  // Terms that change least come first, so their sum can leave the inner loops.
  std::multimap<std::pair<size_t, bool>, Num> parts;
  for (const Term &term : value.terms()) {
    std::multimap<size_t, Atom> factors;
    for (const Atom &factor : term.factors)
      factors.emplace(depthOf(Index(factor)), factor);
    std::optional<Num> part;
    if (term.coefficient != 1)
      part = zero.like(term.coefficient);
    for (const auto &[depth, factor] : factors)
      part = part ? *part * atom(factor, bits) : atom(factor, bits);
    parts.insert({{factors.rbegin()->first, part->lanes() > 0}, *part});
  }
  std::optional<Num> total;
  if (value.constantTerm())
    total = zero.like(value.constantTerm());
  for (auto [order, part] : parts)
    total = total ? *total + part : part;
  return total.value_or(zero);
}

Num ValueEmitter::atom(const Atom &value, unsigned bits) {
  if (value.kind() == Atom::Kind::Var)
    return Num(unit, variables.at(value.name()).value).resize(bits, true);
  if (value.kind() == Atom::Kind::Data)
    return expr(value.data()).resize(bits, isSigned(value.data().dtype()));

  bool isNarrow = varies(Index(value)) && isSmall(facts.range(value.lhs())) &&
                  isSmall(facts.range(value.rhs()));
  unsigned width = isNarrow ? 32 : 64;
  if (value.kind() == Atom::Kind::Div || value.kind() == Atom::Kind::Mod)
    return division(value, width).resize(bits, true);
  Num lhs = sum(value.lhs(), width), rhs = sum(value.rhs(), width);
  return (value.kind() == Atom::Kind::Min ? lhs.atMost(rhs) : lhs.atLeast(rhs))
      .resize(bits, true);
}

Num ValueEmitter::division(const Atom &value, unsigned bits) {
  // LLVM leaves a division by a variable in its loop, for fear of a trap.
  std::optional<llvm::IRBuilderBase::InsertPointGuard> restore;
  if (size_t depth = depthOf(Index(value)); depth < preheaders.size()) {
    restore.emplace(builder);
    builder.SetInsertPoint(preheaders[depth]->getTerminator());
  }
  bool isQuotient = value.kind() == Atom::Kind::Div;
  Num lhs = sum(value.lhs(), bits);
  if (int64_t constant = value.rhs().asConstant().value_or(0);
      constant > 0 && llvm::isPowerOf2_64(constant))
    return isQuotient ? lhs >> llvm::Log2_64(constant) : lhs & (constant - 1);

  Num rhs = sum(value.rhs(), bits).atLeast(1);
  if (isNatural(value.lhs(), facts))
    return lhs.binary(isQuotient ? Instruction::UDiv : Instruction::URem, rhs);
  // For a negative `a`, `a / b` is `~(~a / b)`.
  Num sign = lhs >> (bits - 1);
  Num quotient = (lhs ^ sign).binary(Instruction::UDiv, rhs) ^ sign;
  return isQuotient ? quotient : lhs - quotient * rhs;
}

Index ValueEmitter::withoutIdleLanes(const Index &guard) const {
  Index varying = varyingPart(guard), uniform = guard - varying;
  int64_t step = 0;
  for (const Term &term : uniform.terms())
    step = std::gcd(step, term.coefficient);
  // The other terms move the guard in whole steps, so only the step that each
  // lane lies in counts.
  auto steps =
      step ? laneValues((varying + guard.constantTerm()) / step) : std::nullopt;
  return steps && llvm::all_equal(*steps) ? guard.substitute({{lane, 0}})
                                          : guard;
}

Num ValueEmitter::signOf(const Index &value) {
  Index varying = varyingPart(value);
  if (bitsFor(value) == 32 || bitsFor(varying) == 64)
    return sum(value, bitsFor(value));
  Num uniform = index(value - varying).atLeast(-smallLimit).atMost(smallLimit);
  return uniform.resize(32, true) + sum(varying, 32);
}

Num ValueEmitter::overflows(const Index &value) {
  Num result(unit, builder.getFalse());
  auto check = [&](const Index &part) {
    // Doubles lose digits, but not the magnitude.
    Num bound(unit,
              llvm::ConstantFP::get(builder.getDoubleTy(),
                                    std::abs(double(part.constantTerm()))));
    for (const Term &term : part.terms()) {
      Num product = bound.like(double(term.coefficient));
      for (const Atom &factor : term.factors)
        product = product * emitCast(DType::I64, DType::F64, atom(factor, 64));
      bound = bound + math::abs(product);
    }
    result = result | ~(bound < largestSize);
  };
  check(value);
  value.forEachAtom([&](const Atom &inner) {
    if (inner.kind() != Atom::Kind::Var && inner.kind() != Atom::Kind::Data) {
      check(inner.lhs());
      check(inner.rhs());
    }
  });
  return result;
}

std::vector<llvm::Value *>
ValueEmitter::layOut(ArrayRef<std::vector<Index>> slots) {
  Num total = index(0);
  std::vector<llvm::Value *> offsets = {total.value};
  for (const std::vector<Index> &sizes : slots) {
    Num largest = index(0);
    for (const Index &size : sizes)
      largest = largest.atLeast(
          overflows(size).choose(index(largestSize), index(size)));
    total = (total + largest + (PlaitAlignment - 1)) & -int(PlaitAlignment);
    total = total.atMost(largestSize);
    offsets.push_back(total.value);
  }
  return offsets;
}

} // namespace plait
