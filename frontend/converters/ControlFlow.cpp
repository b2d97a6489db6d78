#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "frontend/Regions.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

/// No loop runs so long. Exporters write larger counts to mean "no limit".
static constexpr int64_t endlessCount = 1LL << 56;

static ValList applyBody(NodeView &node, StringRef name, const ValList &inputs,
                         size_t minOutputs) {
  ValList outputs;
  for (const std::optional<Val> &output :
       node.applyGraph(name, Vals(inputs.begin(), inputs.end())))
    outputs.push_back(*output);
  if (outputs.size() < minOutputs)
    fail({}, "the graph '{0}' must have {1} outputs or more, but has {2}", name,
         minOutputs, outputs.size());
  return outputs;
}

static void yieldAll(NodeView &node, ArrayRef<Val> values) {
  if (node.outputCount() > values.size())
    fail({}, "the node has {0} outputs, but its graph gives {1}",
         node.outputCount(), values.size());
  for (const Val &value : values)
    node.yield(value);
}

static Val asCondition(Val value) {
  Index elements = value.type().elements();
  if (value.container || value.dtype() != DType::Bool ||
      (elements.isConstant() && elements != 1))
    fail({}, "a condition must be one bool, but is {0}", value.type());
  return value.reshape({});
}

static void convertIf(NodeView &node) {
  node.ignore({"then_branch", "else_branch"});
  yieldAll(node, branch(node, asCondition(node.input(0)), [&](bool truth) {
             return applyBody(node, truth ? "then_branch" : "else_branch", {},
                              node.outputCount());
           }));
}

static std::optional<Index> countOf(NodeView &node) {
  if (!node.optionalInput(0))
    return std::nullopt;
  Val given = node.scalarInput(0);
  if (!contentsOf(given.value()) && given.dtype() == DType::I64)
    given = clamp(given, 0, endlessCount);
  Index count = measureSizes(node, given)[0];
  if (count.isConstant() && count.constantTerm() >= endlessCount)
    return std::nullopt;
  return node.facts().simplify(max(count, 0));
}

static void convertLoop(NodeView &node) {
  std::optional<Index> count = countOf(node);
  Val condition =
      node.optionalInput(1).value_or(node.sizes({1}, {}).cast(DType::Bool));
  ValList starts = {asCondition(condition)};
  for (size_t position = 2; position < node.inputCount(); ++position)
    starts.push_back(node.anyInput(position));
  // The step and the condition have the ranks that the body declares.
  const OnnxGraph &graph = node.graph("body");
  auto asDeclared = [&](size_t position, Val value) {
    return position < graph.inputs.size() && graph.inputs[position].shape
               ? value.reshape(Shape(graph.inputs[position].shape->size(), 1))
               : value;
  };
  auto body = [&](const Index &step, ValList carried) {
    carried[0] = asDeclared(1, carried[0]);
    carried.insert(carried.begin(), asDeclared(0, node.sizes({step}, {})));
    ValList nexts = applyBody(node, "body", carried, starts.size());
    nexts[0] = asCondition(nexts[0]);
    return nexts;
  };
  ValList results = repeat(node, count, starts, body, /*hasCondition=*/true);
  yieldAll(node, ArrayRef(results).drop_front());
}

/// A list with one entry for each of `count` values, 0 if it is left out.
static std::vector<int64_t> entriesOf(NodeView &node, StringRef name,
                                      size_t count) {
  if (!node.has(name))
    return std::vector<int64_t>(count);
  std::vector<int64_t> entries = node.integers(name);
  if (entries.size() != count)
    fail({}, "the attribute '{0}' must have {1} entries, but has {2}", name,
         count, entries.size());
  return entries;
}

static ValList scan(NodeView &node, const ValList &inputs) {
  size_t scanned = node.positive("num_scan_inputs");
  if (scanned > inputs.size())
    fail({}, "num_scan_inputs is {0}, but there are {1} inputs", scanned,
         inputs.size());
  size_t states = inputs.size() - scanned;
  ValList sources(inputs.begin() + ptrdiff_t(states), inputs.end());
  std::vector<int64_t> axes = entriesOf(node, "scan_input_axes", scanned);
  std::vector<int64_t> directions = entriesOf(
      node, node.opset < 9 ? "directions" : "scan_input_directions", scanned);
  for (auto [source, axis] : llvm::zip(sources, axes)) {
    axis = static_cast<int64_t>(resolveAxis(axis, source.rank()));
    // The reshape checks that the lengths agree.
    source =
        source.reshape(replaced(source.shape(), axis, sources[0].dim(axes[0])));
  }
  Index length = sources[0].dim(axes[0]);

  ValList results = repeat(
      node, length, ValList(inputs.begin(), inputs.begin() + ptrdiff_t(states)),
      [&](const Index &step, ValList values) {
        for (auto [source, axis, isBackward] :
             llvm::zip(sources, axes, directions))
          values.push_back(rowAt(source, axis, step, isBackward));
        return applyBody(node, "body", values, states);
      });

  size_t stacks = results.size() - states;
  for (auto [result, axis, isBackward] :
       llvm::zip(llvm::drop_begin(results, states),
                 entriesOf(node, "scan_output_axes", stacks),
                 entriesOf(node, "scan_output_directions", stacks))) {
    result = (isBackward ? result.reverse(0) : result)
                 .moveAxis(0, resolveAxis(axis, result.rank()));
  }
  return results;
}

static void convertScan(NodeView &node) {
  if (node.opset >= 9)
    return yieldAll(node, scan(node, node.inputs()));
  // Every value has a batch axis, whose rows are scanned one by one.
  Index rows = node.input(1, 1).dim(0);
  yieldAll(node, repeat(node, rows, {}, [&](const Index &row, const ValList &) {
             ValList inputs;
             for (size_t position = 1; position < node.inputCount();
                  ++position) {
               Val all = node.input(position, 1);
               inputs.push_back(
                   all.reshape(replaced(all.shape(), 0, rows)).at(0, row));
             }
             return scan(node, inputs);
           }));
}

std::vector<Converter> controlFlowConverters() {
  return {
      {"If", 1, convertIf},
      {"Loop", 1, convertLoop},
      {"Scan", 8, convertScan},
  };
}

} // namespace plait::frontend
