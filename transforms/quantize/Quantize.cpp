#include "transforms/quantize/Quantize.h"

#include "transforms/Passes.h"
#include "transforms/graph/Constness.h"
#include "transforms/graph/GraphUtils.h"
#include "transforms/quantize/Measure.h"
#include "transforms/quantize/Placement.h"
#include "transforms/quantize/Rewrite.h"

#include <cmath>
#include <re2/re2.h>

namespace plait::quantizer {
namespace {

/// Whether runtimes add pairs of products in 16 bits there, which full 8-bit
/// weights can overflow.
bool saturatesPairs(const Target &target) {
  StringRef features = target.features;
  return StringRef(target.triple).starts_with("x86") &&
         !features.contains("+avx512vnni") && !features.contains("+avxvnni");
}

/// The share of the channels' mean errors that chance does not explain. Taking
/// off more would fit the samples, and harm other inputs.
double systematicShare(const LayerError &error, double ofMeans) {
  double count = error.elements / static_cast<double>(error.sums.size());
  if (count <= 1 || !(ofMeans > 0) || !std::isfinite(error.noise))
    return 0;
  return std::max(1 - (error.noise - ofMeans) / (count - 1) / ofMeans, 0.0);
}

/// Other runtimes add the bias to the integer sum. With a bias that is a whole
/// number of the sum's steps, they round each result as plait does.
Tensor wholeBias(const LayerRecipe &layer) {
  ArrayRef<float> scales = floatsOf(layer.weights.scales);
  Tensor result = Tensor::allocate(DType::F32, layer.bias->shape());
  auto *target = static_cast<float *>(result.mutableData());
  for (auto [channel, bias] : llvm::enumerate(floatsOf(*layer.bias))) {
    double step = layer.input->scale * scales[layer.weights.axis ? channel : 0];
    target[channel] = static_cast<float>(std::rint(bias / step) * step);
  }
  return result;
}

/// The node of the source that gives `value`, or nothing for an input.
StringRef sourceOf(const Value &value) {
  return value.producer() ? siteOf(*value.producer()) : "";
}

/// Decisions that refer to a module, and to its copies, by position.
struct Plan {
  LayerRecipes layers;
  std::map<size_t, ValueRecipe> values;
  Placement placement;

  void applyTo(Module &module) const {
    std::vector<Layer> found = findLayers(module);
    std::vector<Value *> all = allValues(module);
    Rewrite rewrite(module);
    for (const auto &[position, recipe] : values)
      rewrite.round(all[position], recipe.grid);
    for (const auto &[position, recipe] : layers)
      found[position].output()->replaceAllUsesWith(
          rewrite.build(found[position], recipe));
    module.eraseUnused();
  }
};

class Quantizer {
public:
  Quantizer(Module &module, const QuantizeOptions &options,
            const PassContext &context)
      : module(module), options(options), context(context),
        calibration(context.calibration), layers(findLayers(module)) {
    for (auto [position, value] : llvm::enumerate(allValues(module)))
      positionOf[value] = position;
  }

  Quantization run() {
    keepByPatterns();
    keepNameless();
    roundAllWeights();
    if (!options.weightsOnly)
      calibrate();
    std::optional<double> error;
    if (calibration) {
      correctBiases();
      error = options.maxError ? meetLimit(*options.maxError) : measure();
    }

    Plan chosen = plan();
    Quantization result{.report = report(chosen)};
    result.report.error = error;
    llvm::append_range(result.recipe.layers,
                       llvm::make_second_range(chosen.layers));
    llvm::append_range(result.recipe.values,
                       llvm::make_second_range(chosen.values));
    chosen.applyTo(module);
    return result;
  }

private:
  /// The positions of the layers that nothing keeps in float so far.
  std::vector<size_t> chosenLayers() const {
    std::vector<size_t> positions;
    for (auto [position, layer] : llvm::enumerate(layers))
      if (layer.obstacle.empty())
        positions.push_back(position);
    return positions;
  }

