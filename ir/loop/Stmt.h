#pragma once

#include "ir/loop/Reducer.h"

#include <variant>

namespace plait {

class Stmt;
using Body = std::vector<Stmt>;

struct Buffer {
  std::string name;
  Type type;
  bool operator==(const Buffer &) const = default;
};

/// Anything but `Serial` is an annotation that only lowering acts on.
enum class LoopKind : uint8_t { Serial, Parallel, Vectorized, Unrolled };

/// Runs `var` from 0 to below `extent`. The name differs from every symbol and
/// enclosing loop.
struct For {
  std::string var;
  Index extent;
  LoopKind kind = LoopKind::Serial;
  Body body;
};

struct Axis {
  enum class Kind : uint8_t { Spatial, Reduce };

  std::string name;
  Kind kind = Kind::Spatial;
  Index extent;
  /// The value of the axis, in terms of the enclosing loops.
  Index binding;

  bool isReduce() const { return kind == Kind::Reduce; }
  bool operator==(const Axis &) const = default;
};

/// Stores `values` to `targets` at each point of its axes, or reduces them
/// there. Extents, bindings and guards see loops and symbols. Targets and
/// values see the axes too, and an axis hides a loop of the same name.
struct Block {
  std::string name;
  std::vector<Axis> axes;
  /// The block runs where every guard is at least zero.
  std::vector<Index> guards;
  std::vector<Access> targets;
  /// Null for a plain store.
  ReducerRef reducer;
  std::vector<Expr> values;

  /// Maps each axis to its binding.
  Substitution bindings() const;
};

/// Declares a buffer for the rest of the enclosing body. Its name is unique in
/// the kernel until lowering copies bodies, and its shape uses only symbols.
struct Alloc {
  Buffer buffer;
  /// Asks lowering to keep what consecutive iterations of the enclosing loop
  /// would both compute. It does not change the meaning.
  bool isRolling = false;
};

struct Store {
  Access target;
  Expr value;
};

struct If {
  Expr condition;
  Body thenBody, elseBody;
};

struct While {
  Expr condition;
  Body body;
};

/// Asks for the cache line `distance` elements past `address`. It reads
/// nothing, so it may point anywhere.
struct Prefetch {
  Access address;
  Index distance;
  /// The line is read once, and need not stay in any cache.
  bool isStreaming = false;
};

/// An immutable, shared statement. To change one, copy its node and wrap that.
class Stmt {
public:
  using Node = std::variant<For, Block, Alloc, Store, If, While, Prefetch>;

  template <typename T>
    requires std::is_constructible_v<Node, T>
  Stmt(T node, Location location = {})
      : shared(std::make_shared<const Shared>(
            Shared{Node(std::move(node)), std::move(location)})) {}

  const Node &node() const { return shared->node; }
  const Location &location() const { return shared->location; }
  template <typename T>
  const T *as() const {
    return std::get_if<T>(&shared->node);
  }
  /// Another statement from the same place.
  Stmt with(Node node) const { return {std::move(node), location()}; }

private:
  struct Shared {
    Node node;
    Location location;
  };
  std::shared_ptr<const Shared> shared;
};

/// Binds each axis of `block` to a loop of its own name, and wraps the block
/// in those loops.
Stmt nestInLoops(Block block, const Location &location = {});

/// Visits every statement, parents first.
void walk(const Body &body, function_ref<void(const Stmt &)> visit);

/// Replaces each body directly inside `stmt`.
Stmt mapBodies(const Stmt &stmt, function_ref<Body(const Body &)> replace);

/// Replaces every statement by any number of others, children first.
Body rewrite(const Body &body, function_ref<Body(const Stmt &)> replace);

/// Visits the expressions of `stmt` itself, not those of nested statements.
/// Extents, bindings, guards and the indices of targets come as `i64` values.
void forEachExpr(const Stmt &stmt, function_ref<void(const Expr &)> visit);

/// Replaces every access in `body`: loads, targets and prefetches.
Body mapAccesses(const Body &body,
                 function_ref<Access(const Access &)> replace);

/// Replaces free variables. The caller sees to it that no loop or axis inside
/// captures a variable of the replacements.
Body substitute(const Body &body, const Substitution &values);
Access substitute(const Access &access, const Substitution &values);

/// Whether any expression in `body` uses `var`.
bool uses(const Body &body, StringRef var);

} // namespace plait
