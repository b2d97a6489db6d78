#include "frontend/Import.h"

#include "frontend/Converter.h"
#include "frontend/Custom.h"
#include "frontend/Inputs.h"
#include "frontend/Ports.h"
#include "frontend/Support.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace plait::frontend {

/// Functions can call themselves, or grow exponentially.
static constexpr size_t maxCallDepth = 64;
static constexpr size_t maxInlinedNodes = 1'000'000;

/// `node` as it stands in one call of its function.
static OnnxNode resolveReferences(OnnxNode node, const OnnxNode &call,
                                  const OnnxFunction &function) {
  OnnxAttributes resolved;
  for (auto &[name, value] : node.attributes) {
    const auto *reference = std::get_if<AttributeReference>(&value);
    if (!reference)
      resolved.emplace(name, std::move(value));
    else if (call.attributes.contains(reference->name))
      resolved.emplace(name, call.attributes.at(reference->name));
    else if (function.defaults.contains(reference->name))
      resolved.emplace(name, function.defaults.at(reference->name));
  }
  node.attributes = std::move(resolved);
  return node;
}

namespace {

/// The values of a graph, or of one call of a function.
struct Scope {
  int64_t opset;
  /// Absent for an input that the call leaves out.
  llvm::StringMap<std::optional<Val>> values;
  /// Each becomes a constant when it is first used.
  const std::map<std::string, OnnxTensor> *initializers = nullptr;
  /// The scope whose values a subgraph sees.
  Scope *outer = nullptr;
  size_t depth = 0;
  /// Inside a standard operator's body, the node that the user knows.
  std::optional<Location> origin;

  Scope inner() const {
    return {.opset = opset, .depth = depth + 1, .origin = origin};
  }
};

class Importer {
public:
  Importer(const OnnxModel &model, Module &module)
      : model(model), custom(customOperatorsOf(module)),
        main(module.addFunc("main")), builder(module, main.body) {}

  void run(const ImportOptions &options) {
    countInlined(model.graph.nodes.size());
    checkOperators(model, custom);
    keepsWeights = options.keepsWeights;
    Scope scope{.opset = model.opset};
    declareInputs(scope, options);
    // Inputs and outputs are converted as if by a node.
    OnnxNode none;
    Surroundings around{builder, symbols, containers};
    NodeView boundary(none, model.opset, {}, around);
    for (const OnnxPort &input : model.graph.inputs)
      if (scope.values.contains(input.name))
        scope.values[input.name] =
            joinInput(boundary, input, [&](const std::string &name) {
              return *find(name, scope);
            });
    std::vector<Value *> results;
    for (auto [output, result] :
         llvm::zip(model.graph.outputs, importMain(scope))) {
      if (!output.unsupportedType.empty())
        unsupported({}, "output {0} is {1}, which is not supported",
                    plait::quoted(output.name), output.unsupportedType);
      for (const auto &[name, part] :
           splitOutput(boundary, output.name, *result)) {
        results.push_back(part.value());
        main.resultNames.push_back(name);
      }
    }
    if (results.empty())
      fail({}, "the model has no outputs");
    main.body.terminator().setOperands(std::move(results));
    builder.module.eraseUnused();
  }

private:
  /// What is refused for a size from data may be possible for a constant one.
  Vals importMain(Scope &scope) try {
    return import(model.graph, scope);
  } catch (const Error &error) {
    std::vector<Value *> measured;
    for (const Node *node : main.body.nestedNodes())
      if (node->is("bind"))
        measured.push_back(node->operand(0));
    std::vector<const Value *> inputs = inputsBehind(measured);
    llvm::erase_if(inputs, [](const Value *input) {
      return input->type.dtype != DType::I64 || input->type.rank() > 1;
    });
    if (error.kind != Error::Kind::Unsupported || inputs.empty() ||
        StringRef(error.message).contains("--bind"))
      throw;
    unsupported(error.location, "{0}, or {1}", error.message,
                optionsThatBind(inputs));
  }

