// Scalars, their operations, and the folding and rewriting of expressions.

#include "ir/loop/Reducer.h"
#include "ir/support/Parallel.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>

using namespace plait;
using enum DType;
using enum ScalarOp;

namespace {

std::string onInts(ScalarOp op, DType dtype, int64_t a, int64_t b) {
  return evaluate(op, {Scalar::fromInt(dtype, a), Scalar::fromInt(dtype, b)})
      .str();
}

std::string onFloats(ScalarOp op, double a, double b) {
  return evaluate(op, {Scalar::fromDouble(F32, a), Scalar::fromDouble(F32, b)})
      .str();
}

TEST(Scalar, ConversionsSaturateWrapAndRoundOnce) {
  EXPECT_EQ(Scalar::fromDouble(I8, -300.0).str(), "-128");
  EXPECT_EQ(Scalar::fromDouble(I8, -1.9).str(), "-1");
  EXPECT_EQ(Scalar::fromDouble(U8, -1.0).str(), "0");
  EXPECT_EQ(Scalar::fromDouble(I32, NAN).str(), "0");
  EXPECT_EQ(Scalar::fromDouble(I64, 0x1p63).str(), "9223372036854775807");
  EXPECT_EQ(Scalar::fromDouble(U64, 0x1p63).str(), "9223372036854775808");
  EXPECT_EQ(Scalar::fromDouble(Bool, NAN).str(), "true");
  EXPECT_EQ(Scalar::fromDouble(F16, 65520.0).str(), "inf");
  EXPECT_EQ(Scalar::fromInt(I8, 200).str(), "-56");
  EXPECT_EQ(Scalar::fromInt(Bool, 256).str(), "true");
  EXPECT_EQ(Scalar::highest(U64).cast(F64).toDouble(), 0x1p64);
  // As a double, this is a tie between two floats.
  int64_t aboveTie = (int64_t(1) << 60) + (int64_t(1) << 36) + 1;
  EXPECT_EQ(Scalar::fromInt(F32, aboveTie).toDouble(), 0x1p60 + 0x1p37);
}

TEST(Scalar, EveryHalfSurvivesStoringAndPrinting) {
  for (DType dtype : {F16, BF16}) {
    for (uint32_t pattern = 0; pattern <= UINT16_MAX; ++pattern) {
      auto bits = uint16_t(pattern);
      Scalar value = Scalar::load(dtype, &bits);
      if (std::isnan(value.toDouble()))
        continue;
      value.store(&bits);
      ASSERT_EQ(bits, pattern);
      ASSERT_EQ(Scalar::fromDouble(dtype, std::stod(value.str())), value);
    }
  }
  EXPECT_EQ(Scalar::fromDouble(F16, 0.1).str(), "0.1");
}

TEST(ScalarOp, IntegersNeverTrap) {
  EXPECT_EQ(onInts(Div, I32, -7, 2), "-4");
  EXPECT_EQ(onInts(Mod, I32, 7, -2), "-1");
  EXPECT_EQ(onInts(TruncDiv, I32, -7, 2), "-3");
  EXPECT_EQ(onInts(TruncMod, I32, -7, 2), "-1");
  for (ScalarOp op : {Div, Mod, TruncDiv, TruncMod})
    EXPECT_EQ(onInts(op, U8, 7, 0), "0");
  EXPECT_EQ(onInts(Div, I64, INT64_MIN, -1), "-9223372036854775808");
  EXPECT_EQ(onInts(Mod, I64, INT64_MIN, -1), "0");
  EXPECT_EQ(onInts(Mul, I8, 100, 2), "-56");
  EXPECT_EQ(onInts(ShiftLeft, U8, 3, 7), "128");
  EXPECT_EQ(onInts(ShiftLeft, I64, 1, 64), "0");
  EXPECT_EQ(onInts(ShiftRight, I8, -7, 1), "-4");
  EXPECT_EQ(onInts(ShiftRight, I32, -7, -1), "-1");
  EXPECT_EQ(onInts(Pow, I32, -3, 3), "-27");
  EXPECT_EQ(onInts(Pow, I32, 2, -1), "0");
  EXPECT_EQ(onInts(Pow, I32, -1, -3), "-1");
  EXPECT_EQ(onInts(Lt, U64, 1, -1), "true");
}

TEST(ScalarOp, FloatsKeepNaN) {
  for (ScalarOp op : {Min, Max}) {
    EXPECT_EQ(onFloats(op, NAN, 1), "nan");
    EXPECT_EQ(onFloats(op, 1, NAN), "nan");
  }
  EXPECT_EQ(onFloats(Ne, NAN, NAN), "true");
  EXPECT_EQ(onFloats(Mod, -7, 2), "1.0");
  EXPECT_EQ(onFloats(TruncMod, -7, 2), "-1.0");
  EXPECT_EQ(evaluate(Round, Scalar::fromDouble(F32, 2.5)).str(), "2.0");
}

TEST(Expr, FoldsOnlyWhatHoldsForEveryValue) {
  Expr x = Expr::parameter(F32, "x"), i = Expr::index(Index::var("i"));
  EXPECT_EQ((x * Expr::constant(F32, 1)).str(), "x");
  EXPECT_EQ((x + Expr::constant(F32, 0)).str(), "x + 0.0");
  EXPECT_EQ((x * Expr::constant(F32, 0)).str(), "x * 0.0");
  EXPECT_EQ((x - x).str(), "x - x");
  EXPECT_EQ((i + i - Expr::index(1)).str(), "i * 2 - 1");
  EXPECT_EQ(Expr::op(Lt, {i, i + Expr::index(1)}).str(), "true");
  EXPECT_FALSE((i / Expr::index(-2)).asIndex());
}

TEST(Expr, SubstitutesAllAtOnceInsideIndicesToo) {
  Index i = Index::var("i"), j = Index::var("j");
  Expr position = Expr::load(I64, {"At", {i}}) + Expr::index(j);
  Expr value = Expr::load(F32, {"X", {toIndex(position)}});
  EXPECT_EQ(value.substitute({{"i", j}, {"j", i + 1}}).str(),
            "X[i + At[j] + 1]");
}

TEST(Expr, RewritesWhatIsSharedOnce) {
  Expr value = Expr::load(F32, {"X", {Index::var("i")}});
  for (int level = 0; level < 100; ++level)
    value = value * value;
  Expr moved = value.substitute({{"i", Index::var("j")}});
  EXPECT_FALSE(moved.uses("i"));
  EXPECT_TRUE(moved.uses("j"));
}

TEST(Reducer, ArgmaxPrefersNaNAndThenTheLowerPosition) {
  ReducerRef argmax = builtinReducer("argmax", {F32, I64});
  auto winnerOf = [&](double first, double second) {
    std::vector a = {Expr::constant(F32, first), Expr::index(0)};
    std::vector b = {Expr::constant(F32, second), Expr::index(1)};
    EXPECT_EQ(argmax->combine(a, b), argmax->combine(b, a));
    return argmax->combine(a, b)[1].str();
  };
  EXPECT_EQ(winnerOf(1, 2), "1");
  EXPECT_EQ(winnerOf(2, 2), "0");
  EXPECT_EQ(winnerOf(INFINITY, NAN), "1");
  EXPECT_EQ(winnerOf(NAN, NAN), "0");
}

TEST(Parallel, EndsEveryTaskAndThrowsTheFirstError) {
  std::atomic<int> started = 0;
  auto task = [&](size_t index) {
    ++started;
    if (index % 10 == 7)
      fail({}, "task {0}", index);
  };
  try {
    parallelFor(100, task);
    FAIL();
  } catch (const Error &error) {
    EXPECT_EQ(error.message, "task 7");
  }
  EXPECT_EQ(started, 100);
}

} // namespace
