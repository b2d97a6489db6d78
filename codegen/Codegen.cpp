#include "codegen/Program.h"
#include "codegen/emit/Emit.h"
#include "codegen/emit/Unit.h"
#include "ir/support/Parallel.h"
#include "ir/text/Text.h"

#include <mutex>

namespace plait {
namespace {

void print(const Module &module, const Target &target, Unit::Format format,
           llvm::raw_ostream &os) {
  Plan plan = planEntry(module);
  Unit unit(target, Unit::Effort::Full);
  for (const PlannedKernel &kernel : plan.kernels)
    emitKernel(unit, kernel);
  emitDescriptor(unit, plan, emitEntry(unit, plan));
  os << unit.finish(format);
}

std::string identityOf(const PlannedKernel &planned) {
  std::string text = planned.symbol;
  llvm::raw_string_ostream os(text);
  for (const std::string &buffer : planned.overlapping)
    os << quoted(buffer);
  plait::print(*planned.kernel, os);
  return text;
}

} // namespace

std::shared_ptr<const Program> generateCode(const Module &module,
                                            const CodegenOptions &options) {
  Plan plan = planEntry(module, options.state);
  size_t kernels = plan.kernels.size(), done = 0;
  std::vector<std::string> objects(kernels + 1);
  std::mutex progressMutex;
  parallelFor(objects.size(), [&](size_t position) {
    if (position == kernels) {
      Unit unit(options.target, Unit::Effort::Least);
      emitDescriptor(unit, plan, emitEntry(unit, plan));
      objects[position] = unit.finish(Unit::Format::Object);
      return;
    }
    const PlannedKernel &kernel = plan.kernels[position];
    auto compile = [&] {
      Unit unit(options.target, Unit::Effort::Full);
      emitKernel(unit, kernel);
      return unit.finish(Unit::Format::Object);
    };
    objects[position] = options.objectFor
                            ? options.objectFor(identityOf(kernel), compile)
                            : compile();
    std::lock_guard lock(progressMutex);
    if (options.progress)
      options.progress(++done, kernels);
  });
  return std::make_shared<const Program>(
      Program{{std::make_shared<const Variant>(
          Variant{options.target, std::move(plan.description),
                  std::move(objects), std::move(plan.weights)})}});
}

std::shared_ptr<const Program>
joinPrograms(ArrayRef<std::shared_ptr<const Program>> programs) {
  auto joined = std::make_shared<Program>();
  for (const std::shared_ptr<const Program> &program : programs)
    llvm::append_range(joined->variants, program->variants);
  return joined;
}

void printLlvm(const Module &module, const Target &target,
               llvm::raw_ostream &os) {
  print(module, target, Unit::Format::Llvm, os);
}

void printAssembly(const Module &module, const Target &target,
                   llvm::raw_ostream &os) {
  print(module, target, Unit::Format::Assembly, os);
}

} // namespace plait
