#include "transforms/quantize/Quantize.h"

#include "llvm/Support/MathExtras.h"

namespace plait {

const std::map<std::string, RangeMethod> &namedRangeMethods() {
  static const std::map<std::string, RangeMethod> methods = {
      {"minmax", RangeMethod::MinMax},
      {"percentile", RangeMethod::Percentile},
      {"mse", RangeMethod::LeastError},
  };
  return methods;
}

void QuantizeOptions::check(bool hasSamples) const {
  if (!hasSamples && !weightsOnly)
    fail({}, "quantizing activations needs calibration data; only weights can "
             "be quantized without");
  if (!hasSamples && maxError)
    fail({}, "a limit of error needs calibration data to measure it on");
  if (maxError && !(*maxError >= 0))
    fail({}, "the limit of error is {0}; expected 0 or more", *maxError);
  if (!(percentile > 50 && percentile <= 100))
    fail({}, "the percentile is {0}; expected more than 50, up to 100",
         percentile);
  if (weightsOnly && weightsOnly != 8 && weightsOnly != 4)
    fail({}, "weights alone take 8 or 4 bits, not {0}", *weightsOnly);
  if (weightBits && weightBits != 8 && weightBits != 7)
    fail({}, "weights of integer products take 8 or 7 bits, not {0}",
         *weightBits);
  if (weightBits && weightsOnly)
    fail({}, "the bits of the weights are given twice");
  if (blockSize && !weightsOnly)
    fail({}, "weights have blocks only if the activations stay in float");
  if (int64_t size = block();
      size != 0 && (size < 16 || size > 1024 || !llvm::isPowerOf2_64(size)))
    fail({},
         "the block size is {0}; expected a power of two from 16 to 1024, or 0 "
         "for whole channels",
         size);
}

void quantizePass(Module &module, const PassContext &context) {
  QuantizeOptions options;
  options.method = static_cast<RangeMethod>(context.choose(
      "quantize", "method", {0, 1, 2}, static_cast<int64_t>(options.method)));
  if (int64_t bits = context.choose("quantize", "weight-bits", {7, 8}, 0))
    options.weightBits = bits;
  quantize(module, options, context);
}

void quantizeWeightsPass(Module &module, const PassContext &context) {
  QuantizeOptions options;
  options.weightsOnly = context.choose("quantize", "bits", {4}, 8);
  options.blockSize = context.choose(
      "quantize", "block", {0, 16, 32, 64, 128, 256}, options.block());
  quantize(module, options, context);
}

} // namespace plait
