#include "frontend/proto/Content.h"

#include "llvm/ADT/STLExtras.h"

#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

namespace plait::frontend {

/// The converter gives a `Resize` from before opset 11 the defaults of that
/// version, which sample at other places.
static void restoreSampling(onnx::GraphProto &main) {
  auto set = [](onnx::NodeProto &node, StringRef name, const char *text) {
    setAttribute(node, name, onnx::AttributeProto::STRING).set_s(text);
  };
  for (onnx::GraphProto *graph : graphsIn(main))
    for (onnx::NodeProto &node : *graph->mutable_node()) {
      if (node.op_type() != "Resize")
        continue;
      for (onnx::AttributeProto &attribute : *node.mutable_attribute())
        if (attribute.s() == "bilinear")
          attribute.set_s("linear");
      set(node, "coordinate_transformation_mode", "asymmetric");
      set(node, "nearest_mode", "floor");
    }
}

Document Document::raisedTo(int64_t wanted) const {
  if (opset() >= wanted)
    return *this;
  auto refuse = [&](StringRef reason) {
    unsupported({}, "cannot raise the model from opset {0} to {1}: {2}",
                opset(), wanted, reason);
  };
  if (content->model.functions_size() > 0)
    refuse("it has functions that cannot be inlined");

  Content result = *content;
  onnx::GraphProto &main = *result.model.mutable_graph();
  try {
    // Some conversions need ranks.
    onnx::shape_inference::InferShapes(result.model);
    main = std::move(*onnx::version_conversion::ConvertVersion(
                          result.model, static_cast<int>(wanted))
                          .mutable_graph());
  } catch (const std::bad_alloc &) {
    throw;
  } catch (const std::exception &error) {
    // A failed assertion starts with its place in ONNX's source.
    StringRef message = error.what();
    refuse(message.contains(" failed: ") ? message.split(" failed: ").second
                                         : message);
  }
  const onnx::GraphProto &original = content->model.graph();
  *main.mutable_input() = original.input();
  *main.mutable_output() = original.output();
  *main.mutable_sparse_initializer() = original.sparse_initializer();
  main.clear_value_info();
  if (opset() < 11)
    restoreSampling(main);

  for (onnx::OperatorSetIdProto &entry : *result.model.mutable_opset_import())
    if (readDomain(entry.domain()).empty())
      entry.set_version(wanted);
  // These are the IR versions that came with opsets 13 and 21.
  result.model.set_ir_version(
      std::max<int64_t>(result.model.ir_version(), wanted < 21 ? 7 : 10));
  result.isConverted = true;
  return Document(std::move(result));
}

} // namespace plait::frontend
