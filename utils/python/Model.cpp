#include "utils/python/Model.h"

#include "utils/driver/Inputs.h"

#include "llvm/ADT/ScopeExit.h"

namespace plait::python {
namespace {

int64_t bytesOf(DType dtype, ArrayRef<int64_t> shape) {
  return Type{dtype, Shape(shape.begin(), shape.end())}.bytes().constantTerm();
}

nb::object asDict(nb::handle feeds) {
  if (PyDict_Check(feeds.ptr()))
    return nb::borrow(feeds);
  if (!nb::hasattr(feeds, "keys"))
    fail({}, "expected a dict from input names to arrays, found {0}",
         nb::inst_name(feeds).c_str());
  return nb::handle(&PyDict_Type)(feeds);
}

} // namespace

/// A context and the arguments of its call, kept so that no call allocates.
struct Model::Caller {
  Caller(const std::shared_ptr<const Executable> &executable, int threads)
      : context(executable, threads), inputs(executable->inputs().size()),
        shapes(inputs.size()), outputs(executable->outputs().size()),
        blocks(outputs.size()), lastBytes(outputs.size()) {}

  /// Runs without the GIL. A block that is too large would be kept alive by its
  /// array, so only the small ones, which are copied, may be.
  void *allocate(size_t output, int64_t bytes) {
    std::optional<Tensor> &block = blocks[output];
    int64_t wanted = std::max(bytes, ArrayPool::smallestBlock);
    if (!block || block->bytes() != wanted)
      block = Tensor::allocate(DType::U8, {wanted});
    return block->mutableData();
  }

