// Properties of the text form and of structural equality, on random modules.

#include "ir/text/Text.h"
#include "TextOf.h"
#include "ir/Structural.h"
#include "ir/graph/Builder.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <gtest/gtest.h>

#include <random>

using namespace plait;

namespace {

constexpr DType dtypes[] = {DType::F32,  DType::I64, DType::Bool, DType::F16,
                            DType::BF16, DType::F64, DType::I8,   DType::U8,
                            DType::I32,  DType::U64};

/// Names that a careless parser or printer takes for something else.
constexpr StringRef awkwardNames[] = {"inf",
                                      "nan",
                                      "true",
                                      "false",
                                      "for",
                                      "in",
                                      "if",
                                      "else",
                                      "while",
                                      "block",
                                      "alloc",
                                      "where",
                                      "size",
                                      "max",
                                      "sum",
                                      "select",
                                      "f32",
                                      "fail",
                                      "from",
                                      "return",
                                      "call",
                                      "require",
                                      "parallel",
                                      "reduce",
                                      "prefetch",
                                      "ceilDiv",
                                      "_",
                                      "0",
                                      "a b",
                                      "a.b",
                                      "-1",
                                      "\"",
                                      "\\",
                                      "\n",
                                      "// x",
                                      "{0}",
                                      "%x",
                                      "@x",
                                      "\xC3\xA9",
                                      "\xFF",
                                      StringRef("\0", 1)};

/// Builds well-typed modules. They need not verify, since the parser does not
/// ask that.
class Generator {
public:
  struct Options {
    bool usesAwkwardNames = false;
    /// The number of the one decision that goes another way.
    int deviation = -1;
  };

  Generator(unsigned seed, Options options) : random(seed), options(options) {
    if (options.usesAwkwardNames) {
      unusedNames.assign(std::begin(awkwardNames), std::end(awkwardNames));
      std::shuffle(unusedNames.begin(), unusedNames.end(), std::mt19937(seed));
    }
  }

  Kernel kernel();
  std::unique_ptr<Module> module();
  int decisions = 0;

private:
  int64_t below(size_t count) {
    return int64_t((random() + (decisions++ == options.deviation)) % count);
  }
  template <typename List>
  auto pick(const List &list) {
    return list[below(std::size(list))];
  }
  std::string name() {
    if (unusedNames.empty())
      return format("v{0}", nextName++);
    return unusedNames.pop_back_val().str();
  }

  Scalar scalar(DType dtype);
  Index index(int depth = 2);
  Access access(const Buffer &buffer, int depth = 2);
  Expr leaf(DType dtype, int depth);
  Expr expr(DType dtype, int depth = 3);
  Buffer buffer(DType dtype);
  ReducerRef reducer(DType dtype);
  Stmt block();
  Stmt statement(int depth);
  Body body(int depth);
  Value *node(Builder &builder, Value *operand, ArrayRef<Value *> values);

