#include "ir/graph/Control.h"

#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

std::optional<Index> Loop::count() const {
  if (!node.attributes.contains("count"))
    return std::nullopt;
  return node.attribute<Index>("count");
}

std::optional<size_t> Loop::condition() const {
  if (!node.attributes.contains("while"))
    return std::nullopt;
  return node.attribute<Index>("while").constantTerm();
}

static void collectBoundIn(const Region &region, VarSet &symbols) {
  for (const Node *node : region.nodes())
    symbols.insert(node->symbols.begin(), node->symbols.end());
}

VarSet Loop::varyingSymbols() const {
  VarSet symbols(node.symbols.begin(), node.symbols.end());
  collectBoundIn(body(), symbols);
  return symbols;
}

std::vector<BoundDim> boundDims(const Node &node) {
  ArrayRef<std::string> symbols =
      ArrayRef(node.symbols).drop_front(node.is("loop"));
  std::vector<BoundDim> dims;
  for (auto [position, result] : llvm::enumerate(node.results()))
    for (auto [axis, dim] : llvm::enumerate(result->type.shape))
      if (dim.asVar() && llvm::is_contained(symbols, *dim.asVar()))
        dims.push_back({*dim.asVar(), position, axis});
  return dims;
}

Facts factsIn(const Region &region, VarSet symbols) {
  std::vector<Range> steps;
  for (const Node *node = region.parent(); node;
       node = node->parent()->parent())
    if (Loop loop(*node); node->is("loop") && loop.count()) {
      steps.push_back({loop.step(), *loop.count()});
      symbols.erase(loop.step());
      loop.count()->collectVars(symbols);
    }
  Facts facts;
  for (const std::string &symbol : symbols)
    facts.addSize(symbol);
  for (const auto &[step, count] : llvm::reverse(steps))
    facts.addLoop(step, count);
  return facts;
}

namespace {

/// Works out the result types of a control node, and the symbols that it binds.
class Inference {
public:
  Inference(const Node &node, SymbolNamer namer) : node(node), namer(namer) {
    if (node.is("if"))
      inferIf();
    else if (node.is("loop"))
      inferLoop(Loop(node));
    else if (node.is("bind"))
      inferBind();
    else
      inferDraw();
  }

  std::vector<Type> types;
  std::vector<std::string> symbols;

private:
  /// The two sizes that a symbol may take.
  using Sources = std::pair<Index, Index>;

  static void checkCondition(const Value &value) {
    if (value.type != Type{DType::Bool})
      fail({}, "a condition must be bool[], but is {0}", value.type);
  }

  static bool differInForm(const Type &lhs, const Type &rhs) {
    return lhs.dtype != rhs.dtype || lhs.rank() != rhs.rank();
  }

  /// Dimensions with equal sources share a symbol, so they stay provably equal.
  Index symbolFor(const Sources &from, size_t axis) {
    for (const auto &[known, symbol] : made)
      if (known == from)
        return symbol;
    symbols.push_back(namer(types.size(), axis));
    return made.emplace_back(from, Index::var(symbols.back())).second;
  }

  void inferBind() {
    const Type &type = node.operand(0)->type;
    if (type.dtype != DType::I64 || !type.staticShape() ||
        type.elements() != node.symbols.size())
      fail({}, "bind needs {0} elements of type i64, but is given {1}",
           node.symbols.size(), type);
    symbols = node.symbols;
  }

  void inferDraw() {
    if (node.symbols.size() != 2)
      fail({}, "draw needs 2 symbols, but is given {0}", node.symbols.size());
    symbols = node.symbols;
  }

  void inferIf() {
    checkCondition(*node.operand(0));
    ArrayRef<Value *> firsts = node.region(0).results();
    ArrayRef<Value *> seconds = node.region(1).results();
    if (firsts.size() != seconds.size())
      fail({}, "the branches give {0} and {1} results", firsts.size(),
           seconds.size());
    for (auto [first, second] : llvm::zip(firsts, seconds)) {
      Type type = first->type;
      if (differInForm(type, second->type))
        fail({},
             "the branches give {0} and {1}, but must agree on the element "
             "type and the rank",
             type, second->type);
      // A symbol that one branch binds cannot occur in the other.
      for (auto [axis, dim, other] :
           llvm::enumerate(type.shape, second->type.shape))
        if (dim != other)
          dim = symbolFor({dim, other}, axis);
      types.push_back(std::move(type));
    }
  }

