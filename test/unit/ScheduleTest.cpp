// Random schedules are refused or keep a kernel's meaning. PLAIT_SCHEDULES sets
// how many are tried, and PLAIT_FIRST_SEED where they start.

#include "ScheduleKernels.h"

#include "codegen/Executable.h"
#include "ir/Structural.h"
#include "ir/interp/Interpreter.h"
#include "ir/loop/Site.h"
#include "ir/text/Text.h"
#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "transforms/schedule/Schedule.h"
#include "transforms/schedule/Tree.h"
#include "utils/driver/Compiler.h"

#include "llvm/ADT/StringExtras.h"

#include <gtest/gtest.h>

#include <random>

namespace plait {
namespace {

int64_t setting(const char *name, int64_t fallback) {
  const char *text = std::getenv(name);
  return text ? std::atoll(text) : fallback;
}

std::shared_ptr<const SourceFile> sourceOf(std::string text) {
  return std::make_shared<SourceFile>(SourceFile{"test.plait", std::move(text)});
}

template <typename T>
std::string textOf(const T &item) {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(item, os);
  return text;
}

/// Draws steps that are well formed and often legal.
class Generator {
public:
  explicit Generator(uint64_t seed) : engine(seed) {}

  size_t below(size_t limit) { return engine() % limit; }
  Step step(const Kernel &kernel);
  std::vector<Tensor> inputs(const Kernel &kernel);

private:
  template <typename Items>
  auto pick(const Items &items) {
    return std::data(items)[below(std::size(items))];
  }
  static std::string loopName(const Site &site, size_t depth) {
    return site.block->name + "." + site.loops[depth]->var;
  }
  Step loopStep(const Site &site);
  Step pairStep(const Site &producer, const Site &consumer);
  Step bufferStep(const Site &site, const Kernel &kernel);
  Step layoutStep(const Buffer &buffer);

