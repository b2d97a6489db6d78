#include "codegen/Executable.h"

#include "codegen/Program.h"
#include "codegen/Target.h"
#include "codegen/runtime/Cpu.h"
#include "codegen/runtime/Runtime.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <sys/mman.h>

namespace plait {
namespace {

/// Uninitialised memory for a result, or null. Folded weights are results too,
/// and kernels stream them, so large ones ask for huge pages.
std::shared_ptr<void> allocateResult(int64_t bytes) {
  constexpr int64_t hugePage = 2 << 20;
  void *data = std::aligned_alloc(PlaitAlignment,
                                  llvm::alignTo(bytes + 1, PlaitAlignment));
  uintptr_t begin = reinterpret_cast<uintptr_t>(data);
  uintptr_t first = llvm::alignTo(begin, hugePage);
  uintptr_t last = llvm::alignDown(begin + bytes, hugePage);
  if (data && first < last)
    madvise(static_cast<char *>(data) + (first - begin), last - first,
            MADV_HUGEPAGE);
  return {data, std::free};
}

/// The variant that a library of `program` would pick.
std::shared_ptr<const Variant> pickVariant(const Program &program) {
  uint64_t missing = ~plait_host_features();
  return *llvm::find_if(
      llvm::drop_end(program.variants),
      [&](const auto &each) { return !(featureMask(each->target) & missing); });
}

} // namespace

struct Executable::State {
  /// Null if the code is for another architecture, which `triple` then names.
  std::shared_ptr<const plait_model> model;
  Description description;
  std::string triple;
};

Executable::Executable(std::unique_ptr<State> state)
    : state(std::move(state)) {}

Executable::~Executable() = default;

std::shared_ptr<const Executable>
Executable::fromProgram(const std::shared_ptr<const Program> &program) {
  std::shared_ptr<const Variant> variant = pickVariant(*program);
  auto model = std::static_pointer_cast<const plait_model>(
      isNative(variant->target) ? linkInMemory(variant) : nullptr);
  return std::shared_ptr<const Executable>(
      new Executable(std::make_unique<State>(
          State{model, variant->description, variant->target.triple})));
}

std::shared_ptr<const Executable> Executable::fromLibrary(StringRef path) {
  auto model = std::static_pointer_cast<const plait_model>(loadLibrary(path));
  std::optional<Description> description = Description::decode(
      StringRef(model->description, model->descriptionBytes));
  if (!description)
    fail({}, "{0} is damaged: its description cannot be read", quoted(path));
  return std::shared_ptr<const Executable>(new Executable(
      std::make_unique<State>(State{model, std::move(*description)})));
}

ArrayRef<Port> Executable::inputs() const {
  return ArrayRef(state->description.inputs)
      .drop_back(state->description.states);
}

ArrayRef<Port> Executable::outputs() const {
  return ArrayRef(state->description.outputs)
      .drop_back(state->description.states);
}

bool Executable::hasState() const { return state->description.states > 0; }

std::vector<plait_input> argumentsFor(ArrayRef<Tensor> inputs) {
  std::vector<plait_input> arguments;
  for (const Tensor &input : inputs)
    arguments.push_back({input.data(), static_cast<int32_t>(input.dtype()),
                         static_cast<int32_t>(input.shape().size()),
                         input.shape().data()});
  return arguments;
}

struct Context::State {
  const plait_interface &runtime;
  plait_context *handle;
  std::vector<plait_sample> samples;

  void check(int status) const {
    if (status)
      throw Error({}, runtime.error(handle));
  }
};

Context::Context(std::shared_ptr<const Executable> source, int threads)
    : executable(std::move(source)) {
  if (threads < 0 || threads > PlaitMaxThreads)
    fail({}, "the number of threads must be from 0 to {0}, but is {1}",
         int(PlaitMaxThreads), threads);
  if (!executable->state->model)
    fail({},
         "the model is compiled for {0}, so it cannot run here; save it as a "
         "library for such a machine",
         executable->state->triple);
  const plait_model &model = *executable->state->model;
  state = std::make_unique<State>(
      State{*model.interface, model.interface->create(&model, threads)});
  if (!state->handle)
    fail({}, "cannot allocate a context");
}

Context::~Context() { state->runtime.destroy(state->handle); }

void Context::run(const plait_input *inputs, plait_output *outputs) {
  state->check(state->runtime.run(state->handle, inputs, outputs));
}

void Context::run(const plait_input *inputs, plait_output *outputs,
                  function_ref<void *(size_t, int64_t)> allocate) {
  // No exception may pass through generated code.
  auto callback = [](void *user, int64_t output, const int64_t *,
                     int64_t bytes) -> void * {
    try {
      return (*static_cast<decltype(allocate) *>(user))(output, bytes);
    } catch (const std::exception &) {
      return nullptr;
    }
  };
  state->check(state->runtime.runWith(state->handle, inputs, outputs, callback,
                                      &allocate));
}

std::vector<Tensor> Context::run(ArrayRef<Tensor> inputs) {
  if (inputs.size() != executable->inputs().size())
    fail({}, "the model takes {0} inputs, but {1} are given",
         executable->inputs().size(), inputs.size());
  std::vector<plait_input> arguments = argumentsFor(inputs);
  ArrayRef<Port> ports = executable->outputs();
  llvm::SmallVector<plait_output, 8> outputs(ports.size());
  std::vector<Tensor> results(ports.size());
  run(arguments.data(), outputs.data(), [&](size_t output, int64_t bytes) {
    const int64_t *shape = outputs[output].shape;
    results[output] =
        Tensor(ports[output].dtype, {shape, shape + outputs[output].rank},
               allocateResult(bytes));
    return results[output].mutableData();
  });
  return results;
}

void Context::reset() { state->runtime.reset(state->handle); }

void Context::startProfile() {
  state->samples.assign(executable->state->description.calls.size(), {});
  state->runtime.profileInto(state->handle, state->samples.data());
}

std::vector<CallProfile> Context::profile() const {
  std::vector<CallProfile> calls = executable->state->description.calls;
  for (auto [call, sample] : llvm::zip(calls, state->samples)) {
    call.calls = sample.calls;
    call.seconds = sample.seconds;
    call.flops = sample.flops;
    call.bytes = sample.bytes;
  }
  return calls;
}

} // namespace plait
