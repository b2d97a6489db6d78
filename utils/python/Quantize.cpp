#include "utils/python/Quantize.h"

#include "utils/driver/Quantize.h"
#include "utils/python/Options.h"

#include "llvm/ADT/StringExtras.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace plait::python {
namespace {

/// `data` is a path, or a sequence of dicts that outlives the result.
Samples samplesFrom(nb::handle data) {
  if (nb::isinstance<nb::str>(data))
    return openSamples(pathFrom(data, "calibration"));
  return {nb::len(data), [data](size_t index) {
            nb::gil_scoped_acquire locked;
            Feeds feeds;
            auto sample = nb::cast<nb::dict>(data[index]);
            for (auto [key, array] : sample) {
              std::string name = fromPython(key);
              feeds[name] = Array::from(array, name).toTensor();
            }
            return feeds;
          }};
}

QuantizeOptions quantizeOptionsFrom(const nb::dict &keywords) {
  QuantizeOptions options;
  auto read = [&]<typename T>(const char *keyword, T &field, StringRef kind) {
    field = convert<T>(keywords[keyword], keyword, kind);
  };
  std::string method;
  read("method", method, "a str");
  if (!namedRangeMethods().contains(method))
    fail({}, "method is '{0}'; expected one of {1}", method,
         llvm::join(llvm::make_first_range(namedRangeMethods()), ", "));
  options.method = namedRangeMethods().at(method);
  read("percentile", options.percentile, "a number");
  read("keep_float", options.keepFloat, "patterns");
  read("max_error", options.maxError, "a number");
  read("weights_only", options.weightsOnly, "8 or 4");
  read("block_size", options.blockSize, "an integer");
  read("weight_bits", options.weightBits, "8 or 7");
  return options;
}

QuantizedModel quantizeFrom(nb::handle model, nb::handle data,
                            nb::handle output, const nb::dict &own,
                            const nb::dict &shared) {
  QuantizeJob job{optionsFrom(shared), quantizeOptionsFrom(own)};
  if (!data.is_none())
    job.samples = samplesFrom(data);
  if (!output.is_none())
    job.output = pathFrom(output, "output");
  ModelSource source = sourceFrom(model);
  nb::gil_scoped_release unlocked;
  return std::visit([&](const auto &from) { return quantizeModel(from, job); },
                    source);
}

nb::list layersOf(const QuantizedModel &model) {
  nb::list rows;
  for (const QuantizeReport::Layer &layer : model.report.layers)
    rows.append(nb::make_tuple(toPython(layer.name), toPython(layer.type),
                               layer.weightBits, layer.error,
                               toPython(layer.reason)));
  return rows;
}

} // namespace

void bindQuantize(nb::module_ &module) {
  nb::class_<QuantizedModel>(module, "Quantized")
      .def("module",
           [](const QuantizedModel &self) { return ModuleHandle{self.module}; })
      .def("layers", layersOf)
      .def("error",
           [](const QuantizedModel &self) { return self.report.error; })
      .def("report",
           [](const QuantizedModel &self) {
             return toPython(self.report.str());
           })
      .def("save",
           [](const QuantizedModel &self, nb::handle path) {
             self.save(pathFrom(path, "the path"));
           })
      .def("to_onnx", [](const QuantizedModel &self) {
        std::string bytes = self.document().serialize();
        return nb::bytes(bytes.data(), bytes.size());
      });
  module.def("quantize", quantizeFrom, nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg(), nb::arg());
}

} // namespace plait::python
