#include "ir/graph/Control.h"
#include "ir/text/Printer.h"
#include "ir/text/Text.h"
#include "ir/text/Weights.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {

/// A constant with more elements than this does not appear in the text.
static constexpr int64_t maxPrintedElements = 64;

/// How each value is written: `%x` or `@bias`.
using Spellings = llvm::DenseMap<const Value *, std::string>;

static std::string uniqueName(const Value &value, NameSet &taken) {
  return spelled(taken.fresh(value.name.empty() ? "t" : value.name));
}

static void printValue(const Index &index, llvm::raw_ostream &os) {
  // On its own, a symbol in quotes would read as a string.
  std::string text = index.str();
  bool looksLikeString = index.asVar() && text.front() == '"';
  os << (looksLikeString ? "(" + text + ")" : text);
}

static void printValue(double number, llvm::raw_ostream &os) {
  os << Scalar::fromDouble(DType::F64, number).str();
}

static void printValue(const std::string &text, llvm::raw_ostream &os) {
  os << quoted(text);
}

static void printValue(const std::vector<Index> &list, llvm::raw_ostream &os) {
  os << str(list);
}

static void printValue(const std::vector<double> &list, llvm::raw_ostream &os) {
  os << '[';
  llvm::interleaveComma(list, os, [&](double item) { printValue(item, os); });
  os << ']';
}

static void printAttribute(const Attribute &attribute, llvm::raw_ostream &os) {
  std::visit([&](const auto &value) { printValue(value, os); }, attribute);
}

static void printElements(const Tensor &tensor, WeightsWriter *weights,
                          llvm::raw_ostream &os) {
  if (tensor.elements() <= maxPrintedElements) {
    os << '[';
    llvm::ListSeparator comma;
    for (int64_t position = 0; position < tensor.elements(); ++position)
      os << comma << tensor.at(position).str();
    os << ']';
  } else if (weights) {
    os << "weights at " << weights->add(tensor);
  } else {
    os << "elided";
  }
}

namespace {

class FuncPrinter {
public:
  FuncPrinter(const Spellings &constants, llvm::raw_ostream &os)
      : constants(constants), os(os) {}

  void print(const Func &func);

private:
  const std::string &define(const Value *value) {
    return locals[value] = "%" + uniqueName(*value, taken);
  }
  void uses(ArrayRef<Value *> values);
  void node(const Node &node);
  void operation(const Node &node);
  void control(const Node &node);
  void loopHeader(const Loop &loop);
  /// The results from `yielded` on are emitted.
  void region(const Region &body, size_t yielded);
  void annotations(ArrayRef<Value *> results);

  const Spellings &constants;
  llvm::raw_ostream &os;
  Spellings locals;
  NameSet taken;
  unsigned indent = 2;
};

} // namespace

void FuncPrinter::uses(ArrayRef<Value *> values) {
  // The printer is how one looks at a broken graph, so it takes any operand.
  llvm::interleaveComma(values, os, [&](const Value *value) {
    std::string text = (value->constant ? constants : locals).lookup(value);
    os << (text.empty() ? "<undefined " + spelled(value->name) + ">" : text);
  });
}

void FuncPrinter::annotations(ArrayRef<Value *> results) {
  if (llvm::any_of(results, [](Value *result) { return result->slot; })) {
    os << " in [";
    llvm::interleaveComma(results, os, [&](const Value *result) {
      os << (result->slot ? std::to_string(*result->slot) : "_");
    });
    os << ']';
  }
  if (!results.empty())
    os << " : ";
  llvm::interleaveComma(results, os,
                        [&](const Value *result) { os << result->type; });
}

void FuncPrinter::node(const Node &node) {
  std::vector<Value *> results = node.results();
  os.indent(indent);
  llvm::interleaveComma(results, os,
                        [&](Value *result) { os << define(result); });
  if (!results.empty())
    os << " = ";
  node.isControl() ? control(node) : operation(node);
  annotations(results);
  printSourceNodes(node.location, os);
  os << '\n';
}

void FuncPrinter::operation(const Node &node) {
  if (node.isCall())
    os << "call @" << spelled(node.callee);
  else
    os << node.op->name;
  os << '(';
  uses(node.operands());
  os << ')';
  if (!node.attributes.empty()) {
    os << " {";
    llvm::interleaveComma(node.attributes, os, [&](const auto &entry) {
      os << spelled(entry.first) << " = ";
      printAttribute(entry.second, os);
    });
    os << '}';
  }
}