  std::mt19937_64 random;
  Options options;
  llvm::SmallVector<StringRef> unusedNames;
  int nextName = 0;
  std::vector<std::string> symbols, variables;
  std::vector<ScalarParameter> scalars;
  std::vector<Buffer> buffers;
};

Scalar Generator::scalar(DType dtype) {
  switch (below(6)) {
  case 0:
    return Scalar::lowest(dtype);
  case 1:
    return Scalar::highest(dtype);
  case 2:
    return Scalar::fromDouble(dtype, pick(std::array{-0.0, 1e-7, double(NAN)}));
  case 3:
    return Scalar::fromDouble(dtype, double(below(2000) - 1000) / 7);
  default:
    return Scalar::fromInt(dtype, below(7) - 3);
  }
}

Index Generator::index(int depth) {
  if (depth == 0)
    return below(4) ? Index::var(pick(variables)) : below(19) - 9;
  if (!buffers.empty() && below(12) == 0)
    return toIndex(leaf(below(2) ? DType::I64 : DType::I32, depth - 1));
  Index lhs = index(int(below(depth)));
  Index rhs = index(depth - 1);
  Index divisor = below(4) ? below(7) + 2 : Index::var(pick(symbols));
  return pick(std::array{lhs + rhs, lhs - rhs, lhs * rhs, rhs / divisor,
                         rhs % divisor, ceilDiv(rhs, divisor), min(lhs, rhs),
                         max(lhs, rhs), rhs});
}

Access Generator::access(const Buffer &buffer, int depth) {
  Access result{buffer.name};
  while (result.indices.size() < buffer.type.rank())
    result.indices.push_back(index(int(below(depth + 1))));
  return result;
}

Expr Generator::leaf(DType dtype, int depth) {
  if (below(5) == 0) {
    ScalarParameter parameter = pick(scalars);
    return Expr::cast(dtype, Expr::parameter(parameter.dtype, parameter.name));
  }
  Buffer source = pick(buffers);
  return Expr::cast(dtype,
                    Expr::load(source.type.dtype, access(source, depth)));
}

Expr Generator::expr(DType dtype, int depth) {
  switch (depth == 0 ? below(4) : below(14)) {
  case 0:
  case 1:
    return leaf(dtype, 1);
  case 2:
    // The ends of i64 would overflow index arithmetic.
    return dtype == DType::I64 ? Expr::index(index())
                               : Expr::constant(scalar(dtype));
  case 3:
    return below(3) ? Expr::constant(dtype, double(below(5)))
                    : Expr::failure(dtype, pick(awkwardNames));
  case 4:
    return Expr::cast(dtype, expr(pick(dtypes), depth - 1));
  default:
    break;
  }
  while (true) {
    ScalarOpInfo info = pick(scalarOps());
    std::vector<DType> types(info.arity,
                             isComparison(info.op) ? pick(dtypes) : dtype);
    if (info.op == ScalarOp::Select)
      types.front() = DType::Bool;
    try {
      if (resultType(info.op, types) != dtype)
        continue;
      std::vector<Expr> operands;
      operands.reserve(types.size());
      for (DType type : types)
        operands.push_back(expr(type, depth - 1));
      return Expr::op(info.op, operands);
    } catch (const Error &) {
      // The operation does not take this type.
      continue;
    }
  }
}

Buffer Generator::buffer(DType dtype) {
  Buffer result{name(), {dtype}};
  for (int64_t rank = below(3); rank > 0; --rank)
    result.type.shape.push_back(Index::var(pick(symbols)) * below(3) + 1);
  return buffers.emplace_back(result);
}

ReducerRef Generator::reducer(DType dtype) {
  if (dtype == DType::Bool)
    return builtinReducer(below(2) ? "all" : "any", dtype);
  if (below(2))
    return builtinReducer(below(2) ? "sum" : "maximum", dtype);
  Reducer custom{.name = "same name", .left = {name()}, .right = {name()}};
  custom.identity = {scalar(dtype)};
  custom.results = {Expr::op(below(2) ? ScalarOp::Min : ScalarOp::Sub,
                             {Expr::parameter(dtype, custom.left[0]),
                              Expr::parameter(dtype, custom.right[0])})};
  return std::make_shared<Reducer>(custom);
}

Stmt Generator::block() {
  Block result{name()};
  for (int64_t count = below(4); count > 0; --count)
    result.axes.push_back({name(), Axis::Kind(below(2)), index(1), index()});
  for (int64_t count = below(3); count > 0; --count)
    result.guards.push_back(index());
  size_t outer = variables.size();
  for (const Axis &axis : result.axes)
    variables.push_back(axis.name);
  Buffer target = pick(buffers);
  result.targets = {access(target)};
  result.values = {expr(target.type.dtype)};
  if (below(2))
    result.reducer = reducer(target.type.dtype);
  variables.resize(outer);
  return below(2) ? nestInLoops(result) : Stmt(result);
}

Stmt Generator::statement(int depth) {
  switch (depth == 0 ? below(5) : below(11)) {
  case 0:
    return Alloc{buffer(pick(dtypes))};
  case 1: {
    Buffer target = pick(buffers);
    return Store{access(target), expr(target.type.dtype)};
  }
  case 2:
    return Prefetch{access(pick(buffers)), index(), below(2) == 0};
  case 3:
  case 4:
    return block();
  case 5:
    return If{expr(DType::Bool), body(depth - 1), body(depth - 1)};
  case 6:
    return While{expr(DType::Bool), body(depth - 1)};
  default:
    break;
  }
  For loop{name(), index(), below(2) ? LoopKind::Serial : LoopKind(below(4))};
  variables.push_back(loop.var);
  loop.body = body(depth - 1);
  variables.pop_back();
  return loop;
}

Body Generator::body(int depth) {
  size_t outer = buffers.size();
  Body result;
  for (int count = pick(std::array{0, 1, 1, 2, 3}); count > 0; --count)
    result.push_back(statement(depth));
  buffers.resize(outer);
  return result;
}

Kernel Generator::kernel() {
  Kernel result{name(), Kernel::Stage(below(3))};
  variables = symbols = {name(), name(), name()};
  result.sizes = {symbols[1], symbols[2]};
  result.scalars = scalars = {{name(), pick(dtypes)}, {name(), DType::I64}};
  buffers = {{name(), {DType::F32, {Index::var(symbols[0])}}}};
  result.inputs = {buffers[0], buffer(pick(dtypes)), buffer(DType::I64)};
  result.outputs = {buffer(pick(dtypes))};
  for (int64_t count = below(3); count > 0; --count)
    result.requirements.push_back(
        {expr(DType::Bool, 1), pick(awkwardNames).str()});
  result.body = {statement(3), statement(2)};
  return result;
}

/// Each value has the type `f32[n, 4]`.
Value *Generator::node(Builder &builder, Value *operand,
                       ArrayRef<Value *> values) {
  Shape shape = operand->type.shape;
  switch (below(6)) {
  case 0:
    return builder.create(below(2) ? "add" : "max", {operand, pick(values)})
        ->result();
  case 1: {
    Tensor tensor = Tensor::allocate(pick(dtypes), {4});
    for (int64_t position = 0; position < 4; ++position)
      tensor.set(position, scalar(tensor.dtype()));
    Value *row =
        builder.create("cast", {builder.constant(tensor)}, {{"to", "f32"}})
            ->result();
    return builder.create("mul", {operand, row})->result();
  }
  case 2:
    return builder.create("softmax", {operand}, {{"axis", Index(below(2))}})
        ->result();
  case 3: {
    Shape flat = {product(shape)};
    operand = builder.create("reshape", {operand}, {{"shape", flat}})->result();
    return builder.create("reshape", {operand}, {{"shape", shape}})->result();
  }
  case 4:
    return builder
        .call("two outputs", {operand},
              {{"h", shape[below(2)]}, {"gain", scalar(DType::F64).toDouble()}})
        ->result(below(2));
  default:
    return builder.create("relu", {operand})->result();
  }
}

std::unique_ptr<Module> Generator::module() {
  auto result = std::make_unique<Module>();
  result->addKernel(kernel());
  Type type{DType::F32, {Index::var(name()), 4}};
  result->addKernel({.name = "two outputs",
                     .inputs = {{"X", type}},
                     .outputs = {{"Y", type}, {"Z", type}},
                     .sizes = {"h"},
                     .scalars = {{"gain", DType::F64}}});

  Func &func = result->addFunc("main");
  std::vector<Value *> values = {func.body.addParameter(name(), type),
                                 func.body.addParameter(name(), type)};
  Builder builder(*result, func.body);
  for (int count = 0; count < 12; ++count) {
    // Hints may collide with each other and with the parameters.
    builder.name = count % 2 ? name() : values[count / 2]->name;
    builder.location.nodes.assign(count % 3, {name(), name()});
    values.push_back(node(builder, pick(values), values));
    if (below(3) == 0)
      values.back()->slot = below(4);
  }
  func.resultNames = {name(), name()};
  func.body.terminator().setOperands({values.back(), pick(values)});

  Step step{"split",
            {Index::var(pick(awkwardNames)), pick(awkwardNames).str(),
             Index(below(9) - 4), Shape{Index::var(pick(awkwardNames)) + 1},
             std::vector<double>{1, scalar(DType::F64).toDouble()}},
            {pick(awkwardNames).str(), "inner"}};
  result->scripts = {{"two outputs", below(2) == 0, {step}}};
  return result;
}

std::unique_ptr<Module> parse(std::string text, StringRef folder = ".") {
  return parseModule(
      std::make_shared<SourceFile>(SourceFile{"test.plait", std::move(text)}),
      folder);
}

TEST(Text, PrintingThenParsingChangesNothing) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    auto module = Generator(seed, {seed % 2 == 1}).module();
    std::string text = textOf(*module);
    SCOPED_TRACE(format("seed {0}", seed));
    auto parsed = parse(text);
    ASSERT_EQ(textOf(*parsed), text);
    ASSERT_TRUE(structurallyEqual(*parsed, *module)) << text;
  }
}

