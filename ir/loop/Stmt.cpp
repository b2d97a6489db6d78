#include "ir/loop/Stmt.h"

#include "ir/scalar/DataAtoms.h"

namespace plait {

Substitution Block::bindings() const {
  Substitution values;
  for (const Axis &axis : axes)
    values.emplace(axis.name, axis.binding);
  return values;
}

Stmt nestInLoops(Block block, const Location &location) {
  for (Axis &axis : block.axes)
    axis.binding = Index::var(axis.name);
  std::vector<Axis> axes = block.axes;
  Stmt nest(std::move(block), location);
  for (const Axis &axis : llvm::reverse(axes))
    nest = nest.with(For{axis.name, axis.extent, LoopKind::Serial, {nest}});
  return nest;
}

static llvm::SmallVector<const Body *, 2> bodiesOf(const Stmt &stmt) {
  if (const auto *loop = stmt.as<For>())
    return {&loop->body};
  if (const auto *branch = stmt.as<If>())
    return {&branch->thenBody, &branch->elseBody};
  if (const auto *loop = stmt.as<While>())
    return {&loop->body};
  return {};
}

void walk(const Body &body, function_ref<void(const Stmt &)> visit) {
  for (const Stmt &stmt : body) {
    visit(stmt);
    for (const Body *inner : bodiesOf(stmt))
      walk(*inner, visit);
  }
}

/// Replaces each body of `node` in place.
static void replaceBodies(Stmt::Node &node,
                          function_ref<Body(const Body &)> replace) {
  if (auto *loop = std::get_if<For>(&node)) {
    loop->body = replace(loop->body);
  } else if (auto *branch = std::get_if<If>(&node)) {
    branch->thenBody = replace(branch->thenBody);
    branch->elseBody = replace(branch->elseBody);
  } else if (auto *repeat = std::get_if<While>(&node)) {
    repeat->body = replace(repeat->body);
  }
}

Stmt mapBodies(const Stmt &stmt, function_ref<Body(const Body &)> replace) {
  if (bodiesOf(stmt).empty())
    return stmt;
  Stmt::Node node = stmt.node();
  replaceBodies(node, replace);
  return stmt.with(std::move(node));
}

Body rewrite(const Body &body, function_ref<Body(const Stmt &)> replace) {
  Body result;
  result.reserve(body.size());
  for (const Stmt &stmt : body)
    llvm::append_range(result, replace(mapBodies(stmt, [&](const Body &inner) {
                         return rewrite(inner, replace);
                       })));
  return result;
}

/// Calls `visit` on each `Index`, `Expr` and `Access` that `node` itself holds.
/// Of a block, it leaves out the assignment, which has a scope of its own.
template <typename Node, typename Visit>
static void visitParts(Node &node, const Visit &visit) {
  using T = std::remove_const_t<Node>;
  if constexpr (std::is_same_v<T, For>) {
    visit(node.extent);
  } else if constexpr (std::is_same_v<T, Block>) {
    for (auto &axis : node.axes) {
      visit(axis.extent);
      visit(axis.binding);
    }
    llvm::for_each(node.guards, visit);
  } else if constexpr (std::is_same_v<T, Alloc>) {
    llvm::for_each(node.buffer.type.shape, visit);
  } else if constexpr (std::is_same_v<T, Store>) {
    visit(node.target);
    visit(node.value);
  } else if constexpr (std::is_same_v<T, Prefetch>) {
    visit(node.address);
    visit(node.distance);
  } else {
    visit(node.condition);
  }
}

template <typename Node, typename Visit>
static void visitAssignment(Node &block, const Visit &visit) {
  llvm::for_each(block.targets, visit);
  llvm::for_each(block.values, visit);
}

namespace {

template <typename... Functions>
struct Overloaded : Functions... {
  using Functions::operator()...;
};
template <typename... Functions>
Overloaded(Functions...) -> Overloaded<Functions...>;

/// Substitutes in place.
struct Substituter {
  const Substitution &values;