  void keepByPatterns() {
    for (const std::string &text : options.keepFloat) {
      RE2 pattern(text, RE2::Quiet);
      if (!pattern.ok())
        fail({}, "{0} is no RE2 pattern: {1}", quoted(text), pattern.error());
      bool hasMatched = false;
      for (const Node *node : module.entry().body.nestedNodes())
        if (!node->results().empty() &&
            (RE2::FullMatch(siteOf(*node).str(), pattern) ||
             RE2::FullMatch(sourceType(*node).str(), pattern))) {
          kept.insert(node);
          hasMatched = true;
        }
      if (!hasMatched)
        fail({},
             "the pattern {0} matches the whole name, or the operator, of no "
             "node{1}",
             quoted(text),
             layers.empty() ? ""
                            : "; one is called " + quoted(layers.front().name));
    }
    for (size_t position : chosenLayers())
      if (kept.contains(layers[position].product))
        layers[position].obstacle = "a pattern keeps it";
  }

  /// A recipe for the source has one entry for each node of that.
  void keepNameless() {
    if (!options.canReferTo)
      return;
    llvm::StringMap<unsigned> uses;
    for (const Layer &layer : layers)
      ++uses[layer.name];
    for (size_t position : chosenLayers()) {
      Layer &layer = layers[position];
      if (!options.canReferTo(layer.name, ""))
        layer.obstacle = "it is inside a function";
      else if (uses[layer.name] > 1)
        layer.obstacle = "it is in a loop that is unrolled";
    }
  }

  IntegerWeights weightsFor(const Layer &layer, const Tensor &weights) {
    std::optional<size_t> axis = layer.weightAxis;
    bool isMatrix = layer.product->is("matmul") && axis;
    int64_t block = isMatrix ? options.block() : 0;
    int64_t bits = options.weightsOnly
                       ? (isMatrix ? *options.weightsOnly : 8)
                       : options.weightBits.value_or(
                             saturatesPairs(context.target) ? 7 : 8);
    if (block)
      axis = 1 - *axis;
    auto [entry, isNew] = rounded.try_emplace({layer.weights, axis, block});
    if (isNew)
      entry->second =
          roundWeights(weights, axis, block, static_cast<int>(bits));
    return entry->second;
  }

  void roundAllWeights() {
    std::vector<Value *> wanted;
    for (size_t position : chosenLayers())
      for (Value *value : {layers[position].weights, layers[position].bias})
        if (value)
          wanted.push_back(value);
    std::vector<Tensor> tensors = evaluate(module, wanted, context);
    auto next = tensors.begin();
    for (size_t position : chosenLayers()) {
      Layer &layer = layers[position];
      const Tensor &weights = *next++;
      LayerRecipe recipe{layer.name, layer.output()->type.dtype, layer.side};
      if (layer.bias)
        recipe.bias = next++->reshaped({layer.channels()});
      recipe.replacesBias = layer.bias;
      if (!llvm::all_of(floatsOf(weights),
                        [](float weight) { return std::isfinite(weight); })) {
        layer.obstacle = "its weights are not all finite";
        continue;
      }
      recipe.weights = weightsFor(layer, weights);
      recipes[position] = std::move(recipe);
    }
  }

  Placement placement(function_ref<bool(const Value &)> hasRange) const {
    std::vector<const Layer *> chosen;
    for (size_t position : chosenLayers())
      chosen.push_back(&layers[position]);
    auto staysInFloat = [&](const Node &node) { return kept.contains(&node); };
    auto hasName = [&](const Value &value) {
      return !options.canReferTo ||
             options.canReferTo(sourceOf(value), value.name);
    };
    return place(module, chosen, {staysInFloat, hasName, hasRange});
  }

