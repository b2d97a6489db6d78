// Compiled kernels against the interpreter, for each vector width that the host
// can run.

#include "codegen/Executable.h"
#include "codegen/Target.h"
#include "ir/interp/Interpreter.h"
#include "ir/text/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <sys/mman.h>

using namespace plait;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr DType allTypes[] = {DType::F16, DType::BF16, DType::F32, DType::F64,
                              DType::I8,  DType::I16,  DType::I32, DType::I64,
                              DType::U8,  DType::U16,  DType::U32, DType::U64,
                              DType::Bool};

/// A tensor that starts or ends at a page that faults.
Tensor fenced(const Tensor &source, bool isAtEnd) {
  constexpr size_t page = 4096;
  size_t room = llvm::alignTo(source.bytes(), page);
  char *region = static_cast<char *>(mmap(nullptr, room + 2 * page, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(region + page, room, PROT_READ | PROT_WRITE);
  char *data = region + page + (isAtEnd ? room - source.bytes() : 0);
  std::memcpy(data, source.data(), source.bytes());
  return {source.dtype(), source.shape(),
          std::shared_ptr<void>(
              data, [=](void *) { munmap(region, room + 2 * page); })};
}

/// Small integers, on which all arithmetic is exact.
Tensor counting(DType dtype, std::vector<int64_t> shape) {
  Tensor result = Tensor::allocate(dtype, std::move(shape));
  for (int64_t position = 0; position < result.elements(); ++position)
    result.set(position, Scalar::fromInt(dtype, position * 7 % 101 + 1));
  return result;
}

std::vector<Scalar> edgeValues(DType dtype) {
  std::vector<Scalar> values = {Scalar::lowest(dtype), Scalar::highest(dtype)};
  for (int64_t value : {0, 1, -1, 2, 3, -7, 127, 255, 65519, 65520})
    values.push_back(Scalar::fromInt(dtype, value));
  // Each lies just past a tie of a narrower float.
  for (int64_t bit : {24, 54})
    values.push_back(Scalar::fromInt(dtype, (int64_t(257) << (bit - 2)) + 1));
  for (double value : {-0.0, 0.5, -2.5, 0x1p-24, 0x1.8p-24, 0x1.00200000001p0,
                       0x1p31, -0x1p31, 0x1p63, 1e20, std::nan("")})
    values.push_back(Scalar::fromDouble(dtype, value));
  return values;
}

/// A row of `count` elements, in which each of `values` lasts for `period`.
Tensor cycling(ArrayRef<Scalar> values, int64_t count, int64_t period) {
  Tensor result = Tensor::allocate(values.front().dtype(), {count});
  for (int64_t position = 0; position < count; ++position)
    result.set(position, values[position / period % values.size()]);
  return result;
}

class Codegen : public testing::TestWithParam<const char *> {
protected:
  void SetUp() override {
    target = targetFor(GetParam());
    if (featureMask(target) & ~featureMask(targetFor()))
      GTEST_SKIP() << "the host cannot run this code";
  }

  int64_t lanes() const { return target.vectorBytes / 4; }

  /// Compiles a kernel with the inputs A, B, ... and the outputs Y0, Y1, ...
  void compile(ArrayRef<std::string> inputs, ArrayRef<std::string> outputs,
               StringRef body) {
    std::vector<std::string> buffers, parameters, operands, results, names;
    for (auto [position, type] : llvm::enumerate(inputs)) {
      buffers.push_back(format("{0}: {1}", char('A' + position), type));
      parameters.push_back("%" + buffers.back());
      operands.push_back(format("%{0}", char('A' + position)));
    }
    for (auto [position, type] : llvm::enumerate(outputs)) {
      results.push_back(format("Y{0}: {1}", position, type));
      names.push_back(format("%Y{0}", position));
    }
    text = format("lowered kernel @k({0}) -> ({1}) {{\n{2}\n}\n"
                  "func @main({3}) -> ({1}) {{ {4} = call @k({5}) return {4} }",
                  llvm::join(buffers, ", "), llvm::join(results, ", "), body,
                  llvm::join(parameters, ", "), llvm::join(names, ", "),
                  llvm::join(operands, ", "));
    module = parseModule(std::make_shared<SourceFile>("test.plait", text));
    context.emplace(Executable::fromProgram(generateCode(*module, {target})),
                    3);
  }

  /// Expects equal values, or floats within `tolerance` of each other.
  void check(ArrayRef<Tensor> inputs, double tolerance = 0) {
    std::vector<Tensor> expected = interpret(*module, module->entry(), inputs);
    for (bool isAtEnd : {false, true}) {
      std::vector<Tensor> arguments;
      for (const Tensor &input : inputs)
        arguments.push_back(fenced(input, isAtEnd));
      std::vector<Tensor> actual = context->run(arguments);
      for (auto [output, want, got] : llvm::enumerate(expected, actual)) {
        ASSERT_EQ(got.shape(), want.shape());
        for (int64_t i = 0; i < want.elements(); ++i) {
          double value = want.at(i).toDouble();
          double error = std::abs(got.at(i).toDouble() - value);
          ASSERT_TRUE(got.at(i) == want.at(i) ||
                      (isFloat(want.dtype()) && std::isfinite(value) &&
                       error <= tolerance * std::abs(value)))
              << "Y" << output << " at " << i << " is " << got.at(i).str()
              << ", not " << want.at(i).str() << ", in\n"
              << text;
        }
      }
    }
  }

  /// Compiles one output for each of `values`, which are expressions of `A[p]`
  /// and `B[p]`, as vectors and as scalars.
  void compileMaps(DType dtype,
                   ArrayRef<std::pair<DType, std::string>> values) {
    std::vector<std::string> outputs;
    std::string body;
    for (auto [position, entry] : llvm::enumerate(values)) {
      auto at = [&, &value = entry.second](StringRef index) {
        llvm::SmallVector<StringRef> parts;
        StringRef(value).split(parts, "[p]");
        return llvm::join(parts, format("[{0}]", index));
      };
      outputs.push_back(format("{0}[2, n]", nameOf(entry.first)));
      std::string lane = format("i * {0} + l", lanes());
      body += format("for i in ceilDiv(n, {0}) {{ vectorized for l in {0} {{ "
                     "if {1} < n {{ Y{2}[0, {1}] = {3} } } }\n"
                     "for i in n {{ Y{2}[1, i] = {4} }\n",
                     lanes(), lane, position, at(lane), at("i"));
    }
    std::string type = format("{0}[n]", nameOf(dtype));
    compile({type, type}, outputs, body);
  }

  /// Checks `compileMaps` on all pairs of edge values.
  void checkEdges(DType dtype, double tolerance = 0) {
    std::vector<Scalar> values = edgeValues(dtype);
    int64_t count = values.size();
    check({cycling(values, count * count, 1),
           cycling(values, count * count, count)},
          tolerance);
  }

  Target target;
  std::string text;
  std::unique_ptr<Module> module;
  std::optional<Context> context;
};

std::string callOf(const ScalarOpInfo &info) {
  if (info.symbol.empty())
    return format(info.arity == 1 ? "{0}(A[p])" : "{0}(A[p], B[p])", info.name);
  return format(info.arity == 1 ? "{0}A[p]" : "A[p] {0} B[p]", info.symbol);
}

bool isApproximate(ScalarOp op) {
  return op == ScalarOp::Pow || (op >= ScalarOp::Exp && op <= ScalarOp::Cos);
}

TEST_P(Codegen, ExactOperationsMatchOnEdgeValues) {
  for (DType dtype : allTypes) {
    std::vector<std::pair<DType, std::string>> values = {
        {dtype, "select(A[p] == B[p], A[p], B[p])"}};
    if (dtype != DType::Bool)
      values.emplace_back(dtype, "min(6, max(A[p], 0))");
    for (const ScalarOpInfo &info : scalarOps()) {
      if (info.op == ScalarOp::Select ||
          (isFloat(dtype) && isApproximate(info.op)))
        continue;
      try {
        values.emplace_back(resultType(info.op, std::vector(info.arity, dtype)),
                            callOf(info));
      } catch (const Error &) {
        continue; // The operation does not take this type.
      }
    }
    compileMaps(dtype, values);
    checkEdges(dtype);
  }
}

TEST_P(Codegen, CastsMatchOnEdgeValues) {
  for (DType from : allTypes) {
    std::vector<std::pair<DType, std::string>> values;
    for (DType to : allTypes)
      values.emplace_back(to, format("{0}(A[p])", nameOf(to)));
    compileMaps(from, values);
    checkEdges(from);
  }
}

TEST_P(Codegen, FunctionsOfOtherFloatsMatchToTheLastPlace) {
  for (auto [dtype, place] :
       {std::pair(DType::F16, 0x1p-10), std::pair(DType::F64, 0x1p-52)}) {
    std::vector<std::pair<DType, std::string>> values;
    for (const ScalarOpInfo &info : scalarOps())
      if (isApproximate(info.op))
        values.emplace_back(dtype, callOf(info));
    compileMaps(dtype, values);
    checkEdges(dtype, place);
  }
}

struct Bound {
  const char *call;
  double (*reference)(double, double);
  /// In units of the last place of the result, or of `floor` if that is larger.
  double units;
  double floor = 0x1p-126;
};

// docs/c.md lists these bounds.
constexpr Bound bounds[] = {
    {"exp(A[p])", [](double x, double) { return std::exp(x); }, 4},
    {"log(A[p])", [](double x, double) { return std::log(x); }, 2},
    {"tanh(A[p])", [](double x, double) { return std::tanh(x); }, 7},
    {"sigmoid(A[p])", [](double x, double) { return 1 / (1 + std::exp(-x)); },
     5, 0x1p-4},
    {"A[p] * sigmoid(A[p])",
     [](double x, double) { return x / (1 + std::exp(-x)); }, 5, 0x1p-2},
    {"erf(A[p])", [](double x, double) { return std::erf(x); }, 8},
    {"sin(A[p])", [](double x, double) { return std::sin(x); }, 1, 0x1p-24},
    {"cos(A[p])", [](double x, double) { return std::cos(x); }, 1, 0x1p-24},
    {"pow(A[p], B[p])", [](double x, double y) { return std::pow(x, y); }, 1}};

TEST_P(Codegen, FunctionsOfF32StayWithinTheirBounds) {
  std::vector<Scalar> edges = edgeValues(DType::F32);
  int64_t count = 1 << 17, side = edges.size();
  Tensor x = cycling(edges, count, 1), y = cycling(edges, count, side);
  std::mt19937 random(0);
  std::uniform_real_distribution<double> between(-1, 1);
  for (int64_t i = side * side; i < count; ++i) {
    double anywhere = std::bit_cast<float>(uint32_t(random()));
    double value = i % 3 ? between(random) * (i % 3 == 1 ? 5 : 110) : anywhere;
    x.set(i, Scalar::fromDouble(DType::F32, value));
    y.set(i, Scalar::fromDouble(DType::F32, between(random) * 20));
  }
  for (const Bound &bound : bounds) {
    compileMaps(DType::F32, {{DType::F32, bound.call}});
    Tensor result = context->run({x, y}).front();
    double worst = 0;
    for (int64_t i = 0; i < 2 * count; ++i) {
      double got = result.at(i).toDouble();
      double want = bound.reference(x.at(i % count).toDouble(),
                                    y.at(i % count).toDouble());
      if (result.at(i) == Scalar::fromDouble(DType::F32, want))
        continue;
      int exponent = std::ilogb(std::max(std::abs(want), bound.floor));
      double error = std::ldexp(std::abs(got - want), 23 - exponent);
      worst = std::max(worst, std::isfinite(error) ? error : infinity);
    }
    EXPECT_LE(worst, bound.units) << bound.call;
  }
}

TEST_P(Codegen, AccessesTouchOnlyWhatActiveLanesName) {
  // Each names distinct elements but for those that only loads use.
  const std::vector<StringRef> distinct = {
      "l",           "l * 2", "l * 3", "l * 5 + 1",
      "l * 19",      "7 - l", "l * s", "l % 4 * 9 + l / 4",
      "(l + i) % 23"};
  const std::vector<StringRef> repeating = {
      "0",           "l / 2",     "l / 3",       "l % 3",
      "(l + i) / 3", "min(l, 5)", "(l - 3) / s", "i64(C[l])"};
  const std::vector<StringRef> conditions = {"true",
                                             "l < 3",
                                             "l < s",
                                             "l % 2 == 1",
                                             "i > 1",
                                             "i != 3 && l < 7",
                                             "l > i",
                                             "i * 16 + l < 320",
                                             "i * 16 - l < 320",
                                             "C[l] > 40"};
  for (DType dtype : {DType::F32, DType::I8, DType::I64}) {
    std::mt19937 random(static_cast<unsigned>(dtype) +
                        GTEST_FLAG_GET(random_seed));
    auto pick = [&](ArrayRef<StringRef> list) {
      return list[random() % list.size()];
    };
    std::string body, type = nameOf(dtype).str();
    std::vector<std::string> outputs;
    for (StringRef from : llvm::concat<const StringRef>(distinct, repeating))
      for (int trial = 0; trial < 4; ++trial) {
        // Each sweep runs from before the buffer to past its end.
        std::string source = format("i - 9 + {0}", from);
        std::string place = format("i - 9 + {0}", pick(distinct));
        std::string guard =
            format("{0} && {1} >= 0 && {1} < 40", pick(conditions), source);
        std::string value =
            trial == 0   ? format("select({0}, A[{1}], 0)", guard, source)
            : trial == 1 ? format("select({0}, A[{1}] + 1, 5)", guard, source)
            : trial == 2
                ? format("select({0}, select({2}, A[{1}], A[39 - ({1})]), 0)",
                         guard, source, pick(conditions))
                : format("A[({0}) % 40]", source);
        body += format("for i in 52, j in 40 {{ Y{0}[i, j] = 0 }\n"
                       "for i in 52 {{ vectorized for l in {1} {{ "
                       "if {2} >= 0 && {2} < 40 {{ Y{0}[i, {2}] = {3} } } }\n",
                       outputs.size(), lanes(), place, value);
        outputs.push_back(type + "[52, 40]");
      }
    compile({type + "[40]", "u8[s]", "i32[16]"}, outputs,
            "require s > 0, \"empty\"\n" + body);
    for (int64_t s : {1, 6})
      check({counting(dtype, {40}), counting(DType::U8, {s}),
             counting(DType::I32, {16})});
  }
}

TEST_P(Codegen, ConstantPatternsAndMasksEndAtTheirLastLane) {
  for (int64_t active : {lanes(), lanes() - 1, int64_t(3), int64_t(1)})
    for (auto [stride, divisor] :
         {std::pair(1, 1), {2, 1}, {3, 1}, {9, 1}, {1, 2}}) {
      int64_t last = (active - 1) * stride / divisor;
      std::string pattern = format("l * {0} / {1}", stride, divisor);
      std::string type = format("f32[{0}]", last + 1);
      compile({type}, {type, format("f32[{0}]", active)},
              format("for j in {0} {{ Y0[j] = 0.0 }\n"
                     "vectorized for l in {1} {{ if l < {2} {{ "
                     "Y0[{3}] = f32(l)  Y1[l] = A[{3}] } }",
                     last + 1, lanes(), active, pattern));
      check({counting(DType::F32, {last + 1})});
    }
}

TEST_P(Codegen, PaddedConvolutionMatchesAtAnySize) {
  // With so many channels, a row of taps is longer than the zeros.
  for (StringRef channels : {"5", "c", "30000"}) {
    compile({format("f32[n, {0}]", channels), "f32[3, 11]"}, {"f32[n, 11]"},
            format(R"(
      parallel for x in ceilDiv(n, 2) {{
        alloc T: f32[2, 11]
        vectorized for l in 16 {{ if l < 11 {{ T[0, l] = 0.0  T[1, l] = 0.0 } }
        for k in 3, j in {0} {{
          vectorized for l in 16 {{ if l < 11 {{
            T[0, l] = T[0, l] + select(x * 2 + k > 0 && x * 2 + k <= n,
                                       A[x * 2 + k - 1, j], 0.0) * B[k, l]
            T[1, l] = T[1, l] - select(x * 2 + k >= n, 0.0,
                                       A[x * 2 + k, j]) * B[k, l]
          } }
          prefetch B[k, 0] + 100000
        }
        vectorized for l in 16 {{ if l < 11 {{
          Y0[x * 2, l] = T[0, l]
          if x * 2 + 1 < n {{ Y0[x * 2 + 1, l] = T[1, l] }
        } }
      })",
                   channels));
    bool isLong = channels == "30000";
    for (int64_t n : isLong ? std::vector{1} : std::vector{0, 1, 2, 7})
      check({counting(DType::F32, {n, isLong ? 30000 : 5}),
             counting(DType::F32, {3, 11})},
            isLong ? 1e-4 : 0);
  }
}

TEST_P(Codegen, PaddedConcatenationReadsOnePartAtATime) {
  for (int64_t width : {16, 21}) {
    compile({format("f32[3, {0}]", width), "f32[3, 32]"}, {"f32[5, 48]"},
            format(R"(
      for y in 5, c in 6 {{ vectorized for l in 8 {{
        Y0[y, c * 8 + l] = select(y > 0 && y < 4,
            select(c * 8 + l < {0}, A[y - 1, c * 8 + l], B[y - 1, c * 8 + l - {0}]), 0.0)
      } })",
                   width));
    check({counting(DType::F32, {3, width}), counting(DType::F32, {3, 32})});
  }
}

TEST_P(Codegen, ScratchBuffersKeepTheirContents) {
  compile({"i32[n]"}, {"i32[5, n]"}, R"(
    alloc Shared: i32[n]
    alloc Small: i32[2]
    for j in n { Shared[j] = A[j] * 3 }
    Small[0] = 4
    Small[1] = 9
    parallel for i in 5 {
      alloc Outer: i32[n]
      for j in n { Outer[j] = Shared[j] + i32(i) }
      for t in 2 {
        alloc Inner: i32[n + 3000]
        for j in n { Inner[j + 3000] = Outer[n - 1 - j] * Small[t] }
        alloc Outer: i32[n]
        for j in n { Outer[j] = Inner[j + 3000] + 1 }
        for j in n { Y0[i, j] = Outer[j] }
      }
      alloc Last: i32[n]
      for j in n { Last[j] = Outer[j] }
      for j in n { Y0[i, j] = Y0[i, j] - Last[j] }
    })");
  for (int64_t n : {3, 0, 2000, 17})
    check({counting(DType::I32, {n})});
}

TEST_P(Codegen, BranchesAndLoopsFollowTheData) {
  compile({"i64[16]"}, {"i64[16]", "i64[16]"}, R"(
    for i in 16 {
      alloc N: i64[]
      N[] = A[i]
      Y0[i] = 0
      while N[] > 1 {
        if N[] % 2 == 0 { N[] = N[] / 2 } else { N[] = N[] * 3 + 1 }
        Y0[i] = Y0[i] + 1
      }
    }
    vectorized for l in 16 {
      Y1[l] = select(A[0] > 0, pow(A[l], 2), A[1])
      if A[1] > 0 && A[l] % 3 == 0 {
        for j in A[1] { Y1[l] = Y1[l] + j }
      } else {
        Y1[l] = Y1[l] - (l - 8) / 3
      }
    })");
  check({counting(DType::I64, {16})});
}

TEST_P(Codegen, OnlyActiveLanesFail) {
  compile({"i64[n]", "f32[102]"}, {"f32[n]"}, R"(
    parallel for i in ceilDiv(n, 8) { vectorized for l in 8 { if i * 8 + l < n {
      Y0[i * 8 + l] = select(A[i * 8 + l] > 0 && A[i * 8 + l] < 102,
                             B[A[i * 8 + l]], fail("no such row"))
    } } })");
  Tensor rows = counting(DType::I64, {19}), table = counting(DType::F32, {102});
  Tensor wrong = counting(DType::I64, {19});
  wrong.set(18, Scalar::fromInt(DType::I64, int64_t(1) << 40));
  try {
    context->run({wrong, table});
    ADD_FAILURE() << "the row was accepted";
  } catch (const Error &error) {
    EXPECT_TRUE(StringRef(error.message).ends_with(": no such row"));
  }
  check({rows, table});
}

TEST_P(Codegen, LoopsOutsideTheLoweredFormAreRefused) {
  for (auto [loops, reason] :
       {std::pair("parallel for i in 2, j in 2", "a parallel loop in another"),
        {"vectorized for i in 2, j in 2", "loop in a vectorized one"},
        {"vectorized for i in n", "not a constant from 1 to 256"},
        {"unrolled for i in 2", "an unrolled loop"}})
    try {
      compile({"f32[n]"}, {"f32[]"}, format("{0} {{ Y0[] = 0.0 }", loops));
      ADD_FAILURE() << loops << " was accepted";
    } catch (const Error &error) {
      EXPECT_TRUE(StringRef(error.message).ends_with(reason)) << error.message;
    }
}

INSTANTIATE_TEST_SUITE_P(, Codegen,
                         testing::Values("x86-64", "haswell", "x86-64-v4"),
                         [](const auto &info) {
                           return toIdentifier(info.param);
                         });

} // namespace
