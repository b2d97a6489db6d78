#include "frontend/Inputs.h"

#include "frontend/Ports.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::frontend {

/// Exporters also spell "unknown" as a name, which does not make sizes equal.
static bool isNamed(const OnnxPort::Dim &dim) {
  return !llvm::is_contained<StringRef>({"", "?", "*", "-1", "None"}, dim.name);
}

static std::string listNames(ArrayRef<std::string> names) {
  auto quote = [](const std::string &name) { return plait::quoted(name); };
  return names.empty() ? "none"
                       : llvm::join(llvm::map_range(names, quote), ", ");
}

namespace {

class InputResolver {
public:
  InputResolver(const OnnxGraph &graph, const ImportOptions &options)
      : graph(graph), inputs(tensorPortsOf(graph.inputs)), options(options) {}

  std::vector<std::pair<std::string, Type>> resolve() {
    nameDims();
    for (const auto &[name, shape] : options.shapes)
      fixShape(findInput(name), shape);
    for (const auto &[name, tensor] : options.bind)
      bind(findInput(name), tensor);
    for (const auto &[name, size] : options.dims)
      fixDim(name, size);

    std::vector<std::pair<std::string, Type>> parameters;
    for (const OnnxPort &input : inputs)
      if (isGiven(input) && !options.bind.contains(input.name))
        parameters.emplace_back(input.name,
                                Type{dtypeOf(input), shapeOf(input)});
    return parameters;
  }

private:
  bool isGiven(const OnnxPort &input) const {
    return !graph.initializers.contains(input.name);
  }

  /// Gives each dimension that has no size a symbol. Those that the file names
  /// come first, so that they keep their names.
  void nameDims() {
    NameSet names;
    for (bool named : {true, false})
      for (const OnnxPort &input : inputs) {
        if (!input.shape)
          continue;
        for (auto [axis, dim] : llvm::enumerate(*input.shape)) {
          if (dim.size || isNamed(dim) != named)
            continue;
          if (named && !symbolNamed.contains(dim.name))
            symbolNamed[dim.name] = names.fresh(toIdentifier(dim.name));
          symbolOf[&dim] = named ? symbolNamed[dim.name]
                                 : names.fresh(toIdentifier(
                                       format("{0}_{1}", input.name, axis)));
          symbols.insert(symbolOf[&dim]);
        }
      }
  }

  const OnnxPort &findInput(const std::string &name) const {
    std::vector<std::string> names;
    for (const OnnxPort &input : inputs) {
      if (input.name == name)
        return input;
      if (isGiven(input))
        names.push_back(input.name);
    }
    fail({}, "the model has no input {0}; it has {1}", plait::quoted(name),
         listNames(names));
  }

  /// A size that is given for a named dimension holds in other inputs too.
  void fixShape(const OnnxPort &input, ArrayRef<int64_t> shape) {
    if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
      fail({}, "the shape {0} for input {1} has a negative size",
           str(toShape(shape)), plait::quoted(input.name));
    if (!input.shape)
      return;
    if (input.shape->size() != shape.size())
      fail({}, "input {0} has rank {1}, but is given the shape {2}",
           plait::quoted(input.name), input.shape->size(), str(toShape(shape)));
    for (auto [dim, size] : llvm::zip(*input.shape, shape))
      if (symbolOf.contains(&dim))
        fixed.emplace(symbolOf[&dim], size);
  }

  void bind(const OnnxPort &input, const Tensor &tensor) {
    if (tensor.dtype() != dtypeOf(input))
      fail({}, "input {0} holds {1}, but is bound to {2}",
           plait::quoted(input.name), dtypeOf(input), tensor.type());
    fixShape(input, tensor.shape());
    if (input.shape && shapeOf(input) != tensor.type().shape)
      fail({}, "input {0} has the shape {1}, but is bound to {2}",
           plait::quoted(input.name), str(shapeOf(input)), tensor.type());
  }

  void fixDim(const std::string &name, int64_t size) {
    std::string symbol = symbolNamed.contains(name) ? symbolNamed[name] : name;
    if (!symbols.contains(symbol))
      fail({}, "the model has no dimension {0}; it has {1}",
           plait::quoted(name),
           listNames(std::vector(symbols.begin(), symbols.end())));
    if (size < 0)
      fail({}, "the dimension {0} is given the negative size {1}",
           plait::quoted(name), size);
    const Index &known = fixed.emplace(symbol, size).first->second;
    if (known != size)
      fail({}, "the dimension {0} is given the sizes {1} and {2}",
           plait::quoted(name), known, size);
  }

  static DType dtypeOf(const OnnxPort &input) {
    if (!input.unsupportedType.empty())
      unsupported({}, "input {0} is {1}, which is not supported",
                  plait::quoted(input.name), input.unsupportedType);
    if (!input.element)
      fail({}, "input {0} has no type", plait::quoted(input.name));
    return input.element->dtype;
  }

  Shape shapeOf(const OnnxPort &input) const {
    if (options.shapes.contains(input.name))
      return toShape(options.shapes.at(input.name));
    if (!input.shape)
      unsupported({}, "input {0} has no rank; give its shape with --shape",
                  plait::quoted(input.name));
    Shape shape;
    for (const OnnxPort::Dim &dim : *input.shape)
      shape.push_back(dim.size
                          ? *dim.size
                          : Index::var(symbolOf.at(&dim)).substitute(fixed));
    return shape;
  }

  const OnnxGraph &graph;
  const std::vector<OnnxPort> inputs;
  const ImportOptions &options;
  std::map<std::string, std::string> symbolNamed;
  std::map<const OnnxPort::Dim *, std::string> symbolOf;
  VarSet symbols;
  Substitution fixed;
};

} // namespace

std::vector<std::pair<std::string, Type>>
resolveInputs(const OnnxGraph &graph, const ImportOptions &options) {
  return InputResolver(graph, options).resolve();
}

} // namespace plait::frontend