  void declareInputs(Scope &scope, const ImportOptions &options) {
    llvm::StringMap<const NarrowType *> narrowTypes;
    for (const OnnxPort &input : model.graph.inputs)
      narrowTypes[input.name] = input.element ? input.element->narrow : nullptr;
    auto declare = [&](const std::string &name, Value *value) {
      define(name, Val(builder, value).holding(narrowTypes[name]), scope);
    };
    VarSet names;
    for (auto &[name, type] : resolveInputs(model.graph, options)) {
      declare(name, main.body.addParameter(name, type));
      for (const Index &dim : type.shape)
        dim.collectVars(names);
    }
    for (const std::string &name : names)
      symbols.addSize(name);
    for (const auto &[name, tensor] : options.bind)
      declare(name, builder.constant(tensor));
  }

  /// A value keeps the first name that the model gives it.
  void define(const std::string &name, std::optional<Val> value, Scope &scope) {
    if (!scope.values.try_emplace(name, value).second ||
        (scope.initializers && scope.initializers->contains(name)))
      fail({}, "the value {0} is defined twice", plait::quoted(name));
    if (scope.depth > 0 && !scope.outer)
      return;
    Value *defined = value->value();
    // A loop's discarded attempt may have left its address to this value.
    auto given = named.find(defined);
    if (given == named.end() || given->second != defined->name)
      named[defined] = defined->name = name;
  }

  std::optional<Val> find(const std::string &name, Scope &scope) {
    if (auto known = scope.values.find(name); known != scope.values.end())
      return known->second;
    if (!scope.initializers || !scope.initializers->contains(name)) {
      if (!scope.outer)
        fail({}, "no input, initializer or earlier node gives the value {0}",
             plait::quoted(name));
      return find(name, *scope.outer);
    }
    const OnnxTensor &tensor = scope.initializers->at(name);
    Value *value = builder.module.addConstant(name, tensor.get());
    named[value] = value->name;
    return scope.values[name] = Val(builder, value).holding(tensor.narrow);
  }

  Val findOutput(const OnnxPort &output, Scope &scope) {
    std::string name = plait::quoted(output.name);
    std::optional<Val> value = find(output.name, scope);
    if (!value)
      fail({}, "output {0} is an input that the node leaves out", name);
    if (!value->container && output.element &&
        output.element != value->element())
      fail({}, "output {0} is declared to hold {1}, but holds {2}", name,
           output.element->name(), value->element().name());
    return *value;
  }

  /// The outputs of a graph whose inputs `scope` holds.
  Vals import(const OnnxGraph &graph, Scope &scope) {
    scope.initializers = &graph.initializers;
    for (const OnnxNode &node : graph.nodes)
      import(node, scope);
    Vals results;
    for (const OnnxPort &output : graph.outputs)
      results.emplace_back(findOutput(output, scope));
    return results;
  }

  void import(const OnnxNode &node, Scope &scope) {
    llvm::SaveAndRestore place(builder.location,
                               scope.origin ? *scope.origin : node.location());
    try {
      Vals inputs;
      for (const std::string &name : node.inputs)
        inputs.push_back(name.empty() ? std::nullopt : find(name, scope));
      if (keepsWeights)
        shieldWeights(node, inputs);
      // What the standard defines by other operators keeps its meaning.
      Vals results = !scope.origin && custom.contains(node.qualifiedType())
                         ? callCustomOperator(node, inputs, builder)
                         : convert(node, inputs, scope);
      for (auto [name, value] : llvm::zip(node.outputs, results))
        if (!name.empty())
          define(name, value, scope);
    } catch (const Error &error) {
      throw error.at(builder.location);
    }
  }

  /// Nothing folds through a view that is created as it is.
  void shieldWeights(const OnnxNode &node, Vals &inputs) {
    if (!llvm::is_contained({"ConvTranspose", "Gemm", "MatMul"}, node.type))
      return;
    for (std::optional<Val> &input :
         llvm::MutableArrayRef(inputs).take_front(2))
      if (input && isFloat(input->dtype()) && input->value()->constant)
        input = Val(builder, builder
                                 .create("reshape", {input->value()},
                                         {{"shape", input->shape()}})
                                 ->result());
  }

  Vals convert(const OnnxNode &node, const Vals &inputs, Scope &scope) {
    Scope inner = scope.inner();
    if (const OnnxFunction *function = model.findFunction(node))
      return inlineCall(node, *function, inputs, inner);
    const Converter *converter =
        findConverter(node.qualifiedType(), scope.opset);
    if (!converter)
      unsupported({}, "{0} is not supported in opset {1}", node.qualifiedType(),
                  scope.opset);
    converter->checkNarrowInputs(inputs);
    if (!converter->convert) {
      inner.origin = builder.location;
      return inlineCall(node, bodyOf(node, inputs, scope.opset), inputs, inner);
    }

    auto importNode = [&](const OnnxNode &part, const Vals &operands) {
      Scope latest = scope.inner();
      latest.opset = latestOpset;
      return convert(part, operands, latest);
    };
    auto importGraph = [&](const OnnxGraph &graph, const Vals &arguments) {
      return inlineGraph(graph, arguments, scope);
    };
    return converter->run(
        node, scope.opset, inputs,
        {builder, symbols, containers, importNode, importGraph});
  }

