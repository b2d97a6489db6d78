#include "TextOf.h"
#include "codegen/Codegen.h"
#include "ir/interp/Interpreter.h"
#include "ir/text/Text.h"
#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

#include <gtest/gtest.h>

#include <random>

namespace plait {
namespace {

constexpr unsigned seeds = 300;

/// A random function of images, rich in what the graph passes look for.
class RandomGraph {
public:
  explicit RandomGraph(unsigned seed) : random(seed) {
    // The symbols are named as axes are, to provoke captures.
    Shape shape{between(1, 2), between(1, 4), between(2, 4), between(1, 4)};
    for (auto [dim, symbol] : {std::pair(0, "n"), std::pair(2, "k")})
      if (between(0, 3) == 0) {
        sizes[symbol] = shape[dim];
        shape[dim] = Index::var(symbol);
      }
    values.push_back(func.body.addParameter("x", {DType::F32, shape}));
    inputs.push_back(tensor(shape));

    for (int64_t count = between(3, 14); count > 0;)
      if (Value *value = step(pick()); value && sizeOf(*value) <= 400) {
        values.push_back(value);
        --count;
      }
    func.body.terminator().setOperands({values.back(), pick()});
    func.resultNames = {"y", "z"};
    module.eraseUnused();
  }

  Module module;
  Func &func = module.addFunc("main");
  std::vector<Tensor> inputs;

private:
  int64_t between(int64_t low, int64_t high) {
    return low + random() % (high - low + 1);
  }
  Shape list(size_t count, int64_t low, int64_t high) {
    Shape items;
    while (items.size() < count)
      items.push_back(between(low, high));
    return items;
  }
  Value *pick() {
    return between(0, 3) ? values.back() : values[random() % values.size()];
  }
  int64_t sizeOf(const Value &value) const {
    return value.type.substitute(sizes).elements().constantTerm();
  }

  Tensor tensor(const Shape &shape) {
    Tensor result = Tensor::allocate(
        DType::F32, *Type{DType::F32, shape}.substitute(sizes).staticShape());
    for (int64_t i = 0; i < result.elements(); ++i)
      result.set(i, Scalar::fromDouble(DType::F32, between(-4, 4) / 4.0));
    return result;
  }
  Value *weights(const Shape &shape) { return builder.constant(tensor(shape)); }

  /// Null if the node does not suit `x`.
  Value *step(Value *x) {
    const Shape &shape = x->type.shape;
    size_t rank = shape.size(), axis = random() % rank;
    switch (between(0, 15)) {
    case 0:
    case 1:
    case 2:
      return convolve(x);
    case 3:
    case 4:
      return withConstant(x, between(0, 1) && rank > 1 ? 1 : axis);
    case 5:
      return between(0, 1) ? builder.op("relu", {x})
                           : builder.op("mul", {x, builder.op("sigmoid", {x})});
    case 6:
      return builder.op("add", {x, partner(x)});
    case 7:
      return builder.op("concat", {partner(x), x}, {{"axis", Index(axis)}});
    case 8:
    case 9:
      return transpose(x);
    case 10:
    case 11:
      return reshape(x, axis);
    case 12: {
      Value *peak =
          builder.op("reduce", {x},
                     {{"reducer", "maximum"}, {"axes", Shape{Index(axis)}}});
      return between(0, 1) ? peak : builder.op("mul", {x, peak});
    }
    case 13:
      return rank < 2 || !shape.back().isConstant()
                 ? builder.op("softmax", {x}, {{"axis", Index(axis)}})
                 : builder.op("matmul",
                              {x, weights({shape.back(), between(1, 3)})});
    default:
      return move(x, axis);
    }
  }

  Value *convolve(Value *x) {
    const Shape &shape = x->type.shape;
    if (shape.size() < 3 || shape.size() > 4 || !shape[1].isConstant())
      return nullptr;
    size_t rank = shape.size() - 2;
    int64_t padding = between(0, 1);
    bool isDepthwise = between(0, 3) == 0;
    Shape filters = list(rank, 1, 1 + padding);
    filters.insert(filters.begin(), {isDepthwise ? shape[1] : between(1, 4),
                                     isDepthwise ? 1 : shape[1]});
    return builder.op("conv", {x, weights(filters)},
                      {{"strides", list(rank, 1, 1 + padding)},
                       {"dilations", Shape(rank, 1)},
                       {"before", Shape(rank, padding)},
                       {"after", list(rank, 0, padding)},
                       {"groups", isDepthwise ? shape[1] : 1}});
  }

  Value *withConstant(Value *x, size_t axis) {
    Shape shape(x->type.rank() - axis, 1);
    if (x->type.shape[axis].isConstant() && between(0, 3))
      shape.front() = x->type.shape[axis];
    std::vector<Value *> operands{x, weights(shape)};
    if (between(0, 2) == 0)
      std::swap(operands[0], operands[1]);
    return builder.op(std::array{"add", "sub", "mul"}[between(0, 2)], operands);
  }

  /// The earliest or latest other value of the type of `x`, or else `x`.
  Value *partner(Value *x) {
    std::vector<Value *> others;
    llvm::copy_if(values, std::back_inserter(others), [&](Value *value) {
      return value != x && value->type == x->type;
    });
    return others.empty() ? x : between(0, 1) ? others.front() : others.back();
  }

  Value *transpose(Value *x) {
    std::vector<int64_t> permutation = identityPermutation(x->type.rank());
    for (size_t i = 1; i < permutation.size(); ++i)
      std::swap(permutation[i], permutation[between(0, i)]);
    return builder.transpose(x, permutation);
  }

