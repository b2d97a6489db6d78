#include "utils/python/Tuning.h"

#include "utils/tuner/Tuner.h"

#include <nanobind/stl/pair.h>

namespace plait::python {
namespace {

nb::dict fieldsOf(const TuneResult &result) {
  nb::list kernels, dropped;
  for (const TunedKernel &kernel : result.kernels)
    kernels.append(nb::make_tuple(toPython(kernel.name), kernel.calls,
                                  kernel.before, kernel.after,
                                  toPython(kernel.choices)));
  for (const std::string &candidate : result.dropped)
    dropped.append(toPython(candidate));
  std::string table;
  llvm::raw_string_ostream os(table);
  printTuning(result, os);
  nb::dict fields;
  fields["before"] = result.before;
  fields["after"] = result.after;
  fields["trials"] = result.trials;
  fields["kernels"] = kernels;
  fields["dropped"] = dropped;
  fields["table"] = toPython(table);
  return fields;
}

nb::dict tuneModel(nb::handle model, const nb::dict &keywords,
                   nb::handle output, nb::handle budget, nb::handle trials,
                   nb::handle shard, const nb::dict &inputs,
                   const nb::dict &sizes) {
  CompileOptions compile = optionsFrom(keywords);
  ModelSource source = sourceFrom(model);
  TuneOptions options{pathFrom(output, "the output"),
                      convert<double>(budget, "budget", "a number of seconds")};
  if (!trials.is_none())
    options.trials = convert<size_t>(trials, "trials", "a count");
  std::tie(options.shard, options.shards) =
      convert<std::pair<size_t, size_t>>(shard, "shard", "a pair of counts");
  for (auto [key, array] : inputs)
    options.feeds[fromPython(key)] =
        Array::from(array, fromPython(key)).toTensor();
  for (auto [key, size] : sizes)
    options.sizes[fromPython(key)] = convert<int64_t>(
        size, format("dimension '{0}'", fromPython(key)), "an integer");
  options.poll = [] {
    nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
  };
  auto load = [&](const auto &from) {
    return std::make_unique<Compiler>(from, compile);
  };
  TuneResult result;
  {
    nb::gil_scoped_release unlocked;
    result = tune([&] { return std::visit(load, source); }, options);
  }
  return fieldsOf(result);
}

void merge(const nb::list &files, nb::handle output) {
  std::vector<std::string> paths;
  for (nb::handle file : files)
    paths.push_back(pathFrom(file, "a file"));
  mergeTunedFiles(paths, pathFrom(output, "the output"));
}

} // namespace

void bindTuning(nb::module_ &module) {
  auto any = nb::arg().none();
  module.def("tune", tuneModel, any, nb::arg(), any, any, any, any, nb::arg(),
             nb::arg());
  module.def("merge", merge, nb::arg(), any);
}

} // namespace plait::python
