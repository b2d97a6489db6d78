#include "ir/interp/Interpreter.h"
#include "ir/text/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

using namespace plait;

namespace {

using Numbers = std::vector<double>;

Tensor tensor(std::vector<int64_t> shape, const Numbers &values,
              DType dtype = DType::F32) {
  Tensor result = Tensor::allocate(dtype, std::move(shape));
  for (auto [position, value] : llvm::enumerate(values))
    result.set(int64_t(position), Scalar::fromDouble(dtype, value));
  return result;
}

Tensor row(const Numbers &values, DType dtype = DType::F32) {
  return tensor({int64_t(values.size())}, values, dtype);
}

/// Runs the text's function, or else its kernel, and joins the results.
Numbers run(std::string text, ArrayRef<Tensor> inputs,
            const Attributes &attributes = {}) {
  auto module = parseModule(
      std::make_shared<SourceFile>(SourceFile{"test.plait", std::move(text)}));
  Numbers numbers;
  for (const Tensor &result :
       module->funcs().empty()
           ? interpret(module->kernels().front(), inputs, attributes)
           : interpret(*module, module->entry(), inputs))
    for (int64_t position = 0; position < result.elements(); ++position)
      numbers.push_back(result.at(position).toDouble());
  return numbers;
}

std::string errorOf(std::string text, ArrayRef<Tensor> inputs) {
  try {
    run(std::move(text), inputs);
  } catch (const Error &error) {
    return format("{0}: {1}", error.location.lineAndColumn().first,
                  error.message);
  }
  return "no error";
}

TEST(Interpreter, AnyTilingOfAPaddedConvolutionMatchesPlainLoops) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    auto below = [&](int64_t count) { return int64_t(random() % count); };
    int64_t n = below(9), window = below(5), stride = 1 + below(3);
    int64_t padding = below(3), outputs = (n + stride - 1) / stride;
    bool isSum = below(2);
    Numbers x(n), w(window);
    for (double &value : llvm::concat<double>(x, w))
      value = double(below(19) - 9);

    Numbers expected(outputs, isSum ? 0 : -INFINITY);
    for (int64_t i = 0; i < outputs; ++i) {
      for (int64_t k = 0; k < window; ++k) {
        int64_t at = i * stride + k - padding;
        double term = (at >= 0 && at < n ? x[at] : 0) * w[k];
        expected[i] = isSum ? expected[i] + term : std::max(expected[i], term);
      }
    }

    std::vector<std::string> loops = {"io in ceilDiv(m, a)", "ii in a",
                                      "ko in ceilDiv(r, b)", "ki in b"};
    std::shuffle(loops.begin(), loops.end(), random);
    std::string text = format(
        R"(kernel @k(X: f32[n], W: f32[r], m: size, a: size, b: size) -> (Y: f32[m]) {{
             for {0} {{
               block c(spatial i: m = io * a + ii, reduce k: r = ko * b + ki)
                   where io * a + ii < m && ko * b + ki < r {{
                 Y[i] = {1}(select({2} >= 0 && {2} < n, X[{2}], 0.0) * W[k])
               }
             }
           })",
        llvm::join(loops, ", "), isSum ? "sum" : "maximum",
        format("i * {0} + k - {1}", stride, padding));
    Attributes sizes = {{"m", Index(outputs)},
                        {"a", Index(1 + below(4))},
                        {"b", Index(1 + below(4))}};
    ASSERT_EQ(run(text, {row(x), row(w)}, sizes), expected) << text;
  }
}

TEST(Interpreter, AWhileLoopSorts) {
  const char *insertionSort = R"(kernel @k(X: i32[n]) -> (Y: i32[n]) {
    for i in n {
      alloc At: i64[]
      At[] = i
      while select(At[] > 0, Y[At[] - 1] > X[i], false) {
        Y[At[]] = Y[At[] - 1]
        At[] = At[] - 1
      }
      Y[At[]] = X[i]
    }
  })";
  std::mt19937 random(1);
  for (size_t size = 0; size < 30; ++size) {
    Numbers values(size);
    for (double &value : values)
      value = double(random() % 20) - 10;
    Tensor input = row(values, DType::I32);
    llvm::sort(values);
    ASSERT_EQ(run(insertionSort, input), values);
  }
}

TEST(Interpreter, ReducesTuples) {
  EXPECT_EQ(run(R"(
    reducer @span(lo: f32, hi: f32; a: f32, b: f32) identity (inf, -inf) {
      min(lo, a), max(hi, b)
    }
    kernel @k(X: f32[n]) -> (Lo: f32[], Hi: f32[], Best: f32[], At: i64[]) {
      block extremes(reduce k: n) { Lo[], Hi[] = @span(X[k], X[k]) }
      for j in n {
        block peak(reduce k: n = n - 1 - j) { Best[], At[] = argmax(X[k], k) }
      }
    })",
                row({2, 7, -3, 7})),
            (Numbers{-3, 7, 7, 1}));
}

