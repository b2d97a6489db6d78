#include "frontend/FloatSizes.h"

#include "ir/graph/Builder.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>
#include <cmath>

namespace plait::frontend {

/// The most nodes between the sizes and the result.
static constexpr int maxDepth = 8;

/// The greatest numerator and denominator of a constant. With a size of 16
/// bits, a product has the 24 of a `float`.
static constexpr int64_t maxFactor = 256;

namespace {

/// A size that is at least 0, over a positive denominator.
struct Fraction {
  Index numerator;
  int64_t denominator = 1;

  /// Whether a float holds it without rounding.
  bool isExact() const { return std::has_single_bit<uint64_t>(denominator); }
};

} // namespace

static std::optional<Fraction> fractionOf(double number) {
  for (int64_t denominator = 1; denominator <= maxFactor; denominator *= 2) {
    double numerator = number * static_cast<double>(denominator);
    if (numerator == std::floor(numerator) && numerator >= 0 &&
        numerator <= maxFactor)
      return Fraction{static_cast<int64_t>(numerator), denominator};
  }
  return std::nullopt;
}

/// The product or quotient of a whole `size` and a constant.
static std::optional<Fraction> scale(const Fraction &size,
                                     const Fraction &factor, bool divides) {
  int64_t up = factor.numerator.constantTerm(), down = factor.denominator;
  if (divides)
    std::swap(up, down);
  if (!factor.numerator.isConstant() || !factor.isExact() ||
      size.denominator != 1 || down == 0)
    return std::nullopt;
  return Fraction{size.numerator * up, down};
}

/// The element of `value` at `position`, or its only one.
static std::optional<Fraction> evaluate(const Value *value, int64_t position,
                                        const Facts &facts, int depth) {
  const Type &type = value->type;
  if (type.elements() == 1)
    position = 0;
  if (std::optional<std::vector<Index>> sizes = contentsOf(value)) {
    const Index &size = (*sizes)[position];
    return facts.proves(size) ? std::optional(Fraction{size}) : std::nullopt;
  }
  if (value->constant)
    return fractionOf(value->constant->at(position).toDouble());
  const Node *node = value->producer();
  if (!node || node->operands().empty() || depth == maxDepth ||
      !isFloat(type.dtype) || bytesOf(type.dtype) < 4)
    return std::nullopt;
  for (const Value *operand : node->operands())
    if (operand->type.elements() != type.elements() &&
        operand->type.elements() != 1)
      return std::nullopt;

  auto operand = [&](size_t number) {
    return evaluate(node->operand(number), position, facts, depth + 1);
  };
  std::optional<Fraction> first = operand(0);
  if (!first || node->is("cast") || node->is("reshape"))
    return first;
  if (node->is("floor"))
    return Fraction{first->numerator / first->denominator};
  if (node->is("ceil"))
    return Fraction{ceilDiv(first->numerator, first->denominator)};
  std::optional<Fraction> second =
      node->is("mul") || node->is("div") ? operand(1) : std::nullopt;
  if (!second)
    return std::nullopt;
  if (node->is("mul") && first->numerator.isConstant())
    std::swap(first, second);
  return scale(*first, *second, node->is("div"));
}

std::optional<std::vector<Index>> integerPartsOf(const Value *value,
                                                 const Facts &facts) {
  std::optional<int64_t> count = value->type.elements().asConstant();
  if (!value->producer() || !count || *count > maxSelectChain ||
      !value->type.staticShape())
    return std::nullopt;
  std::vector<Index> parts;
  for (int64_t position = 0; position < *count; ++position) {
    std::optional<Fraction> element = evaluate(value, position, facts, 0);
    if (!element)
      return std::nullopt;
    parts.push_back(element->numerator / element->denominator);
  }
  return parts;
}

} // namespace plait::frontend
