#include "ir/text/Parser.h"
#include "ir/text/Spelling.h"
#include "ir/text/Text.h"
#include "ir/text/Weights.h"

namespace plait {

/// How many elements one written value may stand for.
static constexpr int64_t maxRepeatedElements = int64_t(1) << 26;
static constexpr size_t maxWrittenRank = 64;

DType parseDType(Lexer &lexer) {
  std::optional<DType> dtype = dtypeNamed(lexer.peek().text);
  if (!dtype)
    lexer.expected("an element type (f16, bf16, f32, f64, i8 to i64, u8 to "
                   "u64, or bool)");
  lexer.take();
  return *dtype;
}

Type parseType(Lexer &lexer, const Scope &scope) {
  Type type{parseDType(lexer)};
  lexer.list("[", "]", [&] {
    Location location = lexer.location();
    if (type.rank() == maxWrittenRank)
      fail(location, "a type may have at most {0} dimensions", maxWrittenRank);
    type.shape.push_back(parseIndex(lexer, scope));
    const Index &dimension = type.shape.back();
    if (dimension.isConstant() && dimension.constantTerm() < 0)
      fail(location, "a dimension may not be negative, found {0}", dimension);
  });
  return type;
}

/// Whether an attribute, or an element of one, is followed by `token`.
static bool endsAttribute(const Token &token) {
  return token.is(",") || token.is(")") || token.is("]") || token.is("}");
}

/// Parses an `Index` or a `double`.
static Attribute parseNumber(Lexer &lexer, const Scope &scope) {
  unsigned length = literalLength(lexer);
  if (!length || !endsAttribute(lexer.lookAhead(length)))
    return parseIndex(lexer, scope);
  Literal literal = parseLiteral(lexer);
  if (isFloat(literal.natural))
    return literal.as(DType::F64).toDouble();
  return Index(literal.as(literal.natural).toInt());
}

static Attribute parseList(Lexer &lexer, const Scope &scope) {
  Location location = lexer.location();
  std::vector<Index> indices;
  std::vector<double> numbers;
  bool hasFloat = false, hasSymbol = false;
  lexer.list("[", "]", [&] {
    Attribute element = parseNumber(lexer, scope);
    if (const auto *index = std::get_if<Index>(&element)) {
      indices.push_back(*index);
      numbers.push_back(double(index->constantTerm()));
      hasSymbol |= !index->isConstant();
    } else {
      numbers.push_back(std::get<double>(element));
      hasFloat = true;
    }
  });
  if (hasFloat && hasSymbol)
    fail(location, "a list may not hold both floats and symbols");
  return hasFloat ? Attribute(numbers) : Attribute(indices);
}

Attribute parseAttribute(Lexer &lexer, const Scope &scope) {
  if (lexer.at("["))
    return parseList(lexer, scope);
  if (lexer.peek().kind == Token::Kind::String &&
      endsAttribute(lexer.lookAhead()))
    return lexer.take().name();
  return parseNumber(lexer, scope);
}

std::vector<Location::Node> parseSourceNodes(Lexer &lexer) {
  std::vector<Location::Node> nodes;
  if (lexer.accept("from"))
    lexer.list("(", ")", [&] {
      nodes.push_back({lexer.string("the name of a node, in quotes"),
                       lexer.name("the type of the node")});
    });
  return nodes;
}

static Attribute parseStepArgument(Lexer &lexer) {
  if (!lexer.peek().isName() || !lexer.lookAhead().is("."))
    return parseAttribute(lexer, Scope::open());
  std::string block = lexer.take().name();
  lexer.take();
  return block + "." + lexer.name("the name of a loop");
}

static Step parseStep(Lexer &lexer) {
  Step step{.location = lexer.location()};
  if (!lexer.peek().isName())
    lexer.expected("a step, such as io, ii = split(i, 8), or '}'");
  if (!lexer.lookAhead().is("(")) {
    lexer.separated(
        [&] { step.results.push_back(lexer.name("the name of a result")); });
    lexer.expect("=");
  }
  step.primitive = lexer.name("a primitive");
  lexer.list("(", ")",
             [&] { step.arguments.push_back(parseStepArgument(lexer)); });
  return step;
}

void parseVersion(Lexer &lexer, const Location &location) {
  if (int64_t version = lexer.integer("a number"); version != textVersion)
    unsupported(location,
                "this text has format version {0}, but this plait reads {1}",
                version, textVersion);
}

std::vector<Step> parseSteps(Lexer &lexer) {
  std::vector<Step> steps;
  lexer.expect("{");
  while (!lexer.accept("}"))
    steps.push_back(parseStep(lexer));
  return steps;
}

Script parseScript(Lexer &lexer, const Location &location) {
  Script script{.location = location};
  script.isPattern = lexer.peek().kind == Token::Kind::String;
  script.target = script.isPattern
                      ? lexer.take().name()
                      : lexer.global("a pattern in quotes or a kernel");
  script.steps = parseSteps(lexer);
  return script;
}

namespace {

class ModuleParser {
public:
  ModuleParser(std::shared_ptr<const SourceFile> source, StringRef folder,
               Module &module)
      : lexer(std::move(source)), folder(folder), module(module),
        funcs(module, constants) {}

