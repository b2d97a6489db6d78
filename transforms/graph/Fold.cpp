#include "ir/interp/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseMap.h"

namespace plait {
namespace {

void foldSmallNodes(Module &module) {
  for (Node *node : module.nodes()) {
    // A called kernel stays as it is, since a script may name it.
    if (node->isCall())
      continue;
    Builder builder = builderAt(module, *node->parent(), *node);
    if (auto values = foldNode(*node, builder))
      replaceResults(*node, *values);
  }
}

/// The constant calls of scheduled kernels, copied into a module of their own.
class BulkWork {
public:
  explicit BulkWork(Module &source) : source(source) {
    Constness constness(source);
    std::vector<Node *> taken;
    for (Node *node : source.nodes())
      if (constness.isConstant(*node) && isReady(*node)) {
        copy(*node);
        taken.push_back(node);
      }

    std::vector<Value *> results;
    for (Node *node : taken)
      for (Value *value : node->results())
        if (!llvm::all_of(value->users(), [&](const Node *user) {
              return !user->results().empty() &&
                     copies.contains(user->result());
            })) {
          wanted.push_back(value);
          results.push_back(copies.at(value));
          main.resultNames.push_back(format("result{0}", results.size()));
        }
    main.body.terminator().setOperands(std::move(results));
  }

  /// Runs the work and puts constants in its place. Returns false if there was
  /// none.
  bool fold(const Evaluator &evaluator) {
    if (wanted.empty())
      return false;
    work.reducers = source.reducers;
    std::vector<Tensor> tensors =
        evaluator ? evaluator(work) : interpret(work, main, {});
    for (auto [value, tensor] : llvm::zip_equal(wanted, tensors))
      value->replaceAllUsesWith(source.addConstant(value->name, tensor));
    return true;
  }

private:
  bool isReady(const Node &node) const {
    const Kernel *kernel = source.findKernel(node.callee);
    bool isScheduled = kernel && kernel->stage != Kernel::Stage::Unscheduled;
    return (isScheduled || isView(node)) &&
           llvm::all_of(node.operands(), [&](const Value *operand) {
             return operand->constant || copies.contains(operand);
           });
  }

  void copy(const Node &node) {
    std::vector<Value *> operands;
    for (const Value *operand : node.operands()) {
      Value *&known = copies[operand];
      if (!known)
        known = work.addConstant(operand->name, *operand->constant);
      operands.push_back(known);
    }
    Builder builder(work, main.body);
    builder.location = node.location;
    Node *clone =
        node.isCall()
            ? builder.call(copyKernel(node.callee), operands, node.attributes)
            : builder.create(node.op->name, operands, node.attributes);
    for (auto [original, result] : llvm::zip(node.results(), clone->results()))
      copies[original] = result;
  }

  StringRef copyKernel(StringRef name) {
    const Kernel *&known = kernelCopies[name];
    if (!known)
      known = &work.addKernel(*source.findKernel(name));
    return known->name;
  }

  Module &source;
  Module work;
  Func &main = work.addFunc("main");
  llvm::DenseMap<const Value *, Value *> copies;
  llvm::StringMap<const Kernel *> kernelCopies;
  /// The values of `source` that the results of `main` stand for.
  std::vector<Value *> wanted;
};

} // namespace

void foldConstants(Module &module, const PassContext &context) {
  foldSmallNodes(module);
  module.eraseUnused();
  // The source weights die with the nodes that read them, and some of the new
  // constants may be equal.
  bool folded = BulkWork(module).fold(context.evaluator);
  if (folded)
    simplifyGraph(module, context);
}

} // namespace plait
