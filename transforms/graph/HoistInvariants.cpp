#include "ir/graph/Control.h"
#include "transforms/Passes.h"
#include "transforms/graph/BlockList.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/graph/Rewriter.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/Support/SaveAndRestore.h"

namespace plait {
namespace {

/// Whether running `node` where the program would not is harmless.
bool cannotFail(const Node &node, const Module &module) {
  if (node.isControl())
    return false;
  Kernel kernel = kernelOf(node, module);
  bool isSafe = kernel.requirements.empty() && isBlockList(kernel);
  walk(kernel.body, [&](const Stmt &stmt) {
    forEachExpr(stmt, [&](const Expr &root) {
      root.walk([&](const Expr &expr) {
        isSafe &= expr.kind() != Expr::Kind::Fail &&
                  !(expr.asLoad() && expr.asLoad()->dependsOnData());
      });
    });
  });
  return isSafe;
}

/// One of the `count` values that a step may pick, all of which can be computed
/// at once before the loop.
struct Row {
  Index position, count;
  /// How many nodes lie between it and the slice that it comes from.
  int depth = 0;

  bool operator==(const Row &other) const {
    return position == other.position && count == other.count;
  }
};

/// Longer chains stay in the loop, since the stack could not follow them.
constexpr int maxRowDepth = 256;

class Hoister {
public:
  Hoister(Module &module, Node &node, const PassContext &context)
      : module(module), node(node), loop(node), body(loop.body()),
        varying(loop.varyingSymbols()), context(context) {}

  void run() {
    hoist();
    for (Node *inner : body.nodes())
      if (isProjection(*inner))
        splitJoinedRows(*inner);
    for (Node *inner : body.nodes())
      if (isProjection(*inner) && rowOf(inner->result()))
        batch(*inner);
  }

private:
  bool isInvariant(const Value *value) const {
    return !body.encloses(value->region());
  }

  bool usesVaryingSymbol(const Node &inner) const {
    VarSet used;
    inner.collectSymbols(used);
    return llvm::any_of(used,
                        [&](auto &name) { return varying.contains(name); });
  }

  void hoist() {
    bool runsOnce =
        !loop.condition() && factsIn(*node.parent(), loop.count()->vars())
                                 .provesLess(0, *loop.count());
    for (Node *inner : body.nodes())
      if (!inner->isControl() && !usesVaryingSymbol(*inner) &&
          llvm::all_of(inner->operands(),
                       [&](Value *value) { return isInvariant(value); }) &&
          (runsOnce || cannotFail(*inner, module)))
        node.parent()->move(inner, &node);
  }

  /// Whether it multiplies by one matrix in every step.
  bool isProjection(const Node &inner) const {
    return inner.is("matmul") && !inner.isUnused() &&
           llvm::all_of(inner.operands().drop_front(),
                        [&](Value *value) { return isInvariant(value); }) &&
           inner.operand(1)->type.rank() == 2;
  }

  /// The axis on which a slice of an outer value takes one element by the step.
  std::optional<size_t> steppedAxis(const Node &slice) const {
    std::optional<size_t> stepped;
    for (auto [axis, start, step, size] : llvm::enumerate(
             slice.attribute<Shape>("starts"), slice.attribute<Shape>("steps"),
             slice.attribute<Shape>("shape"))) {
      if (!stepped && size == 1 && start.uses(loop.step()))
        stepped = axis;
      else if (start != 0 || step != 1 ||
               size != slice.operand(0)->type.shape[axis])
        return std::nullopt;
    }
    return stepped;
  }

  /// A loop that is known to visit few of the rows gains nothing.
  bool visitsMost(const Index &rows) const {
    std::optional<Index> count = loop.count();
    return !count || !count->isConstant() ||
           (rows.isConstant() &&
            count->constantTerm() > rows.constantTerm() / 2);
  }

  std::optional<Row> rowOf(const Value *value) {
    if (auto known = rows.find(value); known != rows.end())
      return known->second;
    std::optional<Row> row;
    llvm::SaveAndRestore deeper(nesting, nesting + 1);
    if (!isInvariant(value) && value->producer() && nesting <= maxRowDepth)
      row = findRow(*value->producer());
    return rows[value] = row;
  }

  std::optional<Row> findRow(const Node &inner) {
    if (inner.is("slice") && isInvariant(inner.operand(0))) {
      std::optional<size_t> axis = steppedAxis(inner);
      const Shape &shape = inner.operand(0)->type.shape;
      if (!axis || !visitsMost(shape[*axis]))
        return std::nullopt;
      return Row{inner.attribute<Shape>("starts")[*axis], shape[*axis]};
    }
    bool isRowwise = isView(inner) || isProjection(inner) ||
                     (inner.op && inner.op->kind == OpDef::Kind::Elementwise);
    if (!isRowwise || usesVaryingSymbol(inner))
      return std::nullopt;
    std::optional<Row> row;
    for (const Value *operand : inner.operands()) {
      if (isInvariant(operand))
        continue;
      std::optional<Row> own = rowOf(operand);
      if (!own || (row && row != own) || own->depth == maxRowDepth)
        return std::nullopt;
      own->depth = std::max(own->depth + 1, row ? row->depth : 0);
      row = own;
    }
    return row && cannotFail(inner, module) ? row : std::nullopt;
  }

