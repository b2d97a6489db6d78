// Mutates valid kernels at random, and checks by enumeration that whatever the
// verifier accepts obeys its rules. PLAIT_MUTATIONS sets how many are tried.

#include "ir/verify/Verifier.h"
#include "TextOf.h"
#include "ir/text/Text.h"

#include "llvm/ADT/STLExtras.h"

#include <gtest/gtest.h>

#include <random>

using namespace plait;

namespace {

constexpr const char *validKernels = R"(
kernel @matmul(X: f32[m, 3], W: f32[3, 4]) -> (Y: f32[m, 4]) {
  block b(spatial i: m, spatial j: 4, reduce k: 3) {
    Y[i, j] = sum(X[i, k] * W[k, j])
  }
}
kernel @tails(X: f32[5, n]) -> (S: f32[5]) {
  for io in 3, ko in (n + 2) / 3, ii in 2, ki in 3 {
    block b(spatial i: 5 = io * 2 + ii, reduce k: n = ko * 3 + ki)
        where io * 2 + ii < 5 && ko * 3 + ki < n {
      S[i] = sum(X[i, k])
    }
  }
}
kernel @tile(X: f32[m, 2], W: f32[2, 5]) -> (Y: f32[m, 5]) {
  for io in (m + 1) / 2, jo in 2 {
    alloc P: f32[2, 3]
    for k in 2, i in 2, j in 3 {
      block p(spatial i: 2 = i, spatial j: 3 = j, reduce k: 2 = k)
          where io * 2 + i < m && jo * 3 + j < 5 {
        P[i, j] = sum(X[io * 2 + i, k] * W[k, jo * 3 + j])
      }
    }
    for ri in 2, ci in 3 {
      block y(spatial r: m = io * 2 + ri, spatial c: 5 = jo * 3 + ci)
          where io * 2 + ri < m && jo * 3 + ci < 5 {
        Y[r, c] = P[r - io * 2, c - jo * 3]
      }
    }
  }
}
kernel @halo(X: f32[n]) -> (Y: f32[n]) {
  for o in (n + 2) / 3 {
    alloc P: f32[5]
    for p in 5 {
      block copy(spatial p: 5 = p) where 0 < o * 3 + p && o * 3 + p < n + 1 {
        P[p] = X[o * 3 + p - 1]
      }
    }
    for i in 3, k in 3 {
      block blur(spatial x: n = o * 3 + i, reduce k: 3 = k) where o * 3 + i < n {
        Y[x] = sum(select(0 < x + k && x + k < n + 1, P[x - o * 3 + k], 0.0))
      }
    }
  }
}
kernel @fused(X: f32[m, n]) -> (Y: f32[n, m]) {
  alloc T: f32[m, n]
  for fo in (m * n + 3) / 4 {
    for a in 4 {
      block t(spatial i: m = (fo * 4 + a) / n, spatial j: n = (fo * 4 + a) % n)
          where fo * 4 + a < m * n {
        T[i, j] = X[i, j]
      }
    }
    for b in 4 {
      block y(spatial i: m = (fo * 4 + b) / n, spatial j: n = (fo * 4 + b) % n)
          where fo * 4 + b < m * n {
        Y[j, i] = T[i, j]
      }
    }
  }
}
kernel @shuffle(X: f32[2, 6]) -> (Y: f32[2, 2, 3]) {
  for h in 2, co in 2, ci in 4 {
    block b(spatial h: 2 = h, spatial c: 6 = co * 4 + ci) where co * 4 + ci < 6 {
      Y[c / 3, h, c % 3] = X[h, c]
    }
  }
}
kernel @concat(A: f32[3, m], B: f32[3, n]) -> (Y: f32[3, m + n]) {
  for r in 3 {
    for i in m { block a(spatial r: 3 = r, spatial i: m = i) { Y[r, i] = A[r, i] } }
    for j in n { block b(spatial r: 3 = r, spatial j: n = j) { Y[r, m + j] = B[r, j] } }
  }
}
kernel @rfactor(X: f32[2, 7]) -> (Best: f32[2], At: i64[2]) {
  alloc V: f32[2, 4]
  alloc I: i64[2, 4]
  for i in 2 {
    for ko in 2, lane in 4 {
      block partial(spatial i: 2 = i, spatial l: 4 = lane, reduce k: 2 = ko) {
        V[i, l], I[i, l] = argmax(select(k * 4 + l < 7, X[i, k * 4 + l], -inf), k * 4 + l)
      }
    }
    for r in 4 {
      block peak(spatial i: 2 = i, reduce r: 4 = r) {
        Best[i], At[i] = argmax(V[i, r], I[i, r])
      }
    }
  }
}
kernel @differences(X: f32[n, 2]) -> (Y: f32[n, 2]) {
  alloc T: f32[n, 2]
  for i in n, j in 2 {
    block t(spatial i: n = i, spatial j: 2 = j) { T[i, j] = X[i, j] }
    block y(spatial i: n = i, spatial j: 2 = j) {
      Y[i, j] = T[i, j] - select(0 < i, T[i - 1, j], 0.0)
    }
  }
}
kernel @packed(X: f32[5]) -> (Y: f32[5]) {
  alloc P: f32[3, 2]
  block pack(spatial k: 5) { P[k / 2, k % 2] = X[k] }
  block y(spatial j: 5) { Y[j] = P[j / 2, j % 2] }
}
kernel @staged(X: f32[3, 4]) -> (Y: f32[3]) {
  for i in 3, ko in 2 {
    alloc T: f32[2]
    for t in 2 { block stage(spatial t: 2 = t) { T[t] = X[i, ko * 2 + t] } }
    for ki in 2 {
      block y(spatial i: 3 = i, reduce k: 4 = ko * 2 + ki) { Y[i] = sum(T[k - ko * 2]) }
    }
  }
}
kernel @prefix(X: f32[m, n]) -> (Y: f32[m * n]) {
  for i in m, j in n {
    if 0 < j { Y[i * n + j] = Y[i * n + j - 1] + X[i, j] } else { Y[i * n + j] = X[i, j] }
  }
}
)";