  Context context;
  std::vector<plait_input> inputs;
  std::vector<std::vector<int64_t>> shapes;
  std::vector<plait_output> outputs;
  /// The memory of each output whose size only the run tells, and its last
  /// size.
  std::vector<std::optional<Tensor>> blocks;
  std::vector<int64_t> lastBytes;
  /// Keeps the inputs alive, whatever other threads do to their dict.
  std::vector<nb::object> inputArrays;
};

Model::Model(std::shared_ptr<const Executable> executable,
             std::shared_ptr<const Program> program, int threads)
    : executable(std::move(executable)), program(std::move(program)),
      threads(threads), joinedInputs(joinPorts(inputs())),
      joinedOutputs(joinPorts(outputs())),
      // A loop holds the last outputs while it asks for the next.
      arrays(std::make_shared<ArrayPool>(2 * outputs().size())) {
  for (const Port &input : inputs()) {
    PyObject *name = toPython(input.name).release().ptr();
    PyUnicode_InternInPlace(&name);
    inputNames.push_back(nb::steal(name));
  }
  for (const Port &output : outputs()) {
    std::vector<int64_t> shape;
    for (const auto &dimension : output.shape)
      if (const auto *size = std::get_if<int64_t>(&dimension))
        shape.push_back(*size);
    std::optional<StaticOutput> &entry = staticOutputs.emplace_back();
    if (shape.size() == output.shape.size())
      entry = {output.dtype, shape, bytesOf(output.dtype, shape)};
  }
}

static std::vector<Port> portsOf(ArrayRef<JoinedPort> joined) {
  std::vector<Port> ports;
  for (const JoinedPort &each : joined)
    ports.push_back(each.port);
  return ports;
}

std::vector<Port> Model::inputPorts() const { return portsOf(joinedInputs); }
std::vector<Port> Model::outputPorts() const { return portsOf(joinedOutputs); }

nb::list Model::sequenceInputs() const {
  nb::list names;
  for (const JoinedPort &input : joinedInputs)
    if (input.isSequence)
      names.append(toPython(input.port.name));
  return names;
}

nb::object Model::run(nb::handle given) {
  nb::object feeds = asDict(given);
  if (joinedInputs.size() != inputs().size()) {
    auto tensors = nb::cast<nb::dict>(feeds.attr("copy")());
    for (const JoinedPort &input : joinedInputs)
      input.split(tensors);
    feeds = tensors;
  }
  nb::object arrays = runOnTensors(feeds);
  if (joinedOutputs.size() == outputs().size())
    return arrays;
  nb::list results;
  size_t next = 0;
  for (const JoinedPort &output : joinedOutputs)
    results.append(output.join(arrays, next));
  return results;
}

/// A model with state thus never has a second context.
void Model::checkStateIsIdle() const {
  if (runningCalls && executable->hasState())
    fail({}, "the model has state, so it serves one call at a time");
}

void Model::reset() {
  checkStateIsIdle();
  for (const std::shared_ptr<Caller> &caller : idleCallers)
    caller->context.reset();
}

nb::object Model::runOnTensors(nb::handle feeds) {
  checkStateIsIdle();
  if (idleCallers.empty())
    idleCallers.push_back(std::make_shared<Caller>(executable, threads));
  std::shared_ptr<Caller> caller = std::move(idleCallers.back());
  idleCallers.pop_back();
  ++runningCalls;
  llvm::scope_exit release([&] {
    caller->inputArrays.clear();
    idleCallers.push_back(std::move(caller));
    --runningCalls;
  });
  bindInputs(feeds, *caller);
  return call(*caller);
}

void Model::bindInputs(nb::handle feeds, Caller &caller) const {
  ArrayRef<Port> ports = inputs();
  if (static_cast<size_t>(PyDict_GET_SIZE(feeds.ptr())) != ports.size())
    refuseNames(feeds);
  for (size_t i = 0; i < ports.size(); ++i) {
    nb::object value =
        nb::borrow(PyDict_GetItem(feeds.ptr(), inputNames[i].ptr()));
    if (!value.is_valid())
      refuseNames(feeds);
    Array array = Array::from(value, ports[i].name);
    std::vector<int64_t> &shape = caller.shapes[i];
    shape.assign(array.shape.begin(), array.shape.end());
    caller.inputs[i] = {array.data, static_cast<int32_t>(array.dtype),
                        static_cast<int32_t>(shape.size()), shape.data()};
    caller.inputArrays.push_back(std::move(array.object));
  }
}

void Model::refuseNames(nb::handle feeds) const {
  std::set<std::string> given;
  for (nb::handle name : feeds)
    given.insert(fromPython(name));
  checkInputNames(inputs(), given);
  for (const Port &input : inputs())
    if (!given.contains(input.name))
      refuseMissingInput(input);
  fail({}, "the inputs' names are ambiguous, or changed during the call");
}

nb::object Model::call(Caller &caller) {
  auto count = static_cast<Py_ssize_t>(staticOutputs.size());
  nb::object results = nb::steal(PyList_New(count));
  if (!results.is_valid())
    throw nb::python_error();
  for (Py_ssize_t i = 0; i < count; ++i) {
    caller.outputs[i] = {};
    if (const std::optional<StaticOutput> &known = staticOutputs[i]) {
      Array array = arrays->make(known->dtype, known->shape, known->bytes);
      caller.outputs[i].data = array.data;
      caller.outputs[i].capacity = known->bytes;
      PyList_SET_ITEM(results.ptr(), i, array.object.release().ptr());
    } else if (!caller.blocks[i] && caller.lastBytes[i] > 0) {
      caller.blocks[i] = arrays->takeBlock(caller.lastBytes[i]);
    }
  }
  {
    nb::gil_scoped_release unlocked;
    caller.context.run(caller.inputs.data(), caller.outputs.data(),
                       [&](size_t output, int64_t bytes) {
                         return caller.allocate(output, bytes);
                       });
  }
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (staticOutputs[i])
      continue;
    const plait_output &output = caller.outputs[i];
    auto dtype = static_cast<DType>(output.dtype);
    ArrayRef<int64_t> shape(output.shape, output.rank);
    int64_t bytes = caller.lastBytes[i] = bytesOf(dtype, shape);
    bool isSmall = bytes < ArrayPool::smallestBlock;
    Array array =
        isSmall ? arrays->make(dtype, shape, bytes)
                : arrays->lend(*std::exchange(caller.blocks[i], std::nullopt),
                               dtype, shape);
    if (isSmall)
      std::copy_n(static_cast<const char *>(output.data), bytes,
                  static_cast<char *>(array.data));
    PyList_SET_ITEM(results.ptr(), i, array.object.release().ptr());
  }
  return results;
}

void Model::save(const std::string &path, const std::string &prefix) const {
  if (!program)
    fail({},
         "this model comes from a library or from the cache; only one that is "
         "compiled afresh can be saved");
  nb::gil_scoped_release unlocked;
  saveLibrary(*program, path, prefix);
}

} // namespace plait::python