  Builder builderBeforeLoop(const Node &inner) const {
    Builder builder(module, *node.parent(), &node);
    builder.location = inner.location;
    builder.name = inner.result()->name;
    return builder;
  }

  /// All the values that a row may be, stacked, in a tensor of any shape.
  Value *stackOf(Value *value) {
    if (Value *known = stacks.lookup(value))
      return known;
    const Node &inner = *value->producer();
    Builder builder = builderBeforeLoop(inner);
    auto stackAs = [&](Value *operand, Shape shape) {
      shape.insert(shape.begin(), rowOf(operand)->count);
      return builder.reshape(stackOf(operand), std::move(shape));
    };
    Value *stack = nullptr;
    if (inner.is("slice")) {
      std::vector<int64_t> order = identityPermutation(value->type.rank());
      auto stepped = order.begin() + ptrdiff_t(*steppedAxis(inner));
      std::rotate(order.begin(), stepped, stepped + 1);
      stack = builder.transpose(inner.operand(0), order);
    } else if (isView(inner)) {
      stack = stackOf(inner.operand(0));
    } else if (inner.is("matmul")) {
      ArrayRef<Index> shape = inner.operand(0)->type.shape;
      Shape matrix = {rowOf(value)->count * product(shape.drop_back()),
                      shape.back()};
      std::vector<Value *> operands = inner.operands();
      operands[0] = builder.reshape(stackOf(operands[0]), matrix);
      stack = builder.op("matmul", std::move(operands));
    } else {
      std::vector<Value *> operands = inner.operands();
      for (Value *&operand : operands)
        if (!isInvariant(operand))
          operand = stackAs(operand,
                            alignedTo(value->type.rank(), operand->type.shape));
      stack = builder.op(inner.op->name, std::move(operands), inner.attributes);
    }
    return stacks[value] = stack;
  }

  /// Replaces a product, and the rows that only follow from it, by a slice.
  void batch(Node &product) {
    if (!context.choose(siteOf(product), "batch_steps", {0, 1}, 1))
      return;
    Value *last = product.result();
    while (last->users().size() == 1) {
      const Node &user = *last->users().front();
      if (user.parent() != &body || user.results().size() != 1 ||
          !rowOf(user.result()))
        break;
      last = user.result();
    }
    auto [position, count, depth] = *rowOf(last);
    Index elements = last->type.elements();
    Value *stack =
        builderBeforeLoop(product).reshape(stackOf(last), {count, elements});
    Builder builder = builderAt(module, body, *last->producer());
    Value *row = builder.op("slice", {stack},
                            {{"starts", Shape{position, 0}},
                             {"steps", Shape{1, 1}},
                             {"shape", Shape{1, elements}}});
    last->replaceAllUsesWith(builder.reshape(row, last->type.shape));
  }

  /// Whether `concat` joins a row and others into the depth of `weights`, and
  /// has nothing to check when it runs.
  bool joinsRow(const Node &concat, const Value &weights) {
    const Shape &shape = concat.result()->type.shape;
    return intAttribute(concat, "axis") + 1 == std::ssize(shape) &&
           shape.back().isConstant() && shape.back() == weights.type.shape[0] &&
           llvm::any_of(concat.operands(),
                        [&](Value *part) { return rowOf(part).has_value(); }) &&
           cannotFail(concat, module);
  }

  /// `concat(x, h) * W` is `x * W1 + h * W2`, whose first term may be a row.
  void splitJoinedRows(Node &product) {
    const Node *concat = producedBy(product.operand(0), "concat");
    Value *weights = product.operand(1);
    // Narrow types would round each term.
    if (!concat || bytesOf(weights->type.dtype) < 4 ||
        !joinsRow(*concat, *weights) ||
        !context.choose(siteOf(product), "split_product", {0, 1}, 1))
      return;

    Builder outside = builderBeforeLoop(product);
    outside.name = weights->name;
    Builder inside = builderAt(module, body, product);
    Value *sum = nullptr;
    Index start;
    for (Value *part : concat->operands()) {
      const Index &depth = part->type.shape.back();
      Value *band =
          outside.op("slice", {weights},
                     {{"starts", Shape{start, 0}},
                      {"steps", Shape{1, 1}},
                      {"shape", Shape{depth, weights->type.shape[1]}}});
      Value *term = inside.op("matmul", {part, band});
      sum = sum ? inside.op("add", {sum, term}) : term;
      start = start + depth;
    }
    product.result()->replaceAllUsesWith(sum);
  }

  Module &module;
  Node &node;
  Loop loop;
  Region &body;
  const VarSet varying;
  const PassContext &context;
  llvm::DenseMap<const Value *, std::optional<Row>> rows;
  int nesting = 0;
  llvm::DenseMap<const Value *, Value *> stacks;
};

} // namespace

void hoistInvariants(Module &module, const PassContext &context) {
  std::vector<Node *> nodes = module.nodes();
  // What leaves an inner loop may then leave the outer one.
  for (Node *node : llvm::reverse(nodes))
    if (node->is("loop"))
      Hoister(module, *node, context).run();
  module.eraseUnused();
}

} // namespace plait