using Point = std::vector<int64_t>;

/// Runs a kernel without values, and throws `Broken` at the first step that
/// breaks a rule. It shares no logic with the verifier.
class Oracle {
public:
  struct Broken {
    std::string rule;
  };

  Oracle(const Kernel &kernel, std::map<std::string, int64_t> symbols)
      : variables(std::move(symbols)) {
    walk(kernel.body, [&](const Stmt &stmt) {
      if (const auto *store = stmt.as<Store>())
        zeroFilled.insert(store->target.buffer);
      else if (const auto *block = stmt.as<Block>())
        blocks.push_back(block);
    });
    for (const Buffer &input : kernel.inputs) {
      zeroFilled.insert(input.name);
      allocate(input);
    }
    for (const Buffer &output : kernel.outputs)
      allocate(output);
    run(kernel.body);
    for (const Buffer &output : kernel.outputs) {
      const Instance &instance = instances.at(output.name);
      require(zeroFilled.contains(output.name) ||
                  std::ssize(instance.pending) == volume(instance.shape),
              "an output is not fully written");
      release(output.name);
    }
  }

private:
  struct Instance {
    int id;
    Point shape;
    bool isTile;
    /// For each written element, who wrote it and how many updates remain.
    std::map<Point, std::pair<const Block *, int64_t>> pending;
    std::map<const Block *, std::set<Point>> visited;
    std::map<const Block *, std::map<Point, Point>> writers;
  };
  /// One run of a parallel loop: the iterations that touch each element.
  struct Region {
    int64_t iteration = 0;
    std::map<std::pair<int, Point>, std::set<int64_t>> readers, writers;
  };

  static void require(bool holds, const char *rule) {
    if (!holds)
      throw Broken{rule};
  }
  static int64_t volume(const Point &shape) {
    int64_t count = 1;
    for (int64_t dim : shape)
      count *= std::max<int64_t>(dim, 0);
    return count;
  }
  static bool contains(const Point &shape, const Point &point) {
    return llvm::equal(
        point, shape, [](int64_t x, int64_t dim) { return 0 <= x && x < dim; });
  }

