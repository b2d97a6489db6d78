#include "ir/text/Parser.h"

namespace plait {

/// Whatever walks an expression recurses as deep as it is high.
static constexpr unsigned maxHeight = 1024;
/// Index arithmetic multiplies sums out, so its size can grow exponentially.
static constexpr double maxExpandedSize = 65536;

void Scope::addVariable(StringRef name) {
  values.insert_or_assign(name, Expr::index(Index::var(name)));
}

void Scope::addScalar(StringRef name, DType dtype) {
  values.insert_or_assign(name, Expr::parameter(dtype, name));
}

void Scope::addBuffer(const Buffer &buffer) {
  buffers[buffer.name] = buffer.type.dtype;
}

std::optional<Expr> Scope::findValue(StringRef name) const {
  if (auto found = values.find(name); found != values.end())
    return found->second;
  if (isOpen)
    return Expr::index(Index::var(name));
  return outer ? outer->findValue(name) : std::nullopt;
}

std::optional<DType> Scope::findBuffer(StringRef name) const {
  if (auto found = buffers.find(name); found != buffers.end())
    return found->second;
  return outer ? outer->findBuffer(name) : std::nullopt;
}

namespace {

/// What the limits on an expression look at.
struct Measure {
  unsigned height = 1;
  /// Upper bounds on its terms and leaves, once it is multiplied out.
  double terms = 1, leaves = 1;

  void addOperand(const Measure &operand) {
    height = std::max(height, operand.height + 1);
    leaves += operand.leaves;
  }
};

/// A parsed expression. One that consists of literals waits for its type.
struct Operand {
  /// The type, or for one that waits the type that it gets by default.
  DType dtype;
  bool isWaiting = false;
  /// Gives the expression. Only one that waits heeds the argument.
  std::function<Expr(DType)> build;
  Measure measure;

  static Operand typed(const Expr &value, Measure measure = {}) {
    return {value.dtype(), false, [value](DType) { return value; }, measure};
  }
  Expr settle(std::optional<DType> wanted = std::nullopt) const {
    return build(wanted.value_or(dtype));
  }
};

class ExprParser {
public:
  ExprParser(Lexer &lexer, const Scope &scope) : lexer(lexer), scope(scope) {}

  /// Parses operators that bind more tightly than `precedence`.
  Operand binary(int precedence = std::numeric_limits<int>::min());
  Operand load();

private:
  Operand unary();
  Operand primary();
  Operand variable();
  Operand call();
  Operand cast(DType dtype);