  void calibrate() {
    std::vector<const Value *> values;
    std::vector<size_t> positions;
    for (const auto &group :
         placement([](const Value &) { return true; }).groups)
      for (const Value *value : group) {
        values.push_back(value);
        positions.push_back(positionOf.at(value));
      }
    bool wantsCounts = options.method != RangeMethod::MinMax;
    for (auto [value, found] : llvm::zip(
             values, observe(module, positions, wantsCounts, *calibration)))
      distributions[value] = std::move(found);
    for (size_t position : chosenLayers()) {
      Layer &layer = layers[position];
      const Distribution &input = distributions.at(layer.input());
      if (input.elements == 0)
        layer.obstacle = "no sample reaches it";
      else if (!input.isFinite())
        layer.obstacle = "its input is not always finite";
    }
  }

  Plan plan() const {
    Plan result;
    for (size_t position : chosenLayers())
      result.layers[position] = recipes.at(position);
    if (options.weightsOnly)
      return result;
    result.placement = placement([&](const Value &value) {
      auto found = distributions.find(&value);
      return found != distributions.end() && found->second.elements > 0 &&
             found->second.isFinite();
    });
    std::vector<Grid> grids;
    for (const std::vector<Value *> &group : result.placement.groups) {
      std::vector<const Distribution *> members;
      for (const Value *value : group)
        members.push_back(&distributions.at(value));
      grids.push_back(chooseGrid(members, options));
    }
    auto gridOf = [&](const Value *value) {
      return grids[result.placement.groupOf.at(value)];
    };
    for (auto &[position, recipe] : result.layers) {
      recipe.input = gridOf(layers[position].input());
      if (recipe.bias)
        recipe.bias = wholeBias(recipe);
    }
    for (const Value *value : result.placement.stored)
      result.values[positionOf.at(value)] = {sourceOf(*value).str(),
                                             value->name, gridOf(value)};
    return result;
  }

  /// Takes each channel's mean error off its bias.
  void correctBiases() {
    for (const auto &[position, error] :
         compareLayers(module, plan().layers, *calibration)) {
      double count = error.elements / static_cast<double>(error.sums.size());
      double ofMeans = 0;
      for (double sum : error.sums)
        ofMeans += sum * sum / count;
      double share =
          layers[position].outputAxis ? systematicShare(error, ofMeans) : 0;
      double noise = error.noise - ofMeans * share * (2 - share);
      if (error.signal > 0 && std::isfinite(noise))
        layerErrors[position] = std::sqrt(std::max(noise, 0.0) / error.signal);
      if (share == 0)
        continue;
      std::optional<Tensor> &bias = recipes.at(position).bias;
      Tensor corrected = Tensor::allocate(DType::F32, {std::ssize(error.sums)});
      for (int64_t channel = 0; channel < corrected.elements(); ++channel) {
        double old = bias ? floatsOf(*bias)[channel] : 0;
        corrected.set(channel, Scalar::fromDouble(
                                   DType::F32,
                                   old - share * error.sums[channel] / count));
      }
      bias = corrected;
    }
  }

  /// The worst error of the outputs, with the layers that are chosen now.
  double measure() {
    Plan trial = plan();
    if (trial.layers.empty())
      return 0;
    if (!reference)
      reference = calibration->compile(module, [](Module &) {});
    Calibration::Runner run = calibration->compile(
        module, [&](Module &copy) { trial.applyTo(copy); });
    double worst = 0;
    calibration->forEachSample(
        "comparing outputs", module.entry(), calibration->size(),
        [&](const std::vector<Tensor> &inputs) {
          worst = std::max(worst, outputError(run(inputs), reference(inputs)));
        });
    return worst;
  }

  /// Bisects the number of layers in float, which are those that do most harm.
  /// It ends on a number that it has measured, or on all of them.
  double meetLimit(double limit) {
    double error = measure();
    if (error <= limit)
      return error;
    std::map<size_t, double> effects =
        measureEffects(module, plan().layers, *calibration);
    std::vector<size_t> order = chosenLayers();
    llvm::sort(order, [&](size_t lhs, size_t rhs) {
      return std::pair(-effects[lhs], lhs) < std::pair(-effects[rhs], rhs);
    });
    auto keep = [&](size_t count) {
      for (auto [rank, position] : llvm::enumerate(order))
        layers[position].obstacle =
            rank < count ? format("the limit of error; alone it causes {0:p2}",
                                  effects[position])
                         : "";
    };
    size_t tooFew = 0, enough = order.size();
    for (error = 0; enough - tooFew > 1;) {
      size_t middle = (tooFew + enough) / 2;
      keep(middle);
      if (double found = measure(); found <= limit)
        std::tie(enough, error) = std::pair(middle, found);
      else
        tooFew = middle;
    }
    keep(enough);
    return error;
  }

