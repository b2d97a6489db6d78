#include "ir/ops/Rule.h"

namespace plait {

/// Computes `combine` of the operands' elements, broadcast to one shape.
static void mapElements(Rule &rule,
                        function_ref<Expr(std::vector<Expr>)> combine) {
  std::vector<Shape> shapes;
  for (const Buffer &operand : rule.operands())
    shapes.push_back(operand.type.shape);
  Shape shape = rule.broadcast(shapes);
  rule.yield(rule.compute(rule.opName(), axesOf(shape), [&](Point at) {
    std::vector<Expr> elements;
    for (const Buffer &operand : rule.operands())
      elements.push_back(rule.loadOr(
          operand, rule.broadcastPoint(operand.type.shape, shape, at)));
    return combine(std::move(elements));
  }));
}

static void defineRelu(Rule &rule) {
  mapElements(rule, [](std::vector<Expr> x) {
    return Expr::op(ScalarOp::Max, {x[0], Expr::constant(x[0].dtype(), 0)});
  });
}

static void defineCast(Rule &rule) {
  std::optional<DType> to = dtypeNamed(rule.text("to"));
  if (!to)
    rule.refuse("{0} is no element type", plait::quoted(rule.text("to")));
  mapElements(rule, [&](std::vector<Expr> x) { return Expr::cast(*to, x[0]); });
}

std::vector<OpDef> elementwiseOps() {
  using enum OpDef::Kind;
  std::vector<OpDef> ops = {
      {"relu", Elementwise, 1, 1, {}, defineRelu},
      {"cast", Elementwise, 1, 1, {{"to"}}, defineCast},
  };
  for (const ScalarOpInfo &info : scalarOps()) {
    auto define = [op = info.op](Rule &rule) {
      mapElements(rule, [&](std::vector<Expr> x) {
        return Expr::op(op, std::move(x));
      });
    };
    ops.push_back({info.name, Elementwise, info.arity, info.arity, {}, define});
  }
  return ops;
}

} // namespace plait
