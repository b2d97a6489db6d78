#include "utils/python/Options.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace plait::python {
namespace {

using Path = std::filesystem::path;

/// Null unless `value` is a `plait.Module`.
std::shared_ptr<const Module> moduleFrom(nb::handle value) {
  nb::object handle = nb::getattr(value, "_handle", nb::none());
  if (!nb::isinstance<ModuleHandle>(handle))
    return nullptr;
  return nb::cast<const ModuleHandle &>(handle).module;
}

void forEachItem(nb::handle mapping, StringRef what,
                 function_ref<void(const std::string &, nb::handle)> visit) {
  if (!nb::hasattr(mapping, "keys"))
    fail({}, "{0} is {1}; expected a dict", what, nb::repr(mapping).c_str());
  for (nb::handle key : mapping.attr("keys")())
    visit(fromPython(key), nb::object(mapping[key]));
}

void setOption(CompileOptions &options, StringRef keyword, nb::handle value) {
  if (keyword == "shapes") {
    forEachItem(value, keyword, [&](const std::string &name, nb::handle shape) {
      options.shapes[name] = convert<std::vector<int64_t>>(
          shape, format("the shape of '{0}'", name), "a sequence of integers");
    });
  } else if (keyword == "dims") {
    forEachItem(value, keyword, [&](const std::string &name, nb::handle size) {
      options.dims[name] =
          convert<int64_t>(size, format("dimension '{0}'", name), "an integer");
    });
  } else if (keyword == "bind") {
    forEachItem(value, keyword, [&](const std::string &name, nb::handle array) {
      options.bind[name] = Array::from(array, name).toTensor();
    });
  } else if (keyword == "state") {
    forEachItem(value, keyword,
                [&](const std::string &past, nb::handle present) {
                  options.state[past] = fromPython(present);
                });
  } else if (keyword == "ops") {
    options.ops = moduleFrom(value);
    if (!options.ops)
      options.ops = loadOperators(pathFrom(value, keyword));
  } else if (keyword == "threads") {
    options.threads = threadsFrom(value);
  } else if (keyword == "cpu") {
    options.cpu = convert<std::string>(value, keyword, "a str");
  } else if (keyword == "triple") {
    options.triple = convert<std::string>(value, keyword, "a str");
  } else if (keyword == "schedule") {
    options.schedule = pathFrom(value, keyword);
  } else if (keyword == "precise") {
    options.precise = convert<bool>(value, keyword, "True or False");
  } else if (keyword == "shuffle") {
    options.shuffle = convert<uint64_t>(value, keyword, "a seed of 0 or more");
  } else {
    fail({}, "there is no option '{0}'; see plait.Options", keyword);
  }
}

} // namespace

ModelSource sourceFrom(nb::handle model) {
  if (std::shared_ptr<const Module> module = moduleFrom(model))
    return module;
  if (nb::hasattr(model, "SerializeToString"))
    return sourceFrom(model.attr("SerializeToString")());
  if (!nb::isinstance<nb::bytes>(model))
    return convert<Path>(model, "the model",
                         "a path, bytes, an onnx.ModelProto or a plait.Module")
        .string();
  auto bytes = nb::borrow<nb::bytes>(model);
  return std::make_shared<const SourceFile>(
      SourceFile{"<bytes>", {bytes.c_str(), bytes.size()}});
}

CompileOptions optionsFrom(const nb::dict &keywords) {
  CompileOptions options;
  for (auto [keyword, value] : keywords)
    if (!value.is_none())
      setOption(options, fromPython(keyword), value);
  return options;
}

int threadsFrom(nb::handle threads) {
  int64_t count = threads.is_none()
                      ? 0
                      : convert<int64_t>(threads, "threads", "an integer");
  if (count < 0 || count > maxThreads)
    fail({}, "threads is {0}; expected 0 to {1}", count, maxThreads);
  return static_cast<int>(count);
}

std::string pathFrom(nb::handle path, StringRef what) {
  return convert<Path>(path, what, "a path").string();
}

} // namespace plait::python
