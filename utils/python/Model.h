#pragma once

#include "codegen/Executable.h"
#include "utils/python/Containers.h"

namespace plait::python {

/// A compiled model, as Python calls it. The GIL guards all of its state, and
/// is released while native code runs.
class Model {
public:
  /// `program` is null for a model that comes from a library.
  Model(std::shared_ptr<const Executable> executable,
        std::shared_ptr<const Program> program, int threads);
  Model(const Model &) = delete;
  Model(Model &&) = default;

  nb::object run(nb::handle inputs);
  void reset();
  void save(const std::string &path, const std::string &prefix) const;

  /// These list the tensors that make up sequences and optionals only once.
  std::vector<Port> inputPorts() const;
  std::vector<Port> outputPorts() const;
  /// The names of the inputs that are sequences.
  nb::list sequenceInputs() const;

  ArrayRef<Port> inputs() const { return executable->inputs(); }
  ArrayRef<Port> outputs() const { return executable->outputs(); }

private:
  struct Caller;
  struct StaticOutput {
    DType dtype;
    std::vector<int64_t> shape;
    int64_t bytes;
  };

  nb::object runOnTensors(nb::handle feeds);
  void checkStateIsIdle() const;
  void bindInputs(nb::handle feeds, Caller &caller) const;
  [[noreturn]] void refuseNames(nb::handle feeds) const;
  nb::object call(Caller &caller);

  std::shared_ptr<const Executable> executable;
  std::shared_ptr<const Program> program;
  int threads;

  std::vector<JoinedPort> joinedInputs, joinedOutputs;
  /// Interned, so that a look-up compares pointers.
  std::vector<nb::object> inputNames;
  /// Empty where only the run tells an output's shape.
  std::vector<std::optional<StaticOutput>> staticOutputs;
  std::shared_ptr<ArrayPool> arrays;
  /// There are as many callers as there have been calls at once.
  std::vector<std::shared_ptr<Caller>> idleCallers;
  size_t runningCalls = 0;
};

} // namespace plait::python
