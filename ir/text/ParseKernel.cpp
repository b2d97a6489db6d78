#include "ir/text/Parser.h"
#include "ir/text/Spelling.h"

namespace plait {
namespace {

class BodyParser {
public:
  BodyParser(Lexer &lexer, const llvm::StringMap<ReducerRef> &reducers)
      : lexer(lexer), reducers(reducers) {}

  std::vector<Requirement> requirements(const Scope &scope);
  /// Parses up to and including the closing brace.
  Body statements(const Scope &outer);

private:
  /// Whether a statement starts with this word, and not with a store to a
  /// buffer of the same name.
  bool atKeyword(StringRef word) const {
    return lexer.at(word) && !lexer.lookAhead().is("[");
  }
  bool acceptKeyword(StringRef word) {
    return atKeyword(word) && lexer.accept(word);
  }

  Body braced(const Scope &outer);
  Stmt statement(Scope &scope);
  Stmt loop(const Scope &outer, LoopKind kind, const Location &location);
  Stmt branch(const Scope &scope, const Location &location);
  Stmt block(const Scope &outer, const Location &location);
  bool axes(Block &block, Scope &scope, Lexer::Nesting &nesting);
  void assignment(Block &block, const Scope &scope);
  Stmt store(const Scope &scope, const Location &location);

