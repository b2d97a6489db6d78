// The module `plait._native`. Its types and docstrings are in `_native.pyi`.

#include "codegen/Description.h"
#include "utils/driver/Cache.h"
#include "utils/python/Exprs.h"
#include "utils/python/Model.h"
#include "utils/python/Options.h"
#include "utils/python/Quantize.h"
#include "utils/python/Scripting.h"
#include "utils/python/Tuning.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace plait::python {
namespace {

using namespace nb::literals;

Model compile(nb::handle model, const nb::dict &keywords,
              const std::optional<Cache> &cache) {
  CompileOptions options = optionsFrom(keywords);
  ModelSource source = sourceFrom(model);
  std::shared_ptr<const Program> program;
  std::shared_ptr<const Executable> executable;
  auto build = [&](const auto &from) {
    nb::gil_scoped_release unlocked;
    Compiler compiler(from, options);
    if (!cache)
      program = compiler.generate();
    executable =
        cache ? cache->get(compiler) : Executable::fromProgram(program);
  };
  std::visit(build, source);
  return {executable, program, options.threads};
}

Model load(nb::handle path, nb::handle threads) {
  return {Executable::fromLibrary(pathFrom(path, "the path")), nullptr,
          threadsFrom(threads)};
}

/// What the file of an ONNX model says about itself.
nb::dict readMetadata(nb::handle model) {
  ModelSource source = sourceFrom(model);
  const auto *path = std::get_if<std::string>(&source);
  const auto *text = std::get_if<std::shared_ptr<const SourceFile>>(&source);
  std::optional<frontend::OnnxModel> onnx;
  if (path || text)
    onnx = readOnnx(path ? readSource(*path) : *text);
  frontend::OnnxMetadata metadata;
  if (onnx)
    metadata = onnx->metadata;
  nb::dict properties;
  for (const auto &[key, value] : metadata.properties)
    properties[toPython(key)] = toPython(value);
  nb::dict fields;
  fields["producer_name"] = toPython(metadata.producer);
  fields["domain"] = toPython(metadata.domain);
  fields["description"] = toPython(metadata.description);
  fields["graph_name"] = toPython(metadata.graphName);
  fields["graph_description"] = toPython(metadata.graphDescription);
  fields["version"] = metadata.version;
  fields["custom_metadata_map"] = properties;
  return fields;
}

void bindError(nb::module_ &module) {
  nb::object type = nb::steal(PyErr_NewExceptionWithDoc(
      "plait.Error", "Something is wrong with a model, an option or an input.",
      nullptr, nullptr));
  module.attr("Error") = type;
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error &error) {
          StringRef text = StringRef(error.what()).rtrim('\n');
          text.consume_front("error: ");
          nb::object message = nb::steal(PyUnicode_DecodeUTF8(
              text.data(), static_cast<Py_ssize_t>(text.size()),
              "backslashreplace"));
          if (message.is_valid())
            PyErr_SetObject(static_cast<PyObject *>(type), message.ptr());
        }
      },
      type.release().ptr());
}

nb::tuple shapeOf(const Port &port) {
  nb::list shape;
  for (const auto &size : port.shape)
    if (const auto *symbolic = std::get_if<std::string>(&size))
      shape.append(toPython(*symbolic));
    else
      shape.append(std::get<int64_t>(size));
  return nb::tuple(shape);
}

void bindPort(nb::module_ &module) {
  nb::class_<Port>(module, "Port")
      .def_prop_ro("name", [](const Port &port) { return toPython(port.name); })
      .def_prop_ro("dtype",
                   [](const Port &port) { return numpyType(port.dtype); })
      .def_prop_ro("shape", shapeOf)
      .def("__repr__", [](const Port &port) {
        return toPython(
            format("<Port {0}: {1}>", spelled(port.name), typeOf(port)));
      });
}

void bindModel(nb::module_ &module) {
  nb::class_<Model>(module, "Model")
      .def("run", &Model::run)
      .def("reset", &Model::reset)
      .def(
          "save",
          [](const Model &model, nb::handle path, const std::string &prefix) {
            model.save(pathFrom(path, "the path"), prefix);
          },
          "path"_a, nb::kw_only(), "prefix"_a = "")
      .def_prop_ro("inputs", &Model::inputPorts)
      .def_prop_ro("outputs", &Model::outputPorts)
      .def_prop_ro("_sequence_inputs", &Model::sequenceInputs);
}

void bindCache(nb::module_ &module) {
  auto open = [](Cache *self, nb::handle folder) {
    new (self) Cache(folder.is_none() ? "" : pathFrom(folder, "cache"));
  };
  nb::class_<Cache>(module, "Cache").def("__init__", open, nb::arg().none());
}

} // namespace
} // namespace plait::python

NB_MODULE(_native, module) {
  using namespace plait::python;
  // A model that a daemon thread still holds at exit is no fault.
  nb::set_leak_warnings(false);
  importNumpy();
  bindError(module);
  bindPort(module);
  bindModel(module);
  bindExprs(module);
  bindScripting(module);
  bindCache(module);
  bindTuning(module);
  bindQuantize(module);
  module.attr("version") = PLAIT_VERSION;
  module.def("compile", compile, nb::arg().none(), nb::arg(), nb::arg().none());
  module.def("load", load, nb::arg().none(), nb::arg().none());
  module.def("read_metadata", readMetadata);
}
