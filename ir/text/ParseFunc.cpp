#include "ir/graph/Control.h"
#include "ir/text/Parser.h"

#include "llvm/Support/SaveAndRestore.h"

namespace plait {

/// Takes `%name` or `%12`.
static std::string parseLocal(Lexer &lexer) {
  if (!lexer.accept("%"))
    lexer.expected("a value, such as %x");
  if (lexer.peek().kind == Token::Kind::Integer)
    return lexer.take().name();
  return lexer.name("the name of a value");
}

class FuncParser::BodyParser {
public:
  BodyParser(FuncParser &owner, Declared &declared, unsigned depth);

  /// Returns the height of the function.
  unsigned parse();

private:
  Value *operand();
  Attributes attributes();
  void node();
  Node *operation(const Location &start);
  void resolveCallee(StringRef callee, const Location &location);
  void annotations(const Node &node);
  void define(Value *value, const std::string &name, const Location &location);
  std::string newSymbol(StringRef what);

  Node *branch();
  Node *loop();
  std::vector<std::string> newSymbols();
  Node *bind();
  /// Parses the braces of a region. `open` declares what it starts with.
  void region(Region &body, function_ref<void()> open = nullptr);
  void finish(Node &node);
  void terminator();

  FuncParser &owner;
  Declared &declared;
  Lexer &lexer;
  Builder builder;
  Scope symbols;
  llvm::StringMap<Value *> values;
  /// The names in `values` that the innermost region defines.
  std::vector<std::string> locals;
  unsigned depth, height = 1;
};

FuncParser::BodyParser::BodyParser(FuncParser &owner, Declared &declared,
                                   unsigned depth)
    : owner(owner), declared(declared), lexer(declared.body),
      builder(owner.module, declared.func.body), depth(depth) {
  for (Value *parameter : declared.func.body.parameters()) {
    values[parameter->name] = parameter;
    for (const Index &dimension : parameter->type.shape)
      for (const std::string &symbol : dimension.vars())
        symbols.addVariable(symbol);
  }
}

unsigned FuncParser::BodyParser::parse() {
  lexer.expect("{");
  while (!lexer.at("return"))
    node();
  terminator();
  lexer.expect("}");
  return height;
}

Value *FuncParser::BodyParser::operand() {
  Location location = lexer.location();
  if (lexer.at("@")) {
    std::string name = lexer.global("a constant");
    if (Value *constant = owner.constants.lookup(name))
      return constant;
    fail(location, "there is no constant @{0}", spelled(name));
  }
  std::string name = parseLocal(lexer);
  if (Value *value = values.lookup(name))
    return value;
  fail(location, "%{0} is not defined before this use", spelled(name));
}

Attributes FuncParser::BodyParser::attributes() {
  Attributes result;
  if (lexer.at("{"))
    lexer.list("{", "}", [&] {
      Location location = lexer.location();
      std::string name = lexer.name("the name of an attribute");
      lexer.expect("=");
      if (!result.emplace(name, parseAttribute(lexer, symbols)).second)
        fail(location, "the attribute '{0}' is given twice", spelled(name));
    });
  return result;
}

void FuncParser::BodyParser::node() {
  Location start = lexer.location();
  std::vector<std::pair<std::string, Location>> names;
  if (lexer.at("%")) {
    lexer.separated([&] {
      Location location = lexer.location();
      names.emplace_back(parseLocal(lexer), location);
    });
    lexer.expect("=");
  } else if (!llvm::is_contained<StringRef>(
                 {"call", "if", "loop", "bind", "draw"}, lexer.peek().text)) {
    lexer.expected(format("a node, such as %y = relu(%x), or '{0}'",
                          builder.place().parent() ? "yield" : "return"));
  }

  builder.location = start;
  Node *node = lexer.accept("if")     ? branch()
               : lexer.accept("loop") ? loop()
               : lexer.accept("bind") ? bind()
               : lexer.accept("draw") ? addDraw(builder, newSymbols())
                                      : operation(start);
  std::vector<Value *> results = node->results();
  if (names.size() != results.size())
    fail(start, "expected {0} name{1} for the results of this node, found {2}",
         results.size(), results.size() == 1 ? "" : "s", names.size());
  for (auto [named, result] : llvm::zip(names, results))
    define(result, named.first, named.second);
  for (const std::string &symbol : node->symbols)
    symbols.addVariable(symbol);
  annotations(*node);
  node->location.nodes = parseSourceNodes(lexer);
}

Node *FuncParser::BodyParser::operation(const Location &start) {
  bool isCall = lexer.accept("call");
  Location location = lexer.location();
  std::string name = isCall ? lexer.global("a kernel or function")
                            : lexer.name("an operator or 'call'");
  if (isCall)
    resolveCallee(name, location);
  else if (!findOp(name))
    fail(location, "unknown operator '{0}'", spelled(name));

  std::vector<Value *> operands;
  lexer.list("(", ")", [&] { operands.push_back(operand()); });
  Attributes given = attributes();
  return locating(start, [&] {
    return isCall ? builder.call(name, operands, given)
                  : builder.create(name, operands, given);
  });
}

void FuncParser::BodyParser::define(Value *value, const std::string &name,
                                    const Location &location) {
  value->name = name;
  if (!values.try_emplace(name, value).second)
    fail(location, "%{0} is defined twice", spelled(name));
  locals.push_back(name);
}

std::string FuncParser::BodyParser::newSymbol(StringRef what) {
  Location location = lexer.location();
  std::string name = lexer.name(what);
  if (symbols.findValue(name))
    fail(location, "the symbol '{0}' is bound twice", spelled(name));
  owner.module.reserveSymbol(name);
  return name;
}

void FuncParser::BodyParser::region(Region &body, function_ref<void()> open) {
  Lexer::Nesting nesting(lexer);
  Scope outer = symbols;
  llvm::SaveAndRestore innerSymbols(symbols, Scope::inside(outer));
  llvm::SaveAndRestore innerLocals(locals, {});
  builder.inside(body, [&] {
    if (open)
      open();
    lexer.expect("{");
    while (!lexer.at("yield"))
      node();
  });

  Location end = lexer.locationOf(lexer.take());
  std::vector<Value *> results;
  auto addResult = [&] { results.push_back(operand()); };
  if (!lexer.at("}") && !lexer.at("emit"))
    lexer.separated(addResult);
  if (const Node &holder = *body.parent(); holder.is("loop")) {
    if (results.size() != holder.operands().size())
      fail(end, "the loop carries {0} values, but this yields {1}",
           holder.operands().size(), results.size());
    if (lexer.accept("emit"))
      lexer.separated(addResult);
  }
  lexer.expect("}");
  body.terminator().setOperands(std::move(results));
  body.terminator().location = end;
  for (const std::string &name : locals)
    values.erase(name);
}

/// The types that follow the regions name the symbols that the results need.
void FuncParser::BodyParser::finish(Node &node) {
  Lexer ahead = lexer;
  if (ahead.accept("in"))
    ahead.list("[", "]", [&] { ahead.take(); });
  std::vector<Type> written;
  if (ahead.accept(":"))
    ahead.separated(
        [&] { written.push_back(parseType(ahead, Scope::open())); });
  finishControl(builder, node, [&](size_t result, size_t axis) {
    if (result < written.size() && axis < written[result].rank())
      if (const std::string *name = written[result].shape[axis].asVar();
          name && !symbols.findValue(*name))
        return *name;
    return owner.module.freshSymbol("size");
  });
}

Node *FuncParser::BodyParser::branch() {
  Node *node = beginIf(builder, operand());
  region(node->region(0));
  lexer.expect("else");
  region(node->region(1));
  finish(*node);
  return node;
}

Node *FuncParser::BodyParser::loop() {
  Location start = builder.location, stepLocation = lexer.location();
  bool isValueToo = lexer.accept("%");
  std::string step = newSymbol("the name of the step");
  std::optional<Index> count;
  if (lexer.accept("in"))
    count = parseIndex(lexer, symbols);
  std::optional<std::string> condition;
  if (lexer.accept("while"))
    condition = parseLocal(lexer);

  std::vector<std::pair<std::string, Location>> names;
  std::vector<Value *> starts;
  std::vector<Type> types;
  std::optional<size_t> position;
  if (lexer.accept("carry"))
    lexer.list("(", ")", [&] {
      Location location = lexer.location();
      names.emplace_back(parseLocal(lexer), location);
      if (names.back().first == condition)
        position = starts.size();
      std::optional<Type> written;
      if (lexer.accept(":"))
        written = parseType(lexer, Scope::open());
      lexer.expect("=");
      starts.push_back(operand());
      types.push_back(written.value_or(starts.back()->type));
    });
  if (condition && !position)
    fail(start, "the condition %{0} must be one of the carried values",
         spelled(*condition));

  Node *node = beginLoop(builder, step, count, position, starts, types);
  region(node->region(), [&] {
    symbols.addVariable(step);
    for (auto [named, parameter] :
         llvm::zip(names, node->region().parameters())) {
      define(parameter, named.first, named.second);
      for (const Index &dim : parameter->type.shape)
        if (const std::string *symbol = dim.asVar())
          symbols.addVariable(*symbol);
    }
    if (isValueToo)
      define(builder.indices({Index::var(step)}, {}), step, stepLocation);
  });
  finish(*node);
  return node;
}

std::vector<std::string> FuncParser::BodyParser::newSymbols() {
  std::vector<std::string> names;
  lexer.separated([&] { names.push_back(newSymbol("the name of a symbol")); });
  return names;
}

Node *FuncParser::BodyParser::bind() {
  std::vector<std::string> names = newSymbols();
  lexer.expect("=");
  return addBind(builder, operand(), std::move(names));
}

void FuncParser::BodyParser::resolveCallee(StringRef callee,
                                           const Location &location) {
  if (auto found = owner.funcs.find(callee); found != owner.funcs.end())
    height =
        std::max(height, 1 + owner.define(found->second, location, depth + 1));
  else if (!owner.module.findKernel(callee))
    fail(location, "there is no kernel or function @{0}", spelled(callee));
}

/// Parses the slots and the types of the results, where they are written.
void FuncParser::BodyParser::annotations(const Node &node) {
  std::vector<Value *> results = node.results();
  auto forEachResult = [&](StringRef what, function_ref<void(Value &)> item) {
    for (Value *result : results) {
      if (result != results.front() && !lexer.accept(","))
        lexer.expected(format("{0} for %{1} too", what, spelled(result->name)));
      item(*result);
    }
  };
  if (lexer.accept("in")) {
    lexer.expect("[");
    forEachResult("a slot", [&](Value &result) {
      if (!lexer.accept("_"))
        result.slot = lexer.integer("the number of a slot, or '_'");
    });
    lexer.expect("]");
  }
  if (lexer.accept(":"))
    forEachResult("a type", [&](Value &result) {
      Location location = lexer.location();
      Type written = parseType(lexer, Scope::open());
      if (written != result.type)
        fail(location, "%{0} has type {1}, but {2} is written",
             spelled(result.name), result.type, written);
    });
}

void FuncParser::BodyParser::terminator() {
  Func &func = declared.func;
  Location start = lexer.locationOf(lexer.take());
  std::vector<Value *> results;
  if (!lexer.at("}"))
    lexer.separated([&] {
      Location location = lexer.location();
      size_t position = results.size();
      results.push_back(operand());
      if (position < declared.resultTypes.size() &&
          results.back()->type != declared.resultTypes[position])
        fail(location, "the result '{0}' is declared {1}, but this is {2}",
             spelled(func.resultNames[position]),
             declared.resultTypes[position], results.back()->type);
    });
  if (results.size() != func.resultNames.size())
    fail(start, "@{0} declares {1} result{2}, but returns {3}",
         spelled(func.name), func.resultNames.size(),
         func.resultNames.size() == 1 ? "" : "s", results.size());
  func.body.terminator().setOperands(std::move(results));
  func.body.terminator().location = start;
}

static void skipBraces(Lexer &lexer) {
  Location open = lexer.location();
  lexer.expect("{");
  for (size_t depth = 1; depth > 0;) {
    if (lexer.atEnd())
      fail(open, "this brace is never closed");
    Token token = lexer.take();
    depth += token.is("{");
    depth -= token.is("}");
  }
}

void FuncParser::declare(Lexer &lexer, Func &func) {
  NameSet parameters;
  lexer.list("(", ")", [&] {
    Location location = lexer.location();
    std::string name = parseLocal(lexer);
    if (!parameters.reserve(name))
      fail(location, "%{0} is defined twice", spelled(name));
    lexer.expect(":");
    func.body.addParameter(name, parseType(lexer, Scope::open()));
  });
  lexer.expect("->");
  std::vector<Type> resultTypes;
  lexer.list("(", ")", [&] {
    func.resultNames.push_back(lexer.name("the name of a result"));
    lexer.expect(":");
    resultTypes.push_back(parseType(lexer, Scope::open()));
  });
  funcs.try_emplace(func.name, Declared{func, lexer, std::move(resultTypes)});
  skipBraces(lexer);
}

unsigned FuncParser::define(Declared &declared, const Location &call,
                            unsigned depth) {
  if (declared.isStarted && !declared.height)
    fail(call, "@{0} calls itself, directly or not; functions may not recurse",
         spelled(declared.func.name));
  if (depth + std::max(declared.height, 1U) > maxNesting)
    fail(call, "calls of functions nest more than {0} levels deep", maxNesting);
  if (!std::exchange(declared.isStarted, true))
    declared.height = BodyParser(*this, declared, depth).parse();
  return declared.height;
}

void FuncParser::parseBodies() {
  for (const Func &func : module.funcs())
    define(funcs.find(func.name)->second, func.location, 0);
}

} // namespace plait