  int64_t value(const Index &index) const {
    return index.evaluate(
        [&](const Atom &atom) { return variables.at(atom.name()); });
  }
  Point values(ArrayRef<Index> indices) const {
    Point point;
    for (const Index &index : indices)
      point.push_back(value(index));
    return point;
  }
  bool truth(const Expr &condition) const {
    return condition.substitute({variables.begin(), variables.end()})
        .asConstant()
        ->toInt();
  }

  void allocate(const Buffer &buffer) {
    instances[buffer.name] = {nextId++, values(buffer.type.shape), depth > 0};
  }

  void release(const std::string &name) {
    Instance &instance = instances.at(name);
    for (const auto &[element, state] : instance.pending)
      require(state.second == 0, "a reduction skips a point");
    for (const Block *block : blocks) {
      auto isTarget = [&](const Access &to) { return to.buffer == name; };
      if (instance.isTile || llvm::none_of(block->targets, isTarget))
        continue;
      Point extents;
      for (const Axis &axis : block->axes)
        extents.push_back(value(axis.extent));
      require(std::ssize(instance.visited[block]) == volume(extents),
              "a block skips a point");
    }
    instances.erase(name);
  }

  void run(const Body &body) {
    for (const Stmt &stmt : body) {
      if (const auto *loop = stmt.as<For>()) {
        run(*loop);
      } else if (const auto *block = stmt.as<Block>()) {
        run(*block);
      } else if (const auto *alloc = stmt.as<Alloc>()) {
        allocate(alloc->buffer);
      } else if (const auto *branch = stmt.as<If>()) {
        run(truth(branch->condition) ? branch->thenBody : branch->elseBody);
      } else if (const auto *store = stmt.as<Store>()) {
        read(store->value, nullptr);
        write(store->target, nullptr, 1);
      }
    }
    for (const Stmt &stmt : body)
      if (const auto *alloc = stmt.as<Alloc>())
        release(alloc->buffer.name);
  }

  void run(const For &loop) {
    bool isParallel = loop.kind != LoopKind::Serial;
    if (isParallel)
      regions.emplace_back();
    ++depth;
    for (int64_t i = 0, end = value(loop.extent); i < end; ++i) {
      variables[loop.var] = i;
      if (isParallel)
        regions.back().iteration = i;
      run(loop.body);
    }
    --depth;
    if (isParallel)
      regions.pop_back();
  }

  void run(const Block &block) {
    if (llvm::any_of(block.guards, [&](auto &g) { return value(g) < 0; }))
      return;
    Point point, extents, spatial, reduceExtents;
    for (const Axis &axis : block.axes) {
      point.push_back(value(axis.binding));
      extents.push_back(value(axis.extent));
      if (axis.isReduce())
        reduceExtents.push_back(extents.back());
      else
        spatial.push_back(point.back());
    }
    require(contains(extents, point), "a binding leaves its axis");
    require(block.reducer || reduceExtents.empty(), "no reducer");

    auto outer = variables;
    for (auto [axis, position] : llvm::zip(block.axes, point))
      variables[axis.name] = position;
    for (const Expr &operand : block.values)
      read(operand, &block);
    for (const Access &target : block.targets) {
      Instance &instance = instances.at(target.buffer);
      require(instance.visited[&block].insert(point).second,
              "a block repeats a point");
      auto [writer, isFirst] =
          instance.writers[&block].emplace(values(target.indices), spatial);
      require(writer->second == spatial, "two points write one element");
      write(target, &block, volume(reduceExtents));
    }
    variables = outer;
  }

