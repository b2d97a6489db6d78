#include "utils/driver/Outputs.h"

#include "utils/driver/Npy.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

#include <cmath>

namespace plait {
namespace {

std::string spell(const Scalar &value) {
  return isFloat(value.dtype()) ? rounded(value.toDouble()) : value.str();
}

/// The range and the mean of the elements that are numbers.
std::string statistics(const Tensor &tensor) {
  Scalar least = Scalar::highest(tensor.dtype());
  Scalar greatest = Scalar::lowest(tensor.dtype());
  int64_t elements = tensor.elements();
  int64_t numbers = 0;
  double sum = 0;
  for (int64_t i = 0; i < elements; ++i) {
    Scalar element = tensor.at(i);
    double value = element.toDouble();
    if (std::isnan(value))
      continue;
    least = value < least.toDouble() ? element : least;
    greatest = value > greatest.toDouble() ? element : greatest;
    sum += value;
    ++numbers;
  }
  if (numbers == 0)
    return "all nan";
  std::string text =
      format("min {0}, max {1}, mean {2}", spell(least), spell(greatest),
             rounded(sum / static_cast<double>(numbers)));
  return numbers == elements ? text
                             : format("{0}, {1} nan", text, elements - numbers);
}

} // namespace

std::string rounded(double value) {
  return std::isnan(value) ? "nan" : format("{0}", llvm::format("%.4g", value));
}

std::string printable(StringRef name) {
  auto isControl = [](uint8_t byte) { return byte < ' ' || byte == 0x7f; };
  return llvm::any_of(name, isControl) ? quoted(name) : name.str();
}

std::string validUtf8(const std::string &text) {
  return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
}

std::string summarize(StringRef name, const Tensor &tensor) {
  constexpr int64_t mostInFull = 16;
  bool isInFull = tensor.elements() <= mostInFull;
  std::vector<std::string> shown;
  for (int64_t i = 0; i < (isInFull ? tensor.elements() : 4); ++i)
    shown.push_back(spell(tensor.at(i)));
  std::string head = format("{0}: {1} = [{2}", spelled(name), tensor.type(),
                            llvm::join(shown, ", "));
  return isInFull ? head + "]" : head + ", ...]  " + statistics(tensor);
}

std::vector<std::string> saveOutputs(ArrayRef<Port> outputs,
                                     ArrayRef<Tensor> tensors,
                                     StringRef folder) {
  constexpr size_t longestStem = 128;
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    fail({}, "cannot make the folder '{0}': {1}", folder, error.message());
  NameSet taken;
  std::vector<std::string> paths;
  for (auto [output, tensor] : llvm::zip(outputs, tensors)) {
    std::string stem = toIdentifier(output.name).substr(0, longestStem);
    stem += taken.fresh(StringRef(stem).lower()).substr(stem.size());
    llvm::SmallString<128> path = folder;
    llvm::sys::path::append(path, stem + ".npy");
    saveNpy(tensor, path);
    paths.emplace_back(path);
  }
  return paths;
}

} // namespace plait
