#pragma once

#include "frontend/Import.h"
#include "ir/Recipe.h"

namespace plait::frontend {

/// An ONNX model as its file has it, to be edited and written again. Its nodes
/// have distinct names, and its local functions are inlined where ONNX can do
/// so. An edit gives another document.
class Document {
public:
  /// `source` must be a model that imports. The functions that `operators`
  /// replace stay calls.
  Document(const std::shared_ptr<const SourceFile> &source, bool isText,
           const Module *operators);

  int64_t opset() const;
  /// Whether any function was inlined, or the operator set raised.
  bool isConverted() const;
  /// Whether there is such a node, and unless `output` is empty, whether it has
  /// that output.
  bool has(StringRef node, StringRef output) const;

  /// In the operator set `opset`, by ONNX's version converter. Throws if that
  /// fails.
  Document raisedTo(int64_t opset) const;
  /// With the constants that `options` give to inputs, and the sizes that they
  /// have fixed in the imported `entry`.
  Document specialized(const ImportOptions &options, const Func &entry) const;
  /// In QDQ form. That takes opset 13, or 21 for blocks and for 4 bits.
  Document quantized(const Recipe &recipe) const;

  /// The model as a file in the folder of the source, whose external data it
  /// still refers to.
  std::shared_ptr<const SourceFile> asSource() const;
  /// With all data inside. Throws if protobuf cannot hold so much.
  std::string serialize() const;
  /// The same, but the tensors of so large a model go into a file beside it.
  void save(StringRef path) const;

  struct Content;

private:
  explicit Document(Content content);
  std::shared_ptr<const Content> content;
};

} // namespace plait::frontend