  void inferLoop(const Loop &loop) {
    if (!loop.count() && !loop.condition())
      fail({},
           "the loop has neither a count nor a condition, so it never ends");
    if (loop.body().results().size() < loop.carried())
      fail({}, "the loop carries {0} values, but its body yields {1}",
           loop.carried(), loop.body().results().size());
    if (std::optional<size_t> position = loop.condition())
      checkCondition(*loop.body().parameters()[*position]);
    symbols = {loop.step()};
    for (auto [start, parameter, next] : llvm::zip(
             node.operands(), loop.body().parameters(), loop.body().results()))
      inferCarried(start->type, *parameter, next->type);

    VarSet varying(symbols.begin(), symbols.end());
    collectBoundIn(loop.body(), varying);
    made.clear();
    for (const Value *value : loop.emitted()) {
      if (value->type.rank() >= maxRank)
        unsupported({}, "a stack may have rank {0} at most", maxRank);
      Type type{value->type.dtype,
                {loop.condition() ? Index::var(loop.step()) : *loop.count()}};
      for (const Index &dim : value->type.shape)
        type.shape.push_back(
            dim.usesAny(varying) ? symbolFor({dim, dim}, type.rank()) : dim);
      types.push_back(std::move(type));
    }
  }

  void inferCarried(const Type &start, const Value &parameter,
                    const Type &next) {
    auto refuse = [&](StringRef advice) {
      fail({},
           "'{0}' is carried as {1}, but starts as {2} and becomes {3}; {4}",
           parameter.name, parameter.type, start, next, advice);
    };
    if (differInForm(parameter.type, start) || differInForm(start, next))
      refuse("the element type and the rank cannot change");
    for (auto [dim, first, later] :
         llvm::zip(parameter.type.shape, start.shape, next.shape)) {
      if (dim == first && dim == later)
        continue;
      auto known = llvm::find_if(made, [&, dim = dim](const auto &entry) {
        return entry.second == dim;
      });
      Sources from{first, later};
      if (dim == first || !dim.asVar() ||
          (known != made.end() && known->first != from))
        refuse("a dimension that changes needs a new symbol of its own");
      if (known == made.end()) {
        made.emplace_back(from, dim);
        symbols.push_back(*dim.asVar());
      }
    }
    types.push_back(parameter.type);
  }

  const Node &node;
  SymbolNamer namer;
  std::vector<std::pair<Sources, Index>> made;
};

} // namespace

static Node *addControl(Builder &builder, StringRef name,
                        std::vector<Value *> operands) {
  using enum OpDef::Kind;
  static const OpDef ops[] = {{"if", Other, 1, 1},
                              {"loop", Other, 0, ~0U},
                              {"bind", Other, 1, 1},
                              {"draw", Other, 0, 0}};
  Node *node = builder.insert();
  node->op =
      llvm::find_if(ops, [&](const OpDef &op) { return op.name == name; });
  node->setOperands(std::move(operands));
  return node;
}

Node *beginIf(Builder &builder, Value *condition) {
  Node *node = addControl(builder, "if", {condition});
  node->addRegion();
  node->addRegion();
  return node;
}

Node *beginLoop(Builder &builder, StringRef step, std::optional<Index> count,
                std::optional<size_t> condition, std::vector<Value *> starts,
                ArrayRef<Type> types) {
  Node *node = addControl(builder, "loop", std::move(starts));
  node->symbols = {step.str()};
  if (count)
    node->attributes["count"] = *count;
  if (condition)
    node->attributes["while"] = Index(*condition);
  Region &body = node->addRegion();
  for (const Type &type : types)
    body.addParameter("carried", type);
  return node;
}

void finishControl(Builder &builder, Node &node, SymbolNamer namer) try {
  Inference inferred(node, [&](size_t result, size_t axis) {
    return namer ? namer(result, axis) : builder.module.freshSymbol("size");
  });
  node.symbols = std::move(inferred.symbols);
  for (const std::string &symbol : node.symbols)
    builder.module.reserveSymbol(symbol);
  for (Type &type : inferred.types)
    node.addResult(builder.name.empty() ? node.op->name.str() : builder.name,
                   std::move(type));
} catch (const Error &error) {
  throw error.at(node.location);
}

