#pragma once

#include "codegen/Executable.h"
#include "utils/driver/Compiler.h"
#include "utils/driver/Inputs.h"

namespace plait {

/// What one run of a model computes.
struct Trace {
  std::vector<Tensor> outputs;
  /// The values that pass between the nodes of the source, by their names.
  std::map<std::string, Tensor> values;
};

/// Looks inside a model, by running copies of it with other outputs.
class Probe {
public:
  Probe(StringRef path, const CompileOptions &options);

  /// The model as it is.
  std::shared_ptr<const Executable> compile() const;

  Trace interpret(ArrayRef<Tensor> inputs) const;
  Trace run(const Feeds &feeds) const;

  /// Throws an error at the node whose NaN reaches that output, if there is
  /// one when each value is stored.
  void blameNan(ArrayRef<Tensor> inputs, size_t output) const;
  /// Throws an error at the first node after which a value is not as in
  /// `expected`, if there is one. Each trial compiles only the nodes up to some
  /// point, which are thus fused and laid out as in the whole model.
  void blameDifference(ArrayRef<Tensor> inputs, const Trace &expected,
                       double tolerance, StringRef reference) const;

private:
  using Values = std::vector<Value *>;
  using Runner =
      function_ref<std::vector<Tensor>(const std::shared_ptr<const Module> &)>;

  /// The results of the nodes before `end` that later ones use.
  Values liveAt(size_t end) const;
  std::unique_ptr<Module> exposing(const Values &values) const;
  Trace trace(Runner runner) const;
  std::vector<Tensor> compileAndRun(const Values &values,
                                    ArrayRef<Tensor> inputs) const;

  /// Without those that loading has applied.
  CompileOptions options;
  std::shared_ptr<const Module> original;
  /// It applies to the whole model only.
  std::shared_ptr<const ScheduleFile> scheduleFile;
  /// With one function, and no script, which would miss its kernel in a part.
  std::unique_ptr<Module> module;
  std::vector<Node *> nodes;
  /// The position after the last node that each node of the source became.
  std::vector<size_t> cuts;
};

} // namespace plait
