#include "frontend/NodeView.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::frontend {

NodeView::NodeView(const OnnxNode &node, int64_t opset,
                   std::vector<Value *> inputs, Builder &builder,
                   const Facts &symbols)
    : opset(opset), node(node), values(std::move(inputs)),
      isRead(values.size()), builder(builder), symbols(symbols) {
  // This was a hint for running in place.
  if (opset < 6)
    ignore({"consumed_inputs"});
}

std::optional<Val> NodeView::optionalInput(size_t position) {
  if (position >= values.size() || !values[position])
    return std::nullopt;
  isRead[position] = true;
  return Val(builder, values[position]);
}

Val NodeView::input(size_t position) {
  if (std::optional<Val> value = optionalInput(position))
    return *value;
  fail({}, "input {0} is required, but is missing", position);
}

Val NodeView::input(size_t position, size_t minRank) {
  Val value = input(position);
  if (value.rank() < minRank)
    fail({}, "input {0} must have rank {1} or more, but is {2}",
         plait::quoted(node.inputs[position]), minRank, value.type());
  return value;
}

std::vector<Val> NodeView::inputs() {
  std::vector<Val> all = {input(0)};
  for (size_t position = 1; position < values.size(); ++position)
    all.push_back(input(position));
  return all;
}

void NodeView::refuseUnknownInput(Val input, StringRef known) const {
  unsupported({},
              "input {0} decides the shape of the result, so it must {1}; "
              "--bind makes a model's input a constant, and --shape fixes its "
              "sizes",
              plait::quoted(input.value()->name), known);
}

std::vector<Index> NodeView::sizesOf(Val input) const {
  if (!isInteger(input.dtype()))
    fail({}, "input {0} must hold integers, but is {1}",
         plait::quoted(input.value()->name), input.type());
  if (input.type().elements() == 0)
    return {};
  if (std::optional<std::vector<Index>> contents = contentsOf(input.value()))
    return *contents;
  refuseUnknownInput(input, "follow from constants and shapes");
}

std::vector<int64_t> NodeView::integersOf(Val input) const {
  if (auto constants = Type{DType::I64, sizesOf(input)}.staticShape())
    return *constants;
  refuseUnknownInput(input, "be a constant");
}

std::vector<double> NodeView::realsOf(Val input) const {
  const std::optional<Tensor> &tensor = input.value()->constant;
  if (!tensor)
    refuseUnknownInput(input, "be a constant");
  std::vector<double> reals;
  for (int64_t position = 0; position < tensor->elements(); ++position)
    reals.push_back(tensor->at(position).toDouble());
  return reals;
}

static std::string kindOf(const OnnxAttribute &attribute) {
  if (const auto *other = std::get_if<OtherAttribute>(&attribute))
    return other->kind;
  static constexpr const char *kinds[] = {
      "an integer",       "a float",  "a string", "a list of integers",
      "a list of floats", "a tensor", "a graph",  "a reference"};
  return kinds[attribute.index()];
}

template <typename T>
const T *NodeView::find(StringRef name, bool isRequired, StringRef expected) {
  auto entry = node.attributes.find(name);
  if (entry == node.attributes.end()) {
    if (isRequired)
      fail({}, "the attribute '{0}' is required, but is missing", name);
    return nullptr;
  }
  readAttributes.emplace(name);
  if (!std::holds_alternative<T>(entry->second))
    fail({}, "the attribute '{0}' must be {1}, but is {2}", name, expected,
         kindOf(entry->second));
  return &std::get<T>(entry->second);
}

int64_t NodeView::integer(StringRef name, std::optional<int64_t> fallback) {
  const auto *value = find<int64_t>(name, !fallback, "an integer");
  return value ? *value : *fallback;
}

bool NodeView::flag(StringRef name, bool fallback) {
  return integer(name, fallback) != 0;
}

double NodeView::real(StringRef name, std::optional<double> fallback) {
  const auto *value = find<double>(name, !fallback, "a float");
  return value ? *value : *fallback;
}

std::string NodeView::text(StringRef name) {
  return *find<std::string>(name, true, "a string");
}

StringRef NodeView::choice(StringRef name, ArrayRef<StringRef> choices) {
  std::string value = has(name) ? text(name) : "";
  const StringRef *match =
      value.empty() ? choices.begin() : llvm::find(choices, value);
  if (match == choices.end())
    fail({}, "the attribute '{0}' is {1}, but must be one of: {2}", name,
         plait::quoted(value), llvm::join(choices, ", "));
  return *match;
}

std::vector<int64_t> NodeView::integers(StringRef name) {
  return *find<std::vector<int64_t>>(name, true, "a list of integers");
}