void FuncPrinter::control(const Node &node) {
  os << node.op->name << ' ';
  if (node.is("loop")) {
    loopHeader(Loop(node));
    region(node.region(), node.operands().size());
  } else if (node.is("if")) {
    uses(node.operands());
    region(node.region(0), node.results().size());
    os << " else";
    region(node.region(1), node.results().size());
  } else {
    llvm::interleaveComma(node.symbols, os,
                          [&](StringRef name) { os << Index::var(name); });
    os << (node.operands().empty() ? "" : " = ");
    uses(node.operands());
  }
}

void FuncPrinter::loopHeader(const Loop &loop) {
  std::vector<Value *> parameters = loop.body().parameters();
  for (const Value *parameter : parameters)
    define(parameter);
  os << Index::var(loop.step());
  if (std::optional<Index> count = loop.count())
    os << " in " << *count;
  if (std::optional<size_t> position = loop.condition())
    os << " while " << locals[parameters[*position]];
  if (parameters.empty())
    return;
  os << " carry (";
  llvm::ListSeparator comma;
  for (auto [parameter, start] : llvm::zip(parameters, loop.node.operands())) {
    os << comma << locals[parameter];
    if (parameter->type != start->type)
      os << ": " << parameter->type;
    os << " = ";
    uses(start);
  }
  os << ')';
}

void FuncPrinter::region(const Region &body, size_t yielded) {
  os << " {\n";
  indent += 2;
  for (const Node *each : body.nodes())
    node(*each);
  os.indent(indent) << (yielded ? "yield " : "yield");
  uses(body.results().take_front(yielded));
  if (yielded < body.results().size()) {
    os << " emit ";
    uses(body.results().drop_front(yielded));
  }
  indent -= 2;
  os << '\n';
  os.indent(indent) << '}';
}

void FuncPrinter::print(const Func &func) {
  os << "func @" << spelled(func.name) << '(';
  llvm::interleaveComma(func.body.parameters(), os, [&](const Value *value) {
    os << (locals[value] = "%" + spelled(taken.fresh(value->name))) << ": "
       << value->type;
  });
  os << ") -> (";
  llvm::ListSeparator comma;
  for (auto [name, result] : llvm::zip(func.resultNames, func.body.results()))
    os << comma << spelled(name) << ": " << result->type;
  os << ") {\n";
  for (const Node *each : func.body.nodes())
    node(*each);
  os << (func.body.results().empty() ? "  return" : "  return ");
  uses(func.body.results());
  os << "\n}\n";
}

static void printStepArgument(const Attribute &argument,
                              llvm::raw_ostream &os) {
  if (const auto *text = std::get_if<std::string>(&argument)) {
    auto [block, loop] = StringRef(*text).split('.');
    if (isIdentifier(block) && isIdentifier(loop)) {
      os << *text;
      return;
    }
  }
  printAttribute(argument, os);
}

void print(const Script &script, llvm::raw_ostream &os) {
  os << "schedule "
     << (script.isPattern ? quoted(script.target)
                          : "@" + spelled(script.target));
  printSteps(script.steps, os);
}

void printSteps(ArrayRef<Step> steps, llvm::raw_ostream &os) {
  os << " {\n";
  for (const Step &step : steps) {
    os << "  ";
    llvm::interleaveComma(step.results, os,
                          [&](StringRef name) { os << spelled(name); });
    os << (step.results.empty() ? "" : " = ") << spelled(step.primitive) << '(';
    llvm::interleaveComma(step.arguments, os, [&](const Attribute &argument) {
      printStepArgument(argument, os);
    });
    os << ")\n";
  }
  os << "}\n";
}

void printModule(const Module &module, WeightsWriter *weights,
                 llvm::raw_ostream &os) {
  llvm::ListSeparator blankLine("\n");
  Spellings constants;
  NameSet constantNames;
  for (const Value *value : module.constants()) {
    if (constants.empty())
      os << blankLine;
    constants[value] = "@" + uniqueName(*value, constantNames);
    os << "const " << constants[value] << ": " << value->type << " = ";
    printElements(*value->constant, weights, os);
    os << '\n';
  }

  ReducerTable table;
  for (const ReducerRef &reducer : module.reducers)
    table.add(reducer);
  for (const Kernel &kernel : module.kernels())
    table.addThoseOf(kernel);
  for (const Reducer *reducer : table.reducers())
    printReducer(*reducer, table, os << blankLine);
  for (const Kernel &kernel : module.kernels())
    printKernel(kernel, table, os << blankLine);
  for (const Script &script : module.scripts)
    print(script, os << blankLine);
  for (const Func &func : module.funcs())
    FuncPrinter(constants, os << blankLine).print(func);
}

void print(const Module &module, llvm::raw_ostream &os) {
  printModule(module, nullptr, os);
}

} // namespace plait
