#include "transforms/quantize/Measure.h"

#include "ir/graph/Control.h"
#include "ir/text/Text.h"
#include "transforms/quantize/Rewrite.h"

#include <cmath>

namespace plait::quantizer {
namespace {

/// `Span` holds the start of the first bin, and the inverse of a bin's width.
constexpr char observeText[] = R"(
kernel @observe(X: f32[n], Span: f32[2], bins: size)
    -> (Peaks: f64[2], Counts: f64[bins + 1], Elements: f64[1]) {
  for i in n {
    Peaks[0] = max(Peaks[0], f64(-X[i]))
    Peaks[1] = max(Peaks[1], f64(X[i]))
    Counts[min(i64(u16((X[i] - Span[0]) * Span[1])), bins)] =
        Counts[min(i64(u16((X[i] - Span[0]) * Span[1])), bins)] +
        f64(X[i] != 0.0)
  }
  Elements[0] = f64(n)
})";

constexpr char compareText[] = R"(
kernel @compare(X: f32[m, c, n], Y: f32[m, c, n])
    -> (Sums: f64[c], Totals: f64[3]) {
  for i in m, j in c, k in n {
    Sums[j] = Sums[j] + f64(X[i, j, k] - Y[i, j, k])
    Totals[0] = Totals[0] +
        f64(X[i, j, k] - Y[i, j, k]) * f64(X[i, j, k] - Y[i, j, k])
    Totals[1] = Totals[1] + f64(Y[i, j, k]) * f64(Y[i, j, k])
  }
  Totals[2] = f64(m * c * n)
})";

/// Adds inputs and outputs to the entry function, after its own.
class Instruments {
public:
  explicit Instruments(Module &module)
      : module(module), entry(module.entry()) {}

  std::string addKernel(const char *text) {
    auto source = std::make_shared<SourceFile>(SourceFile{"<quantize>", text});
    return module.addKernel(parseModule(source)->kernels().front()).name;
  }

  Value *addInput(Type type) {
    return entry.body.addParameter(freshName(), std::move(type));
  }

  /// Makes an output of statistics that are 0 where nothing runs. `reducer`
  /// combines those of the steps of a loop.
  void addOutput(Value *value, StringRef reducer) {
    Type type = value->type;
    while (Node *control = value->region()->parent()) {
      for (Region *region : control->regions())
        yield(*region, region == value->region()
                           ? value
                           : module.addConstant(
                                 "none", Tensor::allocate(
                                             type.dtype, *type.staticShape())));
      if (!control->is("loop")) {
        value = control->addResult("statistics", type);
        continue;
      }
      Loop loop(*control);
      Type stack = type;
      stack.shape.insert(stack.shape.begin(), loop.condition()
                                                  ? Index::var(loop.step())
                                                  : *loop.count());
      value = control->addResult("statistics", stack);
      Builder builder = builderAfter(module, *value);
      value = builder.op("reduce", {value},
                         {{"reducer", reducer.str()}, {"axes", Shape{0}}});
      value = builder.reshape(value, type.shape);
    }
    yield(entry.body, value);
    entry.resultNames.push_back(freshName());
  }

private:
  static void yield(Region &region, Value *value) {
    std::vector<Value *> results = region.results().vec();
    results.push_back(value);
    region.terminator().setOperands(std::move(results));
  }

  std::string freshName() { return format("#instrument{0}", ports++); }

  Module &module;
  Func &entry;
  size_t ports = 0;
};

ArrayRef<double> doublesOf(const Tensor &tensor) {
  return {static_cast<const double *>(tensor.data()),
          static_cast<size_t>(tensor.elements())};
}

/// Runs all samples, with `extras` after their inputs. `visit` gets the outputs
/// of each of `count` instruments, of which all have equally many.
void stream(StringRef step, const Module &module,
            const Calibration &calibration, const Calibration::Runner &run,
            ArrayRef<Tensor> extras, size_t count,
            function_ref<void(size_t, ArrayRef<Tensor>)> visit) {
  const Func &entry = module.entry();
  calibration.forEachSample(
      step, entry, calibration.size(), [&](std::vector<Tensor> inputs) {
        llvm::append_range(inputs, extras);
        std::vector<Tensor> outputs = run(inputs);
        auto added = ArrayRef(outputs).drop_front(entry.resultNames.size());
        size_t each = added.size() / count;
        for (size_t i = 0; i < count; ++i)
          visit(i, added.slice(i * each, each));
      });
}

/// Unlike `std::max`, this keeps a NaN.
double greater(double lhs, double rhs) {
  return lhs > rhs || std::isnan(lhs) ? lhs : rhs;
}

double tensorError(const Tensor &found, const Tensor &expected) {
  if (found.type() != expected.type())
    return INFINITY;
  int64_t elements = expected.elements();
  double worst = 0, largest = 0, differing = 0;
  for (int64_t i = 0; i < elements; ++i) {
    Scalar lhs = found.at(i), rhs = expected.at(i);
    double got = lhs.toDouble(), wanted = rhs.toDouble();
    differing += lhs != rhs;
    if (std::isfinite(got) && std::isfinite(wanted)) {
      worst = std::max(worst, std::abs(got - wanted));
      largest = std::max(largest, std::abs(wanted));
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return INFINITY;
    }
  }
  if (worst == 0)
    return 0;
  return isFloat(expected.dtype()) ? worst / largest
                                   : differing / static_cast<double>(elements);
}

} // namespace

