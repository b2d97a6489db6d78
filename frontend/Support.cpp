#include "frontend/Support.h"

#include "frontend/Converter.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <deque>

namespace plait::frontend {

static void checkOpset(int64_t opset) {
  if (opset < 1)
    fail({}, "there is no opset {0}", opset);
  if (opset > latestOpset)
    unsupported({}, "opset {0} is not supported; the latest is {1}", opset,
                latestOpset);
}

static bool isSupported(const OnnxNode &node, int64_t opset) {
  if (findConverter(node.qualifiedType(), opset))
    return true;
  if (!node.domain.empty() || findSchema(node.type, opset))
    return false;
  for (int64_t later = opset + 1; later <= latestOpset; ++later)
    if (findSchema(node.type, later))
      fail(node.location(), "{0} came with opset {1}, but the model uses {2}",
           node.type, later, opset);
  return false;
}

namespace {

/// Collects the unsupported operators of all that a model can run.
class Survey {
public:
  Survey(const OnnxModel &model, const VarSet &custom)
      : model(model), custom(custom) {}

  void run(ArrayRef<OnnxNode> nodes, int64_t opset) {
    pending.push_back({nodes, opset});
    while (!pending.empty()) {
      auto [body, bodyOpset] = pending.front();
      pending.pop_front();
      checkOpset(bodyOpset);
      for (const OnnxNode &node : body)
        visit(node, bodyOpset);
    }
  }

  /// One line for each unsupported operator.
  std::string describe() const {
    std::string lines;
    for (const auto &[type, nodes] : missing) {
      lines +=
          format("\n  {0}, in node {1}",
                 llvm::all_of(type, llvm::isPrint) ? type : plait::quoted(type),
                 plait::quoted(nodes[0]->location().nodes[0].name));
      if (nodes.size() > 1)
        lines += format(" and {0} more", nodes.size() - 1);
      if (isMadeUp(*nodes[0]))
        lines += " (ONNX has no such operator)";
    }
    return lines;
  }

  Error::Kind kind() const {
    for (const auto &[type, nodes] : missing)
      if (isMadeUp(*nodes[0]))
        return Error::Kind::Invalid;
    return Error::Kind::Unsupported;
  }

  std::map<std::string, std::vector<const OnnxNode *>> missing;

private:
  static bool isMadeUp(const OnnxNode &node) {
    return node.domain.empty() && !findSchema(node.type, latestOpset);
  }

  void visit(const OnnxNode &node, int64_t opset) {
    if (custom.contains(node.qualifiedType()))
      return;
    for (const auto &[name, value] : node.attributes)
      if (auto *graph = std::get_if<std::shared_ptr<const OnnxGraph>>(&value))
        pending.push_back({(*graph)->nodes, opset});
    if (const OnnxFunction *function = model.findFunction(node)) {
      if (visited.insert(function).second)
        pending.push_back({function->nodes, function->opset.value_or(opset)});
    } else if (!isSupported(node, opset)) {
      missing[node.qualifiedType()].push_back(&node);
    }
  }

  const OnnxModel &model;
  const VarSet &custom;
  std::deque<std::pair<ArrayRef<OnnxNode>, int64_t>> pending;
  std::set<const OnnxFunction *> visited;
};

} // namespace

void checkOperators(const OnnxModel &model, const VarSet &custom) {
  Survey survey(model, custom);
  survey.run(model.graph.nodes, model.opset);
  if (size_t count = survey.missing.size())
    throw Error({},
                format("the model has {0} unsupported operator{1}:{2}", count,
                       count == 1 ? "" : "s", survey.describe()),
                survey.kind());
}

} // namespace plait::frontend
