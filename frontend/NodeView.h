#pragma once

#include "frontend/Model.h"
#include "frontend/Val.h"
#include "ir/arith/Facts.h"

namespace plait::frontend {

/// An ONNX node as its converter sees it. It notes which inputs and attributes
/// are read, since ignoring one is an error. Errors need no location: the
/// importer adds the node's.
class NodeView {
public:
  /// An input that is left out is null.
  NodeView(const OnnxNode &node, int64_t opset, std::vector<Value *> inputs,
           Builder &builder, const Facts &symbols);

  const int64_t opset;

  size_t inputCount() const { return values.size(); }
  Val input(size_t position);
  /// The same, refusing a rank below `minRank`.
  Val input(size_t position, size_t minRank);
  std::optional<Val> optionalInput(size_t position);
  /// All inputs, of which there is one at least.
  std::vector<Val> inputs();

  /// Inputs that decide a shape, so that their elements must be known when
  /// compiling: as expressions of symbols, or as constants.
  std::vector<Index> sizesOf(Val input) const;
  std::vector<int64_t> integersOf(Val input) const;
  std::vector<double> realsOf(Val input) const;

  /// Attributes. One without a fallback is required.
  bool has(StringRef name) const { return node.attributes.contains(name); }
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {});
  bool flag(StringRef name, bool fallback = false);
  double real(StringRef name, std::optional<double> fallback = {});
  std::string text(StringRef name);
  /// One of `choices`, the first if it is left out.
  StringRef choice(StringRef name, ArrayRef<StringRef> choices);
  std::vector<int64_t> integers(StringRef name);
  /// A list of `count` integers, each `minimum` or more, which is also the
  /// value of each if the list is left out.
  std::vector<int64_t> integers(StringRef name, size_t count, int64_t minimum);
  std::vector<double> reals(StringRef name);
  Tensor tensor(StringRef name);
  /// A list that is the attribute `name` before the operator set `since`, and
  /// from then on the input at `position`.
  std::optional<std::vector<Index>> list(StringRef name, size_t position,
                                         int64_t since);
  /// Accepts attributes that have no bearing on the results.
  void ignore(ArrayRef<StringRef> names);

  Val constant(Tensor tensor) const;
  Val sizes(std::vector<Index> values, Shape shape) const;
  /// The `i64` values from 0 to below `count`.
  Val iota(const Index &count) const;
  /// What is known of the symbols, given that the inputs exist.
  Facts facts() const;

  size_t outputCount() const { return node.outputs.size(); }
  bool wantsOutput(size_t position) const;
  /// Gives the next output. A converter may stop before the optional ones.
  void yield(Val value) { results.push_back(value.value()); }
  /// The outputs. Throws if an input, attribute or output was not handled.
  std::vector<Value *> finish();

private:
  template <typename T>
  const T *find(StringRef name, bool isRequired, StringRef expected);
  [[noreturn]] void refuseUnknownInput(Val input, StringRef known) const;

  const OnnxNode &node;
  std::vector<Value *> values, results;
  std::vector<bool> isRead;
  VarSet readAttributes;
  Builder &builder;
  const Facts &symbols;
};

/// An axis counted from zero, given one that may count from the end.
size_t resolveAxis(int64_t axis, size_t rank);
/// The same for distinct constant axes.
std::vector<int64_t> resolveAxes(ArrayRef<Index> axes, size_t rank);

/// Throws if `node` has more inputs, outputs or attributes than `schema`.
void checkAgainst(const Schema &schema, const OnnxNode &node, int64_t opset);

/// How an operator is imported, from the operator set `since` to `until`.
struct Converter {
  StringRef type;
  int64_t since;
  std::function<void(NodeView &)> convert;
  int64_t until = latestOpset;
};

const Converter *findConverter(StringRef type, int64_t opset);

/// The rows of the table, each in the file of its name under `converters/`.
std::vector<Converter> elementwiseConverters();
std::vector<Converter> shapeConverters();
std::vector<Converter> movementConverters();
std::vector<Converter> reductionConverters();
std::vector<Converter> normalizationConverters();
std::vector<Converter> contractionConverters();
std::vector<Converter> poolingConverters();
std::vector<Converter> resizeConverters();

} // namespace plait::frontend
