#include "utils/driver/Inspect.h"

#include "ir/loop/Site.h"
#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "transforms/graph/GraphUtils.h"
#include "utils/driver/Outputs.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringExtras.h"

namespace plait {
namespace {

using Counts = std::map<std::string, int64_t>;

void printSection(StringRef title, ArrayRef<std::string> lines,
                  llvm::raw_ostream &os) {
  os << title << ":\n";
  for (const std::string &line : lines)
    os << "  " << line << "\n";
}

std::string describe(const frontend::OnnxPort &port) {
  std::string text = spelled(port.name) + ": ";
  if (!port.unsupportedType.empty())
    return text + port.unsupportedType;
  text += port.isOptional ? "optional " : "";
  text += port.isSequence ? "sequence of " : "";
  text += port.element ? port.element->name() : "?";
  if (!port.shape)
    return text + "[...]";
  std::vector<std::string> dims;
  for (const auto &[size, name] : *port.shape)
    dims.push_back(size           ? std::to_string(*size)
                   : name.empty() ? "?"
                                  : spelled(name));
  return format("{0}[{1}]", text, llvm::join(dims, ", "));
}

void printDeclaredPorts(const frontend::OnnxGraph &graph,
                        llvm::raw_ostream &os) {
  std::vector<std::string> inputs, outputs;
  for (const frontend::OnnxPort &input : graph.inputs)
    if (!graph.initializers.contains(input.name))
      inputs.push_back(describe(input));
  for (const frontend::OnnxPort &output : graph.outputs)
    outputs.push_back(describe(output));
  printSection("inputs", inputs, os);
  printSection("outputs", outputs, os);
}

void printPorts(const Func &func, llvm::raw_ostream &os) {
  std::vector<std::string> inputs, outputs;
  for (const Value *input : func.body.parameters())
    inputs.push_back(format("{0}: {1}", spelled(input->name), input->type));
  for (auto [name, output] : llvm::zip(func.resultNames, func.body.results()))
    outputs.push_back(format("{0}: {1}", spelled(name), output->type));
  printSection("inputs", inputs, os);
  printSection("outputs", outputs, os);
}

void countOperators(const frontend::OnnxGraph &graph, Counts &counts) {
  using Subgraph = std::shared_ptr<const frontend::OnnxGraph>;
  for (const frontend::OnnxNode &node : graph.nodes) {
    ++counts[node.qualifiedType()];
    for (const auto &[name, value] : node.attributes)
      if (const auto *inner = std::get_if<Subgraph>(&value))
        countOperators(**inner, counts);
  }
}

std::string operatorOf(const Node &node) {
  return node.isCall() ? "@" + node.callee : node.op->name.str();
}

void printOperators(const Counts &counts, llvm::raw_ostream &os) {
  std::multimap<int64_t, std::string, std::greater<>> rows;
  for (const auto &[name, count] : counts)
    rows.emplace(count, name);
  os << "operators:\n";
  for (const auto &[count, name] : rows)
    os << format("{0,7}  {1}\n", count, printable(name));
}

/// The terms of all sums of products.
Index multiplyAdds(const Kernel &kernel) {
  Index total = 0;
  for (const Site &site : sitesOf(kernel.body)) {
    const Block &block = *site.block;
    if (!block.reducer || block.reducer->name != "sum" ||
        block.values.front().asOp() != ScalarOp::Mul)
      continue;
    Index points = 1;
    for (const Axis &axis : block.axes)
      points = points * axis.extent;
    total = total + points;
  }
  return total;
}

/// The body of a loop counts once, and so does each arm of a branch.
void printCost(const Module &module, llvm::raw_ostream &os) {
  int64_t elements = 0, bytes = 0;
  for (const Value *value : module.constants()) {
    elements += value->constant->elements();
    bytes += value->constant->bytes();
  }
  Index work = 0;
  for (const Node *node : module.nodes())
    if (!node->isControl())
      work = work + multiplyAdds(kernelOf(*node, module));
  printSection(
      "cost",
      {format("weights: {0:N} elements in {1:N} bytes", elements, bytes),
       "multiply-adds: " + (work.isConstant()
                                ? format("{0:N}", work.constantTerm())
                                : work.str())},
      os);
}

/// A quoted string of DOT with one line for each of `lines`.
std::string label(ArrayRef<std::string> lines) {
  std::string text = "\"";
  llvm::ListSeparator newline("\\n");
  for (const std::string &line : lines) {
    text += StringRef(newline);
    for (char c : validUtf8(printable(line))) {
      if (c == '"' || c == '\\')
        text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, c);
    }
  }
  return text + '"';
}

} // namespace

void inspect(const std::shared_ptr<const SourceFile> &source,
             const LoadOptions &options, llvm::raw_ostream &os) {
  Counts counts;
  std::optional<frontend::OnnxModel> onnx = readOnnx(source);
  if (onnx)
    countOperators(onnx->graph, counts);
  std::unique_ptr<Module> module;
  try {
    module = loadModel(source, options);
  } catch (const Error &) {
    if (onnx) {
      printDeclaredPorts(onnx->graph, os);
      printOperators(counts, os);
    }
    throw;
  }
  verify(*module);
  inlineFuncs(*module, {});
  module->eraseUnused();
  if (!onnx)
    for (const Node *node : module->nodes())
      ++counts[operatorOf(*node)];
  printPorts(module->entry(), os);
  printOperators(counts, os);
  printCost(*module, os);
}

void printDot(const Module &module, llvm::raw_ostream &os) {
  const Func &func = module.entry();
  // The vertex that gives each value. Constants have none.
  llvm::DenseMap<const Value *, size_t> origins;
  size_t vertices = 0;
  auto addVertex = [&](StringRef shape, ArrayRef<std::string> lines,
                       ArrayRef<Value *> operands, ArrayRef<Value *> results) {
    os << format("  v{0} [shape={1}, label={2}];\n", vertices, shape,
                 label(lines));
    for (const Value *operand : operands)
      if (origins.contains(operand))
        os << format("  v{0} -> v{1} [label={2}];\n", origins[operand],
                     vertices, label(format("{0}", operand->type)));
    for (const Value *result : results)
      origins[result] = vertices;
    ++vertices;
  };

  os << "digraph model {\n";
  for (Value *input : func.body.parameters())
    addVertex("ellipse", input->name, {}, input);
  for (const Node *node : func.body.nodes()) {
    if (isView(*node)) {
      if (auto origin = origins.find(node->operand(0)); origin != origins.end())
        origins.insert({node->result(), origin->second});
      continue;
    }
    std::vector<std::string> lines = {operatorOf(*node)};
    for (const auto &[name, type] : node->location.nodes)
      lines.push_back(format("{0} ({1})", name, type));
    addVertex("box", lines, node->usedValues(), node->results());
  }
  for (auto [name, output] : llvm::zip(func.resultNames, func.body.results()))
    addVertex("ellipse", name, output, {});
  os << "}\n";
}

} // namespace plait
