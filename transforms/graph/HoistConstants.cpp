#include "ir/loop/Site.h"
#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/KernelCache.h"
#include "transforms/loop/Lowering.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/STLExtras.h"

namespace plait {
namespace {

using Names = VarSet;

/// The buffers that `body` reads, writes or prefetches.
Names buffersIn(const Body &body) {
  Names buffers;
  mapAccesses(body, [&](const Access &access) {
    buffers.insert(access.buffer);
    return access;
  });
  return buffers;
}

bool intersects(const Names &lhs, const Names &rhs) {
  return llvm::any_of(lhs,
                      [&](const auto &name) { return rhs.contains(name); });
}

/// A top-level statement of a kernel, and the buffers that it touches.
struct Nest {
  Names touched, written;
  bool isConstant = true;

  explicit Nest(const Stmt &stmt) : touched(buffersIn({stmt})) {
    lowering::forEachTarget(
        {stmt}, [&](const Access &target) { written.insert(target.buffer); });
    walk({stmt}, [&](const Stmt &inner) {
      // Only among blocks is each element written once, before it is read.
      if (inner.as<Store>() || inner.as<If>() || inner.as<While>())
        isConstant = false;
    });
    if (written.empty())
      isConstant = false;
  }
};

/// Moves the constant nests of one kernel out of it, and updates its calls.
class Hoister {
public:
  Hoister(Module &module, Kernel &kernel, KernelCache &cache)
      : module(module), kernel(kernel), original(kernel), cache(cache) {}

  struct Call {
    Node *node;
    Substitution symbols;
  };

  void run(std::vector<Call> calls, const std::vector<bool> &constantInputs) {
    Names varying;
    for (auto [input, isConstant] : llvm::zip(kernel.inputs, constantInputs))
      if (!isConstant)
        varying.insert(input.name);
    for (const Buffer &output : kernel.outputs)
      varying.insert(output.name);
    for (const Stmt &stmt : kernel.body)
      nests.emplace_back(stmt);
    markVarying(std::move(varying));
    if (llvm::none_of(nests, std::mem_fn(&Nest::isConstant)))
      return;

    for (Call &call : calls)
      call.symbols = bind(*call.node).symbols;
    for (const std::vector<bool> &part : findParts())
      if (std::optional<Kernel> moved = extract(part, calls))
        addHoisted(std::move(*moved), part);
    if (hoisted.empty())
      return;
    shrinkKernel(calls);
    for (const Call &call : calls)
      updateCall(call);
  }

private:
  struct Hoisted {
    Kernel kernel;
    const Kernel *callee;
  };

  CallBinding bind(const Node &call) const {
    std::vector<Type> types;
    for (const Value *operand : call.operands())
      types.push_back(operand->type);
    return bindCall(original, types, call.attributes, call.location);
  }

  /// A nest varies if it touches a buffer that does, and so does what it
  /// writes.
  void markVarying(Names varying) {
    for (bool changed = true; changed;) {
      changed = false;
      for (Nest &nest : nests) {
        nest.isConstant &= !intersects(nest.touched, varying);
        if (!nest.isConstant)
          for (const std::string &buffer : nest.written)
            changed |= varying.insert(buffer).second;
      }
    }
  }

  /// Each set of constant nests that work together, as a mark on each nest.
  std::vector<std::vector<bool>> findParts() const {
    llvm::IntEqClasses classes(nests.size());
    for (auto [i, writer] : llvm::enumerate(nests))
      for (auto [j, user] : llvm::enumerate(nests))
        if (writer.isConstant && user.isConstant &&
            intersects(writer.written, user.touched))
          classes.join(i, j);
    std::map<unsigned, std::vector<bool>> parts;
    for (auto [i, nest] : llvm::enumerate(nests))
      if (nest.isConstant)
        parts.try_emplace(classes.findLeader(i), nests.size())
            .first->second[i] = true;
    auto marks = llvm::make_second_range(parts);
    return {marks.begin(), marks.end()};
  }

  /// The kernel that consists of `part`, if it can stand alone.
  std::optional<Kernel> extract(const std::vector<bool> &part,
                                ArrayRef<Call> calls) const {
    Names inside, outside;
    for (auto [i, nest] : llvm::enumerate(nests))
      (part[i] ? inside : outside)
          .insert(nest.touched.begin(), nest.touched.end());

    Kernel moved{.stage = kernel.stage, .location = kernel.location};
    for (const Buffer &input : kernel.inputs)
      if (inside.contains(input.name))
        moved.inputs.push_back(input);
    for (auto [i, stmt] : llvm::enumerate(kernel.body)) {
      const Alloc *alloc = stmt.as<Alloc>();
      if (alloc ? !inside.contains(alloc->buffer.name) : !part[i])
        continue;
      if (alloc && outside.contains(alloc->buffer.name))
        moved.outputs.push_back(alloc->buffer);
      else
        moved.body.push_back(stmt);
    }
    if (moved.outputs.empty())
      return std::nullopt;
    moved.name = toIdentifier(StringRef(moved.outputs.front().name).lower());
    moved.declareFreeSymbols();

    Names symbols;
    for (const std::string &symbol : moved.symbols())
      symbols.insert(symbol);
    for (const Call &call : calls)
      for (const std::string &symbol : symbols)
        if (!call.symbols.at(symbol).isConstant())
          return std::nullopt;
    for (const Requirement &requirement : kernel.requirements) {
      Names used;
      requirement.condition.collectVars(used);
      if (!used.empty() && llvm::includes(symbols, used))
        moved.requirements.push_back(requirement);
    }
    return isValid(moved) ? std::optional(moved) : std::nullopt;
  }

