#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {

static Buffer tableOf(Rule &rule, size_t position) {
  Buffer table = rule.operand(position, "Indices");
  if (!isInteger(table.type.dtype))
    rule.refuse("the indices must be integers, but are {0}", table.type);
  return table;
}

/// A position on an axis of `size`, where a negative one counts from the end.
static Index positionOn(const Index &size, const Expr &value) {
  Expr index = Expr::cast(DType::I64, value);
  Expr fromEnd = Expr::op(ScalarOp::Lt, {index, Expr::index(0)});
  return toIndex(select(fromEnd, index + Expr::index(size), index));
}

static void defineGather(Rule &rule) {
  Buffer x = rule.operand(0, "X"), table = tableOf(rule, 1);
  size_t axis = rule.axis("axis", x.type.rank()), rank = table.type.rank();
  Shape shape = x.type.shape;
  shape.insert(shape.erase(shape.begin() + axis), table.type.shape.begin(),
               table.type.shape.end());
  rule.yield(rule.compute(rule.opName(), axesOf(shape), [&](Point at) {
    std::vector<Index> source = at.take_front(axis).vec();
    source.push_back(
        positionOn(x.type.shape[axis], load(table, at.slice(axis, rank))));
    llvm::append_range(source, at.drop_front(axis + rank));
    return load(x, source);
  }));
}

static void defineTake(Rule &rule) {
  if (rule.operand(1).type.rank() != 1)
    rule.refuse("the indices must have rank 1, but are {0}",
                rule.operand(1).type);
  defineGather(rule);
}

namespace {

/// The operands that address the elements of operand 0. For each of its axes,
/// the attribute `tables` holds the number of the operand that gives the
/// positions on it, or 0 if none does.
class Tables {
public:
  Tables(Rule &rule, size_t first) : rule(rule), x(rule.operand(0, "X")) {
    size_t count = rule.operands().size();
    for (size_t position = first; position < count; ++position) {
      Type type = tableOf(rule, position).type;
      if (type.rank() != x.type.rank())
        rule.refuse("the indices {0} must have the rank of {1}", type, x.type);
      shapes.push_back(type.shape);
    }
    for (const Index &entry : rule.indices("tables", x.type.rank())) {
      size_t number = entry.asConstant().value_or(-1);
      if (number != 0 && (number < first || number >= count))
        rule.refuse("operand {0} holds no indices", entry);
      numbers.push_back(number);
    }
  }

  bool addresses(size_t axis) const { return numbers[axis] != 0; }

  /// `point` with the positions that the tables hold at the point `at` of
  /// `domain`, to which they broadcast.
  std::vector<Index> lookUp(std::vector<Index> point, const Shape &domain,
                            Point at) const {
    for (auto [number, size, index] : llvm::zip(numbers, x.type.shape, point)) {
      if (number == 0)
        continue;
      Buffer table = rule.operand(number);
      index = positionOn(
          size, rule.loadOr(table,
                            rule.broadcastPoint(table.type.shape, domain, at)));
    }
    return point;
  }

  Rule &rule;
  const Buffer x;
  std::vector<Shape> shapes;

private:
  std::vector<size_t> numbers;
};

} // namespace

/// NumPy's `take_along_axis`, on any number of axes at once.
static void definePick(Rule &rule) {
  Tables tables(rule, 1);
  Shape free = tables.x.type.shape;
  for (auto [axis, dim] : llvm::enumerate(free))
    if (tables.addresses(axis))
      dim = 1;
  tables.shapes.push_back(free);
  Shape shape = rule.broadcast(tables.shapes);
  rule.yield(rule.compute("pick", axesOf(shape), [&](Point at) {
    return rule.loadOr(
        tables.x,
        tables.lookUp(rule.broadcastPoint(free, shape, at), shape, at));
  }));
}

/// Operand 0, with the elements of operand 1 stored or combined into it in
/// row-major order.
static void defineScatter(Rule &rule) {
  Tables tables(rule, 2);
  Buffer x = tables.x, updates = rule.operand(1, "Updates");
  const Shape &domain = updates.type.shape;
  if (updates.type.dtype != x.type.dtype || domain.size() != x.type.rank())
    rule.refuse("the updates {0} must have the element type and rank of {1}",
                updates.type, x.type);
  for (auto [axis, dim] : llvm::enumerate(domain)) {
    if (!tables.addresses(axis))
      rule.require(holds(x.type.shape[axis] - dim),
                   "the updates {0} exceed {1} on axis {2}", updates.type,
                   x.type, axis);
    for (const Shape &shape : tables.shapes)
      if (shape[axis] != 1)
        rule.requireEqual(shape[axis], dim,
                          "the sizes of the indices and the updates");
  }
  StringRef reducer =
      rule.choice("reducer", {"none", "sum", "product", "maximum", "minimum"});

  Buffer y = rule.compute("scatter", axesOf(x.type.shape),
                          [&](Point at) { return load(x, at); });
  auto update = [&](Point at) {
    std::vector<Index> target = tables.lookUp(at, domain, at);
    Expr value = load(updates, at);
    if (reducer != "none")
      value = builtinReducer(reducer, x.type.dtype)
                  ->combine(load(y, target), value)[0];
    rule.store(y, target, value);
  };
  bool movesRows = !domain.empty() && domain.back() != 1 &&
                   !tables.addresses(domain.size() - 1) &&
                   llvm::all_of(tables.shapes, [](const Shape &shape) {
                     return shape.back() == 1;
                   });
  rule.loop(axesOf(domain, "u"), update,
            movesRows ? LoopKind::Vectorized : LoopKind::Serial);
  rule.yield(y);
}

std::vector<OpDef> indexingOps() {
  using enum OpDef::Kind;
  using enum AttributeDef::Role;
  // clang-format off
  return {
      {"take", Permutable, 2, 2, {{"axis", Axis}}, defineTake},
      {"gather", Other, 2, 2, {{"axis", Axis}}, defineGather},
      {"pick", Permutable, 2, maxRank + 1, {{"tables", PerAxis}}, definePick},
      {"scatter", Other, 3, maxRank + 2,
       {{"tables"}, {"reducer", Plain, "none"}}, defineScatter},
  };
  // clang-format on
}

} // namespace plait