  /// Merges two dimensions, splits one, or does both.
  Value *reshape(Value *x, size_t axis) {
    Shape shape = x->type.shape;
    if (axis + 1 < shape.size() && between(0, 2)) {
      shape[axis] = shape[axis] * shape[axis + 1];
      shape.erase(shape.begin() + axis + 1);
    }
    Index factor = between(1, 3);
    if (auto rest = exactDiv(shape[axis], factor);
        rest && shape.size() < 6 && between(0, 2)) {
      shape[axis] = *rest;
      shape.insert(shape.begin() + axis + between(0, 1), factor);
    }
    return builder.reshape(x, shape);
  }

  Value *move(Value *x, size_t axis) {
    Shape shape = x->type.shape, zeros(shape.size(), 0), ones(shape.size(), 1);
    auto with = [&](Shape items, const Index &item) {
      items[axis] = item;
      return items;
    };
    Shape positions = list(between(1, 3), -1, 0);
    switch (between(0, 4)) {
    case 0:
      return builder.op("pad", {x, builder.scalar(DType::F32, between(0, 1))},
                        {{"before", with(zeros, between(0, 1))},
                         {"after", with(zeros, between(0, 1))}});
    case 1:
      return builder.op("slice", {x},
                        {{"starts", zeros},
                         {"steps", with(ones, 2)},
                         {"shape", with(shape, ceilDiv(shape[axis], 2))}});
    case 2:
      return builder.op("pool", {x},
                        {{"reducer", "maximum"},
                         {"window", with(ones, 2)},
                         {"strides", ones},
                         {"dilations", ones},
                         {"before", zeros},
                         {"after", with(zeros, 1)}});
    case 3:
      return builder.op(
          "expand", {x},
          {{"shape", with(shape, shape[axis] == 1 ? 3 : shape[axis])}});
    default:
      return builder.op(
          "take", {x, builder.indices(positions, {Index(positions.size())})},
          {{"axis", Index(axis)}});
    }
  }

  std::mt19937 random;
  Builder builder{module, func.body};
  Substitution sizes;
  std::vector<Value *> values;
};

bool areClose(const Tensor &lhs, const Tensor &rhs) {
  if (lhs.type() != rhs.type())
    return false;
  for (int64_t i = 0; i < lhs.elements(); ++i) {
    double a = lhs.at(i).toDouble(), b = rhs.at(i).toDouble();
    if (!(std::abs(a - b) <= 1e-4 * (1 + std::abs(b))))
      return false;
  }
  return true;
}

/// Every odd seed answers each choice at random.
PassContext contextFor(unsigned seed) {
  PassContext context{.target = targetFor("haswell"), .precise = true};
  if (seed % 2)
    context.chooser = [random = std::mt19937(seed)](
                          StringRef, StringRef, ArrayRef<int64_t> candidates,
                          int64_t) mutable {
      return candidates[random() % candidates.size()];
    };
  return context;
}

void runTo(Stage stage, Module &module, const PassContext &context) {
  for (const Pass *pass : pipelineTo(stage))
    pass->run(module, context);
}

TEST(GraphPasses, KeepResults) {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    RandomGraph graph(seed);
    SCOPED_TRACE(format("seed {0}:\n{1}", seed, textOf(graph.module)));
    auto expected = interpret(graph.module, graph.func, graph.inputs);
    PassContext context = contextFor(seed);
    for (const Pass *pass : pipelineTo(Stage::Loops)) {
      ASSERT_NO_THROW(pass->run(graph.module, context)) << pass->name.str();
      ASSERT_NO_THROW(verify(graph.module)) << textOf(graph.module);
      auto actual = interpret(graph.module, graph.func, graph.inputs);
      ASSERT_TRUE(std::ranges::equal(actual, expected, areClose))
          << "after " << pass->name.str() << ":\n"
          << textOf(graph.module);
    }
  }
}

TEST(GraphPasses, ResumeFromAnyStage) {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    RandomGraph direct(seed), resumed(seed);
    PassContext context{.target = targetFor("haswell")};
    runTo(Stage::Loops, direct.module, context);
    for (Stage stage : {Stage::Graph, Stage::Loops, Stage::Loops})
      runTo(stage, resumed.module, context);
    ASSERT_EQ(textOf(direct.module), textOf(resumed.module)) << "seed " << seed;
  }
}

/// Each value is still in its slot whenever a call reads it.
TEST(GraphPasses, PlanKeepsLiveValues) {
  auto ownerOf = [](const Value *value) {
    while (value->producer() && isView(*value->producer()))
      value = value->producer()->operand(0);
    return value;
  };
  for (unsigned seed = 0; seed < seeds; ++seed) {
    RandomGraph graph(seed);
    runTo(Stage::Loops, graph.module, contextFor(seed));
    planMemory(graph.module, {});
    SCOPED_TRACE(format("seed {0}:\n{1}", seed, textOf(graph.module)));
    llvm::DenseMap<int64_t, const Value *> held;
    for (const Node *node : graph.func.body.nodes()) {
      for (const Value *owner : llvm::map_range(node->operands(), ownerOf))
        ASSERT_TRUE(!owner->slot || held[*owner->slot] == owner);
      if (node->result()->slot)
        held[*node->result()->slot] = node->result();
    }
    for (const Value *result : graph.func.body.results())
      ASSERT_FALSE(ownerOf(result)->slot);
  }
}

} // namespace
} // namespace plait
