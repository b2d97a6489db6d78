#include "frontend/converters/Formula.h"

#include <numbers>

namespace plait::frontend {

using namespace std::numbers;

/// An odd function's value at `x`, given that at its magnitude.
static Val signedAs(Val x, Val value) {
  Val nonnegative = select(x > 0, value, x);
  return select(x < 0, -value, nonnegative);
}

static Val tan(NodeView &, Val x) {
  Val sine = x.op("sin");
  return sine / x.op("cos");
}

/// The arc tangent of `x`, which is at least 0. Turning by none, one or two
/// eighths of a circle leaves at most `sqrt(2) - 1`, where the series is quick.
static Val angleOf(Val x) {
  Val isSteep = x > sqrt2 + 1, isFlat = x < sqrt2 - 1;
  Val rise = select(isSteep, -1, select(isFlat, x, x - 1));
  Val run = select(isSteep, x, select(isFlat, 1, x + 1));
  Val rest = rise / run, square = rest * rest;
  int terms = x.dtype() == DType::F64 ? 20 : 9;
  Val series = x.like(1.0 / (2 * terms - 1));
  for (int term = terms - 2; term >= 0; --term)
    series = 1.0 / (2 * term + 1) - square * series;
  Val turn = select(isSteep, pi / 2, select(isFlat, 0, x.like(pi / 4)));
  return turn + rest * series;
}

static Val atan(NodeView &, Val x) { return signedAs(x, angleOf(x.op("abs"))); }

static Val asin(NodeView &node, Val x) {
  Val below = 1 - x;
  return atan(node, x / (below * (1 + x)).op("sqrt"));
}

static Val acos(NodeView &, Val x) {
  Val below = 1 - x;
  return angleOf((below / (1 + x)).op("sqrt")) * 2;
}

/// Squaring half the growth overflows only where the result does.
static Val cosh(NodeView &, Val x) {
  Val root = (x.op("abs") * 0.5).op("exp");
  Val half = root * 0.5 * root;
  return half + 0.25 / half;
}

/// A difference of exponentials would cancel near zero.
static Val sinh(NodeView &node, Val x) {
  Val ratio = x.op("tanh");
  return ratio * cosh(node, x);
}

/// `near`, or `log(2 * x)` where that is as good and a square may overflow.
static Val unlessHuge(Val x, Val near) {
  Val far = x.op("log") + ln2;
  return select(x > 1e9, far, near);
}

static Val asinh(NodeView &, Val x) {
  Val size = x.op("abs"), square = x * x;
  Val excess = size + square / ((square + 1).op("sqrt") + 1);
  return signedAs(x, unlessHuge(size, logOnePlus(excess)));
}

static Val acosh(NodeView &, Val x) {
  Val below = x - 1, root = below.op("sqrt");
  return unlessHuge(x, logOnePlus(below + root * (x + 1).op("sqrt")));
}

static Val atanh(NodeView &, Val x) {
  Val size = x.op("abs");
  return signedAs(x, logOnePlus(size / (1 - size) * 2) * 0.5);
}

std::vector<Converter> trigonometryConverters() {
  return {
      {"Acos", 7, formula(acos)}, {"Acosh", 9, formula(acosh)},
      {"Asin", 7, formula(asin)}, {"Asinh", 9, formula(asinh)},
      {"Atan", 7, formula(atan)}, {"Atanh", 9, formula(atanh)},
      {"Cos", 7, unary("cos")},   {"Cosh", 9, formula(cosh)},
      {"Sin", 7, unary("sin")},   {"Sinh", 9, formula(sinh)},
      {"Tan", 7, formula(tan)},   {"Tanh", 1, unary("tanh")},
  };
}

} // namespace plait::frontend
