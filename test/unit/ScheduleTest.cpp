// Random schedules are refused or keep a kernel's meaning. PLAIT_SCHEDULES sets
// how many are tried, and PLAIT_FIRST_SEED where they start.

#include "ScheduleKernels.h"
#include "TextOf.h"

#include "codegen/Executable.h"
#include "ir/Structural.h"
#include "ir/interp/Interpreter.h"
#include "ir/loop/Site.h"
#include "ir/scalar/Intrinsic.h"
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
  return text ? std::stoll(text) : fallback;
}

std::shared_ptr<const SourceFile> sourceOf(std::string text) {
  return std::make_shared<SourceFile>(
      SourceFile{"test.plait", std::move(text)});
}

/// The intrinsic that takes the terms of the block, or null.
const Intrinsic *intrinsicFor(const Site &site) {
  for (const Intrinsic &intrinsic : allIntrinsics())
    if (intrinsic.factorsOf(site.block->values.front()))
      return &intrinsic;
  return nullptr;
}

/// Draws steps that are well formed and often legal.
class Generator {
public:
  explicit Generator(uint64_t seed) : engine(seed) {}

  size_t below(size_t limit) { return engine() % limit; }
  Step step(const Kernel &kernel);
  /// Tiles the last block, places the others in its loops, and keeps the tiles
  /// in registers. `attempt` returns the results of a step, or none.
  void tile(const Schedule &schedule,
            function_ref<std::vector<std::string>(const Step &)> attempt);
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
  std::vector<Step> registerSteps(const Site &site);
  Step dotStep(const Site &site, const Intrinsic &intrinsic);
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
    return below(6)
               ? Step{"split", {loop, factor}}
               : Step{"split", {loop, factor, "balanced", Index(1 + below(3))}};
  }
}

/// Tensorizes a loop, or splits it so that a later step can.
Step Generator::dotStep(const Site &site, const Intrinsic &intrinsic) {
  size_t depth = below(2) ? site.loops.size() - 1 : below(site.loops.size());
  if (site.loops[depth]->extent != intrinsic.depth)
    return {"split", {loopName(site, depth), Index(intrinsic.depth)}};
  return {"tensorize", {loopName(site, depth), intrinsic.name.str()}};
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
  if (below(3) == 0)
    return layoutStep(*kernel.findBuffer(buffer));
  if (site.loops.empty() || below(2))
    return {"cache_read", {site.block->name, buffer}};
  size_t depth = below(site.loops.size());
  if (below(2))
    return {"prefetch_at",
            {buffer, loopName(site, depth),
             Index::var(site.loops[depth]->var) * 16}};
  return {"prefetch",
          {site.block->name, buffer, loopName(site, depth), Index(64)}};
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
    if (producer.sharedDepth(consumer) > 0 && below(2))
      return {"rolling_buffer", {producer.block->targets.back().buffer}};
    return pairStep(producer, consumer);
  }
  Site site = pick(sites);
  if (const Intrinsic *intrinsic = intrinsicFor(site); intrinsic && below(2))
    return dotStep(site, *intrinsic);
  return site.loops.empty() || below(4) == 0 ? bufferStep(site, kernel)
                                             : loopStep(site);
}

/// Moves the reduce loops out of the tile, and vectorizes and unrolls that.
std::vector<Step> Generator::registerSteps(const Site &site) {
  size_t first = site.loops.size();
  while (first > 0 && site.loops[first - 1]->body.size() == 1)
    --first;
  std::vector<std::string> reduce, spatial;
  for (size_t depth = first; depth < site.loops.size(); ++depth)
    (site.isReduceLoop(site.loops[depth]->var) ? reduce : spatial)
        .push_back(loopName(site, depth));
  if (spatial.empty())
    return {};
  std::vector<Step> steps = {{"reorder"}, {"vectorize", {spatial.back()}}};
  for (const std::string &loop : llvm::concat<std::string>(reduce, spatial))
    steps.front().arguments.emplace_back(loop);
  if (spatial.size() > 1 && below(8))
    steps.push_back({"unroll", {spatial.end()[-2]}});
  const Intrinsic *intrinsic = intrinsicFor(site);
  if (!reduce.empty() && (intrinsic || below(2))) {
    std::string inner = site.block->name + "_step";
    Index factor = intrinsic ? intrinsic->depth : Index(2 + below(3));
    steps.push_back({"split", {reduce.back(), factor}});
    steps.back().results = {site.block->name + "_pass", inner};
    steps.push_back(intrinsic
                        ? Step{"tensorize", {inner, intrinsic->name.str()}}
                        : Step{"unroll", {inner}});
  }
  return steps;
}

void Generator::tile(
    const Schedule &schedule,
    function_ref<std::vector<std::string>(const Step &)> attempt) {
  auto sites = [&] { return sitesOf(schedule.kernel().body); };
  if (sites().back().block->reducer)
    attempt({"cache_write", {sites().back().block->name}});
  // The sites point into this copy, which outlives the steps below.
  Body untiled = schedule.kernel().body;
  std::vector<Site> blocks = sitesOf(untiled);
  const Site &last = blocks.back();
  size_t count = last.loops.size();
  if (count < 2)
    return;
  std::vector<std::string> rows =
      attempt({"split", {loopName(last, count - 2), Index(1 + below(6))}});
  std::vector<std::string> columns =
      attempt({"split",
               {loopName(last, count - 1),
                Index(pick(std::vector{3, 4, 8, 12, 16, 32, 48}))}});
  if (rows.empty() || columns.empty())
    return;
  attempt({"reorder", {columns[0], rows[0], rows[1], columns[1]}});
  attempt({"parallel", {columns[0]}});
  for (const Site &site : llvm::drop_begin(llvm::reverse(blocks)))
    attempt({"compute_at", {site.block->name, rows[0]}});
  for (const Site &site : blocks)
    if (below(2))
      attempt({"rolling_buffer", {site.block->targets.front().buffer}});
  for (size_t i = 0; i < sites().size(); ++i)
    for (const Step &step : registerSteps(sites()[i]))
      attempt(step);
}

