#pragma once

#include "frontend/NarrowType.h"
#include "ir/Tensor.h"

#include <variant>

/// An ONNX model as plain data. Only `proto/` sees the headers of ONNX and
/// protobuf, which are slow to compile.
namespace plait::frontend {

/// The newest version of the default operator set that plait knows.
constexpr int64_t latestOpset = 27;

/// A tensor, or why it cannot be read. That is an error only if it is used.
struct OnnxTensor {
  std::variant<Tensor, Error> content;
  const NarrowType *narrow = nullptr;

  const Tensor &get() const;
};

struct OnnxGraph;

/// In a function's body, the attribute `name` of the node that calls it.
struct AttributeReference {
  std::string name;
};
/// An attribute of a kind that no converter takes, such as "of type GRAPHS".
struct OtherAttribute {
  std::string kind;
};
using OnnxAttribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>,
                 std::vector<double>, OnnxTensor,
                 std::shared_ptr<const OnnxGraph>, AttributeReference,
                 std::vector<std::string>, OtherAttribute>;
using OnnxAttributes = std::map<std::string, OnnxAttribute, std::less<>>;

/// The default domain is the empty string, and so is an input or output that
/// is left out.
struct OnnxNode {
  std::string name, domain, type, overload;
  std::vector<std::string> inputs, outputs;
  OnnxAttributes attributes;

  /// The operator, with its domain unless that is the default one.
  std::string qualifiedType() const;
  /// A node without a name goes by that of its first output.
  Location location() const;
};

/// The declaration of a graph's input or output.
struct OnnxPort {
  /// A size, a name, or neither.
  struct Dim {
    std::optional<int64_t> size;
    std::string name;
  };

  std::string name;
  /// Absent if it is not declared, or if plait lacks it.
  std::optional<ElementType> element;
  /// The type's description, if plait lacks it.
  std::string unsupportedType;
  std::optional<std::vector<Dim>> shape;
  /// With these, the other members describe the tensors inside.
  bool isSequence = false, isOptional = false;
};

struct OnnxGraph {
  std::vector<OnnxPort> inputs, outputs;
  std::map<std::string, OnnxTensor> initializers;
  std::vector<OnnxNode> nodes;
};

/// A function of the model, or the definition of a standard operator by others.
struct OnnxFunction {
  std::vector<std::string> inputs, outputs;
  OnnxAttributes defaults;
  std::vector<OnnxNode> nodes;
  /// The version of the default operator set, if the function names one.
  std::optional<int64_t> opset;
};

/// What a model says about itself, none of which bears on its results.
struct OnnxMetadata {
  std::string producer, domain, description, graphName, graphDescription;
  int64_t version = 0;
  std::map<std::string, std::string> properties;
};

struct OnnxModel {
  /// The domain, name and overload of a function.
  using FunctionKey = std::tuple<std::string, std::string, std::string>;

  /// The version of the default operator set.
  int64_t opset = 1;
  OnnxGraph graph;
  std::map<FunctionKey, OnnxFunction> functions;
  OnnxMetadata metadata;

  const OnnxFunction *findFunction(const OnnxNode &call) const;
};

/// External data is looked up in `folder`, and refused if that is empty.
OnnxModel readModelFile(StringRef path, StringRef folder);
OnnxModel readModelBytes(StringRef bytes, StringRef folder);
OnnxModel readModelText(const std::shared_ptr<const SourceFile> &source,
                        StringRef folder);

/// The folder that holds the file at `path`.
std::string folderOf(StringRef path);

/// The element type with an ONNX type code or name. Throws if plait lacks it.
ElementType elementOfCode(int64_t code);
ElementType elementOfName(StringRef name);
/// The same, refusing a narrow type.
DType dtypeOfCode(int64_t code);

/// What the ONNX standard says of an operator of the default domain.
struct Schema {
  size_t maxInputs, maxOutputs;
  std::vector<std::string> attributes;
};

/// The first call of these loads all of ONNX's schemas, so only errors and
/// function bodies call them.
std::optional<Schema> findSchema(StringRef type, int64_t opset);
std::vector<std::string> standardOperators();
/// The standard's definition of `node` by other operators, for these inputs.
std::optional<OnnxFunction> standardBody(const OnnxNode &node, int64_t opset,
                                         ArrayRef<const Type *> inputs);

} // namespace plait::frontend
