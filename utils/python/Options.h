#pragma once

#include "utils/driver/Compiler.h"
#include "utils/python/Arrays.h"

namespace plait::python {

/// What Python holds of a module. Each change replaces the whole of it, so one
/// that fails changes nothing, and a compile on another thread is undisturbed.
struct ModuleHandle {
  std::shared_ptr<const Module> module;
};

/// One of the things that `loadModel` takes.
using ModelSource = std::variant<std::string, std::shared_ptr<const SourceFile>,
                                 std::shared_ptr<const Module>>;

/// `model` is a path, bytes, an `onnx.ModelProto` or a `plait.Module`.
ModelSource sourceFrom(nb::handle model);

/// The keywords of `plait.Options`, any of which may be `None`.
CompileOptions optionsFrom(const nb::dict &keywords);
int threadsFrom(nb::handle threads);
std::string pathFrom(nb::handle path, StringRef what);

} // namespace plait::python