std::vector<Tensor> Generator::inputs(const Kernel &kernel) {
  Substitution sizes;
  for (const std::string &symbol : kernel.symbols())
    sizes[symbol] = pick(std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17, 35});
  std::vector<Tensor> tensors;
  for (const Buffer &input : kernel.inputs) {
    Type type = input.type.substitute(sizes);
    Tensor tensor = Tensor::allocate(type.dtype, *type.staticShape());
    // Narrow integers often saturate, which shows a sum that is too narrow.
    double unit = bytesOf(type.dtype) == 1   ? 85
                  : type.dtype == DType::I16 ? 11111
                                             : 1;
    for (int64_t i = 0; i < tensor.elements(); ++i)
      tensor.set(i,
                 Scalar::fromDouble(type.dtype, (double(below(9)) - 4) * unit));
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
                 StringRef cpu) {
  expectEqual(interpret(scheduled, inputs), expected, "as scheduled");

  std::unique_ptr<Module> module = parseModule(sourceOf(source));
  Kernel &kernel = module->kernels().front();
  applySchedules(*module, {});
  scheduled.stage = Kernel::Stage::Scheduled;
  EXPECT_EQ(textOf(kernel), textOf(scheduled));
  PassContext context = {.target = targetFor(cpu)};
  for (StringRef pass :
       {"compact-buffers", "lower-blocks", "peel", "unroll", "vectorize"}) {
    findPass(pass)->run(*module, context);
    verify(kernel);
    expectEqual(interpret(kernel, inputs), expected, pass);
  }
  expectLoweredForm(kernel);

  CompileOptions options;
  options.threads = 2;
  options.cpu = cpu;
  Compiler compiler(sourceOf(source), options);
  Context native(Executable::fromProgram(compiler.generate()), 2);
  expectEqual(native.run(inputs), expected, "compiled");
}

/// The host, and the older CPUs with narrower vectors whose code it can run.
std::vector<StringRef> runnableCpus() {
  std::vector<StringRef> cpus = {"", "x86-64"};
  if (targetFor().vectorBytes == 64)
    cpus.emplace_back("x86-64-v3");
  return cpus;
}

/// Tries one schedule for each seed, and counts the steps.
class RandomSchedules : public testing::Test {
protected:
  void run(int64_t usualCount,
           function_ref<void(Generator &, Schedule &)> draw) {
    std::unique_ptr<Module> library = parseModule(sourceOf(kernelsToSchedule));
    verify(*library);
    std::vector<Kernel> kernels(library->kernels().begin(),
                                library->kernels().end());
    std::vector<StringRef> cpus = runnableCpus();
    int64_t first = setting("PLAIT_FIRST_SEED", 0);
    int64_t end = first + setting("PLAIT_SCHEDULES", usualCount);
    for (int64_t seed = first; seed < end && !HasFailure(); ++seed) {
      Generator generator(seed);
      const Kernel &kernel = kernels[seed % kernels.size()];
      Schedule schedule(kernel);
      draw(generator, schedule);

      Script script = {.target = kernel.name, .steps = schedule.steps().vec()};
      std::string source =
          textOf(kernel) + textOf(script) + mainCalling(kernel);
      StringRef cpu = cpus[generator.below(cpus.size())];
      SCOPED_TRACE(format("seed {0}, CPU '{1}':\n{2}", seed, cpu, source));
      std::vector<Tensor> inputs = generator.inputs(kernel);
      EXPECT_NO_THROW(expectRight(source, schedule.kernel(), inputs,
                                  interpret(kernel, inputs), cpu));
    }
    std::cout << accepted << " of " << tried << " steps accepted\n";
  }

  std::vector<std::string> attempt(Schedule &schedule, const Step &step) {
    Kernel before = schedule.kernel();
    ++tried;
    try {
      std::vector<std::string> results = schedule.apply(step);
      used.insert(step.primitive);
      ++accepted;
      return results;
    } catch (const Error &) {
      EXPECT_TRUE(structurallyEqual(before, schedule.kernel()));
      return {};
    }
  }

  int64_t tried = 0, accepted = 0;
  std::set<std::string> used;
};

TEST_F(RandomSchedules, AnyStepsKeepTheMeaning) {
  run(300, [&](Generator &generator, Schedule &schedule) {
    for (size_t steps = 2 + generator.below(12); steps > 0; --steps)
      attempt(schedule, generator.step(schedule.kernel()));
  });
  // A few schedules, as when one seed is replayed, need not hold every step.
  if (tried < 2000)
    return;
  EXPECT_GE(accepted * 2, tried);
  for (const Primitive &primitive : allPrimitives())
    EXPECT_TRUE(used.contains(primitive.name.str())) << primitive.name.str();
}

TEST_F(RandomSchedules, RegisterTilesKeepTheMeaning) {
  run(80, [&](Generator &generator, Schedule &schedule) {
    generator.tile(schedule,
                   [&](const Step &step) { return attempt(schedule, step); });
  });
  EXPECT_GE(accepted * 2, tried);
}

} // namespace
} // namespace plait
