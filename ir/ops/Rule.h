#pragma once

#include "ir/arith/Cover.h"
#include "ir/ops/OpDef.h"

namespace plait {

/// The most operands of a `concat`, and the most values of an `indices`. It
/// bounds how deeply their chains of `select` nest.
constexpr unsigned maxSelectChain = 64;

/// The highest rank of an operand or a result.
constexpr unsigned maxRank = 32;

/// One index per axis.
using Point = ArrayRef<Index>;

/// What an operator's `define` works with: it reads the operands and
/// attributes, states what must hold of them, and writes the blocks.
///
///     Buffer x = rule.operand(0);
///     rule.yield(rule.compute("negate", axesOf(x.type.shape), [&](Point at) {
///       return Expr::op(ScalarOp::Neg, {load(x, at)});
///     }));
///
/// The names of buffers, blocks and axes are hints. They get a suffix where
/// they would clash with each other or with a symbol of the caller.
class Rule {
public:
  /// `attributes` must outlive the rule.
  Rule(const OpDef &op, ArrayRef<Type> operands, const Attributes &attributes,
       const Location &location);

  StringRef opName() const { return op.name; }
  const std::vector<Buffer> &operands() const { return kernel.inputs; }
  /// An operand may be given a name, before anything loads from it.
  Buffer operand(size_t position, StringRef name = {});

  /// Each refuses an attribute of another kind.
  Index index(StringRef name) const;
  int64_t integer(StringRef name) const;
  const std::string &text(StringRef name) const;
  /// A string that is one of `choices`.
  StringRef choice(StringRef name, ArrayRef<StringRef> choices) const;
  const std::vector<Index> &indices(StringRef name) const;
  const std::vector<Index> &indices(StringRef name, size_t count) const;
  /// A list of `count` constants, each at least 1.
  std::vector<int64_t> positives(StringRef name, size_t count) const;
  /// A list of sizes, each required to be at least 0.
  Shape shape(StringRef name);
  size_t axis(StringRef name, size_t rank) const;
  /// A list of distinct axes.
  std::vector<size_t> axes(StringRef name, size_t rank) const;

  /// Refuses the node, with a message that starts with the operator's name.
  template <typename... Args>
  [[noreturn]] void refuse(const char *pattern, Args &&...args) const {
    fail(kernel.location, "{0}: {1}", op.name, format(pattern, args...));
  }
  /// Refuses the node if `condition` is provably false. If it is not provably
  /// true, each call checks it and the blocks may rely on it.
  template <typename... Args>
  void require(const Expr &condition, const char *pattern, Args &&...args) {
    addRequirement(condition, [&] { return format(pattern, args...); });
  }
  /// Requires two dimensions to be equal, and gives the simpler one.
  Index requireEqual(const Index &lhs, const Index &rhs, StringRef what);
  /// The element type of all operands, which must agree.
  DType commonType() const;

  /// The shape that `shapes` broadcast to, as in NumPy.
  Shape broadcast(ArrayRef<Shape> shapes);
  /// The indices into `from` of the point `at` of `to`, to which it broadcasts.
  std::vector<Index> broadcastPoint(ArrayRef<Index> from, ArrayRef<Index> to,
                                    Point at) const;

  /// What is known of the symbols and, inside a body, of the block's axes.
  const Facts &facts() const { return scope ? *scope : symbolFacts; }
  /// The element at `at`, or `outside` (zero if absent) where that is out of
  /// bounds. Only the bounds that cannot be proved are tested, and an index
  /// that depends on data is left to the running program, which fails on it.
  Expr loadOr(const Buffer &buffer, Point at,
              std::optional<Expr> outside = std::nullopt) const;

  /// Adds a block that fills a new buffer, with one dimension per axis. The
  /// buffer is named after the block: `padded` writes `Padded`.
  Buffer compute(StringRef name, ArrayRef<Range> axes,
                 function_ref<Expr(Point at)> body);
  /// Adds a block that combines `body` over the axes `reduced` with a built-in
  /// reducer. A reduced axis of extent 1 is left out, and its index is 0.
  Buffer reduce(StringRef name, StringRef reducer, ArrayRef<Range> axes,
                ArrayRef<Range> reduced,
                function_ref<Expr(Point at, Point over)> body);
  /// The same for a tuple, with one buffer for each of `buffers`.
  std::vector<Buffer>
  reduceTuple(StringRef name, ArrayRef<StringRef> buffers, StringRef reducer,
              ArrayRef<Range> axes, ArrayRef<Range> reduced,
              function_ref<std::vector<Expr>(Point at, Point over)> body);

  /// A sequential algorithm is written as plain statements, which each of these
  /// adds to the body that is being built. Results are allocated outside loops.
  Buffer allocate(StringRef name, Type type);
  void store(const Buffer &buffer, Point at, Expr value);
  void loop(ArrayRef<Range> ranges, function_ref<void(Point at)> body,
            LoopKind innermost = LoopKind::Serial);
  /// Loops whose steps are independent, and each take about `cycles`. Threads
  /// share them, unless they are known to be brief.
  void shareOut(ArrayRef<Range> ranges, const Index &cycles,
                function_ref<void(Point at)> body);
  void when(const Expr &condition, function_ref<void()> body);
  void repeatWhile(const Expr &condition, function_ref<void()> body);

  /// Makes a buffer that has been written the next result. The others
  /// become allocations.
  void yield(const Buffer &buffer);
  /// The same, through a block that converts it if it has another type.
  void yieldAs(DType dtype, const Buffer &buffer);

  Kernel finish() &&;

private:
  template <typename T>
  const T &attribute(StringRef name, StringRef expected) const;
  void addRequirement(const Expr &condition,
                      function_ref<std::string()> message);
  Body nested(function_ref<void()> body);
  Index broadcast(const Index &lhs, const Index &rhs, ArrayRef<Shape> shapes);

  const OpDef &op;
  const Attributes &attributes;
  Kernel kernel;
  VarSet symbols;
  NameSet names;
  Facts symbolFacts;
  std::optional<Facts> scope;
};

Expr load(const Buffer &buffer, Point at);

/// The type that sums accumulate in: `f32` for the narrow floats.
DType accumulatorOf(DType dtype);
/// `value` in that type.
Expr widen(const Expr &value);

/// Axes `i`, `j`, `k`, `l` over `shape`, or `i0`, `i1`, ... if it needs more.
/// Each name starts with `prefix`.
std::vector<Range> axesOf(ArrayRef<Index> shape, StringRef prefix = {});

/// A copy of `values` with another one at `position`.
std::vector<Index> replaced(ArrayRef<Index> values, size_t position,
                            Index value);

/// How many places a dilated window takes in `padded` elements. It requires
/// that there is at least one.
Index countWindows(Rule &rule, const Index &padded, const Index &window,
                   int64_t stride, int64_t dilation);

/// `attributes` with the fallbacks of those left out. Throws if one is unknown
/// or missing.
Attributes completeAttributes(const OpDef &op, Attributes attributes);

/// The families that `allOps` lists, each in the file of its name.
std::vector<OpDef> elementwiseOps();
std::vector<OpDef> movementOps();
std::vector<OpDef> indexingOps();
std::vector<OpDef> reductionOps();
std::vector<OpDef> orderingOps();
std::vector<OpDef> suppressionOps();
std::vector<OpDef> contractionOps();

} // namespace plait
