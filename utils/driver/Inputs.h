#pragma once

#include "codegen/Description.h"
#include "frontend/Import.h"

namespace plait {

/// The inputs of `entry`, as its compiled form describes them.
std::vector<Port> inputsOf(const Func &entry);

/// Throws unless each of `names` is an input.
void checkInputNames(ArrayRef<Port> inputs, std::set<std::string> names);
[[noreturn]] void refuseMissingInput(const Port &input);

/// Tensors by name. One that a file gives no name has an empty one.
using Feeds = std::map<std::string, Tensor>;

/// Reads `.npy`, `.npz` and `.pb` files. Each argument is `NAME=FILE`, or a
/// `FILE` whose tensors go by their own names.
Feeds readFeeds(ArrayRef<std::string> arguments);

/// The feeds in the order of `inputs`. A nameless one feeds a model's only
/// input. What is missing comes from `makeUp`, or without that is an error.
std::vector<Tensor> orderFeeds(ArrayRef<Port> inputs, Feeds feeds,
                               function_ref<Tensor(const Port &)> makeUp = {});

/// Floats from -1 to 1, or else zeros and ones, the same on every machine.
/// Symbolic sizes come from `sizes`.
Tensor randomInput(const Port &input, const ImportOptions &sizes);

} // namespace plait
