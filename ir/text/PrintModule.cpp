#include "ir/ops/OpDef.h"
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
  void define(const Value *value) {
    os << (locals[value] = "%" + uniqueName(*value, taken));
  }
  void uses(ArrayRef<Value *> values);
  void node(const Node &node);
  void annotations(ArrayRef<Value *> results);

  const Spellings &constants;
  llvm::raw_ostream &os;
  Spellings locals;
  NameSet taken;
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
  os << "  ";
  llvm::interleaveComma(results, os, [&](Value *result) { define(result); });
  if (!results.empty())
    os << " = ";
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
  annotations(results);
  printSourceNodes(node.location, os);
  os << '\n';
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
                          : "@" + spelled(script.target))
     << " {\n";
  for (const Step &step : script.steps) {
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
