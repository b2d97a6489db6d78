#include "transforms/defaults/Sizes.h"

#include "ir/ops/OpDef.h"

#include "llvm/ADT/DenseMap.h"

#include <cmath>

namespace plait::defaults {

constexpr int64_t briefLength = 8, smallLength = 160, largeLength = 320;
constexpr int64_t largeBatch = 32;

static int64_t valueOf(const Index &size, const Substitution &symbols,
                       int64_t otherwise) try {
  return size.evaluate([&](const Atom &atom) {
    auto found = symbols.find(atom.name());
    return found == symbols.end() ? otherwise : found->second.constantTerm();
  });
} catch (const Error &) {
  // The product of many made-up sizes may overflow where real ones do not.
  return INT32_MAX;
}

int64_t Scenario::operator()(const Index &size) const {
  return std::max<int64_t>(1, valueOf(size, symbols, smallLength));
}

double Scenario::elements(const Shape &shape) const {
  double count = 1;
  for (const Index &size : shape)
    count *= (*this)(size);
  return count;
}

double Scenarios::mean(function_ref<double(const Scenario &)> estimate) const {
  double both = estimate(small) * estimate(large);
  return brief == small ? std::sqrt(both) : std::cbrt(both * estimate(brief));
}

/// By how much the lengths of the inputs must grow so that no result has only
/// a few positions. A model of sound shortens its input hundreds of times.
static int64_t stretchFor(const Func &func, const Substitution &batches) {
  constexpr int64_t fewPositions = 20, maxStretch = 1024;
  int64_t stretch = 1;
  for (const Node *node : func.body.nodes())
    for (const Value *result : node->results()) {
      auto positions = [&](int64_t factor) {
        double count = 1;
        for (const Index &dim : result->type.shape)
          if (!dim.isConstant())
            count *= valueOf(dim, batches, smallLength * factor);
        return count;
      };
      while (positions(stretch) < fewPositions &&
             positions(maxStretch) >= fewPositions)
        stretch *= 2;
    }
  return stretch;
}

/// The body of the outermost loop around `node`, or null.
static const Region *cycleOf(const Node &node) {
  const Region *body = nullptr;
  for (const Node *inner = &node; inner; inner = inner->parent()->parent())
    if (const Node *holder = inner->parent()->parent();
        holder && holder->is("loop"))
      body = inner->parent();
  return body;
}

llvm::StringMap<Scenarios> scenariosOf(const Module &module,
                                       const Constness &constness) {
  llvm::StringMap<Scenarios> result;
  for (const Func &func : module.funcs()) {
    Substitution single, many;
    for (const Value *input : func.body.parameters())
      if (input->type.rank() > 1 &&
          llvm::count(input->type.shape, input->type.shape[0]) == 1)
        if (const std::string *batch = input->type.shape[0].asVar()) {
          single[*batch] = 1;
          many[*batch] = largeBatch;
        }
    int64_t stretch = stretchFor(func, single);
    Substitution few = single;
    for (const Value *input : func.body.parameters())
      if (input->type.dtype == DType::I64 || input->type.dtype == DType::I32)
        for (const Index &dim : input->type.shape)
          if (const std::string *length = dim.asVar())
            few.emplace(*length, briefLength);
    // The steps of a loop use its weights again before any others.
    llvm::DenseMap<const Region *, double> weightBytes;
    for (const Node *node : func.body.nestedNodes())
      for (const Value *operand : node->operands())
        if (constness.isConstant(operand) && !constness.isConstant(*node))
          weightBytes[cycleOf(*node)] += Scenario()(operand->type.bytes());
    for (const Node *node : func.body.nestedNodes()) {
      const Kernel *kernel = module.findKernel(node->callee);
      if (!kernel || result.contains(kernel->name))
        continue;
      std::vector<Type> types;
      for (const Value *operand : node->operands())
        types.push_back(operand->type);
      Substitution brief, small, large;
      for (const auto &[symbol, size] :
           bindCall(*kernel, types, node->attributes, node->location).symbols) {
        brief[symbol] = valueOf(size, few, smallLength * stretch);
        small[symbol] = valueOf(size, single, smallLength * stretch);
        large[symbol] = valueOf(size, many, largeLength * stretch);
      }
      result[kernel->name] = {Scenario(brief), Scenario(small), Scenario(large),
                              weightBytes.lookup(cycleOf(*node))};
    }
  }
  return result;
}

} // namespace plait::defaults
