#include "frontend/NodeView.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::frontend {

NodeView::NodeView(const OnnxNode &node, int64_t opset, Vals inputs,
                   const Surroundings &around)
    : opset(opset), node(node), values(std::move(inputs)),
      isRead(values.size()), around(around) {
  // This was a hint for running in place.
  if (opset < 6)
    ignore({"consumed_inputs"});
}

std::optional<Val> NodeView::anyOptionalInput(size_t position) {
  if (position >= values.size() || !values[position])
    return std::nullopt;
  isRead[position] = true;
  return values[position];
}

Val NodeView::anyInput(size_t position) {
  if (std::optional<Val> value = anyOptionalInput(position))
    return *value;
  fail({}, "input {0} is required, but is missing", position);
}

std::optional<Val> NodeView::optionalInput(size_t position) {
  std::optional<Val> value = anyOptionalInput(position);
  if (value && value->container)
    fail({}, "input {0} must be a tensor, but is a sequence or an optional",
         plait::quoted(node.inputs[position]));
  return value;
}

Val NodeView::input(size_t position) {
  std::optional<Val> value = optionalInput(position);
  return value ? *value : anyInput(position);
}

Val NodeView::input(size_t position, size_t minRank) {
  Val value = input(position);
  if (value.rank() < minRank)
    fail({}, "input {0} must have rank {1} or more, but is {2}",
         plait::quoted(node.inputs[position]), minRank, value.type());
  return value;
}

Val NodeView::inputOfRank(size_t position, size_t rank) {
  Val value = input(position);
  if (value.rank() != rank)
    fail({}, "input {0} must have rank {1}, but is {2}",
         plait::quoted(node.inputs[position]), rank, value.type());
  return value;
}

Val NodeView::floatInput(size_t position, size_t minRank) {
  Val value = input(position, minRank);
  if (!isFloat(value.dtype()))
    fail({}, "input {0} must hold floats, but is {1}",
         plait::quoted(node.inputs[position]), value.type());
  return value;
}

Val NodeView::scalarInput(size_t position) {
  Val value = input(position);
  if (Index count = value.type().elements(); count.isConstant() && count != 1)
    fail({}, "input {0} must hold one element, but is {1}",
         plait::quoted(node.inputs[position]), value.type());
  return value.reshape({});
}

std::vector<Val> NodeView::inputs() {
  std::vector<Val> all = {input(0)};
  for (size_t position = 1; position < values.size(); ++position)
    all.push_back(input(position));
  return all;
}

std::vector<const Value *> inputsBehind(ArrayRef<Value *> values) {
  llvm::SetVector<const Value *> sources(values.begin(), values.end());
  std::vector<const Value *> inputs;
  for (size_t next = 0; next < sources.size(); ++next) {
    const Value *source = sources[next];
    if (const Node *producer = source->producer())
      sources.insert_range(producer->usedValues());
    else if (!source->constant && !source->region()->parent())
      inputs.push_back(source);
  }
  return inputs;
}

std::string optionsThatBind(ArrayRef<const Value *> inputs) {
  std::string options;
  for (const Value *input : inputs)
    options += " --bind " + plait::quoted(input->name);
  return options.empty() ? "fix the model's sizes with --shape or --dim"
                         : "fix the model's inputs with" + options;
}

void NodeView::refuseUnknownInput(Val input, StringRef known) const {
  unsupported({}, "input {0} is needed when compiling, so it must {1}; {2}",
              plait::quoted(input.value()->name), known,
              optionsThatBind(inputsBehind(input.value())));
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
      "a list of floats", "a tensor", "a graph",  "a reference",
      "a list of strings"};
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

int64_t NodeView::positive(StringRef name, std::optional<int64_t> fallback) {
  int64_t value = integer(name, fallback);
  if (value < 1)
    fail({}, "the attribute '{0}' must be positive, but is {1}", name, value);
  return value;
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

Val NodeView::tensor(StringRef name) {
  const auto *tensor = find<OnnxTensor>(name, true, "a tensor");
  return constant(tensor->get()).holding(tensor->narrow);
}

std::vector<std::string> NodeView::texts(StringRef name) {
  return *find<std::vector<std::string>>(name, true, "a list of strings");
}

const OnnxGraph &NodeView::graph(StringRef name) {
  return **find<std::shared_ptr<const OnnxGraph>>(name, true, "a graph");
}

Vals NodeView::applyGraph(StringRef name, const Vals &inputs) {
  return around.importGraph(graph(name), inputs);
}

OnnxAttributes NodeView::forward(ArrayRef<StringRef> names) {
  ignore(names);
  OnnxAttributes attributes = node.attributes;
  std::erase_if(attributes, [&](const auto &entry) {
    return !llvm::is_contained(names, entry.first);
  });
  return attributes;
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
  return {around.builder, around.builder.constant(std::move(tensor))};
}

Val NodeView::sizes(std::vector<Index> values, Shape shape) const {
  return {around.builder,
          around.builder.indices(std::move(values), std::move(shape))};
}

Val NodeView::iota(const Index &count) const {
  return {around.builder,
          around.builder.op("iota", {},
                            {{"shape", Shape{count}}, {"axis", Index()}})};
}

Val NodeView::standard(StringRef type, const Vals &inputs,
                       OnnxAttributes attributes) const {
  OnnxNode inner{.type = type.str(),
                 .outputs = {"result"},
                 .attributes = std::move(attributes)};
  for (const std::optional<Val> &input : inputs)
    inner.inputs.push_back(input ? input->value()->name : "");
  return *around.importNode(inner, inputs).front();
}

Facts NodeView::facts() const {
  Facts facts = around.symbols;
  for (const std::optional<Val> &value : values)
    if (value)
      for (const Index &dim : value->shape())
        if (!facts.proves(dim))
          facts.assume(dim);
  return facts;
}

bool NodeView::wantsOutput(size_t position) const {
  return position < node.outputs.size() && !node.outputs[position].empty();
}

Vals NodeView::finish() {
  auto refuse = [&](const std::string &what) {
    if (std::optional<Schema> schema = findSchema(node.qualifiedType(), opset))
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
  for (size_t position = 0; position < outputCount(); ++position)
    if (wantsOutput(position) &&
        (position >= results.size() || !results[position]))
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

Index divideEvenly(const Index &size, const Index &parts) {
  if (size.isConstant() && parts.isConstant() &&
      (parts == 0 || size % parts != 0))
    fail({}, "a size of {0} does not divide into {1} equal parts", size, parts);
  return size / parts;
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

} // namespace plait::frontend