  void operator()(Index &index) const { index = index.substitute(values); }
  void operator()(Expr &expr) const { expr = expr.substitute(values); }
  void operator()(Access &access) const {
    llvm::for_each(access.indices, *this);
  }
};

} // namespace

void forEachExpr(const Stmt &stmt, function_ref<void(const Expr &)> visit) {
  auto visitIndex = [&](const Index &index) { visit(Expr::index(index)); };
  Overloaded visitPart{visitIndex, [&](const Expr &expr) { visit(expr); },
                       [&](const Access &access) {
                         llvm::for_each(access.indices, visitIndex);
                       }};
  std::visit([&](const auto &node) { visitParts(node, visitPart); },
             stmt.node());
  if (const auto *block = stmt.as<Block>())
    visitAssignment(*block, visitPart);
}

Body mapAccesses(const Body &body,
                 function_ref<Access(const Access &)> replace) {
  auto mapLoads = [&](const Expr &expr) {
    return expr.rewrite([&](const Expr &part) {
      const Access *old = part.asLoad();
      if (!old)
        return part;
      Access access = replace(*old);
      return access == *old ? part
                            : Expr::load(part.dtype(), std::move(access));
    });
  };
  auto mapIndex = [&](Index &index) { index = mapData(index, mapLoads); };
  Overloaded mapPart{mapIndex, [&](Expr &expr) { expr = mapLoads(expr); },
                     [&](Access &access) {
                       llvm::for_each(access.indices, mapIndex);
                       access = replace(access);
                     }};
  Body result;
  result.reserve(body.size());
  for (const Stmt &stmt : body) {
    Stmt::Node node = stmt.node();
    std::visit([&](auto &copy) { visitParts(copy, mapPart); }, node);
    if (auto *block = std::get_if<Block>(&node))
      visitAssignment(*block, mapPart);
    replaceBodies(
        node, [&](const Body &inner) { return mapAccesses(inner, replace); });
    result.push_back(stmt.with(std::move(node)));
  }
  return result;
}

/// Whether `stmt` gives `var` a meaning of its own in its body or assignment.
static bool hides(const Stmt &stmt, StringRef var) {
  if (const auto *block = stmt.as<Block>())
    return llvm::any_of(block->axes,
                        [&](const Axis &axis) { return axis.name == var; });
  const auto *loop = stmt.as<For>();
  return loop && loop->var == var;
}

static Stmt substitute(const Stmt &stmt, const Substitution &values) {
  auto isHidden = [&](const auto &entry) { return hides(stmt, entry.first); };
  std::optional<Substitution> visible;
  if (llvm::any_of(values, isHidden))
    std::erase_if(visible.emplace(values), isHidden);
  const Substitution &inside = visible ? *visible : values;

  Stmt::Node node = stmt.node();
  std::visit([&](auto &copy) { visitParts(copy, Substituter{values}); }, node);
  if (auto *block = std::get_if<Block>(&node))
    visitAssignment(*block, Substituter{inside});
  replaceBodies(node,
                [&](const Body &inner) { return substitute(inner, inside); });
  return stmt.with(std::move(node));
}

Body substitute(const Body &body, const Substitution &values) {
  if (values.empty())
    return body;
  Body result;
  result.reserve(body.size());
  for (const Stmt &stmt : body)
    result.push_back(substitute(stmt, values));
  return result;
}

Access substitute(const Access &access, const Substitution &values) {
  Access result = access;
  Substituter{values}(result);
  return result;
}

bool uses(const Body &body, StringRef var) {
  bool isUsed = false;
  auto check = [&](const auto &part) { isUsed = isUsed || part.uses(var); };
  Overloaded checkPart{check, [&](const Access &access) {
                         llvm::for_each(access.indices, check);
                       }};
  return llvm::any_of(body, [&](const Stmt &stmt) {
    std::visit([&](const auto &node) { visitParts(node, checkPart); },
               stmt.node());
    if (isUsed || hides(stmt, var))
      return isUsed;
    if (const auto *block = stmt.as<Block>())
      visitAssignment(*block, checkPart);
    return isUsed || llvm::any_of(bodiesOf(stmt), [&](const Body *inner) {
             return uses(*inner, var);
           });
  });
}

} // namespace plait