  void read(const Expr &expr, const Block *block) {
    if (expr.asOp() == ScalarOp::Select)
      return read(expr.operands()[truth(expr.operands()[0]) ? 1 : 2], block);
    for (const Expr &operand : expr.operands())
      read(operand, block);
    const Access *access = expr.asLoad();
    if (!access)
      return;
    Point element = touch(*access, /*isWrite=*/false);
    const Instance &instance = instances.at(access->buffer);
    auto state = instance.pending.find(element);
    if (state == instance.pending.end())
      return require(zeroFilled.contains(access->buffer),
                     "read before written");
    require(!block || state->second.first != block, "reads its own output");
    require(state->second.second == 0, "reads an open reduction");
  }

  void write(const Access &target, const Block *block, int64_t updates) {
    Point element = touch(target, /*isWrite=*/true);
    auto &[writer, left] = instances.at(target.buffer).pending[element];
    require(left == 0 || writer == block, "overwrites an open reduction");
    left = (left ? left : updates) - 1;
    writer = block;
  }

  Point touch(const Access &access, bool isWrite) {
    const Instance &instance = instances.at(access.buffer);
    Point element = values(access.indices);
    require(contains(instance.shape, element), "out of bounds");
    for (Region &region : regions) {
      auto &readers = region.readers[{instance.id, element}];
      auto &writers = region.writers[{instance.id, element}];
      (isWrite ? writers : readers).insert(region.iteration);
      require(writers.empty() || (writers.size() == 1 &&
                                  (readers.empty() || readers == writers)),
              "a race");
    }
    return element;
  }

  std::map<std::string, int64_t> variables;
  std::map<std::string, Instance> instances;
  std::set<std::string> zeroFilled;
  std::vector<const Block *> blocks;
  std::vector<Region> regions;
  int nextId = 0, depth = 0;
};

class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  size_t below(size_t count) { return random() % count; }

  /// Changes one statement, or the order of those in one body.
  Body mutate(const Body &body, std::vector<std::string> vars) {
    Body result = body;
    size_t position = below(body.size());
    Stmt &stmt = result[position];
    if (body.size() > 1 && below(8) == 0) {
      move(result, position);
    } else if (const auto *block = stmt.as<Block>()) {
      stmt = stmt.with(mutate(*block, vars));
    } else if (const auto *loop = stmt.as<For>()) {
      if (below(4) == 0)
        return mutateLoop(result, position, vars);
      vars.push_back(loop->var);
      stmt = mapBodies(stmt, [&](auto &inner) { return mutate(inner, vars); });
    } else {
      stmt = mutateAccess(stmt, vars);
    }
    return result;
  }