  void parse() {
    while (!lexer.atEnd())
      item();
    funcs.parseBodies();
  }

private:
  void item();
  std::string newName(NameSet &taken, StringRef what);
  void weightsFile(const Location &location);
  void constant();
  Tensor elements(const Type &type);
  void reducer(const Location &location);
  void kernel(Kernel::Stage stage, const Location &location);

  Lexer lexer;
  StringRef folder;
  Module &module;
  std::optional<WeightsReader> weights;
  NameSet constantNames, reducerNames, calleeNames;
  llvm::StringMap<Value *> constants;
  llvm::StringMap<ReducerRef> reducers;
  FuncParser funcs;
};

} // namespace

void ModuleParser::item() {
  Location location = lexer.location();
  for (auto [stage, word] : stageWords) {
    if (!lexer.accept(word))
      continue;
    lexer.expect("kernel");
    return kernel(stage, location);
  }
  if (lexer.accept("kernel")) {
    kernel(Kernel::Stage::Unscheduled, location);
  } else if (lexer.accept("func")) {
    Func &func = module.addFunc(newName(calleeNames, "the function's name"));
    func.location = location;
    funcs.declare(lexer, func);
  } else if (lexer.accept("const")) {
    constant();
  } else if (lexer.accept("reducer")) {
    reducer(location);
  } else if (lexer.accept("schedule")) {
    module.scripts.push_back(parseScript(lexer, location));
  } else if (lexer.accept("weights")) {
    weightsFile(location);
  } else if (lexer.accept("version")) {
    parseVersion(lexer, location);
  } else {
    lexer.expected("'const', 'func', 'kernel', 'reducer' or 'schedule'");
  }
}

std::string ModuleParser::newName(NameSet &taken, StringRef what) {
  Location location = lexer.location();
  std::string name = lexer.global(what);
  if (!taken.reserve(name))
    fail(location, "@{0} is defined twice", spelled(name));
  return name;
}

void ModuleParser::weightsFile(const Location &location) {
  if (weights)
    fail(location, "a module has at most one weights file");
  Location nameLocation = lexer.location();
  std::string name = lexer.string("the name of a file, in quotes");
  lexer.expect("hash");
  std::string hash = lexer.string("the hash of the file, in quotes");
  locating(nameLocation, [&] { weights.emplace(folder, name, hash); });
}

void ModuleParser::constant() {
  std::string name = newName(constantNames, "the constant's name");
  lexer.expect(":");
  Location location = lexer.location();
  Type type = parseType(lexer, Scope::open());
  if (!type.staticShape())
    fail(location, "a constant needs a shape without symbols, found {0}", type);
  lexer.expect("=");
  Tensor tensor = locating(lexer.location(), [&] { return elements(type); });
  constants[name] = module.addConstant(name, std::move(tensor));
}

Tensor ModuleParser::elements(const Type &type) {
  if (lexer.at("elided"))
    fail({}, "this constant was elided when the module was printed; write the "
             "module with -o FILE.plait, which keeps its weights");
  if (lexer.accept("weights")) {
    if (!weights)
      fail({}, "no 'weights' line before this constant names a file");
    lexer.expect("at");
    return weights->read(type, lexer.integer("an offset in the file"));
  }

  int64_t count = type.elements().constantTerm();
  std::vector<Scalar> values;
  auto parseValue = [&] {
    values.push_back(parseLiteral(lexer).as(type.dtype));
  };
  if (lexer.at("[")) {
    lexer.list("[", "]", parseValue);
    if (int64_t(values.size()) != count)
      fail({}, "expected {0} element{1} for {2}, found {3}", count,
           count == 1 ? "" : "s", type, values.size());
  } else {
    parseValue();
    if (count > maxRepeatedElements)
      fail({}, "one value may fill at most {0} elements, but {1} has {2}",
           maxRepeatedElements, type, count);
  }
  Tensor tensor = Tensor::allocate(type.dtype, *type.staticShape());
  for (int64_t position = 0; position < count; ++position)
    tensor.set(position, values[values.size() == 1 ? 0 : position]);
  return tensor;
}

void ModuleParser::reducer(const Location &location) {
  std::string name = newName(reducerNames, "the reducer's name");
  auto result = std::make_shared<Reducer>(parseReducer(lexer));
  result->name = name;
  result->location = location;
  reducers[name] = result;
  module.reducers.push_back(result);
}

void ModuleParser::kernel(Kernel::Stage stage, const Location &location) {
  std::string name = newName(calleeNames, "the kernel's name");
  Kernel result = parseKernel(lexer, reducers);
  result.name = name;
  result.stage = stage;
  result.location.merge(location);
  module.addKernel(std::move(result));
}

std::unique_ptr<Module> parseModule(std::shared_ptr<const SourceFile> source,
                                    StringRef folder) {
  auto module = std::make_unique<Module>();
  ModuleParser(std::move(source), folder, *module).parse();
  return module;
}

} // namespace plait