  static OnnxFunction bodyOf(const OnnxNode &node, const Vals &inputs,
                             int64_t opset) {
    checkAgainst(*findSchema(node.type, opset), node, opset);
    std::vector<const Type *> types;
    for (const std::optional<Val> &input : inputs)
      types.push_back(input ? &input->type() : nullptr);
    std::optional<OnnxFunction> body = standardBody(node, opset, types);
    if (!body)
      fail({}, "ONNX does not define {0} for these inputs and attributes",
           node.type);
    return *body;
  }

  void countInlined(size_t nodes) {
    inlinedNodes += nodes;
    if (inlinedNodes > maxInlinedNodes)
      unsupported(
          {},
          "with its functions and subgraphs, the model has more than {0} nodes",
          maxInlinedNodes);
  }

  Vals inlineGraph(const OnnxGraph &graph, const Vals &inputs, Scope &outer) {
    if (inputs.size() != graph.inputs.size())
      fail({}, "the graph must have {0} inputs, but has {1}", inputs.size(),
           graph.inputs.size());
    countInlined(graph.nodes.size() + 1);
    Scope scope = outer.inner();
    scope.outer = &outer;
    for (auto [port, value] : llvm::zip(graph.inputs, inputs))
      define(port.name, value, scope);
    return import(graph, scope);
  }

  Vals inlineCall(const OnnxNode &call, const OnnxFunction &function,
                  const Vals &inputs, Scope &scope) {
    countInlined(function.nodes.size());
    if (scope.depth > maxCallDepth)
      fail({}, "functions call each other more than {0} deep", maxCallDepth);
    if (inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size())
      fail({},
           "the function has {0} inputs and {1} outputs, but the node has "
           "{2} and {3}",
           function.inputs.size(), function.outputs.size(), inputs.size(),
           call.outputs.size());

    scope.opset = function.opset.value_or(scope.opset);
    for (auto [position, name] : llvm::enumerate(function.inputs))
      define(name, position < inputs.size() ? inputs[position] : std::nullopt,
             scope);
    for (const OnnxNode &node : function.nodes)
      import(resolveReferences(node, call, function), scope);
    Vals results;
    for (auto [actual, formal] : llvm::zip(call.outputs, function.outputs))
      results.push_back(actual.empty()
                            ? std::nullopt
                            : std::optional(findOutput({formal}, scope)));
    return results;
  }

  const OnnxModel &model;
  VarSet custom;
  Func &main;
  Builder builder;
  Facts symbols;
  std::vector<std::shared_ptr<const Container>> containers;
  llvm::DenseMap<const Value *, std::string> named;
  size_t inlinedNodes = 0;
  bool keepsWeights = false;
};

} // namespace

static std::unique_ptr<Module> importModel(const OnnxModel &model,
                                           const ImportOptions &options,
                                           std::unique_ptr<Module> module) {
  if (!module)
    module = std::make_unique<Module>();
  Importer(model, *module).run(options);
  return module;
}

} // namespace plait::frontend

namespace plait {

using namespace frontend;

std::unique_ptr<Module> importOnnxFile(StringRef path,
                                       const ImportOptions &options,
                                       std::unique_ptr<Module> operators) {
  return importModel(readModelFile(path, folderOf(path)), options,
                     std::move(operators));
}

std::unique_ptr<Module> importOnnxBytes(StringRef bytes, StringRef folder,
                                        const ImportOptions &options,
                                        std::unique_ptr<Module> operators) {
  return importModel(readModelBytes(bytes, folder), options,
                     std::move(operators));
}

std::unique_ptr<Module>
importOnnxText(const std::shared_ptr<const SourceFile> &source,
               StringRef folder, const ImportOptions &options,
               std::unique_ptr<Module> operators) {
  return importModel(readModelText(source, folder), options,
                     std::move(operators));
}

} // namespace plait