TEST(Text, DamagedTextParsesOrGivesAPlacedError) {
  int refused = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::string original = textOf(*Generator(seed, {seed % 2 == 1}).module());
    std::mt19937 random(seed);
    for (int attempt = 0; attempt < 20; ++attempt) {
      std::string text = original;
      size_t from = random() % text.size(), to = random() % text.size();
      size_t removed = attempt == 0 ? text.size() : random() % 8;
      text.replace(to, removed, original.substr(from, random() % 8));
      try {
        parse(text);
      } catch (const Error &error) {
        ++refused;
        ASSERT_TRUE(error.location.file) << error.what();
      }
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Text, LargeConstantsSurviveSavingBitForBit) {
  llvm::SmallString<128> folder;
  ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("plait-text", folder));
  Module module;
  std::mt19937_64 random(1);
  for (DType dtype : dtypes) {
    Tensor tensor = Tensor::allocate(dtype, {int64_t(13 + random() % 999), 5});
    std::generate_n(
        static_cast<uint8_t *>(tensor.mutableData()), tensor.bytes(),
        [&] { return random() % (dtype == DType::Bool ? 2 : 256); });
    module.addConstant("w", tensor);
  }

  std::string path = (folder + "/saved.plait").str();
  saveModule(module, path);
  auto loaded =
      parse((*llvm::MemoryBuffer::getFile(path))->getBuffer().str(), folder);
  ASSERT_FALSE(llvm::sys::fs::remove_directories(folder));
  ASSERT_TRUE(structurallyEqual(*loaded, module));
  for (auto [after, before] :
       llvm::zip(loaded->constants(), module.constants())) {
    EXPECT_TRUE(*after->constant == *before->constant);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(after->constant->data()) % 64, 0U);
  }
}

