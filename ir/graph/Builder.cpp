#include "ir/graph/Builder.h"

#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/SaveAndRestore.h"

namespace plait {

/// Gives a new node its results, or erases it and throws.
static Node *addResults(Node *node, const Builder &builder,
                        StringRef fallbackName) try {
  if (node->op)
    node->attributes =
        completeAttributes(*node->op, std::move(node->attributes));
  for (Type &type : inferTypes(*node, builder.module))
    node->addResult(builder.name.empty() ? fallbackName.str() : builder.name,
                    std::move(type));
  return node;
} catch (const Error &error) {
  node->parent()->erase(node);
  throw error.at(builder.location);
}

Node *Builder::insert() {
  Node *node = region->insert(before);
  node->location = location;
  return node;
}

void Builder::inside(Region &inner, function_ref<void()> build) {
  llvm::SaveAndRestore outer(region, &inner);
  llvm::SaveAndRestore<Node *> next(before, nullptr);
  build();
}

Node *Builder::create(StringRef op, std::vector<Value *> operands,
                      Attributes attributes) {
  const OpDef *def = findOp(op);
  if (!def)
    fail(location, "there is no operator '{0}'", op);
  Node *node = insert();
  node->op = def;
  node->attributes = std::move(attributes);
  node->setOperands(std::move(operands));
  return addResults(node, *this, op);
}

Node *Builder::call(StringRef callee, std::vector<Value *> operands,
                    Attributes attributes) {
  Node *node = insert();
  node->callee = callee.str();
  node->attributes = std::move(attributes);
  node->setOperands(std::move(operands));
  return addResults(node, *this, callee);
}

Value *Builder::op(StringRef op, std::vector<Value *> operands,
                   Attributes attributes) {
  Node *node = create(op, std::move(operands), std::move(attributes));
  std::optional<std::vector<Value *>> folded = foldNode(*node, *this);
  if (!folded)
    return node->result();
  node->parent()->erase(node);
  return folded->front();
}

Value *Builder::constant(Tensor tensor) {
  return module.addConstant(name.empty() ? "constant" : name,
                            std::move(tensor));
}

Value *Builder::scalar(DType dtype, double value) {
  return constant(Tensor::fromScalar(Scalar::fromDouble(dtype, value)));
}

Value *Builder::indices(std::vector<Index> values, Shape shape) {
  std::optional<std::vector<int64_t>> known =
      Type{DType::I64, values}.staticShape();
  std::optional<std::vector<int64_t>> dims =
      Type{DType::I64, shape}.staticShape();
  if (known && dims && product(shape) == values.size())
    return constant(Tensor::fromInts(*known).reshaped(*dims));
  return create("indices", {}, {{"values", values}, {"shape", shape}})
      ->result();
}

Value *Builder::reshape(Value *value, Shape shape) {
  if (value->type.shape == shape)
    return value;
  return op("reshape", {value}, {{"shape", std::move(shape)}});
}

Value *Builder::transpose(Value *value, ArrayRef<int64_t> permutation) {
  if (llvm::equal(permutation, llvm::seq<int64_t>(value->type.rank())))
    return value;
  return op("transpose", {value},
            {{"permutation", Shape(permutation.begin(), permutation.end())}});
}

Value *Builder::cast(Value *value, DType dtype) {
  if (value->type.dtype == dtype)
    return value;
  return op("cast", {value}, {{"to", nameOf(dtype).str()}});
}

} // namespace plait
