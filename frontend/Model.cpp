#include "frontend/Model.h"

#include "llvm/Support/Path.h"

namespace plait::frontend {

const Tensor &OnnxTensor::get() const {
  if (const Error *error = std::get_if<Error>(&content))
    throw error->at({});
  return std::get<Tensor>(content);
}

std::string OnnxNode::qualifiedType() const {
  return domain.empty() ? type : domain + "." + type;
}

Location OnnxNode::location() const {
  std::string title = name;
  for (const std::string &output : outputs)
    if (title.empty())
      title = output;
  return {.nodes = {{title, qualifiedType()}}};
}

const OnnxFunction *OnnxModel::findFunction(const OnnxNode &call) const {
  auto entry = functions.find({call.domain, call.type, call.overload});
  return entry == functions.end() ? nullptr : &entry->second;
}

std::string folderOf(StringRef path) {
  StringRef parent = llvm::sys::path::parent_path(path);
  return parent.empty() ? "." : parent.str();
}

} // namespace plait::frontend
