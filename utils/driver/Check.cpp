#include "utils/driver/Check.h"

#include "utils/driver/Compare.h"
#include "utils/driver/Probe.h"

#include "llvm/Support/FileSystem.h"

namespace plait {
namespace {

namespace fs = llvm::sys::fs;

std::vector<Tensor> readNumbered(StringRef folder, StringRef stem) {
  std::vector<Tensor> tensors;
  while (true) {
    std::string path = format("{0}/{1}_{2}.pb", folder, stem, tensors.size());
    if (!fs::exists(path))
      return tensors;
    tensors.push_back(readOnnxTensor(path).second);
  }
}

std::vector<std::string> findDataSets(const std::string &folder) {
  if (fs::exists(folder + "/output_0.pb"))
    return {folder};
  std::vector<std::string> sets;
  while (true) {
    std::string path = format("{0}/test_data_set_{1}", folder, sets.size());
    if (!fs::is_directory(path))
      break;
    sets.push_back(path);
  }
  if (sets.empty())
    fail({}, "'{0}' holds neither output_0.pb nor test_data_set_0", folder);
  return sets;
}

class Checker {
public:
  Checker(StringRef path, const CompileOptions &compile,
          const CheckOptions &options, llvm::raw_ostream &os)
      : compile(compile), options(options), os(os), probe(path, compile),
        executable(probe.compile()) {}

  void compareWithData(const std::string &folder) {
    inputs = readNumbered(folder, "input");
    if (inputs.size() != executable->inputs().size())
      fail({}, "'{0}' has {1} inputs, but the model takes {2}", folder,
           inputs.size(), executable->inputs().size());
    if (!agrees(readNumbered(folder, "output"), "'" + folder + "'",
                /*trustsNans=*/true))
      fail({},
           "the outputs differ from those in '{0}'; without --data, the "
           "interpreter shows whether a node is compiled wrongly",
           folder);
  }

  void compareWithInterpreter(const Feeds &feeds) {
    inputs = feed(executable->inputs(), feeds);
    compareWithTrace(probe.interpret(inputs), "the interpreter");
  }

  void compareWithModel(const Feeds &given) {
    inputs = feed(executable->inputs(), given);
    Feeds feeds;
    for (auto [port, tensor] : llvm::zip(executable->inputs(), inputs))
      feeds[port.name] = tensor;
    // The reference is compiled in the ordinary way.
    CompileOptions plain = compile;
    plain.schedule.clear();
    plain.shuffle.reset();
    Probe other(options.against, plain);
    compareWithTrace(other.run(feeds), "'" + options.against + "'");
  }

private:
  std::vector<Tensor> feed(ArrayRef<Port> ports, const Feeds &feeds) const {
    return orderFeeds(ports, feeds, [&](const Port &input) {
      return randomInput(input, compile);
    });
  }

  /// Prints a line for each output, and throws if the model makes a NaN.
  bool agrees(ArrayRef<Tensor> expected, const std::string &reference,
              bool trustsNans) {
    std::vector<Tensor> found =
        Context(executable, compile.threads).run(inputs);
    if (found.size() != expected.size())
      fail({}, "the model has {0} outputs, but {1} has {2}", found.size(),
           reference, expected.size());
    bool allAgree = true;
    for (auto [position, port] : llvm::enumerate(executable->outputs())) {
      Comparison result =
          compare(found[position], expected[position], options.tolerance);
      if (findNan(found[position]) && !(trustsNans && result.agrees) &&
          llvm::none_of(inputs, findNan))
        probe.blameNan(inputs, position);
      os << format("{0}: {1} {2} {3}: {4}\n", spelled(port.name),
                   found[position].type(),
                   result.agrees ? "agrees with" : "differs from", reference,
                   result.detail);
      allAgree &= result.agrees;
    }
    return allAgree;
  }

  void compareWithTrace(const Trace &trace, const std::string &reference) {
    if (agrees(trace.outputs, reference, /*trustsNans=*/false))
      return;
    probe.blameDifference(inputs, trace, options.tolerance, reference);
    fail({}, "the outputs differ from {0}, but no single node is to blame",
         reference);
  }

  const CompileOptions &compile;
  const CheckOptions &options;
  llvm::raw_ostream &os;
  Probe probe;
  std::shared_ptr<const Executable> executable;
  std::vector<Tensor> inputs;
};

} // namespace

void check(StringRef model, const CompileOptions &compile, const Feeds &feeds,
           const CheckOptions &options, llvm::raw_ostream &os) {
  std::vector<std::string> sets;
  if (!options.data.empty())
    sets = findDataSets(options.data);
  Checker checker(model, compile, options, os);
  for (const std::string &set : sets)
    checker.compareWithData(set);
  if (!options.against.empty())
    checker.compareWithModel(feeds);
  else if (sets.empty())
    checker.compareWithInterpreter(feeds);
}

} // namespace plait