  /// What becomes of the nodes of one source node that is no layer.
  StringRef fateOf(ArrayRef<const Node *> nodes, const Plan &chosen) const {
    if (kept.contains(nodes.front()))
      return "In float, because a pattern keeps them";
    if (options.weightsOnly)
      return "In float, because they multiply no weights";
    bool canPass =
        averagesData(*nodes.front()) ||
        llvm::all_of(nodes, [](const Node *node) { return movesData(*node); });
    if (!canPass)
      return "In float, because they have no integer form";
    return llvm::any_of(nodes,
                        [&](const Node *node) {
                          return chosen.placement.readers.contains(node);
                        })
               ? "Between integers"
               : "In float, because their neighbours are";
  }

  QuantizeReport report(const Plan &chosen) const {
    QuantizeReport result{.isWeightsOnly = options.weightsOnly.has_value(),
                          .samples = calibration ? calibration->size() : 0};
    llvm::DenseSet<const Node *> inLayers;
    for (auto [position, layer] : llvm::enumerate(layers)) {
      inLayers.insert(layer.nodes.begin(), layer.nodes.end());
      // A recurrent operator has several products.
      if (position > 0 && !layer.obstacle.empty() &&
          haveOneSource(*layers[position - 1].nodes.front(),
                        *layer.nodes.front()))
        continue;
      QuantizeReport::Layer row{layer.name, layer.type, 0, layer.obstacle};
      if (layer.obstacle.empty()) {
        row.weightBits = recipes.at(position).weights.bits;
        if (layerErrors.contains(position))
          row.error = layerErrors.at(position);
      }
      result.layers.push_back(std::move(row));
    }

    Constness constness(module);
    std::vector<std::vector<const Node *>> sources;
    for (const Node *node : module.entry().body.nestedNodes()) {
      if (node->isControl() || inLayers.contains(node) ||
          constness.isConstant(*node) || !isFloat(node->result()->type.dtype))
        continue;
      if (sources.empty() || !haveOneSource(*sources.back().front(), *node))
        sources.emplace_back();
      sources.back().push_back(node);
    }
    for (const std::vector<const Node *> &nodes : sources)
      ++result.others[fateOf(nodes, chosen).str()]
                     [sourceType(*nodes.front()).str()];
    return result;
  }

  Module &module;
  const QuantizeOptions &options;
  const PassContext &context;
  const Calibration *calibration;

  std::vector<Layer> layers;
  llvm::DenseMap<const Value *, size_t> positionOf;
  llvm::DenseSet<const Node *> kept;
  /// Layers that share weights in the same way share the integers too.
  std::map<std::tuple<const Value *, std::optional<size_t>, int64_t>,
           IntegerWeights>
      rounded;
  /// They lack the grids, which depend on the layers that stay in float.
  LayerRecipes recipes;
  std::map<const Value *, Distribution> distributions;
  std::map<size_t, double> layerErrors;
  Calibration::Runner reference;
};

} // namespace
} // namespace plait::quantizer

plait::Quantization plait::quantize(Module &module,
                                    const QuantizeOptions &options,
                                    const PassContext &context) {
  options.check(context.calibration);
  inlineFuncs(module, context);
  module.eraseUnused();
  // Bad data is refused before anything is compiled.
  if (const Calibration *calibration = context.calibration)
    calibration->forEachSample("checking samples", module.entry(),
                               calibration->size(), [](const auto &) {});
  return quantizer::Quantizer(module, options, context).run();
}
