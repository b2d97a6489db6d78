#include "ir/ops/Packed.h"
#include "transforms/Passes.h"
#include "transforms/graph/BlockedWeights.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"

#include "llvm/Support/MathExtras.h"

namespace plait {
namespace {

/// Up to so many rows, storing the expanded weights costs more than it saves.
constexpr int64_t maxInlineRows = 16;

/// Weights whose columns are cut into blocks, as `packed_matmul` takes them.
class PackedMatrix {
public:
  /// Fails if the parameters have blocks of several columns or unequal blocks,
  /// or if the zero points lie too far from the integers.
  static std::optional<PackedMatrix> of(const BlockedWeights &weights,
                                        Builder &builder) {
    int64_t depth = weights.integers->type.shape[0].constantTerm();
    std::optional<int64_t> block;
    for (const auto &[values, sizes] : {weights.scale, weights.zero}) {
      if (sizes[1] != 1)
        return std::nullopt;
      if (values->type.shape[0] == 1)
        continue;
      if (block.value_or(sizes[0]) != sizes[0])
        return std::nullopt;
      block = sizes[0];
    }
    int64_t span = weights.extremes.high - weights.extremes.low;
    for (int64_t bits : {2, 4, 8})
      if (int64_t fields = packedWordBits / bits;
          span < (1 << bits) && block.value_or(0) % fields == 0)
        return PackedMatrix(weights, builder, bits,
                            block.value_or(llvm::alignTo(depth, fields)));
    return std::nullopt;
  }

  Value *multiply(Value *rows, bool isInline) const {
    Value *padded = padAxis(builder.cast(rows, DType::F32),
                            rows->type.rank() - 1, paddedDepth());
    return builder.op("packed_matmul", {padded, words, scale, zero},
                      {{"bits", Index(bits)},
                       {"block", Index(block)},
                       {"expand", isInline ? "inline" : "stored"}});
  }

  /// The columns at `indices`, each as a row.
  Value *gather(Value *indices) const {
    Shape shape = indices->type.shape;
    auto shapedAs = [&](Value *value, ArrayRef<Index> last) {
      Shape whole = shape;
      llvm::append_range(whole, last);
      return builder.reshape(value, whole);
    };
    auto lookUp = [&](Value *table) {
      Value *rows = builder.transpose(table, {1, 0});
      Index length = table->type.shape[0];
      if (table != words && table->type.shape[1] == 1)
        return builder.reshape(rows, {length, 1});
      return shapedAs(
          builder.op("gather", {rows, indices}, {{"axis", Index(0)}}),
          {length, 1});
    };
    // A field moves to the top of its word, and from there to the bottom.
    Value *raised = op("mul", lookUp(words), places(/*isFalling=*/true));
    Value *steps = builder.cast(
        op("div", raised,
           builder.scalar(DType::U32, 1 << (packedWordBits - bits))),
        DType::F32);
    steps = shapedAs(steps, {paddedDepth() / block, block});
    Value *rows =
        op("mul", op("sub", steps, builder.cast(lookUp(zero), DType::F32)),
           lookUp(scale));
    rows = shapedAs(rows, {paddedDepth()});
    shape.push_back(depth);
    return builder.op("slice", {rows},
                      {{"starts", Shape(shape.size(), 0)},
                       {"steps", Shape(shape.size(), 1)},
                       {"shape", shape}});
  }

private:
  PackedMatrix(const BlockedWeights &weights, Builder &builder, int64_t bits,
               int64_t block)
      : builder(builder), bits(bits), fields(packedWordBits / bits),
        block(block), depth(weights.integers->type.shape[0].constantTerm()),
        scale(weights.scale.values) {
    auto fromLowest = [&](Value *value) {
      DType dtype = isFloat(value->type.dtype) ? DType::F32 : DType::U8;
      return op("add", builder.cast(value, dtype),
                builder.scalar(dtype, -weights.extremes.low));
    };
    zero = fromLowest(weights.zero.values);
    Index count = paddedDepth() / fields;
    Index columns = weights.integers->type.shape[1];
    Value *split =
        builder.reshape(padAxis(fromLowest(weights.integers), 0, paddedDepth()),
                        {count, fields, columns});
    Value *placed =
        op("mul", builder.cast(split, DType::U32),
           builder.reshape(places(/*isFalling=*/false), {fields, 1}));
    words = builder.reshape(
        builder.op("reduce", {placed}, {{"axes", Shape{1}}}), {count, columns});
  }

  int64_t paddedDepth() const { return llvm::alignTo(depth, block); }

  Value *op(StringRef name, Value *lhs, Value *rhs) const {
    return builder.op(name, {lhs, rhs});
  }

  Value *padAxis(Value *value, size_t axis, int64_t size) const {
    Shape before(value->type.rank(), 0), after = before;
    after[axis] = size - depth;
    return builder.op("pad", {value, builder.scalar(value->type.dtype, 0)},
                      {{"before", before}, {"after", after}});
  }

  /// What the lowest bit of each field is worth.
  Value *places(bool isFalling) const {
    Tensor list = Tensor::allocate(DType::U32, {fields});
    for (int64_t field = 0; field < fields; ++field)
      list.set(isFalling ? fields - 1 - field : field,
               Scalar::fromInt(DType::U32, int64_t(1) << (field * bits)));
    return builder.constant(list);
  }

  Builder &builder;
  int64_t bits, fields, block, depth;
  Value *words = nullptr, *scale, *zero = nullptr;
};

Value *multiplyPacked(const Node &node, const PackedMatrix &matrix,
                      const PassContext &context) {
  Value *rows = node.operand(0);
  // A decoder's symbolic count is mostly 1, where storing loses by far.
  int64_t count =
      product(ArrayRef(rows->type.shape).drop_back()).asConstant().value_or(1);
  bool isInline =
      !context.precise &&
      context.choose(siteOf(node), "inline", {0, 1}, count <= maxInlineRows);
  return matrix.multiply(rows, isInline);
}

/// The value of `node`, from packed weights, or null.
Value *withPackedWeights(const Node &node, Builder &builder,
                         const Constness &constness,
                         const PassContext &context) {
  bool isTable = node.is("gather") && intAttribute(node, "axis") == 0;
  if ((!isTable && !node.is("matmul")) || constness.isConstant(node))
    return nullptr;
  Value *source = node.operand(isTable ? 0 : 1);
  DType dtype = source->type.dtype;
  // Packed weights are not rounded to a narrower float.
  if (context.precise && dtype != DType::F32)
    return nullptr;
  std::optional<BlockedWeights> weights =
      matchWeights(source, builder, constness);
  if (!weights)
    return nullptr;
  std::optional<PackedMatrix> matrix = PackedMatrix::of(
      isTable ? weights->transposed(builder) : *weights, builder);
  if (!matrix)
    return nullptr;
  return builder.cast(isTable ? matrix->gather(node.operand(1))
                              : multiplyPacked(node, *matrix, context),
                      dtype);
}

} // namespace

void keepPacked(Module &module, const PassContext &context) {
  Constness constness(module);
  for (Node *node : module.nodes()) {
    if (node->isControl())
      continue;
    Builder builder = builderAt(module, *node->parent(), *node);
    if (Value *value = withPackedWeights(*node, builder, constness, context))
      replaceResults(*node, value);
  }
  module.eraseUnused();
}

} // namespace plait