private:
  Index perturb(const Index &index, ArrayRef<std::string> vars) {
    Index var = vars.empty() ? 1 : Index::var(vars[below(vars.size())]);
    Index small = 2 + below(3);
    auto replaced = [&](const Index &by) {
      const std::string *name = var.asVar();
      return name ? index.substitute({{*name, by}}) : index;
    };
    const Index options[] = {index + 1,
                             index - 1,
                             index + var,
                             index - var,
                             index * 2,
                             index / small,
                             index % small,
                             small - index,
                             min(index, small),
                             max(index - 1, 0),
                             replaced(0),
                             replaced(var * 2),
                             replaced(var / 2),
                             replaced(small - var),
                             var};
    return options[below(std::size(options))];
  }

  Stmt mutateAccess(const Stmt &stmt, ArrayRef<std::string> vars) {
    return mapAccesses({stmt}, [&](Access access) {
      if (below(2)) {
        Index &index = access.indices[below(access.indices.size())];
        index = perturb(index, vars);
      }
      return access;
    })[0];
  }

  Block mutate(Block block, ArrayRef<std::string> vars) {
    Axis &axis = block.axes[below(block.axes.size())];
    Axis &other = block.axes[below(block.axes.size())];
    size_t choice = below(9);
    if (choice == 0) {
      axis.kind = axis.isReduce() ? Axis::Kind::Spatial : Axis::Kind::Reduce;
    } else if (choice == 1) {
      axis.binding = perturb(axis.binding, vars);
    } else if (choice == 2) {
      axis.binding = axis.extent - 1 - axis.binding;
    } else if (choice == 3) {
      std::swap(axis.binding, other.binding);
    } else if (choice == 4) {
      block.guards.push_back(perturb(axis.extent - 1 - axis.binding, vars));
    } else if (choice == 5 && !block.guards.empty()) {
      block.guards.erase(block.guards.begin() + below(block.guards.size()));
    } else if (choice == 6 && !block.guards.empty()) {
      Index &guard = block.guards[below(block.guards.size())];
      guard = perturb(guard, vars);
    } else {
      return *mutateAccess(block, {axis.name, other.name}).as<Block>();
    }
    return block;
  }

  Body mutateLoop(Body body, size_t position, ArrayRef<std::string> vars) {
    For loop = *body[position].as<For>();
    const For *only = loop.body.size() == 1 ? loop.body[0].as<For>() : nullptr;
    size_t choice = below(6);
    if (choice == 0) {
      loop.extent = perturb(loop.extent, vars);
    } else if (choice <= 2 && only) {
      For inner = *only;
      loop.body = inner.body;
      inner.body = {loop};
      loop = inner;
    } else if (choice <= 2 && loop.body.size() > 1) {
      // The first statement leaves, in a loop of its own unless it is an alloc.
      For first = loop;
      first.body.erase(first.body.begin() + 1, first.body.end());
      loop.body.erase(loop.body.begin());
      body.insert(body.begin() + position++,
                  first.body[0].as<Alloc>() ? first.body[0] : Stmt(first));
    } else {
      loop.kind = choice == 3 ? LoopKind::Vectorized : LoopKind::Parallel;
    }
    body[position] = loop;
    return body;
  }

  /// Swaps a statement with another, or moves it into that one's body.
  void move(Body &body, size_t position) {
    size_t other = (position + 1 + below(body.size() - 1)) % body.size();
    if (!body[other].as<For>() || below(2))
      return std::swap(body[position], body[other]);
    For loop = *body[other].as<For>();
    loop.body.insert(other > position ? loop.body.begin() : loop.body.end(),
                     body[position]);
    body[other] = loop;
    body.erase(body.begin() + position);
  }

  std::mt19937 random;
};

testing::AssertionResult obeysTheRules(const Kernel &kernel) {
  for (auto [m, n] : {std::pair(1, 1), {2, 7}, {5, 2}, {3, 4}, {6, 9}}) {
    try {
      Oracle(kernel, {{"m", m}, {"n", n}});
    } catch (const Oracle::Broken &broken) {
      return testing::AssertionFailure()
             << broken.rule << " for m = " << m << ", n = " << n << " in\n"
             << textOf(kernel);
    }
  }
  return testing::AssertionSuccess();
}

bool isAccepted(const Kernel &kernel) {
  try {
    verify(kernel);
    return true;
  } catch (const Error &) {
    return false;
  }
}

TEST(Verifier, AcceptsOnlyMutantsThatObeyTheRules) {
  auto module = parseModule(
      std::make_shared<SourceFile>(SourceFile{"kernels", validKernels}));
  std::vector<Kernel> kernels(module->kernels().begin(),
                              module->kernels().end());
  for (const Kernel &kernel : kernels) {
    verify(kernel);
    ASSERT_TRUE(obeysTheRules(kernel));
  }

  const char *wanted = std::getenv("PLAIT_MUTATIONS");
  int count = wanted ? std::stoi(wanted) : 600, accepted = 0;
  for (int seed = 0; seed < count; ++seed) {
    Mutator mutator(seed);
    const Kernel &original = kernels[seed % kernels.size()];
    Kernel mutant = original;
    while (textOf(mutant) == textOf(original) || mutator.below(3) == 0)
      mutant.body = mutator.mutate(mutant.body, mutant.symbols());
    if (!isAccepted(mutant))
      continue;
    ++accepted;
    ASSERT_TRUE(obeysTheRules(mutant)) << "seed " << seed;
  }
  RecordProperty("accepted", accepted);
  EXPECT_GE(accepted * 10, count);
}

} // namespace
