#include "utils/python/Scripting.h"

#include "ir/graph/Builder.h"
#include "ir/interp/Interpreter.h"
#include "ir/text/Text.h"
#include "ir/verify/Verifier.h"
#include "transforms/schedule/Schedule.h"
#include "utils/driver/Copy.h"
#include "utils/driver/Inputs.h"
#include "utils/driver/PassRequests.h"
#include "utils/python/Exprs.h"
#include "utils/python/Options.h"
#include "utils/python/Records.h"

#include "llvm/ADT/StringExtras.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace plait::python {
namespace {

ModuleHandle verified(std::unique_ptr<Module> module) {
  verify(*module);
  return {std::move(module)};
}

/// Changes a copy, which takes the module's place if it verifies.
void change(ModuleHandle &handle, function_ref<void(Module &)> edit) {
  atCaller([&] {
    std::unique_ptr<Module> copy = copyModule(*handle.module);
    edit(*copy);
    handle = verified(std::move(copy));
  });
}

template <typename Item>
nb::str textOf(const Item &item) {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(item, os);
  return toPython(text);
}

ModuleHandle parse(nb::handle text, nb::handle name) {
  return verified(parseModule(std::make_shared<const SourceFile>(
      SourceFile{fromPython(name), fromPython(text)})));
}

ModuleHandle readModel(nb::handle model, const nb::dict &keywords) {
  CompileOptions options = optionsFrom(keywords);
  auto load = [&](const auto &source) {
    Compiler compiler(source, options);
    const ScheduleFile *file = compiler.options().scheduleFile.get();
    if (file && (!file->plan.empty() || !file->hashed.empty()))
      fail({},
           "a module cannot hold the plan and the hashed scripts of '{0}'; "
           "give the file to plait.compile",
           options.schedule);
    return ModuleHandle{copyModule(compiler.current())};
  };
  return std::visit(load, sourceFrom(model));
}

std::string globalName(nb::handle record) {
  std::string name = fromPython(nb::getattr(record, "name", nb::none()));
  if (name.empty())
    fail({}, "the name of a kernel or function may not be empty");
  return name;
}

void addKernel(ModuleHandle &handle, nb::handle record) {
  change(handle, [&](Module &module) {
    auto kernel = read<Kernel>(record);
    if (module.findFunc(globalName(record)))
      fail({}, "@{0} is already a function", spelled(kernel.name));
    if (Kernel *old = module.findKernel(kernel.name))
      *old = std::move(kernel);
    else
      module.addKernel(std::move(kernel));
  });
}

void addFunc(ModuleHandle &handle, nb::handle record) {
  change(handle, [&](Module &module) {
    std::string name = globalName(record);
    if (module.findKernel(name))
      fail({}, "@{0} is already a kernel", spelled(name));
    module.eraseFunc(name);
    readFunc(record, module);
  });
}

nb::object infer(const ModuleHandle &handle, nb::handle name, bool isCall,
                 nb::handle operandTypes, nb::handle attributes) {
  return atCaller([&] {
    Region region;
    for (Type &type : read<std::vector<Type>>(operandTypes))
      region.addParameter("operand", std::move(type));
    // Creating a node only reads the module.
    Builder builder(const_cast<Module &>(*handle.module), region);
    Node *node = std::invoke(isCall ? &Builder::call : &Builder::create,
                             builder, fromPython(name), region.parameters(),
                             read<Attributes>(attributes));
    std::vector<Type> types;
    for (const Value *result : node->results())
      types.push_back(result->type);
    return write(types);
  });
}

void runPasses(ModuleHandle &handle, const std::vector<std::string> &passes,
               const nb::dict &keywords) {
  change(handle, [&](Module &module) {
    PassContext context = contextFor(optionsFrom(keywords));
    context.verifyEach = true;
    for (const std::string &pass : passes) {
      PassRequest::parse(pass, PassRegistry()).run(module, context);
      verify(module);
    }
  });
}

std::vector<std::string> passesTo(const std::string &stage) {
  if (!namedStages().contains(stage))
    fail(callerLocation(), "there is no stage '{0}'; the stages are {1}", stage,
         llvm::join(llvm::make_first_range(namedStages()), ", "));
  std::vector<std::string> names;
  for (const Pass *pass : pipelineTo(namedStages().at(stage)))
    names.push_back(pass->name.str());
  return names;
}

Kernel &kernelNamed(const Module &module, StringRef name) {
  if (Kernel *kernel = module.findKernel(name))
    return *kernel;
  std::vector<std::string> names;
  for (const Kernel &kernel : module.kernels())
    names.push_back("@" + spelled(kernel.name));
  fail(callerLocation(), "there is no kernel @{0}; the kernels are {1}",
       spelled(name), names.empty() ? "none" : llvm::join(names, ", "));
}

/// A string is a name, as it would be without quotes in a script.
Attribute stepArgument(nb::handle argument) {
  auto isName = [](nb::handle item) {
    return nb::isinstance<nb::str>(item) && isIdentifier(fromPython(item));
  };
  auto indexOf = [&](nb::handle item) {
    return isName(item) ? Index::var(fromPython(item)) : indexFrom(item);
  };
  if (!nb::isinstance<nb::list>(argument) &&
      !nb::isinstance<nb::tuple>(argument))
    return isName(argument) ? indexOf(argument) : read<Attribute>(argument);
  std::vector<Index> indices;
  for (nb::handle item : argument)
    indices.push_back(indexOf(item));
  return indices;
}

nb::object applyStep(ModuleHandle &handle, Script &script,
                     const std::string &primitive, const nb::tuple &arguments,
                     nb::handle names) {
  Step step{.primitive = primitive, .location = callerLocation()};
  change(handle, [&](Module &module) {
    for (nb::handle argument : arguments)
      step.arguments.push_back(stepArgument(argument));
    step.results = read<std::vector<std::string>>(names);
    Kernel &kernel = kernelNamed(module, script.target);
    Schedule schedule(kernel);
    step.results = schedule.apply(step);
    kernel = schedule.kernel();
    kernel.stage = Kernel::Stage::Scheduled;
  });
  return write(script.steps.emplace_back(std::move(step)).results);
}

nb::list interpretEntry(const ModuleHandle &handle, const nb::dict &feeds) {
  std::shared_ptr<const Module> module = handle.module;
  const Func &entry = module->entry();
  Feeds given;
  for (auto [key, value] : feeds)
    given[fromPython(key)] = Array::from(value, fromPython(key)).toTensor();
  std::vector<Tensor> inputs = orderFeeds(inputsOf(entry), std::move(given));
  std::vector<Tensor> outputs;
  {
    nb::gil_scoped_release unlocked;
    outputs = interpret(*module, entry, inputs);
  }
  nb::list arrays;
  for (const Tensor &output : outputs)
    arrays.append(viewOf(output).attr("copy")());
  return arrays;
}

void bindModule(nb::module_ &module) {
  nb::class_<ModuleHandle>(module, "Module")
      .def("__init__",
           [](ModuleHandle *self) {
             new (self) ModuleHandle{std::make_shared<Module>()};
           })
      .def("__str__",
           [](const ModuleHandle &self) { return textOf(*self.module); })
      .def("save",
           [](const ModuleHandle &self, nb::handle path) {
             saveModule(*self.module, pathFrom(path, "the path"));
           })
      .def("kernels",
           [](const ModuleHandle &self) {
             nb::dict kernels;
             for (const Kernel &kernel : self.module->kernels())
               kernels[toPython(kernel.name)] = write(kernel);
             return kernels;
           })
      .def("funcs",
           [](const ModuleHandle &self) {
             nb::dict funcs;
             for (const Func &func : self.module->funcs())
               funcs[toPython(func.name)] = writeFunc(func);
             return funcs;
           })
      .def("script",
           [](const ModuleHandle &self, nb::handle kernel) {
             return Script{kernelNamed(*self.module, fromPython(kernel)).name};
           })
      .def("add_kernel", addKernel)
      .def("add_func", addFunc)
      .def("infer", infer)
      .def("run_passes", runPasses)
      .def("apply", applyStep)
      .def("interpret", interpretEntry);
  nb::class_<Script>(module, "Script").def("__str__", textOf<Script>);
}

void bindTables(nb::module_ &module) {
  nb::dict passes, primitives;
  nb::list operators;
  for (const Pass &pass : allPasses())
    passes[toPython(pass.name)] = toPython(pass.summary);
  for (const Primitive &primitive : allPrimitives())
    primitives[toPython(primitive.name)] =
        toPython(format("{0}\n\n{1}.", primitive.signature, primitive.summary));
  for (const OpDef &op : allOps())
    operators.append(toPython(op.name));
  module.attr("passes") = passes;
  module.attr("primitives") = primitives;
  module.attr("operator_names") = operators;
}

} // namespace

void bindScripting(nb::module_ &module) {
  bindModule(module);
  bindTables(module);
  module.def("parse", parse);
  module.def("read", readModel, nb::arg().none(), nb::arg());
  module.def("passes_to", passesTo);
  module.def("checked_type", [](nb::handle record) {
    return atCaller([&] {
      auto type = read<Type>(record);
      for (const Index &size : type.shape)
        if (size.asConstant().value_or(0) < 0)
          fail({}, "a dimension may not be negative, found {0}", size);
      return write(type);
    });
  });
  module.def("type_of", [](nb::handle array) {
    return atCaller([&] {
      Array dense = Array::from(array, "constant");
      Type type{dense.dtype, Shape(dense.shape.begin(), dense.shape.end())};
      return write(type);
    });
  });
  module.def("scalar_array", [](nb::handle number, nb::handle dtype) {
    return atCaller([&] {
      std::optional<Scalar> value =
          exprFrom(number, dtypeFrom(dtype)).asConstant();
      if (!value)
        fail({}, "an operand must be a tensor or a number, not an expression");
      return viewOf(Tensor::fromScalar(*value));
    });
  });
}

} // namespace plait::python
