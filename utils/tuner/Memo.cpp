#include "utils/tuner/Memo.h"

#include "ir/Structural.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/Support/xxhash.h"

namespace plait::tuner {

Memo::Memo(const Module &source) {
  for (const Value *value : source.constants())
    weights.insert(value->constant->data());
}

void Memo::startCompile() {
  tensors.earlier = std::exchange(tensors.current, {});
  objects.earlier = std::exchange(objects.current, {});
}

uint64_t Memo::keyOf(const Tensor &constant) const {
  const void *data = constant.data();
  if (weights.contains(data))
    return reinterpret_cast<uintptr_t>(data);
  return llvm::xxh3_64bits(
      StringRef(static_cast<const char *>(data), constant.bytes()));
}

std::vector<Tensor> Memo::fold(Module &work, const Evaluator &evaluate) {
  // The key of a value covers all that it is computed from.
  llvm::DenseMap<const Value *, uint64_t> keys;
  for (const Value *value : work.constants())
    keys[value] = keyOf(*value->constant);
  Func &main = work.entry();
  for (const Node *node : main.body.nodes()) {
    const Kernel *kernel = work.findKernel(node->callee);
    // Only a call's attributes set what its types do not show.
    if (kernel && !kernel->scalars.empty())
      return evaluate(work);
    std::string text = format("{0}", kernel ? structuralHash(*kernel) : 0);
    mapIndices(node->attributes, [&](const Index &size) {
      text += " " + size.str();
      return size;
    });
    for (const Value *operand : node->operands())
      text += format(" {0} {1}", keys.at(operand), operand->type);
    for (const Value *result : node->results())
      keys[result] = llvm::xxh3_64bits(text += format(" {0}", result->type));
  }

  std::vector<uint64_t> wanted, missing;
  std::vector<Value *> toCompute;
  for (Value *result : main.body.results()) {
    wanted.push_back(keys.at(result));
    if (!tensors.find(wanted.back())) {
      missing.push_back(wanted.back());
      toCompute.push_back(result);
    }
  }
  if (!missing.empty()) {
    main.resultNames.resize(missing.size());
    main.body.terminator().setOperands(std::move(toCompute));
    work.eraseUnused();
    for (auto [key, tensor] : llvm::zip_equal(missing, evaluate(work)))
      tensors.current.emplace(key, tensor);
  }
  std::vector<Tensor> results;
  for (uint64_t key : wanted)
    results.push_back(*tensors.find(key));
  return results;
}

std::string Memo::objectFor(StringRef identity,
                            function_ref<std::string()> compile) {
  uint64_t key = llvm::xxh3_64bits(identity);
  std::unique_lock lock(mutex);
  if (const std::string *known = objects.find(key))
    return *known;
  lock.unlock();
  std::string object = compile();
  lock.lock();
  return objects.current[key] = std::move(object);
}

} // namespace plait::tuner
