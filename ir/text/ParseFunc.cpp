#include "ir/graph/Builder.h"
#include "ir/text/Parser.h"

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
  void terminator();

  FuncParser &owner;
  Declared &declared;
  Lexer &lexer;
  Builder builder;
  Scope symbols;
  llvm::StringMap<Value *> values;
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
  } else if (!lexer.at("call")) {
    lexer.expected("a node, such as %y = relu(%x), or 'return'");
  }

  Node *node = operation(start);
  std::vector<Value *> results = node->results();
  if (names.size() != results.size())
    fail(start, "expected {0} name{1} for the results of this node, found {2}",
         results.size(), results.size() == 1 ? "" : "s", names.size());
  for (auto [named, result] : llvm::zip(names, results)) {
    auto &[name, location] = named;
    result->name = name;
    if (!values.try_emplace(name, result).second)
      fail(location, "%{0} is defined twice", spelled(name));
  }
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
  else if (name == "if" || name == "loop")
    unsupported(location, "'{0}' is not supported in a function", name);
  else if (!findOp(name))
    fail(location, "unknown operator '{0}'", spelled(name));

  std::vector<Value *> operands;
  lexer.list("(", ")", [&] { operands.push_back(operand()); });
  Attributes given = attributes();
  builder.location = start;
  return locating(start, [&] {
    return isCall ? builder.call(name, operands, given)
                  : builder.create(name, operands, given);
  });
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