  Lexer &lexer;
  const Scope &scope;
};

} // namespace

static const ScalarOpInfo *operatorOf(const Token &token, unsigned arity) {
  if (token.kind == Token::Kind::Symbol)
    for (const ScalarOpInfo &info : scalarOps())
      if (info.arity == arity && token.is(info.symbol))
        return &info;
  return nullptr;
}

static void checkHeight(const Measure &measure, const Location &location) {
  if (measure.height > maxHeight)
    fail(location,
         "this expression is more than {0} operations deep; store a part of "
         "it in a buffer",
         maxHeight);
}

static void checkExpansion(const Measure &measure, const Location &location) {
  if (measure.leaves > maxExpandedSize)
    fail(location, "multiplied out, this expression has more than {0} factors",
         int64_t(maxExpandedSize));
}

static Measure measureOf(ScalarOp op, DType dtype, ArrayRef<Operand> operands,
                         const Location &location) {
  Measure result{.leaves = 0};
  for (const Operand &operand : operands)
    result.addOperand(operand.measure);
  checkHeight(result, location);
  if (!isInteger(dtype))
    return result;

  const Measure &lhs = operands.front().measure, &rhs = operands.back().measure;
  if (op == ScalarOp::Add || op == ScalarOp::Sub)
    result.terms = lhs.terms + rhs.terms;
  else
    // Folding may leave either operand as the result.
    result.terms = std::max(lhs.terms, rhs.terms);
  if (op == ScalarOp::Mul) {
    result.terms = lhs.terms * rhs.terms;
    result.leaves = lhs.leaves * rhs.terms + rhs.leaves * lhs.terms;
    checkExpansion(result, location);
  }
  return result;
}

/// Applies `op`. Operands that wait take the type of one that does not; if all
/// wait, so does the result.
static Operand applyOp(const ScalarOpInfo &info, std::vector<Operand> operands,
                       const Location &location) {
  ScalarOp op = info.op;
  size_t conditions = op == ScalarOp::Select ? 1 : 0;
  ArrayRef<Operand> values = ArrayRef(operands).drop_front(conditions);
  const Operand *typed = llvm::find_if(
      values, [](const Operand &value) { return !value.isWaiting; });
  bool allWait = typed == values.end();
  bool wantsFloat = info.domain == ScalarOpInfo::Domain::Floats ||
                    llvm::any_of(values, [](const Operand &value) {
                      return isFloat(value.dtype);
                    });
  DType dtype = !allWait ? typed->dtype : wantsFloat ? DType::F32 : DType::I64;
  Measure measure = measureOf(op, dtype, operands, location);

  auto build = [=, operands = std::move(operands)](DType common) {
    std::vector<Expr> settled;
    for (const Operand &operand : operands)
      settled.push_back(
          operand.settle(settled.size() < conditions ? DType::Bool : common));
    return locating(location, [&] { return Expr::op(op, settled); });
  };
  if (allWait && !isComparison(op))
    return {dtype, true, std::move(build), measure};
  return Operand::typed(build(dtype), measure);
}

/// The operands of an operator. A braced list would copy them.
template <typename... Operands>
static std::vector<Operand> operandList(Operands... operands) {
  std::vector<Operand> list;
  (list.push_back(std::move(operands)), ...);
  return list;
}

static Index settleIndex(const Operand &operand, const Location &location) {
  Expr value = operand.settle(DType::I64);
  if (!isInteger(value.dtype()))
    fail(location, "expected an integer, found a value of type {0}",
         value.dtype());
  return locating(location, [&] { return toIndex(value); });
}

Operand ExprParser::binary(int precedence) {
  Operand lhs = unary();
  while (true) {
    const ScalarOpInfo *info = operatorOf(lexer.peek(), 2);
    if (!info || info->precedence <= precedence)
      return lhs;
    Location location = lexer.locationOf(lexer.take());
    lhs = applyOp(*info, operandList(std::move(lhs), binary(info->precedence)),
                  location);
  }
}

Operand ExprParser::unary() {
  if (literalLength(lexer)) {
    Literal literal = parseLiteral(lexer);
    auto build = [=](DType dtype) { return Expr::constant(literal.as(dtype)); };
    if (literal.natural == DType::Bool)
      return Operand::typed(build(DType::Bool));
    return {literal.natural, true, build};
  }
  const ScalarOpInfo *info = operatorOf(lexer.peek(), 1);
  if (!info)
    return primary();
  Lexer::Nesting nesting(lexer);
  Location location = lexer.locationOf(lexer.take());
  return applyOp(*info, operandList(unary()), location);
}

Operand ExprParser::primary() {
  if (lexer.at("(")) {
    Lexer::Nesting nesting(lexer);
    lexer.take();
    Operand inner = binary();
    lexer.expect(")");
    return inner;
  }
  if (!lexer.peek().isName())
    lexer.expected("an expression");
  Token next = lexer.lookAhead();
  return next.is("[") ? load() : next.is("(") ? call() : variable();
}

Operand ExprParser::variable() {
  Location location = lexer.location();
  std::string name = lexer.take().name();
  if (std::optional<Expr> value = scope.findValue(name))
    return Operand::typed(*value);
  if (scope.findBuffer(name))
    fail(location, "the buffer '{0}' needs indices, as in {0}[...]",
         spelled(name));
  fail(location, "'{0}' is not a symbol, scalar, loop or axis in scope here",
       spelled(name));
}

Operand ExprParser::load() {
  Lexer::Nesting nesting(lexer);
  Location location = lexer.location();
  Access access{lexer.name("a buffer")};
  std::optional<DType> dtype = scope.findBuffer(access.buffer);
  if (!dtype)
    fail(location, "'{0}' is not a buffer in scope here",
         spelled(access.buffer));
  Measure measure;
  lexer.list("[", "]", [&] {
    Location start = lexer.location();
    Operand index = binary();
    measure.addOperand(index.measure);
    access.indices.push_back(settleIndex(index, start));
  });
  checkHeight(measure, location);
  return Operand::typed(Expr::load(*dtype, std::move(access)), measure);
}

Operand ExprParser::cast(DType dtype) {
  Location location = lexer.location();
  lexer.expect("(");
  // Around a bare literal or failure, a cast only says what type it has.
  unsigned length = lexer.at("fail") ? 4 : literalLength(lexer);
  bool isBare = length && lexer.lookAhead(length).is(")");
  bool isFailure = lexer.at("fail");
  Operand operand = binary();
  lexer.expect(")");
  bool fits = isFailure || isFloat(dtype) ||
              (isInteger(dtype) && isInteger(operand.dtype));
  Expr value = operand.settle(isBare && fits ? dtype : operand.dtype);
  ++operand.measure.height;
  checkHeight(operand.measure, location);
  return Operand::typed(Expr::cast(dtype, value), operand.measure);
}

static const ScalarOpInfo &functionNamed(StringRef name,
                                         const Location &location) {
  for (const ScalarOpInfo &info : scalarOps())
    if (info.name == name)
      return info;
  if (llvm::is_contained(builtinReducerNames(), name))
    fail(location,
         "the reducer '{0}' must be the whole right side of the "
         "assignment in a block",
         name);
  std::string known = "ceilDiv, fail";
  for (const ScalarOpInfo &info : scalarOps())
    if (info.symbol.empty())
      known += (", " + info.name).str();
  fail(location, "unknown function '{0}'; there are casts such as f32, and {1}",
       spelled(name), known);
}

Operand ExprParser::call() {
  Lexer::Nesting nesting(lexer);
  Location location = lexer.location();
  std::string name = lexer.take().name();
  if (std::optional<DType> dtype = dtypeNamed(name))
    return cast(*dtype);
  if (name == "fail") {
    lexer.expect("(");
    std::string message = lexer.string("a message in quotes");
    lexer.expect(")");
    return {DType::I64, true,
            [=](DType dtype) { return Expr::failure(dtype, message); }};
  }

  bool isCeilDiv = name == "ceilDiv";
  const ScalarOpInfo &info =
      isCeilDiv ? infoOf(ScalarOp::Div) : functionNamed(name, location);
  std::vector<Operand> operands;
  lexer.list("(", ")", [&] { operands.push_back(binary()); });
  if (operands.size() != info.arity)
    fail(location, "'{0}' takes {1} operand{2}, found {3}", name, info.arity,
         info.arity == 1 ? "" : "s", operands.size());
  if (!isCeilDiv)
    return applyOp(info, std::move(operands), location);

  // The normal form of `ceilDiv(a, b)` holds `b` twice.
  Measure measure = measureOf(info.op, DType::I64, operands, location);
  measure.leaves += operands[1].measure.leaves;
  measure.terms = operands[0].measure.terms + operands[1].measure.terms;
  checkExpansion(measure, location);
  Index lhs = settleIndex(operands[0], location);
  Index rhs = settleIndex(operands[1], location);
  return Operand::typed(
      locating(location, [&] { return Expr::index(ceilDiv(lhs, rhs)); }),
      measure);
}

Expr parseExpr(Lexer &lexer, const Scope &scope, std::optional<DType> wanted) {
  return ExprParser(lexer, scope).binary().settle(wanted);
}

Expr parseCondition(Lexer &lexer, const Scope &scope) {
  Location location = lexer.location();
  Expr condition = parseExpr(lexer, scope, DType::Bool);
  if (condition.dtype() != DType::Bool)
    fail(location, "expected a condition of type bool, found type {0}",
         condition.dtype());
  return condition;
}

Index parseIndex(Lexer &lexer, const Scope &scope) {
  Location location = lexer.location();
  return settleIndex(ExprParser(lexer, scope).binary(), location);
}

Index parseGuard(Lexer &lexer, const Scope &scope) {
  auto parseSide = [&] {
    Location location = lexer.location();
    int precedence = infoOf(ScalarOp::Lt).precedence;
    return settleIndex(ExprParser(lexer, scope).binary(precedence), location);
  };
  Index lhs = parseSide();
  if (!lexer.at("<") && !lexer.at("<=") && !lexer.at(">") && !lexer.at(">="))
    lexer.expected("'<', '<=', '>' or '>=' in a guard");
  Token relation = lexer.take();
  Index rhs = parseSide();
  if (relation.text.starts_with(">"))
    std::swap(lhs, rhs);
  return locating(lexer.locationOf(relation), [&] {
    return relation.text.ends_with("=") ? rhs - lhs : guardLess(lhs, rhs);
  });
}

Expr parseLoad(Lexer &lexer, const Scope &scope) {
  return ExprParser(lexer, scope).load().settle();
}

} // namespace plait