  std::mt19937_64 engine;
};

Step Generator::loopStep(const Site &site) {
  size_t count = site.loops.size(), depth = below(count);
  std::string loop = loopName(site, depth);
  Index factor = pick(std::vector{1, 2, 2, 3, 3, 4, 4, 5, 8, 16});
  switch (below(12)) {
  case 0:
  case 1: {
    Step step = {"fuse", {loop}};
    for (size_t more = 1 + below(2); more-- && ++depth < count;)
      step.arguments.emplace_back(loopName(site, depth));
    return step;
  }
  case 2:
  case 3: {
    Step step = {"reorder"};
    for (; depth < count && step.arguments.size() < 4; ++depth)
      step.arguments.insert(step.arguments.begin() +
                                below(step.arguments.size() + 1),
                            loopName(site, depth));
    return step;
  }
  case 4:
    return {"parallel", {loopName(site, below(depth + 1))}};
  case 5:
    return {"vectorize", {below(4) ? loopName(site, count - 1) : loop}};
  case 6:
    return {"unroll", {loop}};
  case 7:
    if (site.isReduceLoop(site.loops[depth]->var))
      return {"rfactor", {loop}};
    [[fallthrough]];
  default:
    return {"split", {loop, factor}};
  }
}

Step Generator::pairStep(const Site &producer, const Site &consumer) {
  size_t choice = below(10);
  if (choice < 5 && !consumer.loops.empty())
    return {"compute_at",
            {producer.block->name,
             loopName(consumer, below(consumer.loops.size()))}};
  if (choice < 8 && !producer.loops.empty())
    return {"reverse_compute_at",
            {consumer.block->name,
             loopName(producer, below(producer.loops.size()))}};
  if (choice == 8)
    return {"inline", {producer.block->name}};
  return {"reverse_inline", {consumer.block->name}};
}

Step Generator::layoutStep(const Buffer &buffer) {
  std::vector<Index> vars, map;
  auto insert = [&](const Index &index) {
    map.insert(map.begin() + below(map.size() + 1), index);
  };
  for (const Index &extent : buffer.type.shape) {
    Index var = vars.emplace_back(Index::var(format("x{0}", vars.size())));
    Index tile = pick(std::vector{2, 3, 4});
    if (below(4) == 0) {
      insert(var / tile);
      insert(var % tile);
    } else if (!map.empty() && below(6) == 0) {
      map.back() = map.back() * extent + var;
    } else {
      insert(var);
    }
  }
  return {"transform_layout", {buffer.name, vars, map}};
}

Step Generator::bufferStep(const Site &site, const Kernel &kernel) {
  std::vector<Read> reads = site.reads();
  if (reads.empty() || below(4) == 0)
    return {"cache_write", {site.block->name}};
  std::string buffer = pick(reads).access.buffer;
  if (!site.loops.empty() && below(2))
    for (const Stmt &stmt : pick(site.loops)->body)
      if (const Alloc *alloc = stmt.as<Alloc>())
        return {"rolling_buffer", {alloc->buffer.name}};
  if (below(3) == 0)
    return layoutStep(*kernel.findBuffer(buffer));
  if (site.loops.empty() || below(2))
    return {"cache_read", {site.block->name, buffer}};
  return {"prefetch",
          {site.block->name, buffer, loopName(site, below(site.loops.size())),
           Index(64)}};
}

Step Generator::step(const Kernel &kernel) {
  std::vector<Site> sites = sitesOf(kernel.body);
  std::vector<std::pair<Site, Site>> pairs;
  for (const Site &producer : sites)
    for (const Site &consumer : sites)
      if (consumer.readsBuffer(producer.block->targets.back().buffer))
        pairs.emplace_back(producer, consumer);
  if (!pairs.empty() && below(3) == 0) {
    auto [producer, consumer] = pick(pairs);
    return pairStep(producer, consumer);
  }
  Site site = pick(sites);
  return site.loops.empty() || below(4) == 0 ? bufferStep(site, kernel)
                                             : loopStep(site);
}

std::vector<Tensor> Generator::inputs(const Kernel &kernel) {
  Substitution sizes;
  for (const std::string &symbol : kernel.symbols())
    sizes[symbol] = pick(std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17});
  std::vector<Tensor> tensors;
  for (const Buffer &input : kernel.inputs) {
    Type type = input.type.substitute(sizes);
    Tensor tensor = Tensor::allocate(type.dtype, *type.staticShape());
    for (int64_t i = 0; i < tensor.elements(); ++i)
      tensor.set(i, Scalar::fromDouble(type.dtype, double(below(9)) - 4));
    tensors.push_back(tensor);
  }
  return tensors;
}

/// A function that only calls `kernel`.
std::string mainCalling(const Kernel &kernel) {
  auto list = [](ArrayRef<Buffer> buffers, StringRef prefix, bool typed) {
    std::vector<std::string> items;
    for (const Buffer &buffer : buffers)
      items.push_back(prefix.str() + buffer.name +
                      (typed ? format(": {0}", buffer.type) : ""));
    return llvm::join(items, ", ");
  };
  return format("func @main({0}) -> ({1}) {{\n"
                "  {2} = call @{3}({4})\n"
                "  return {2}\n}\n",
                list(kernel.inputs, "%", true), list(kernel.outputs, "", true),
                list(kernel.outputs, "%", false), kernel.name,
                list(kernel.inputs, "%", false));
}

void expectEqual(ArrayRef<Tensor> actual, ArrayRef<Tensor> expected,
                 StringRef stage) {
  ASSERT_EQ(actual.size(), expected.size());
  for (auto [tensor, reference] : llvm::zip(actual, expected)) {
    ASSERT_EQ(tensor.shape(), reference.shape());
    for (int64_t i = 0; i < tensor.elements(); ++i)
      ASSERT_EQ(tensor.at(i).toDouble(), reference.at(i).toDouble())
          << "element " << i << " of " << format("{0}", tensor.type()) << ", "
          << stage.str();
  }
}

/// Checks what code generation relies on.
void expectLoweredForm(const Kernel &kernel) {
  schedule::walkWithLoops(kernel.body, [](const Stmt &stmt, const auto &outer) {
    EXPECT_FALSE(stmt.as<Block>());
    const For *loop = stmt.as<For>();
    for (const For *other : outer) {
      if (other->kind == LoopKind::Vectorized) {
        EXPECT_FALSE(stmt.as<Alloc>() || stmt.as<While>());
        EXPECT_TRUE(!loop || (loop->kind == LoopKind::Serial &&
                              !loop->extent.uses(other->var)));
      } else if (loop && other->kind == LoopKind::Parallel) {
        EXPECT_NE(loop->kind, LoopKind::Parallel);
      }
    }
    EXPECT_TRUE(!loop || loop->kind != LoopKind::Unrolled);
    EXPECT_TRUE(!loop || loop->kind != LoopKind::Vectorized ||
                llvm::isPowerOf2_64(loop->extent.asConstant().value_or(0)));
  });
}

/// Replays `source`, a kernel and its script, and runs it at each later stage.
void expectRight(const std::string &source, Kernel scheduled,
                 ArrayRef<Tensor> inputs, ArrayRef<Tensor> expected,
                 int64_t vectorBytes) {
  expectEqual(interpret(scheduled, inputs), expected, "as scheduled");

  std::unique_ptr<Module> module = parseModule(sourceOf(source));
  Kernel &kernel = module->kernels().front();
  applySchedules(*module, {});
  scheduled.stage = Kernel::Stage::Scheduled;
  EXPECT_EQ(textOf(kernel), textOf(scheduled));
  PassContext context = {
      .target = {.vectorBytes = vectorBytes, .vectorRegisters = 32}};
  for (StringRef pass :
       {"compact-buffers", "lower-blocks", "peel", "unroll", "vectorize"}) {
    findPass(pass)->run(*module, context);
    verify(kernel);
    expectEqual(interpret(kernel, inputs), expected, pass);
  }
  expectLoweredForm(kernel);

#ifdef COMPILE
  CompileOptions options;
  options.threads = 2;
  Compiler compiler(sourceOf(source), options);
  Context native(Executable::fromProgram(compiler.generate()), 2);
  expectEqual(native.run(inputs), expected, "compiled");
#endif
}

TEST(Schedule, RandomSchedulesKeepTheMeaning) {
  std::unique_ptr<Module> library = parseModule(sourceOf(kernelsToSchedule));
  verify(*library);
  std::vector<Kernel> kernels(library->kernels().begin(),
                              library->kernels().end());
  int64_t first = setting("PLAIT_FIRST_SEED", 0);
  int64_t count = setting("PLAIT_SCHEDULES", 200), tried = 0, accepted = 0;
  std::set<std::string> used;

  for (int64_t seed = first; seed < first + count && (getenv("GO") || !HasFailure()); ++seed) {
    Generator generator(seed);
    const Kernel &kernel = kernels[seed % kernels.size()];
    Schedule schedule(kernel);
    for (size_t steps = 2 + generator.below(12); steps--; ++tried) {
      Kernel before = schedule.kernel();
      Step step = generator.step(before); // DEBUG
      try {
        schedule.apply(step);
        used.insert(schedule.steps().back().primitive);
        ++accepted;
      } catch (const Error &error) {
        EXPECT_TRUE(structurallyEqual(before, schedule.kernel()));
        if (getenv("LOG")) { Schedule s(before, false); try { s.apply(step); std::cout << "VERIFIER " << seed << " " << error.message << "\n"; if (count == 1) std::cout << textOf(s.kernel()); } catch (const Error &) { std::cout << "REFUSED " << seed << " " << error.message << "\n"; if (count == 1) std::cout << textOf(before); } } // DEBUG
      }
    }

    Script script = {.target = kernel.name, .steps = schedule.steps().vec()};
    std::string source = textOf(kernel) + textOf(script) +
                         mainCalling(kernel);
    SCOPED_TRACE(format("seed {0}:\n{1}", seed, source));
    std::vector<Tensor> inputs = generator.inputs(kernel);
    EXPECT_NO_THROW(expectRight(source, schedule.kernel(), inputs,
                                interpret(kernel, inputs), 16 << generator.below(3)));
  }

  std::cout << accepted << " of " << tried << " steps accepted\n";
  if (count < 200 || HasFailure())
    return;
  EXPECT_GE(accepted * 2, tried);
  for (const Primitive &primitive : allPrimitives())
    EXPECT_TRUE(used.contains(primitive.name.str())) << primitive.name.str();
}

} // namespace
} // namespace plait
