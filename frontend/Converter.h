#pragma once

#include "frontend/NodeView.h"

namespace plait::frontend {

using Convert = std::function<void(NodeView &)>;

/// How an operator is imported, from the operator set `since` to `until`.
struct Converter {
  /// What becomes of inputs of a narrow type.
  enum class Narrow : uint8_t {
    Refused,
    /// The operator only moves elements, so its outputs have the type of its
    /// first input.
    Moved,
    Handled,
  };

  /// With its domain, unless that is the default one.
  StringRef type;
  int64_t since;
  /// Without one, the operator is replaced by its body in the standard.
  Convert convert;
  Narrow narrow = Narrow::Refused;
  int64_t until = latestOpset;

  void checkNarrowInputs(const Vals &inputs) const;
  Vals run(const OnnxNode &node, int64_t opset, const Vals &inputs,
           const Surroundings &around) const;
};

const Converter *findConverter(StringRef type, int64_t opset);

/// The rows of the table, each in the file of its name under `converters/`.
std::vector<Converter> attentionConverters();
std::vector<Converter> castConverters();
std::vector<Converter> contractionConverters();
std::vector<Converter> controlFlowConverters();
std::vector<Converter> einsumConverters();
std::vector<Converter> elementwiseConverters();
std::vector<Converter> fusedConverters();
std::vector<Converter> indexingConverters();
std::vector<Converter> movementConverters();
std::vector<Converter> normalizationConverters();
std::vector<Converter> poolingConverters();
std::vector<Converter> quantizationConverters();
std::vector<Converter> randomConverters();
std::vector<Converter> recurrentConverters();
std::vector<Converter> reductionConverters();
std::vector<Converter> resizeConverters();
std::vector<Converter> samplingConverters();
std::vector<Converter> selectionConverters();
std::vector<Converter> sequenceConverters();
std::vector<Converter> shapeConverters();
std::vector<Converter> signalConverters();
std::vector<Converter> trigonometryConverters();

} // namespace plait::frontend