  Lexer &lexer;
  const llvm::StringMap<ReducerRef> &reducers;
};

} // namespace

std::vector<Requirement> BodyParser::requirements(const Scope &scope) {
  std::vector<Requirement> result;
  while (acceptKeyword("require")) {
    Expr condition = parseCondition(lexer, scope);
    lexer.expect(",");
    result.push_back({condition, lexer.string("a message in quotes")});
  }
  return result;
}

Body BodyParser::statements(const Scope &outer) {
  Scope scope = Scope::inside(outer);
  Body body;
  while (!lexer.accept("}"))
    body.push_back(statement(scope));
  return body;
}

Body BodyParser::braced(const Scope &outer) {
  lexer.expect("{");
  return statements(outer);
}

Stmt BodyParser::statement(Scope &scope) {
  Location location = lexer.location();
  if (lexer.peek().isName() && lexer.lookAhead().is("["))
    return store(scope, location);
  for (auto [kind, word] : loopKindWords) {
    if (!lexer.accept(word))
      continue;
    lexer.expect("for");
    return loop(scope, kind, location);
  }
  if (lexer.accept("for"))
    return loop(scope, LoopKind::Serial, location);
  if (lexer.accept("block"))
    return block(scope, location);
  if (lexer.accept("if"))
    return branch(scope, location);
  if (lexer.accept("while")) {
    Lexer::Nesting nesting(lexer);
    return {While{parseCondition(lexer, scope), braced(scope)}, location};
  }
  if (lexer.at("alloc") || lexer.at("rolling")) {
    bool isRolling = lexer.accept("rolling");
    lexer.expect("alloc");
    std::string name = lexer.name("the name of the buffer");
    lexer.expect(":");
    Alloc alloc{{name, parseType(lexer, scope)}, isRolling};
    scope.addBuffer(alloc.buffer);
    return {alloc, location};
  }
  if (lexer.at("prefetch") || lexer.at("streaming")) {
    bool isStreaming = lexer.accept("streaming");
    lexer.expect("prefetch");
    Access address = *parseLoad(lexer, scope).asLoad();
    Index distance = lexer.accept("+") ? parseIndex(lexer, scope) : 0;
    return {Prefetch{address, distance, isStreaming}, location};
  }
  if (lexer.at("require"))
    fail(location, "requirements come first in a kernel's body");
  lexer.expected("a statement (alloc, for, block, if, while, prefetch or a "
                 "store) or '}'");
}

Stmt BodyParser::loop(const Scope &outer, LoopKind kind,
                      const Location &location) {
  Lexer::Nesting nesting(lexer);
  For result{.var = lexer.name("the name of the loop"), .kind = kind};
  lexer.expect("in");
  result.extent = parseIndex(lexer, outer);
  Scope scope = Scope::inside(outer);
  scope.addVariable(result.var);
  if (lexer.accept(","))
    result.body.push_back(loop(scope, kind, lexer.location()));
  else
    result.body = braced(scope);
  return {std::move(result), location};
}

Stmt BodyParser::branch(const Scope &scope, const Location &location) {
  Lexer::Nesting nesting(lexer);
  If result{parseCondition(lexer, scope), braced(scope)};
  if (acceptKeyword("else")) {
    Location elseLocation = lexer.location();
    result.elseBody =
        lexer.accept("if") ? Body{branch(scope, elseLocation)} : braced(scope);
  }
  return {std::move(result), location};
}

/// Returns whether the axes have bindings. Those without become loops, so they
/// enter `scope` at once.
bool BodyParser::axes(Block &block, Scope &scope, Lexer::Nesting &nesting) {
  bool isBound = false;
  lexer.list("(", ")", [&] {
    Location location = lexer.location();
    Axis axis;
    if (lexer.accept("reduce"))
      axis.kind = Axis::Kind::Reduce;
    else if (!lexer.accept("spatial"))
      lexer.expected("'spatial' or 'reduce'");
    axis.name = lexer.name("the name of the axis");
    lexer.expect(":");
    axis.extent = parseIndex(lexer, scope);
    if (!block.axes.empty() && isBound != lexer.at("="))
      fail(location,
           "either every axis of a block has a binding or none has, but '{0}' "
           "and '{1}' differ",
           spelled(block.axes.front().name), spelled(axis.name));
    isBound = lexer.accept("=");
    if (isBound) {
      axis.binding = parseIndex(lexer, scope);
    } else {
      nesting.deepen();
      scope.addVariable(axis.name);
    }
    block.axes.push_back(std::move(axis));
  });
  return isBound;
}

Stmt BodyParser::block(const Scope &outer, const Location &location) {
  Lexer::Nesting nesting(lexer);
  Scope scope = Scope::inside(outer);
  Block result{lexer.name("the name of the block")};
  bool isBound = axes(result, scope, nesting);
  if (lexer.accept("where")) {
    do
      result.guards.push_back(parseGuard(lexer, scope));
    while (lexer.accept("&&"));
  }
  for (const Axis &axis : result.axes)
    scope.addVariable(axis.name);
  lexer.expect("{");
  assignment(result, scope);
  if (!lexer.accept("}"))
    lexer.expected("'}' after the block's one assignment");
  return isBound ? Stmt(std::move(result), location)
                 : nestInLoops(std::move(result), location);
}

void BodyParser::assignment(Block &block, const Scope &scope) {
  std::vector<DType> dtypes;
  lexer.separated([&] {
    Expr target = parseLoad(lexer, scope);
    block.targets.push_back(*target.asLoad());
    dtypes.push_back(target.dtype());
  });
  lexer.expect("=");

  auto parseValue = [&] {
    size_t position = std::min(block.values.size(), dtypes.size() - 1);
    block.values.push_back(parseExpr(lexer, scope, dtypes[position]));
  };
  Location location = lexer.location();
  if (lexer.at("@")) {
    std::string name = lexer.global("a reducer");
    block.reducer = reducers.lookup(name);
    if (!block.reducer)
      fail(location, "no reducer @{0} is defined before this kernel",
           spelled(name));
    lexer.list("(", ")", parseValue);
  } else if (llvm::is_contained(builtinReducerNames(), lexer.peek().text) &&
             lexer.lookAhead().is("(")) {
    StringRef name = lexer.take().text;
    lexer.list("(", ")", parseValue);
    llvm::SmallVector<DType, 2> reduced;
    for (const Expr &value : block.values)
      reduced.push_back(value.dtype());
    block.reducer =
        locating(location, [&] { return builtinReducer(name, reduced); });
  } else {
    lexer.separated(parseValue);
  }
}

Stmt BodyParser::store(const Scope &scope, const Location &location) {
  Expr target = parseLoad(lexer, scope);
  lexer.expect("=");
  return {Store{*target.asLoad(), parseExpr(lexer, scope, target.dtype())},
          location};
}

static void parseParameter(Lexer &lexer, Kernel &kernel) {
  std::string name = lexer.name("the name of a parameter");
  lexer.expect(":");
  if (lexer.accept("size"))
    kernel.sizes.push_back(name);
  else if (lexer.lookAhead().is("["))
    kernel.inputs.push_back({name, parseType(lexer, Scope::open())});
  else
    kernel.scalars.push_back({name, parseDType(lexer)});
}

Kernel parseKernel(Lexer &lexer, const llvm::StringMap<ReducerRef> &reducers) {
  Kernel kernel;
  lexer.list("(", ")", [&] { parseParameter(lexer, kernel); });
  lexer.expect("->");
  lexer.list("(", ")", [&] {
    std::string name = lexer.name("the name of an output");
    lexer.expect(":");
    kernel.outputs.push_back({name, parseType(lexer, Scope::open())});
  });

  // Whether a call can bind each symbol is for the verifier to say.
  VarSet symbols(kernel.sizes.begin(), kernel.sizes.end());
  Scope scope;
  for (const Buffer &buffer :
       llvm::concat<Buffer>(kernel.inputs, kernel.outputs)) {
    scope.addBuffer(buffer);
    for (const Index &dimension : buffer.type.shape)
      dimension.collectVars(symbols);
  }
  for (const std::string &symbol : symbols)
    scope.addVariable(symbol);
  for (const ScalarParameter &scalar : kernel.scalars)
    scope.addScalar(scalar.name, scalar.dtype);

  BodyParser parser(lexer, reducers);
  lexer.expect("{");
  kernel.requirements = parser.requirements(scope);
  kernel.body = parser.statements(scope);
  kernel.location.nodes = parseSourceNodes(lexer);
  return kernel;
}

/// Parses one tuple of a reducer's parameters, and returns their types.
static std::vector<DType> parseTuple(Lexer &lexer, Scope &scope,
                                     std::vector<std::string> &names) {
  std::vector<DType> dtypes;
  lexer.separated([&] {
    Location location = lexer.location();
    names.push_back(lexer.name("the name of a parameter"));
    if (scope.findValue(names.back()))
      fail(location, "the parameter '{0}' is declared twice",
           spelled(names.back()));
    lexer.expect(":");
    dtypes.push_back(parseDType(lexer));
    scope.addScalar(names.back(), dtypes.back());
  });
  return dtypes;
}

/// Parses one expression per component of a reducer.
static std::vector<Expr> parseComponents(Lexer &lexer, const Scope &scope,
                                         ArrayRef<DType> dtypes) {
  std::vector<Expr> values;
  for (DType dtype : dtypes) {
    if (!values.empty() && !lexer.accept(","))
      lexer.expected(format("one value for each of the reducer's {0} "
                            "components",
                            dtypes.size()));
    Location location = lexer.location();
    values.push_back(parseExpr(lexer, scope, dtype));
    if (values.back().dtype() != dtype)
      fail(location, "expected a value of type {0}, found type {1}", dtype,
           values.back().dtype());
  }
  return values;
}

Reducer parseReducer(Lexer &lexer) {
  Reducer reducer;
  Scope scope;
  lexer.expect("(");
  std::vector<DType> dtypes = parseTuple(lexer, scope, reducer.left);
  lexer.expect(";");
  Location right = lexer.location();
  if (parseTuple(lexer, scope, reducer.right) != dtypes)
    fail(right, "the parameters after ';' must have the types of those before");
  lexer.expect(")");

  lexer.expect("identity");
  lexer.expect("(");
  Location identity = lexer.location();
  for (const Expr &value : parseComponents(lexer, Scope(), dtypes)) {
    if (!value.asConstant())
      fail(identity, "an identity must be a constant, found {0}", value);
    reducer.identity.push_back(*value.asConstant());
  }
  lexer.expect(")");

  lexer.expect("{");
  reducer.results = parseComponents(lexer, scope, dtypes);
  lexer.expect("}");
  return reducer;
}

} // namespace plait