static Node *addSymbols(Builder &builder, StringRef name,
                        std::vector<Value *> operands,
                        std::vector<std::string> symbols) {
  Node *node = addControl(builder, name, std::move(operands));
  node->symbols = std::move(symbols);
  finishControl(builder, *node);
  return node;
}

Node *addBind(Builder &builder, Value *sizes,
              std::vector<std::string> symbols) {
  return addSymbols(builder, "bind", {sizes}, std::move(symbols));
}

Node *addDraw(Builder &builder, std::vector<std::string> symbols) {
  return addSymbols(builder, "draw", {}, std::move(symbols));
}

std::vector<Type> inferControlTypes(const Node &node) try {
  std::vector<BoundDim> dims = boundDims(node);
  Inference inferred(node, [&](size_t result, size_t axis) {
    for (const BoundDim &dim : dims)
      if (dim.result == result && dim.axis == axis)
        return dim.symbol;
    fail({}, "axis {0} of result {1} needs a new symbol", axis, result);
  });
  if (inferred.symbols != node.symbols)
    fail({}, "the symbols of this {0} do not match its types", node.op->name);
  return std::move(inferred.types);
} catch (const Error &error) {
  throw error.at(node.location);
}

Value *conform(Builder &builder, Value *value, const Shape &shape) {
  // A reshape compares only products, so it takes one for each dimension.
  Shape current = value->type.shape;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    current[dim] = shape[dim];
    value = builder.reshape(value, current);
  }
  return value;
}

static Node *beginCopy(Builder &builder, const Loop &loop,
                       std::vector<Value *> starts, Substitution &symbols) {
  std::optional<Index> count = loop.count();
  if (count)
    count = count->substitute(symbols);
  for (const std::string &symbol : loop.node.symbols)
    symbols[symbol] = Index::var(builder.module.freshSymbol(symbol));
  std::vector<Type> types;
  for (const Value *start : starts)
    types.push_back(start->type);
  for (const auto &[symbol, result, axis] : boundDims(loop.node))
    if (result < types.size())
      types[result].shape[axis] = symbols[symbol];
  return beginLoop(builder, *symbols[loop.step()].asVar(), count,
                   loop.condition(), std::move(starts), types);
}

/// Has the next value of each carried one keep the dimensions that are fixed.
static void keepFixedDims(Builder &builder, const Loop &loop,
                          std::vector<Value *> &results) {
  for (auto [start, parameter, next] :
       llvm::zip(loop.node.operands(), loop.body().parameters(), results)) {
    Shape shape = next->type.shape;
    for (auto [dim, first, carried] :
         llvm::zip(shape, start->type.shape, parameter->type.shape))
      if (first == carried)
        dim = first;
    next = conform(builder, next, shape);
  }
}

Node *copyControl(Builder &builder, const Node &node,
                  std::vector<Value *> operands, Substitution &symbols,
                  RegionCopier copyRegion) {
  if (node.regions().empty()) {
    std::vector<std::string> names;
    for (const std::string &symbol : node.symbols) {
      names.push_back(builder.module.freshSymbol(symbol));
      symbols[symbol] = Index::var(names.back());
    }
    return addSymbols(builder, node.op->name, std::move(operands),
                      std::move(names));
  }
  Node *copy = node.is("if")
                   ? beginIf(builder, operands[0])
                   : beginCopy(builder, Loop(node), operands, symbols);
  copy->location.merge(node.location);
  for (auto [from, to] : llvm::zip(node.regions(), copy->regions())) {
    for (auto [old, parameter] :
         llvm::zip(from->parameters(), to->parameters()))
      parameter->name = old->name;
    builder.inside(*to, [&, from = from, to = to] {
      std::vector<Value *> results = copyRegion(*from, to->parameters());
      if (copy->is("loop"))
        keepFixedDims(builder, Loop(*copy), results);
      to->terminator().setOperands(std::move(results));
    });
  }
  finishControl(builder, *copy);
  for (const auto &[symbol, result, axis] : boundDims(node))
    symbols[symbol] = copy->result(result)->type.shape[axis];
  for (auto [old, result] : llvm::zip(node.results(), copy->results()))
    result->name = old->name;
  return copy;
}

} // namespace plait