TEST(Interpreter, EachInstanceOfABufferStartsItsReductionAnew) {
  const char *rowProducts = R"(kernel @k(X: f32[2, n]) -> (Y: f32[2]) {
    for i in 2 {
      alloc P: f32[]
      block multiply(reduce k: n) { P[] = product(X[i, k]) }
      block copy(spatial r: 2 = i) { Y[r] = P[] }
    }
  })";
  EXPECT_EQ(run(rowProducts, tensor({2, 2}, {2, 3, 4, 5})), (Numbers{6, 20}));
  EXPECT_EQ(run(rowProducts, tensor({2, 0}, {})), (Numbers{1, 1}));
}

TEST(Interpreter, AReductionStartsAnewEachTimeItIsReached) {
  const char *repeated = R"(kernel @k(X: f32[n]) -> (Y: f32[]) {
    alloc Round: i64[]
    Y[] = 9.0
    while Round[] < 2 {
      block total(reduce k: n) { Y[] = sum(X[k]) }
      Round[] = Round[] + 1
    }
  })";
  EXPECT_EQ(run(repeated, row({1, 2})), Numbers{3});
  EXPECT_EQ(run(repeated, row({})), Numbers{0});
}

TEST(Interpreter, TakesScalars) {
  EXPECT_EQ(run(R"(kernel @k(X: f32[n], gain: f32, shift: i64) -> (Y: f32[n]) {
                     block b(spatial i: n) { Y[i] = gain * X[(i + shift) % n] }
                   })",
                row({1, 2, 3}), {{"gain", 2.0}, {"shift", Index(-1)}}),
            (Numbers{6, 2, 4}));
}

TEST(Interpreter, RefusesAnIndexOutsideItsOwnDimension) {
  EXPECT_EQ(errorOf(R"(kernel @k(X: f32[2, 2]) -> (Y: f32[]) {
                         Y[] = X[0, 2]
                       })",
                    tensor({2, 2}, {})),
            "2: X[0, 2] is out of bounds for f32[2, 2]");
}

TEST(Interpreter, RefusesToReadWhatNoBlockWrote) {
  EXPECT_EQ(errorOf(R"(kernel @k() -> (Y: f32[]) {
                         alloc T: f32[2]
                         block t() { T[0] = 5.0 }
                         block y() { Y[] = T[1] }
                       })",
                    {}),
            "4: T[1] is read before it is written");
  EXPECT_EQ(
      errorOf("kernel @k() -> (Y: f32[2]) { block y() { Y[0] = 1.0 } }", {}),
      "1: the output Y[1] is never written");
}

TEST(Interpreter, PlainStoresStartFromZerosUntilLowered) {
  std::string text = R"(kernel @k() -> (Y: f32[2]) {
    for i in 2 {
      alloc T: f32[2]
      if i == 0 { T[1] = 5.0 }
      Y[i] = T[1]
    }
  })";
  EXPECT_EQ(run(text, {}), (Numbers{5, 0}));
  Numbers junk = run("lowered " + text, {});
  EXPECT_EQ(junk[0], 5);
  EXPECT_TRUE(std::isnan(junk[1]));
}

TEST(Interpreter, FailsOnlyWhereAFailureIsChosen) {
  const char *checked = R"(kernel @k(X: f32[]) -> (Y: f32[]) {
    Y[] = select(X[] < 0.0, fail("it is negative"), sqrt(X[]))
  })";
  EXPECT_EQ(run(checked, tensor({}, {9})), Numbers{3});
  EXPECT_EQ(errorOf(checked, tensor({}, {-9})), "2: it is negative");
}

TEST(Interpreter, RunsFunctionsAndChecksTheirInputs) {
  const char *text = R"(func @main(%x: f32[n], %y: f32[n]) -> (z: f32[n / 2]) {
    %sum = call @plus(%x, %y)
    %z = call @halve(%sum) {h = n / 2}
    return %z
  }
  func @plus(%a: f32[m], %b: f32[m]) -> (c: f32[m]) {
    %twice = add(%b, %b)
    %c = add(%a, %twice)
    return %c
  }
  kernel @halve(X: f32[m], h: size) -> (Y: f32[h]) {
    require m == h * 2, "the length is odd"
    block b(spatial i: h, reduce k: 2) { Y[i] = sum(X[i * 2 + k]) }
  })";
  EXPECT_EQ(run(text, {row({1, 2, 3, 4}), row({10, 20, 30, 40})}),
            (Numbers{63, 147}));
  EXPECT_EQ(errorOf(text, {row({1}), row({1})}), "3: the length is odd");
  EXPECT_EQ(errorOf(text, {row({1, 2}), row({1})}),
            "1: @main expects f32[2] for 'y', but is given f32[1]");
}

} // namespace
