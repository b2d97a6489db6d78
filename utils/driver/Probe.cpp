#include "utils/driver/Probe.h"

#include "ir/interp/Interpreter.h"
#include "transforms/Passes.h"
#include "utils/driver/Compare.h"
#include "utils/driver/Copy.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace plait {
namespace {

bool haveOneSource(const Node &lhs, const Node &rhs) {
  if (!lhs.location.nodes.empty())
    return lhs.location.nodes == rhs.location.nodes;
  return lhs.location.offset == rhs.location.offset;
}

/// The constants and the values of the entry function, in an order that a copy
/// shares.
std::vector<Value *> valuesOf(const Module &module) {
  const Region &body = module.entry().body;
  std::vector<Value *> values = module.constants();
  llvm::append_range(values, body.parameters());
  for (const Node *node : body.nodes())
    llvm::append_range(values, node->results());
  return values;
}

std::shared_ptr<const Executable>
compileModule(const std::shared_ptr<const Module> &module,
              const CompileOptions &options) {
  return Executable::fromProgram(Compiler(module, options).generate());
}

} // namespace

Probe::Probe(StringRef path, const CompileOptions &given) : options(given) {
  Compiler loaded(path, given);
  original = copyModule(loaded.current());
  scheduleFile = loaded.options().scheduleFile;
  module = copyModule(*original);
  static_cast<LoadOptions &>(options) = {};
  options.schedule.clear();
  module->scripts.clear();
  inlineFuncs(*module, {});
  module->eraseUnused();

  nodes = module->entry().body.nodes();
  for (size_t end = 1; end <= nodes.size(); ++end)
    if (end == nodes.size() || !haveOneSource(*nodes[end - 1], *nodes[end]))
      cuts.push_back(end);
}

std::shared_ptr<const Executable> Probe::compile() const {
  CompileOptions whole = options;
  whole.scheduleFile = scheduleFile;
  return compileModule(original, whole);
}

Probe::Values Probe::liveAt(size_t end) const {
  ArrayRef<Node *> before = ArrayRef(nodes).take_front(end);
  llvm::DenseSet<const Node *> done(before.begin(), before.end());
  Values live;
  for (const Node *node : before)
    for (Value *result : node->results())
      if (llvm::any_of(result->users(),
                       [&](const Node *user) { return !done.contains(user); }))
        live.push_back(result);
  return live;
}

std::unique_ptr<Module> Probe::exposing(const Values &values) const {
  std::unique_ptr<Module> copy = copyModule(*module);
  llvm::DenseMap<const Value *, Value *> copies;
  for (auto [from, to] : llvm::zip_equal(valuesOf(*module), valuesOf(*copy)))
    copies[from] = to;
  Func &entry = copy->entry();
  entry.resultNames.clear();
  Values results;
  for (const Value *value : values) {
    entry.resultNames.push_back(format("value{0}", results.size()));
    results.push_back(copies.at(value));
  }
  entry.body.terminator().setOperands(std::move(results));
  copy->eraseUnused();
  return copy;
}

std::vector<Tensor> Probe::compileAndRun(const Values &values,
                                         ArrayRef<Tensor> inputs) const {
  return Context(compileModule(exposing(values), options), options.threads)
      .run(inputs);
}

Trace Probe::trace(Runner runner) const {
  Values values = module->entry().body.results();
  size_t outputs = values.size();
  // A name that two values have would pair the wrong ones.
  llvm::StringMap<unsigned> uses;
  for (const Node *node : nodes)
    for (Value *result : node->results())
      if (llvm::any_of(result->users(), [&](const Node *user) {
            return user->isTerminator() || !haveOneSource(*node, *user);
          })) {
        values.push_back(result);
        ++uses[result->name];
      }
  std::vector<Tensor> tensors = runner(exposing(values));
  Trace result{ArrayRef(tensors).take_front(outputs)};
  for (size_t i = outputs; i < values.size(); ++i)
    if (uses[values[i]->name] == 1)
      result.values[values[i]->name] = tensors[i];
  return result;
}

Trace Probe::interpret(ArrayRef<Tensor> inputs) const {
  return trace([&](const std::shared_ptr<const Module> &exposed) {
    return plait::interpret(*exposed, exposed->entry(), inputs);
  });
}

Trace Probe::run(const Feeds &feeds) const {
  return trace([&](const std::shared_ptr<const Module> &exposed) {
    std::shared_ptr<const Executable> executable =
        compileModule(exposed, options);
    return Context(executable, options.threads)
        .run(orderFeeds(executable->inputs(), feeds));
  });
}

void Probe::blameNan(ArrayRef<Tensor> inputs, size_t output) const {
  Values values;
  for (const Node *node : nodes)
    llvm::append_range(values, node->results());
  llvm::DenseMap<const Value *, Tensor> computed;
  if (!values.empty())
    for (auto [value, tensor] :
         llvm::zip(values, compileAndRun(values, inputs)))
      computed[value] = tensor;
  auto nanIn = [&](const Value *value) -> std::optional<std::string> {
    if (value->constant)
      return findNan(*value->constant);
    return computed.contains(value) ? findNan(computed.at(value))
                                    : std::nullopt;
  };

  const Value *value = module->entry().body.results()[output];
  if (!nanIn(value))
    return;
  Location reader;
  while (const Node *node = value->producer()) {
    Values used = node->usedValues();
    auto source = llvm::find_if(used, nanIn);
    if (source == used.end())
      fail(node->location,
           "this node makes a NaN of operands that hold none: element {0} of "
           "{1}",
           *nanIn(value), quoted(value->name));
    reader = node->location;
    value = *source;
  }
  fail(reader, "the NaN comes from element {0} of the constant {1}",
       *nanIn(value), quoted(value->name));
}

void Probe::blameDifference(ArrayRef<Tensor> inputs, const Trace &expected,
                            double tolerance, StringRef reference) const {
  std::optional<Error> blame;
  auto agreesAt = [&](size_t end) {
    Values live = liveAt(end);
    llvm::erase_if(live, [&](const Value *value) {
      return !expected.values.contains(value->name);
    });
    if (live.empty())
      return true;
    for (auto [value, tensor] : llvm::zip(live, compileAndRun(live, inputs))) {
      Comparison result =
          compare(tensor, expected.values.at(value->name), tolerance);
      if (result.agrees)
        continue;
      blame.emplace(value->producer()->location,
                    format("{0} is the first value to differ from {1}: {2}",
                           quoted(value->name), reference, result.detail));
      return false;
    }
    return true;
  };
  // The last trial that fails is the earliest one that does.
  for (size_t low = 0, high = cuts.size(); low < high;) {
    size_t middle = (low + high) / 2;
    if (agreesAt(cuts[middle]))
      low = middle + 1;
    else
      high = middle;
  }
  if (blame)
    throw Error(*blame);
}

} // namespace plait
