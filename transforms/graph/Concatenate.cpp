#include "transforms/graph/Concatenate.h"

#include "transforms/graph/BlockList.h"
#include "transforms/schedule/Tree.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace plait {
namespace {

using Literals = llvm::StringMap<Scalar>;

Literals findLiterals(const BoundKernel &part) {
  // A literal inside an index would turn an access that the running program
  // checks into one that must be proved.
  for (const Stmt &stmt : part.kernel.body)
    if (const Block *block = soleBlock(stmt))
      if (llvm::any_of(accessesOf(*block), std::mem_fn(&Access::dependsOnData)))
        return {};
  Literals literals;
  for (auto [input, operand] : llvm::zip(part.kernel.inputs, part.operands))
    if (operand->constant && operand->constant->elements() == 1)
      literals[input.name] = operand->constant->at(0);
  return literals;
}

void writeLiterals(Block &block, const Literals &literals) {
  if (literals.empty())
    return;
  for (Expr &value : block.values)
    value = value.rewrite([&](const Expr &expr) {
      const Access *load = expr.asLoad();
      return load && literals.contains(load->buffer)
                 ? Expr::constant(literals.at(load->buffer))
                 : expr;
    });
}

class Concatenator {
public:
  Concatenator(ArrayRef<BoundKernel> parts, ArrayRef<Value *> results)
      : results(results) {
    for (const BoundKernel &part : parts)
      for (const std::string &symbol : part.kernel.symbols())
        names.reserve(symbol);
    for (const BoundKernel &part : parts)
      for (const Stmt &stmt : part.kernel.body)
        if (const Block *block = soleBlock(stmt))
          for (const Axis &axis : block->axes)
            if (!axisNames.contains(axis.name))
              axisNames[axis.name] = names.fresh(axis.name);
  }

  void append(const BoundKernel &part) {
    Literals literals = findLiterals(part);
    Body blocks;
    llvm::StringSet<> used;
    for (const Stmt &stmt : part.kernel.body) {
      const Block *original = soleBlock(stmt);
      if (!original)
        continue;
      Block block = renamed(*original);
      writeLiterals(block, literals);
      for (const Access &access : accessesOf(block))
        used.insert(access.buffer);
      blocks.push_back(nestInLoops(std::move(block), stmt.location()));
    }

    llvm::StringMap<std::string> buffers = declareBuffers(part, used);
    llvm::append_range(nests, mapAccesses(blocks, [&](const Access &access) {
                         return Access{buffers.at(access.buffer),
                                       access.indices};
                       }));

    Kernel &kernel = fused.kernel;
    kernel.location.merge(part.kernel.location);
    for (const Requirement &requirement : part.kernel.requirements)
      if (llvm::none_of(kernel.requirements, [&](const Requirement &known) {
            return known.condition == requirement.condition;
          }))
        kernel.requirements.push_back(requirement);
  }

  BoundKernel finish() && {
    llvm::append_range(fused.kernel.body, nests);
    fused.kernel.declareFreeSymbols();
    return std::move(fused);
  }

private:
  Block renamed(Block block) {
    block.name = names.fresh(block.name);
    Substitution renaming;
    for (Axis &axis : block.axes) {
      const std::string &name = axisNames.at(axis.name);
      if (name != axis.name)
        renaming[axis.name] = Index::var(name);
      axis.name = name;
    }
    return schedule::substituteInside(std::move(block), renaming);
  }

  /// Returns the new name of each buffer of `part`.
  llvm::StringMap<std::string> declareBuffers(const BoundKernel &part,
                                              const llvm::StringSet<> &used) {
    Kernel &kernel = fused.kernel;
    llvm::StringMap<std::string> buffers;
    for (auto [input, operand] : llvm::zip(part.kernel.inputs, part.operands)) {
      if (!used.contains(input.name))
        continue;
      std::string &name = bufferOf[operand];
      if (name.empty()) {
        name = names.fresh(input.name);
        kernel.inputs.push_back({name, input.type});
        fused.operands.push_back(operand);
      }
      buffers[input.name] = name;
    }
    for (const Stmt &stmt : part.kernel.body)
      if (const Alloc *alloc = stmt.as<Alloc>())
        buffers[alloc->buffer.name] =
            allocate(alloc->buffer.name, alloc->buffer.type);
    for (auto [output, value] : llvm::zip(part.kernel.outputs, part.results)) {
      std::string &name = bufferOf[value];
      if (llvm::is_contained(results, value)) {
        name = names.fresh(output.name);
        kernel.outputs.push_back({name, output.type});
        fused.results.push_back(value);
      } else {
        name = allocate(part.kernel.name, output.type);
      }
      buffers[output.name] = name;
    }
    return buffers;
  }

  std::string allocate(StringRef hint, const Type &type) {
    std::string name = toIdentifier(hint);
    name.front() = llvm::toUpper(name.front());
    name = names.fresh(name);
    fused.kernel.body.push_back(Alloc{{name, type}});
    return name;
  }

  ArrayRef<Value *> results;
  BoundKernel fused;
  /// They follow the allocations, which go straight into the kernel.
  Body nests;
  NameSet names;
  /// An axis keeps its name unless that is a symbol of another part.
  llvm::StringMap<std::string> axisNames;
  llvm::DenseMap<const Value *, std::string> bufferOf;
};

} // namespace

BoundKernel concatenateKernels(ArrayRef<BoundKernel> parts,
                               ArrayRef<Value *> results) {
  Concatenator concatenator(parts, results);
  for (const BoundKernel &part : parts)
    concatenator.append(part);
  return std::move(concatenator).finish();
}

} // namespace plait
