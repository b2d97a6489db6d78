#include "transforms/quantize/Quantize.h"

#include "ir/support/Names.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {

/// A name stands bare unless it would disturb the table or the terminal.
static std::string printable(StringRef name) {
  bool isPlain = llvm::all_of(
      name, [](char next) { return llvm::isPrint(next) && next != ' '; });
  return isPlain ? name.str() : quoted(name);
}

std::string QuantizeReport::str() const {
  std::string text;
  size_t quantized = 0;
  if (!layers.empty())
    text += "  error  weights  operator       node\n";
  for (const Layer &layer : layers) {
    quantized += layer.weightBits != 0;
    text += format("{0,7}  {1,-7}  {2,-13}  {3}{4}\n",
                   layer.error ? format("{0:p2}", *layer.error) : "",
                   layer.weightBits ? format("{0} bits", layer.weightBits)
                                    : "float",
                   printable(layer.type), printable(layer.name),
                   layer.reason.empty() ? "" : "  (" + layer.reason + ")");
  }
  if (!layers.empty())
    text += "\n";
  for (const auto &[fate, counts] : others) {
    std::vector<std::string> items;
    for (const auto &[type, count] : counts)
      items.push_back(format("{0} {1}", count, printable(type)));
    text += format("{0}: {1}\n", fate, llvm::join(items, ", "));
  }
  text +=
      format("Quantized {0}{1} of {2} layers",
             isWeightsOnly ? "the weights of " : "", quantized, layers.size());
  if (error)
    text += format("; the outputs differ by at most {0:p2} on {1} sample{2}",
                   *error, samples, samples == 1 ? "" : "s");
  return text + ".\n";
}

} // namespace plait