TEST(Structural, NamesDoNotCount) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    auto plain = Generator(seed, {}).module();
    auto renamed = Generator(seed, {.usesAwkwardNames = true}).module();
    ASSERT_TRUE(structurallyEqual(*plain, *renamed))
        << textOf(*plain) << textOf(*renamed);
    ASSERT_EQ(structuralHash(plain->kernels().front()),
              structuralHash(renamed->kernels().front()));
  }
}

TEST(Structural, EverythingElseCounts) {
  int different = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    Generator generator(seed, {});
    auto module = generator.module();
    const Kernel &kernel = module->kernels().front();
    std::mt19937 random(seed);
    for (int attempt = 0; attempt < 10; ++attempt) {
      int deviation = int(random() % generator.decisions);
      auto other = Generator(seed, {.deviation = deviation}).module();
      const Kernel &otherKernel = other->kernels().front();
      SCOPED_TRACE(format("seed {0}, deviation {1}", seed, deviation));
      bool isSameKernel = textOf(kernel) == textOf(otherKernel);
      ASSERT_EQ(structurallyEqual(kernel, otherKernel), isSameKernel);
      ASSERT_EQ(structuralHash(kernel) == structuralHash(otherKernel),
                isSameKernel);
      ASSERT_EQ(structurallyEqual(*module, *other),
                textOf(*module) == textOf(*other));
      different += !isSameKernel;
    }
  }
  EXPECT_GT(different, 200);
}

TEST(Structural, AnAxisHidesALoopOfItsName) {
  auto module = parse(R"(
    kernel @hides(X: f32[4]) -> (Y: f32[4]) {
      for i in 4 { block b(spatial i: 4 = 3 - i) { Y[i] = X[i] } }
    }
    kernel @same(X: f32[4]) -> (Y: f32[4]) {
      for i in 4 { block b(spatial j: 4 = 3 - i) { Y[j] = X[j] } }
    }
    kernel @reads_loop(X: f32[4]) -> (Y: f32[4]) {
      for i in 4 { block b(spatial j: 4 = 3 - i) { Y[j] = X[i] } }
    })");
  const Kernel &hides = *module->findKernel("hides");
  EXPECT_TRUE(structurallyEqual(hides, *module->findKernel("same")));
  EXPECT_FALSE(structurallyEqual(hides, *module->findKernel("reads_loop")));
}

} // namespace
