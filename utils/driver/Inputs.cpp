#include "utils/driver/Inputs.h"

#include "utils/driver/Load.h"
#include "utils/driver/Npy.h"
#include "utils/driver/Outputs.h"
#include "utils/driver/Zip.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <random>

namespace plait {
namespace {

void addFeed(Feeds &feeds, StringRef name, Tensor tensor) {
  if (feeds.emplace(name, std::move(tensor)).second)
    return;
  if (name.empty())
    fail({}, "several inputs have no name; give each as NAME=FILE");
  fail({}, "input '{0}' is given twice", name);
}

Feeds readTensorFile(StringRef path) {
  StringRef extension = llvm::sys::path::extension(path);
  if (extension == ".pb")
    return {readOnnxTensor(path)};
  if (extension == ".npy")
    return {{"", parseNpy(readInput(path)->getBuffer(), path)}};
  if (extension != ".npz")
    fail({}, "cannot read '{0}': expected a .npy, .npz or .pb file", path);
  Feeds feeds;
  forEachZipMember(readInput(path)->getBuffer(), path,
                   [&](StringRef name, StringRef content) {
                     std::string label = format("{0}:{1}", path, name);
                     name.consume_back(".npy");
                     addFeed(feeds, name, parseNpy(content, label));
                   });
  return feeds;
}

/// Both a name and a path may hold `=`, so the longest path that exists wins.
std::pair<std::optional<StringRef>, StringRef> splitArgument(StringRef text) {
  if (!text.contains('=') || llvm::sys::fs::exists(text))
    return {std::nullopt, text};
  size_t equals = text.find('=');
  while (equals != text.rfind('=') &&
         !llvm::sys::fs::exists(text.substr(equals + 1)))
    equals = text.find('=', equals + 1);
  return {text.take_front(equals), text.substr(equals + 1)};
}

std::vector<int64_t> concreteShape(const Port &input,
                                   const ImportOptions &sizes) {
  if (auto given = sizes.shapes.find(input.name); given != sizes.shapes.end())
    return given->second;
  std::vector<int64_t> shape;
  for (const auto &dimension : input.shape) {
    const auto *symbol = std::get_if<std::string>(&dimension);
    if (symbol && !sizes.dims.contains(*symbol))
      fail({},
           "cannot make up input '{0}', which is {1}; give its size with "
           "--dim {2}=SIZE or --shape, or its value with --input",
           printable(input.name), typeOf(input), *symbol);
    shape.push_back(symbol ? sizes.dims.at(*symbol)
                           : std::get<int64_t>(dimension));
  }
  return shape;
}

} // namespace

std::vector<Port> inputsOf(const Func &entry) {
  std::vector<Port> ports;
  for (const Value *parameter : entry.body.parameters())
    ports.push_back(portOf(parameter->name, parameter->type));
  return ports;
}

void checkInputNames(ArrayRef<Port> inputs, std::set<std::string> names) {
  for (const Port &input : inputs)
    names.erase(input.name);
  if (names.empty())
    return;
  std::vector<std::string> known;
  for (const Port &input : inputs)
    known.push_back(format("'{0}': {1}", printable(input.name), typeOf(input)));
  fail({}, "the model has no input '{0}'; it takes {1}", *names.begin(),
       known.empty() ? "none" : llvm::join(known, ", "));
}

void refuseMissingInput(const Port &input) {
  fail({}, "input '{0}' is missing; expected {1}", printable(input.name),
       typeOf(input));
}

Feeds readFeeds(ArrayRef<std::string> arguments) {
  Feeds feeds;
  for (StringRef argument : arguments) {
    auto [name, path] = splitArgument(argument);
    Feeds found = readTensorFile(path);
    if (!name) {
      for (const auto &[ownName, tensor] : found)
        addFeed(feeds, ownName, tensor);
      continue;
    }
    auto chosen = found.size() == 1 ? found.begin() : found.find(name->str());
    if (chosen == found.end())
      fail({}, "'{0}' has no array '{1}'; it has [{2}]", path, *name,
           llvm::join(llvm::make_first_range(found), ", "));
    addFeed(feeds, *name, chosen->second);
  }
  return feeds;
}

std::vector<Tensor> orderFeeds(ArrayRef<Port> inputs, Feeds feeds,
                               function_ref<Tensor(const Port &)> makeUp) {
  if (auto nameless = feeds.extract("")) {
    if (inputs.size() != 1)
      fail({}, "the model has {0} inputs, so give each as NAME=FILE",
           inputs.size());
    addFeed(feeds, inputs.front().name, nameless.mapped());
  }
  auto names = llvm::make_first_range(feeds);
  checkInputNames(inputs, {names.begin(), names.end()});

  std::vector<Tensor> ordered;
  for (const Port &input : inputs) {
    auto given = feeds.find(input.name);
    if (given == feeds.end() && !makeUp)
      refuseMissingInput(input);
    ordered.push_back(given == feeds.end() ? makeUp(input) : given->second);
  }
  return ordered;
}

Tensor randomInput(const Port &input, const ImportOptions &sizes) {
  Tensor tensor = Tensor::allocate(input.dtype, concreteShape(input, sizes));
  // The standard fixes what this engine yields, but not its distributions.
  std::mt19937 engine(llvm::xxh3_64bits(input.name));
  for (int64_t i = 0, end = tensor.elements(); i < end; ++i) {
    double unit = std::ldexp(engine(), -32);
    double value = isFloat(input.dtype) ? 2 * unit - 1 : std::round(unit);
    tensor.set(i, Scalar::fromDouble(input.dtype, value));
  }
  return tensor;
}

} // namespace plait
