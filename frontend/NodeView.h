#pragma once

#include "frontend/Model.h"
#include "frontend/Val.h"
#include "ir/arith/Facts.h"

namespace plait::frontend {

/// What a converter needs of the graph around its node.
struct Surroundings {
  Builder &builder;
  Facts &symbols;
  /// Keeps alive what values point to, so that they stay cheap to copy.
  std::vector<std::shared_ptr<const Container>> &containers;
  /// Imports a node at the latest operator set.
  function_ref<Vals(const OnnxNode &, const Vals &)> importNode;
  /// Imports a graph that sees the values around the node.
  function_ref<Vals(const OnnxGraph &, const Vals &)> importGraph;
};

/// An ONNX node as its converter sees it. It notes which inputs and attributes
/// are read, since ignoring one is an error. Errors need no location: the
/// importer adds the node's.
class NodeView {
public:
  NodeView(const OnnxNode &node, int64_t opset, Vals inputs,
           const Surroundings &around);

  const int64_t opset;

  size_t inputCount() const { return values.size(); }
  Val input(size_t position);
  /// The same, refusing a rank below `minRank`.
  Val input(size_t position, size_t minRank);
  /// The same, refusing any other rank.
  Val inputOfRank(size_t position, size_t rank);
  /// The same, refusing elements that are no floats.
  Val floatInput(size_t position, size_t minRank = 0);
  /// An input of one element, without its axes.
  Val scalarInput(size_t position);
  std::optional<Val> optionalInput(size_t position);
  /// Unlike the others, these also give a sequence or an optional.
  Val anyInput(size_t position);
  std::optional<Val> anyOptionalInput(size_t position);
  /// All inputs, of which there is one at least.
  std::vector<Val> inputs();

  /// Inputs that decide a shape, so that their elements must be known when
  /// compiling: as expressions of symbols, or as constants.
  std::vector<Index> sizesOf(Val input) const;
  std::vector<int64_t> integersOf(Val input) const;
  std::vector<double> realsOf(Val input) const;
  int64_t integerInput(size_t position) {
    return integersOf(scalarInput(position))[0];
  }

  /// Attributes. One without a fallback is required.
  bool has(StringRef name) const { return node.attributes.contains(name); }
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {});
  int64_t positive(StringRef name, std::optional<int64_t> fallback = {});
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
  std::vector<std::string> texts(StringRef name);
  Val tensor(StringRef name);
  const OnnxGraph &graph(StringRef name);
  /// The results of the graph `name` for these inputs.
  Vals applyGraph(StringRef name, const Vals &inputs);
  /// Those of the attributes `names` that the node has, to be passed on.
  OnnxAttributes forward(ArrayRef<StringRef> names);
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
  /// The first output of a standard operator.
  Val standard(StringRef type, const Vals &inputs,
               OnnxAttributes attributes = {}) const;
  /// What is known of the symbols, given that the inputs exist.
  Facts facts() const;
  const Surroundings &surroundings() const { return around; }

  size_t outputCount() const { return node.outputs.size(); }
  bool wantsOutput(size_t position) const;
  /// Gives the next output. A converter may stop before the optional ones.
  void yield(Val value) { results.emplace_back(value); }
  /// Passes over outputs that plait does not give.
  void skipOutputs(size_t count) { results.resize(results.size() + count); }
  /// The outputs. Throws if an input, attribute or output was not handled.
  Vals finish();

private:
  template <typename T>
  const T *find(StringRef name, bool isRequired, StringRef expected);
  [[noreturn]] void refuseUnknownInput(Val input, StringRef known) const;

  const OnnxNode &node;
  Vals values, results;
  std::vector<bool> isRead;
  VarSet readAttributes;
  const Surroundings &around;
};

/// The inputs of the model that `values` are computed from.
std::vector<const Value *> inputsBehind(ArrayRef<Value *> values);
/// Advice on how to make them constants.
std::string optionsThatBind(ArrayRef<const Value *> inputs);

/// The quotient, unless it provably leaves a remainder.
Index divideEvenly(const Index &size, const Index &parts);

/// An axis counted from zero, given one that may count from the end.
size_t resolveAxis(int64_t axis, size_t rank);
/// The same for distinct constant axes.
std::vector<int64_t> resolveAxes(ArrayRef<Index> axes, size_t rank);

/// Throws if `node` has more inputs, outputs or attributes than `schema`.
void checkAgainst(const Schema &schema, const OnnxNode &node, int64_t opset);

} // namespace plait::frontend
