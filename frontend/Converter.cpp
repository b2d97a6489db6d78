#include "frontend/Converter.h"

#include "frontend/Import.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::frontend {

void Converter::checkNarrowInputs(const Vals &inputs) const {
  if (narrow == Narrow::Handled)
    return;
  for (const std::optional<Val> &input : inputs)
    if (input && input->element().narrow &&
        (narrow == Narrow::Refused || !inputs[0] ||
         inputs[0]->element() != input->element()))
      unsupported({}, "input {0} holds {1}, which is not supported here",
                  plait::quoted(input->value()->name), input->element().name());
}

Vals Converter::run(const OnnxNode &node, int64_t opset, const Vals &inputs,
                    const Surroundings &around) const {
  NodeView view(node, opset, inputs, around);
  convert(view);
  Vals results = view.finish();
  if (narrow == Narrow::Moved)
    for (std::optional<Val> &result : results)
      result = result->holding(inputs[0]->element().narrow);
  return results;
}

static const std::multimap<StringRef, Converter> &table() {
  static const auto rows = [] {
    std::multimap<StringRef, Converter> all;
    for (auto family :
         {attentionConverters,     castConverters,      contractionConverters,
          controlFlowConverters,   einsumConverters,    elementwiseConverters,
          fusedConverters,         indexingConverters,  movementConverters,
          normalizationConverters, poolingConverters,   quantizationConverters,
          randomConverters,        recurrentConverters, reductionConverters,
          resizeConverters,        samplingConverters,  selectionConverters,
          sequenceConverters,      shapeConverters,     signalConverters,
          trigonometryConverters})
      for (const Converter &row : family())
        all.emplace(row.type, row);
    return all;
  }();
  return rows;
}

const Converter *findConverter(StringRef type, int64_t opset) {
  for (const auto &[name, row] : llvm::make_range(table().equal_range(type)))
    if (row.since <= opset && opset <= row.until)
      return &row;
  return nullptr;
}

static std::string describe(const Converter &row) {
  StringRef narrow = row.narrow == Converter::Narrow::Refused ? "" : "yes";
  std::string opsets = row.type.contains('.') ? "any"
                       : row.since == row.until
                           ? format("{0}", row.since)
                           : format("{0} to {1}", row.since, row.until);
  return format("| {0} | {1} | {2} | {3} |\n", row.type, opsets, narrow,
                row.convert ? "" : "yes");
}

} // namespace plait::frontend

std::string plait::describeOnnxOperators() {
  using namespace frontend;
  std::string text = "| Operator | Opsets | Narrow types | By its ONNX body |\n"
                     "| --- | --- | --- | --- |\n";
  for (const auto &[type, row] : table())
    text += describe(row);
  text += "\nThese operators of the default domain are refused:\n\n";
  for (const std::string &type : standardOperators())
    if (!table().contains(type))
      text += "- " + type + "\n";
  return text;
}
