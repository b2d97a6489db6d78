#pragma once

#include "ir/arith/Facts.h"
#include "ir/graph/Builder.h"

// The nodes that have no kernel: `if`, `loop`, `bind` and `draw`. Where a size
// is known only once such a node runs, the node binds a symbol to it.

namespace plait {

/// A view of a `loop` node. Its operands start the carried values, which are
/// the parameters of its body. The body gives their next values, and then
/// those that it emits. The results are the last carried values, and then a
/// stack of each emitted value.
class Loop {
public:
  explicit Loop(const Node &node) : node(node) {}

  /// In the body it is the number of the step, from 0. After the loop it is the
  /// number of steps that ran.
  const std::string &step() const { return node.symbols.front(); }
  /// The most steps.
  std::optional<Index> count() const;
  /// The position of the carried `bool[]` that must hold for a step to start.
  std::optional<size_t> condition() const;

  Region &body() const { return node.region(); }
  size_t carried() const { return node.operands().size(); }
  ArrayRef<Value *> emitted() const {
    return body().results().drop_front(carried());
  }
  /// The symbols that may change from step to step.
  VarSet varyingSymbols() const;

  const Node &node;
};

/// A dimension of a result that gives one of its node's symbols. That is one on
/// which the branches differ, a carried one that changes, or an emitted one
/// that only the body knows, and on which all steps must agree.
struct BoundDim {
  std::string symbol;
  size_t result, axis;
};
std::vector<BoundDim> boundDims(const Node &node);

/// What is known in `region` of `symbols` and of the enclosing loops' steps.
Facts factsIn(const Region &region, VarSet symbols);

/// These add a node with empty regions. The caller fills them, sets their
/// results and calls `finishControl`.
Node *beginIf(Builder &builder, Value *condition);
/// A dimension of `types` that differs from that of its start is a new symbol.
Node *beginLoop(Builder &builder, StringRef step, std::optional<Index> count,
                std::optional<size_t> condition, std::vector<Value *> starts,
                ArrayRef<Type> types);

/// Gives a new symbol for a dimension of a result.
using SymbolNamer = function_ref<std::string(size_t result, size_t axis)>;

/// Checks the regions and adds the results.
void finishControl(Builder &builder, Node &node, SymbolNamer namer = nullptr);

/// Binds `symbols` to the elements of an `i64` tensor. The running program
/// refuses a negative one.
Node *addBind(Builder &builder, Value *sizes, std::vector<std::string> symbols);

/// Binds two symbols: the number of draws that the context has made since its
/// reset, and a number that differs from context to context.
Node *addDraw(Builder &builder, std::vector<std::string> symbols);

/// What `inferTypes` gives for a finished node. Throws if it is invalid.
std::vector<Type> inferControlTypes(const Node &node);

/// Gives `value` the dimensions of `shape`, and has the running program check
/// those that differ.
Value *conform(Builder &builder, Value *value, const Shape &shape);

/// Adds a copy of a control node that has other operands. `copyRegion` copies
/// the nodes of a region for new parameters, and gives the results. `symbols`
/// says what those of the original become, and learns those that it binds.
using RegionCopier = function_ref<std::vector<Value *>(
    const Region &original, ArrayRef<Value *> parameters)>;
Node *copyControl(Builder &builder, const Node &node,
                  std::vector<Value *> operands, Substitution &symbols,
                  RegionCopier copyRegion);

} // namespace plait