std::vector<int64_t> NodeView::integers(StringRef name, size_t count,
                                        int64_t minimum) {
  if (!has(name))
    return std::vector<int64_t>(count, minimum);
  std::vector<int64_t> list = integers(name);
  if (list.size() != count ||
      llvm::any_of(list, [&](int64_t value) { return value < minimum; }))
    fail({},
         "the attribute '{0}' must hold {1} integers of {2} or more, but is "
         "{3}",
         name, count, minimum, str(toShape(list)));
  return list;
}

std::vector<double> NodeView::reals(StringRef name) {
  return *find<std::vector<double>>(name, true, "a list of floats");
}

Tensor NodeView::tensor(StringRef name) {
  return find<OnnxTensor>(name, true, "a tensor")->get();
}

std::optional<std::vector<Index>>
NodeView::list(StringRef name, size_t position, int64_t since) {
  if (opset < since)
    return has(name) ? std::optional(toShape(integers(name))) : std::nullopt;
  std::optional<Val> value = optionalInput(position);
  return value ? std::optional(sizesOf(*value)) : std::nullopt;
}

void NodeView::ignore(ArrayRef<StringRef> names) {
  for (StringRef name : names)
    readAttributes.emplace(name);
}

Val NodeView::constant(Tensor tensor) const {
  return {builder, builder.constant(std::move(tensor))};
}

Val NodeView::sizes(std::vector<Index> values, Shape shape) const {
  return {builder, builder.indices(std::move(values), std::move(shape))};
}

Val NodeView::iota(const Index &count) const {
  return {builder,
          builder.op("iota", {}, {{"shape", Shape{count}}, {"axis", Index()}})};
}

Facts NodeView::facts() const {
  Facts facts = symbols;
  for (const Value *value : values)
    if (value)
      for (const Index &dim : value->type.shape)
        if (!facts.proves(dim))
          facts.assume(dim);
  return facts;
}

bool NodeView::wantsOutput(size_t position) const {
  return position < node.outputs.size() && !node.outputs[position].empty();
}

std::vector<Value *> NodeView::finish() {
  auto refuse = [&](const std::string &what) {
    if (std::optional<Schema> schema = findSchema(node.type, opset))
      checkAgainst(*schema, node, opset);
    unsupported({}, "{0} is not supported", what);
  };
  for (const auto &[name, value] : node.attributes)
    if (!readAttributes.contains(name))
      refuse(format("the attribute '{0}'", name));
  for (size_t position = 0; position < values.size(); ++position)
    if (values[position] && !isRead[position])
      refuse(format("input {0}, {1},", position,
                    plait::quoted(node.inputs[position])));
  for (size_t position = results.size(); position < outputCount(); ++position)
    if (wantsOutput(position))
      refuse(format("output {0}, {1},", position,
                    plait::quoted(node.outputs[position])));
  return std::move(results);
}

void checkAgainst(const Schema &schema, const OnnxNode &node, int64_t opset) {
  for (const auto &[name, value] : node.attributes)
    if (!llvm::is_contained(schema.attributes, name))
      fail({}, "{0} has no attribute {1} in opset {2}; it has {3}", node.type,
           plait::quoted(name), opset,
           schema.attributes.empty() ? "none"
                                     : llvm::join(schema.attributes, ", "));
  if (node.inputs.size() > schema.maxInputs)
    fail({}, "there are {0} inputs, but {1} has at most {2} in opset {3}",
         node.inputs.size(), node.type, schema.maxInputs, opset);
  if (node.outputs.size() > schema.maxOutputs)
    fail({}, "there are {0} outputs, but {1} has at most {2} in opset {3}",
         node.outputs.size(), node.type, schema.maxOutputs, opset);
}

size_t resolveAxis(int64_t axis, size_t rank) {
  auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count)
    fail({}, "there is no axis {0} in a tensor of rank {1}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

std::vector<int64_t> resolveAxes(ArrayRef<Index> axes, size_t rank) {
  std::vector<int64_t> resolved;
  for (const Index &axis : axes) {
    if (!axis.isConstant())
      unsupported({}, "the axes {0} must be constants", str(axes));
    resolved.push_back(resolveAxis(axis.constantTerm(), rank));
    if (llvm::count(resolved, resolved.back()) > 1)
      fail({}, "the axes {0} name axis {1} twice", str(axes), resolved.back());
  }
  return resolved;
}

const Converter *findConverter(StringRef type, int64_t opset) {
  static const std::multimap<StringRef, Converter> table = [] {
    std::multimap<StringRef, Converter> rows;
    for (auto family :
         {elementwiseConverters, shapeConverters, movementConverters,
          reductionConverters, normalizationConverters, contractionConverters,
          poolingConverters, resizeConverters})
      for (const Converter &row : family())
        rows.emplace(row.type, row);
    return rows;
  }();
  for (const auto &[name, row] : llvm::make_range(table.equal_range(type)))
    if (row.since <= opset && opset <= row.until)
      return &row;
  return nullptr;
}

} // namespace plait::frontend
