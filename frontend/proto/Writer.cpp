#include "frontend/proto/Content.h"
#include "ir/support/Output.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/Path.h"

namespace plait::frontend {

/// The most that protobuf reads or writes.
static constexpr size_t maxModelBytes = INT_MAX;
/// Runtimes want small tensors, such as shapes, inside the model.
static constexpr size_t minExternalBytes = 1024;
/// Runtimes can map a tensor that starts at a page.
static constexpr uint64_t pageBytes = 4096;

void writeTensor(const OnnxTensor &tensor, onnx::TensorProto &proto) {
  const Tensor &elements = tensor.get();
  const NarrowType *narrow = tensor.narrow;
  proto.set_data_type(narrow ? static_cast<int>(narrow->code)
                             : static_cast<int>(elements.dtype()));
  proto.mutable_dims()->Assign(elements.shape().begin(),
                               elements.shape().end());
  proto.clear_data_location();
  proto.clear_external_data();
  StringRef bytes(static_cast<const char *>(elements.data()), elements.bytes());
  if (!narrow || narrow->bits == 8)
    return proto.set_raw_data(bytes.str());
  size_t bits = narrow->bits;
  std::string packed((bytes.size() * bits + 7) / 8, '\0');
  auto *target = reinterpret_cast<uint8_t *>(packed.data());
  for (auto [index, byte] : llvm::enumerate(bytes.bytes()))
    target[index * bits / 8] |= (byte & ((1 << bits) - 1)) << index * bits % 8;
  proto.set_raw_data(std::move(packed));
}

static std::vector<onnx::TensorProto *> tensorsOf(onnx::ModelProto &model) {
  std::vector<onnx::TensorProto *> tensors;
  auto addAttributes = [&](NodeList &nodes) {
    for (onnx::NodeProto &node : nodes)
      for (onnx::AttributeProto &attribute : *node.mutable_attribute())
        if (attribute.has_t())
          tensors.push_back(attribute.mutable_t());
  };
  for (onnx::GraphProto *graph : graphsIn(*model.mutable_graph())) {
    llvm::append_range(tensors,
                       llvm::make_pointer_range(*graph->mutable_initializer()));
    addAttributes(*graph->mutable_node());
  }
  for (onnx::FunctionProto &function : *model.mutable_functions())
    addAttributes(*function.mutable_node());
  return tensors;
}

/// A copy that needs no other file. `files` learns those that the source needs.
static onnx::ModelProto selfContained(const Document::Content &content,
                                      NameSet &files) {
  onnx::ModelProto model = content.model;
  TensorReader reader(folderOf(content.path));
  for (onnx::TensorProto *tensor : tensorsOf(model)) {
    if (tensor->data_location() != onnx::TensorProto::EXTERNAL)
      continue;
    for (const onnx::StringStringEntryProto &entry : tensor->external_data())
      if (entry.key() == "location")
        files.reserve(entry.value());
    writeTensor(reader.read(*tensor), *tensor);
  }
  return model;
}

static std::string bytesOf(const onnx::ModelProto &model) {
  if (size_t size = model.ByteSizeLong(); size > maxModelBytes)
    unsupported(
        {}, "the model takes {0} bytes, but one ONNX file holds {1} at most",
        size, maxModelBytes);
  return model.SerializeAsString();
}

static void moveDataOut(onnx::ModelProto &model, const std::string &file,
                        llvm::raw_ostream &os) {
  for (onnx::TensorProto *tensor : tensorsOf(model)) {
    if (tensor->raw_data().size() < minExternalBytes)
      continue;
    os.write_zeros(llvm::offsetToAlignment(os.tell(), llvm::Align(pageBytes)));
    auto describe = [&](const char *key, const std::string &value) {
      onnx::StringStringEntryProto &entry = *tensor->add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    describe("location", file);
    describe("offset", std::to_string(os.tell()));
    describe("length", std::to_string(tensor->raw_data().size()));
    tensor->set_data_location(onnx::TensorProto::EXTERNAL);
    os << *std::unique_ptr<std::string>(tensor->release_raw_data());
  }
}

std::shared_ptr<const SourceFile> Document::asSource() const {
  return std::make_shared<SourceFile>(
      SourceFile{content->path + ".onnx", bytesOf(content->model)});
}

std::string Document::serialize() const {
  NameSet files;
  return bytesOf(selfContained(*content, files));
}

void Document::save(StringRef path) const {
  NameSet files;
  onnx::ModelProto model = selfContained(*content, files);
  writeFile(path, [&](llvm::raw_ostream &os) {
    if (model.ByteSizeLong() > maxModelBytes) {
      // The source keeps its data, even if this model takes its place.
      std::string file =
          files.fresh(llvm::sys::path::filename(path).str() + ".data");
      writeFile(folderOf(path) + "/" + file, [&](llvm::raw_ostream &data) {
        moveDataOut(model, file, data);
      });
    }
    os << bytesOf(model);
  });
}

} // namespace plait::frontend
