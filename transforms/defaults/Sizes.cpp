#include "transforms/defaults/Sizes.h"

#include "ir/ops/OpDef.h"

namespace plait::defaults {

constexpr int64_t smallLength = 160, largeLength = 320, largeBatch = 32;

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

llvm::StringMap<Scenarios> scenariosOf(const Module &module,
                                       const Constness &constness) {
  llvm::StringMap<Scenarios> result;
  for (const Func &func : module.funcs()) {
    Substitution single, many;
    for (const Value *input : func.body.parameters())
      if (input->type.rank() > 1)
        if (const std::string *batch = input->type.shape[0].asVar()) {
          single[*batch] = 1;
          many[*batch] = largeBatch;
        }
    double weightBytes = 0;
    for (const Node *node : func.body.nestedNodes())
      for (const Value *operand : node->operands())
        if (constness.isConstant(operand) && !constness.isConstant(*node))
          weightBytes += Scenario()(operand->type.bytes());
    for (const Node *node : func.body.nestedNodes()) {
      const Kernel *kernel = module.findKernel(node->callee);
      if (!kernel || result.contains(kernel->name))
        continue;
      std::vector<Type> types;
      for (const Value *operand : node->operands())
        types.push_back(operand->type);
      Substitution small, large;
      for (const auto &[symbol, size] :
           bindCall(*kernel, types, node->attributes, node->location).symbols) {
        small[symbol] = valueOf(size, single, smallLength);
        large[symbol] = valueOf(size, many, largeLength);
      }
      result[kernel->name] = {Scenario(small), Scenario(large), weightBytes};
    }
  }
  return result;
}

} // namespace plait::defaults
