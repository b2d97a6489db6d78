#include "frontend/Import.h"

#include "frontend/Inputs.h"
#include "frontend/NodeView.h"
#include "frontend/Support.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

/// Limits on functions, which can call themselves or grow exponentially.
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
  /// Null for an input that the call leaves out.
  llvm::StringMap<Value *> values;
  /// Each becomes a constant when it is first used.
  const std::map<std::string, OnnxTensor> *initializers = nullptr;
  size_t depth = 0;
  /// Inside a standard operator's body, the node that the user knows.
  std::optional<Location> origin;
};

class Importer {
public:
  Importer(const OnnxModel &model, Module &module)
      : model(model), main(module.addFunc("main")), builder(module, main.body) {
  }

  void run(const ImportOptions &options) {
    Scope scope{.opset = model.opset};
    declareInputs(scope, options);
    scope.initializers = &model.graph.initializers;
    for (const OnnxNode &node : model.graph.nodes)
      import(node, scope);

    std::vector<Value *> results;
    for (const OnnxPort &output : model.graph.outputs) {
      results.push_back(findOutput(output, scope));
      main.resultNames.push_back(output.name);
    }
    if (results.empty())
      fail({}, "the model has no outputs");
    main.body.terminator().setOperands(std::move(results));
    builder.module.eraseUnused();
  }

private:
  void declareInputs(Scope &scope, const ImportOptions &options) {
    VarSet names;
    for (auto &[name, type] : resolveInputs(model.graph, options)) {
      define(name, main.body.addParameter(name, type), scope);
      for (const Index &dim : type.shape)
        dim.collectVars(names);
    }
    for (const std::string &name : names)
      symbols.addSize(name);
    for (const auto &[name, tensor] : options.bind)
      define(name, builder.constant(tensor), scope);
  }

  /// A value keeps the first name that the model gives it.
  void define(const std::string &name, Value *value, Scope &scope) {
    if (!scope.values.try_emplace(name, value).second ||
        (scope.initializers && scope.initializers->contains(name)))
      fail({}, "the value {0} is defined twice", plait::quoted(name));
    if (scope.depth == 0 && named.insert(value).second)
      value->name = name;
  }

  Value *find(const std::string &name, Scope &scope) {
    if (auto known = scope.values.find(name); known != scope.values.end())
      return known->second;
    if (!scope.initializers || !scope.initializers->contains(name))
      fail({}, "no input, initializer or earlier node gives the value {0}",
           plait::quoted(name));
    Value *value =
        builder.module.addConstant(name, scope.initializers->at(name).get());
    named.insert(value);
    return scope.values[name] = value;
  }

  Value *findOutput(const OnnxPort &output, Scope &scope) {
    if (!output.unsupportedType.empty())
      unsupported({}, "output {0} is {1}, which is not supported",
                  plait::quoted(output.name), output.unsupportedType);
    Value *value = find(output.name, scope);
    if (output.dtype && output.dtype != value->type.dtype)
      fail({}, "output {0} is declared to hold {1}, but is {2}",
           plait::quoted(output.name), *output.dtype, value->type);
    return value;
  }

  void import(const OnnxNode &node, Scope &scope) {
    Location location = scope.origin ? *scope.origin : node.location();
    try {
      std::vector<Value *> inputs;
      for (const std::string &name : node.inputs)
        inputs.push_back(name.empty() ? nullptr : find(name, scope));
      builder.location = location;
      std::vector<Value *> results = convert(node, inputs, scope);
      for (auto [name, value] : llvm::zip(node.outputs, results))
        if (!name.empty())
          define(name, value, scope);
    } catch (const Error &error) {
      throw error.at(location);
    }
  }

  std::vector<Value *> convert(const OnnxNode &node, ArrayRef<Value *> inputs,
                               const Scope &scope) {
    Scope inner{scope.opset, {}, nullptr, scope.depth + 1, scope.origin};
    if (const OnnxFunction *function = model.findFunction(node))
      return inlineCall(node, *function, inputs, inner);
    if (const Converter *converter = findConverter(node.type, scope.opset)) {
      NodeView view(node, scope.opset, inputs, builder, symbols);
      converter->convert(view);
      return view.finish();
    }
    inner.origin = builder.location;
    return inlineCall(node, bodyOf(node, inputs, scope.opset), inputs, inner);
  }

  static OnnxFunction bodyOf(const OnnxNode &node, ArrayRef<Value *> inputs,
                             int64_t opset) {
    std::optional<Schema> schema = findSchema(node.type, opset);
    if (!schema || !schema->hasBody)
      unsupported({}, "{0} is not supported in opset {1}", node.type, opset);
    checkAgainst(*schema, node, opset);
    std::vector<const Type *> types;
    for (const Value *input : inputs)
      types.push_back(input ? &input->type : nullptr);
    std::optional<OnnxFunction> body = standardBody(node, opset, types);
    if (!body)
      unsupported({},
                  "ONNX has no definition of {0} for these inputs and "
                  "attributes",
                  node.type);
    checkOperators(*body, opset);
    return *body;
  }

  std::vector<Value *> inlineCall(const OnnxNode &call,
                                  const OnnxFunction &function,
                                  ArrayRef<Value *> inputs, Scope &scope) {
    inlinedNodes += function.nodes.size();
    if (scope.depth > maxCallDepth)
      fail({}, "functions call each other more than {0} deep", maxCallDepth);
    if (inlinedNodes > maxInlinedNodes)
      unsupported({}, "the functions expand to more than {0} nodes",
                  maxInlinedNodes);
    if (inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size())
      fail({},
           "the function has {0} inputs and {1} outputs, but the node has "
           "{2} and {3}",
           function.inputs.size(), function.outputs.size(), inputs.size(),
           call.outputs.size());

    scope.opset = function.opset.value_or(scope.opset);
    for (auto [position, name] : llvm::enumerate(function.inputs))
      define(name, position < inputs.size() ? inputs[position] : nullptr,
             scope);
    for (const OnnxNode &node : function.nodes)
      import(resolveReferences(node, call, function), scope);
    std::vector<Value *> results;
    for (auto [actual, formal] : llvm::zip(call.outputs, function.outputs)) {
      results.push_back(actual.empty() ? nullptr : find(formal, scope));
      if (!actual.empty() && !results.back())
        fail({}, "output {0} is an input that the node leaves out",
             plait::quoted(actual));
    }
    return results;
  }

  const OnnxModel &model;
  Func &main;
  Builder builder;
  Facts symbols;
  llvm::DenseSet<const Value *> named;
  size_t inlinedNodes = 0;
};

} // namespace

static std::unique_ptr<Module> importModel(const OnnxModel &model,
                                           const ImportOptions &options) {
  checkOperators(model);
  auto module = std::make_unique<Module>();
  Importer(model, *module).run(options);
  return module;
}

} // namespace plait::frontend

namespace plait {

using namespace frontend;

std::unique_ptr<Module> importOnnxFile(StringRef path,
                                       const ImportOptions &options) {
  return importModel(readModelFile(path, folderOf(path)), options);
}

std::unique_ptr<Module> importOnnxBytes(StringRef bytes, StringRef folder,
                                        const ImportOptions &options) {
  return importModel(readModelBytes(bytes, folder), options);
}

std::unique_ptr<Module> importOnnxText(std::shared_ptr<const SourceFile> source,
                                       StringRef folder,
                                       const ImportOptions &options) {
  return importModel(readModelText(std::move(source), folder), options);
}

} // namespace plait