std::vector<Distribution> observe(const Module &module,
                                  ArrayRef<size_t> positions, bool wantsCounts,
                                  const Calibration &calibration) {
  if (positions.empty())
    return {};
  Calibration::Runner run = calibration.compile(module, [&](Module &copy) {
    std::vector<Value *> values = allValues(copy);
    Instruments instruments(copy);
    std::string kernel = instruments.addKernel(observeText);
    for (size_t position : positions) {
      Value *value = values[position];
      Builder builder = builderAfter(copy, *value);
      value = builder.reshape(builder.cast(value, DType::F32),
                              {value->type.elements()});
      Node *call =
          builder.call(kernel, {value, instruments.addInput({DType::F32, {2}})},
                       {{"bins", Index(Distribution::bins)}});
      for (auto [result, reducer] :
           llvm::zip(call->results(), std::array{"maximum", "sum", "sum"}))
        instruments.addOutput(result, reducer);
    }
  });

  std::vector<Distribution> found(positions.size());
  std::vector<Tensor> spans(found.size(), Tensor::allocate(DType::F32, {2}));
  stream("finding ranges", module, calibration, run, spans, found.size(),
         [&](size_t i, ArrayRef<Tensor> outputs) {
           found[i].low = -greater(-found[i].low, doublesOf(outputs[0])[0]);
           found[i].high = greater(found[i].high, doublesOf(outputs[0])[1]);
           found[i].elements += doublesOf(outputs[2])[0];
         });
  if (!wantsCounts)
    return found;

  for (auto [tensor, span] : llvm::zip(found, spans)) {
    tensor.counts.resize(Distribution::bins);
    span = Tensor::allocate(DType::F32, {2});
    span.set(0, Scalar::fromDouble(DType::F32, tensor.low));
    span.set(1, Scalar::fromDouble(DType::F32, Distribution::bins /
                                                   (tensor.high - tensor.low)));
  }
  stream("counting values", module, calibration, run, spans, found.size(),
         [&](size_t i, ArrayRef<Tensor> outputs) {
           // The greatest element lies just past the last bin.
           for (auto [bin, count] : llvm::enumerate(doublesOf(outputs[1])))
             found[i].counts[std::min<size_t>(bin, Distribution::bins - 1)] +=
                 count;
         });
  return found;
}

std::map<size_t, LayerError> compareLayers(const Module &module,
                                           const LayerRecipes &recipes,
                                           const Calibration &calibration) {
  if (recipes.empty())
    return {};
  Calibration::Runner run = calibration.compile(module, [&](Module &copy) {
    std::vector<Layer> layers = findLayers(copy);
    Instruments instruments(copy);
    std::string kernel = instruments.addKernel(compareText);
    Rewrite rewrite(copy);
    for (const auto &[position, recipe] : recipes) {
      const Layer &layer = layers[position];
      std::vector<Value *> both = {rewrite.build(layer, recipe),
                                   layer.output()};
      ArrayRef<Index> dims = layer.output()->type.shape;
      Shape shape = {1, 1, product(dims)};
      if (std::optional<size_t> axis = layer.outputAxis)
        shape = {product(dims.take_front(*axis)), dims[*axis],
                 product(dims.drop_front(*axis + 1))};
      Builder builder = builderAfter(copy, *both.front());
      for (Value *&value : both)
        value = builder.reshape(builder.cast(value, DType::F32), shape);
      for (Value *result : builder.call(kernel, both)->results())
        instruments.addOutput(result, "sum");
    }
  });

  std::vector<LayerError> errors(recipes.size());
  stream("comparing layers", module, calibration, run, {}, errors.size(),
         [&](size_t i, ArrayRef<Tensor> outputs) {
           LayerError &error = errors[i];
           error.sums.resize(outputs[0].elements());
           for (auto [sum, more] : llvm::zip(error.sums, doublesOf(outputs[0])))
             sum += more;
           ArrayRef<double> totals = doublesOf(outputs[1]);
           error.noise += totals[0];
           error.signal += totals[1];
           error.elements += totals[2];
         });
  std::map<size_t, LayerError> result;
  for (auto [entry, error] : llvm::zip(recipes, errors))
    result[entry.first] = std::move(error);
  return result;
}

std::map<size_t, double> measureEffects(const Module &module,
                                        const LayerRecipes &recipes,
                                        const Calibration &calibration) {
  constexpr size_t maxSamples = 4;
  // An input for each layer switches it, so that one compile serves all.
  Calibration::Runner run = calibration.compile(module, [&](Module &copy) {
    std::vector<Layer> layers = findLayers(copy);
    Instruments instruments(copy);
    Rewrite rewrite(copy);
    for (const auto &[position, recipe] : recipes) {
      Value *exact = layers[position].output();
      Value *rounded = rewrite.build(layers[position], recipe);
      Node *choice = builderAfter(copy, *rounded)
                         .create("select", {instruments.addInput({DType::Bool}),
                                            rounded, rounded});
      exact->replaceAllUsesWith(choice->result());
      choice->setOperand(2, exact);
    }
  });

  auto flag = [](bool isOn) {
    return Tensor::fromScalar(Scalar::fromInt(DType::Bool, isOn));
  };
  std::map<size_t, double> effects;
  calibration.forEachSample(
      "ranking layers", module.entry(),
      std::min(calibration.size(), maxSamples),
      [&](std::vector<Tensor> inputs) {
        size_t next = inputs.size();
        inputs.resize(next + recipes.size(), flag(false));
        std::vector<Tensor> expected = run(inputs);
        for (size_t position : llvm::make_first_range(recipes)) {
          inputs[next] = flag(true);
          effects[position] += outputError(run(inputs), expected);
          inputs[next++] = flag(false);
        }
      });
  return effects;
}

} // namespace plait::quantizer

double plait::outputError(ArrayRef<Tensor> found, ArrayRef<Tensor> expected) {
  double worst = 0;
  for (auto [lhs, rhs] : llvm::zip_equal(found, expected))
    worst = std::max(worst, quantizer::tensorError(lhs, rhs));
  return worst;
}
