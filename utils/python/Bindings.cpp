// The module `plait._native`. Its types and docstrings are in `_native.pyi`.

#include "utils/driver/Compiler.h"
#include "utils/driver/Inputs.h"
#include "utils/python/Model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace plait::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

template <typename T>
T convert(nb::handle value, StringRef what, StringRef expected) {
  T result{};
  if (!nb::try_cast(value, result))
    fail({}, "{0} is {1}; expected {2}", what, nb::repr(value).c_str(),
         expected);
  return result;
}

int checkedThreads(int64_t threads) {
  if (threads < 0 || threads > maxThreads)
    fail({}, "threads is {0}; expected 0 to {1}", threads, maxThreads);
  return static_cast<int>(threads);
}

ImportOptions importOptions(const nb::dict &shapes, const nb::dict &dims,
                            const nb::dict &bind) {
  ImportOptions options;
  for (auto [key, shape] : shapes) {
    std::string name = fromPython(key);
    options.shapes[name] = convert<std::vector<int64_t>>(
        shape, format("the shape of '{0}'", name), "a sequence of integers");
  }
  for (auto [key, size] : dims) {
    std::string name = fromPython(key);
    options.dims[name] =
        convert<int64_t>(size, format("dimension '{0}'", name), "an integer");
  }
  for (auto [key, value] : bind) {
    std::string name = fromPython(key);
    options.bind[name] = Array::from(value, name).toTensor();
  }
  return options;
}

/// `source` is a path or a `SourceFile`.
template <typename Source>
Model compileSource(const Source &source, const CompileOptions &options) {
  std::shared_ptr<const Program> program;
  std::shared_ptr<const Executable> executable;
  {
    nb::gil_scoped_release unlocked;
    program = Compiler(source, options).generate();
    executable = Executable::fromProgram(program);
  }
  return {executable, program, options.threads};
}

Model compile(nb::handle model, const nb::dict &shapes, const nb::dict &dims,
              const nb::dict &bind, int64_t threads, const std::string &cpu,
              const std::optional<Path> &schedule, bool precise,
              std::optional<uint64_t> shuffle) {
  CompileOptions options{importOptions(shapes, dims, bind),
                         checkedThreads(threads),
                         cpu,
                         schedule.value_or(""),
                         precise,
                         shuffle};
  if (!nb::isinstance<nb::bytes>(model))
    return compileSource(
        convert<Path>(model, "the model", "a path, bytes or an onnx.ModelProto")
            .string(),
        options);
  auto bytes = nb::borrow<nb::bytes>(model);
  return compileSource(std::make_shared<const SourceFile>(SourceFile{
                           "<bytes>", {bytes.c_str(), bytes.size()}}),
                       options);
}

Model load(const Path &path, int64_t threads) {
  return {Executable::fromLibrary(path.string()), nullptr,
          checkedThreads(threads)};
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
      .def(
          "save",
          [](const Model &model, const Path &path, const std::string &prefix) {
            model.save(path, prefix);
          },
          "path"_a, nb::kw_only(), "prefix"_a = "")
      .def_prop_ro("inputs",
                   [](const Model &model) { return model.inputs().vec(); })
      .def_prop_ro("outputs",
                   [](const Model &model) { return model.outputs().vec(); });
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
  module.attr("version") = PLAIT_VERSION;
  module.def("compile", compile, "model"_a.none(), "shapes"_a, "dims"_a,
             "bind"_a, "threads"_a, "cpu"_a, "schedule"_a.none(), "precise"_a,
             "shuffle"_a.none());
  module.def("load", load, "path"_a, "threads"_a);
}
