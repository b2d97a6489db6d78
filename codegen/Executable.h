#pragma once

#include "codegen/Codegen.h"
#include "codegen/runtime/Abi.h"

namespace plait {

/// A compiled model in this process, from the JIT or from a library.
class Executable {
public:
  /// For another architecture the result has ports, but no context runs it.
  static std::shared_ptr<const Executable>
  fromProgram(const std::shared_ptr<const Program> &program);
  static std::shared_ptr<const Executable> fromLibrary(StringRef path);
  ~Executable();

  ArrayRef<Port> inputs() const;
  ArrayRef<Port> outputs() const;
  /// Whether a call depends on the earlier calls of its context.
  bool hasState() const;

private:
  friend class Context;
  struct State;
  explicit Executable(std::unique_ptr<State> state);
  std::unique_ptr<State> state;
};

/// What `Context::run` takes for `inputs`, into which they point.
std::vector<plait_input> argumentsFor(ArrayRef<Tensor> inputs);

/// The threads and the memory for one call at a time.
class Context {
public:
  /// Zero threads stands for all cores.
  Context(std::shared_ptr<const Executable> executable, int threads);
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;
  ~Context();

  /// `net_run` of the C interface, but a failure throws.
  void run(const plait_input *inputs, plait_output *outputs);
  /// The same, where `allocate` gives the memory of each output without a
  /// capacity.
  void run(const plait_input *inputs, plait_output *outputs,
           function_ref<void *(size_t output, int64_t bytes)> allocate);
  /// The same, into tensors that belong to the caller.
  std::vector<Tensor> run(ArrayRef<Tensor> inputs);

  /// Returns the state to what the first call sees.
  void reset();

  /// Times each kernel call of the runs that follow.
  void startProfile();
  std::vector<CallProfile> profile() const;

private:
  struct State;
  std::shared_ptr<const Executable> executable;
  std::unique_ptr<State> state;
};

} // namespace plait
