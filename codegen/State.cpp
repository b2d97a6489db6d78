#include "codegen/State.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait {

static size_t findPort(ArrayRef<std::string> names, const std::string &name,
                       StringRef kind) {
  const std::string *found = llvm::find(names, name);
  auto quote = [](const std::string &each) { return plait::quoted(each); };
  if (found == names.end())
    fail({}, "the model has no {0} {1} for its state; it has {2}", kind,
         quote(name),
         names.empty() ? "none"
                       : llvm::join(llvm::map_range(names, quote), ", "));
  return found - names.begin();
}

static void checkFeed(const Value &past, const Type &present, StringRef name) {
  bool fits =
      past.type.dtype == present.dtype && past.type.rank() == present.rank();
  for (auto [before, after] : llvm::zip(past.type.shape, present.shape)) {
    fits &= !before.isConstant() || !after.isConstant() || before == after;
    if (!before.isConstant() && !before.asVar())
      unsupported(
          {},
          "input {0} cannot hold state, since its dimension {1} is computed",
          plait::quoted(past.name), before);
  }
  if (!fits)
    fail({}, "output {0} is {1}, so it cannot feed input {2}, which is {3}",
         plait::quoted(name), present, plait::quoted(past.name), past.type);
}

/// The positions below `count` that `last` lacks, and then `last`.
static std::vector<size_t> endingWith(ArrayRef<size_t> last, size_t count) {
  std::vector<size_t> order;
  for (size_t position = 0; position < count; ++position)
    if (!llvm::is_contained(last, position))
      order.push_back(position);
  llvm::append_range(order, last);
  return order;
}

PortOrder orderPorts(const Func &func, const StateFeeds &state) {
  std::vector<Value *> parameters = func.body.parameters();
  std::vector<std::string> names;
  for (const Value *parameter : parameters)
    names.push_back(parameter->name);
  std::vector<size_t> inputs, outputs;
  for (const auto &[past, present] : state) {
    inputs.push_back(findPort(names, past, "input"));
    outputs.push_back(findPort(func.resultNames, present, "output"));
    if (llvm::count(outputs, outputs.back()) > 1)
      fail({}, "output {0} can feed only one input", plait::quoted(present));
    checkFeed(*parameters[inputs.back()],
              func.body.results()[outputs.back()]->type, present);
  }
  return {endingWith(inputs, parameters.size()),
          endingWith(outputs, func.body.results().size())};
}

void checkState(const Func &func, const StateFeeds &state) {
  orderPorts(func, state);
}

} // namespace plait