  /// Unlike an output, an allocation may be written only in part. And a nest
  /// may use a scalar parameter, which stays behind.
  static bool isValid(const Kernel &moved) try {
    verify(moved);
    return true;
  } catch (const Error &) {
    return false;
  }

  void addHoisted(Kernel moved, const std::vector<bool> &part) {
    const Kernel &callee =
        cache.intern(moved, std::vector<bool>(moved.inputs.size(), true));
    hoisted.push_back({std::move(moved), &callee});
    isMoved.resize(part.size());
    for (size_t i = 0; i < part.size(); ++i)
      isMoved[i] = isMoved[i] || part[i];
  }

  void shrinkKernel(ArrayRef<Call> calls) {
    kernel.body.clear();
    for (auto [i, stmt] : llvm::enumerate(original.body)) {
      const Alloc *alloc = stmt.as<Alloc>();
      if (!isMoved[i] && !(alloc && isHoisted(alloc->buffer.name)))
        kernel.body.push_back(stmt);
    }
    // An input stays if its shape is yet to be checked.
    Names used = buffersIn(kernel.body);
    kernel.inputs.clear();
    for (auto [i, input] : llvm::enumerate(original.inputs))
      if (used.contains(input.name) ||
          !llvm::all_of(calls, [&, i = i](const Call &call) {
            return original.inputs[i].type.substitute(call.symbols) ==
                   call.node->operand(i)->type;
          }))
        kernel.inputs.push_back(input);
    for (const Hoisted &part : hoisted)
      llvm::append_range(kernel.inputs, part.kernel.outputs);
    kernel.sizes.clear();
    kernel.declareFreeSymbols();
  }

  bool isHoisted(StringRef buffer) const {
    return llvm::any_of(hoisted, [&](const Hoisted &part) {
      return part.kernel.findBuffer(buffer) != nullptr;
    });
  }

  void updateCall(const Call &call) {
    Node &node = *call.node;
    llvm::StringMap<Value *> values;
    for (auto [input, operand] : llvm::zip(original.inputs, node.operands()))
      values[input.name] = operand;
    auto operandsOf = [&](const Kernel &callee) {
      std::vector<Value *> operands;
      for (const Buffer &input : callee.inputs)
        operands.push_back(values.at(input.name));
      return operands;
    };

    Builder builder = builderAt(module, *node.parent(), node);
    for (const auto &[moved, callee] : hoisted) {
      std::vector<Value *> operands = operandsOf(moved);
      builder.name = operands.empty() ? moved.name : operands.front()->name;
      Node *added = builder.call(callee->name, std::move(operands),
                                 sizeAttributes(*callee, moved, call.symbols));
      for (auto [output, result] : llvm::zip(moved.outputs, added->results()))
        values[output.name] = result;
    }

    node.setOperands(operandsOf(kernel));
    for (const std::string &size : original.sizes)
      node.attributes.erase(size);
    node.attributes.merge(sizeAttributes(kernel, kernel, call.symbols));
  }

  Module &module;
  Kernel &kernel;
  const Kernel original;
  KernelCache &cache;
  /// These two have an entry for each top-level statement.
  std::vector<Nest> nests;
  std::vector<bool> isMoved;
  std::vector<Hoisted> hoisted;
};

} // namespace

void hoistConstants(Module &module, const PassContext &context) {
  llvm::StringMap<std::vector<Hoister::Call>> calls;
  for (Node *node : module.nodes())
    if (node->isCall())
      calls[node->callee].push_back({node});

  Constness constness(module);
  KernelCache cache(module);
  size_t kernelsBefore = module.kernels().size();
  for (Kernel &kernel : module.kernels()) {
    std::vector<bool> constantInputs = constness.constantInputs(kernel);
    if (kernel.stage == Kernel::Stage::Scheduled &&
        calls.contains(kernel.name) &&
        llvm::is_contained(constantInputs, false))
      Hoister(module, kernel, cache).run(calls[kernel.name], constantInputs);
  }
  // Kernels that share their weights now make equal calls.
  if (module.kernels().size() != kernelsBefore)
    simplifyGraph(module, context);
}

} // namespace plait
