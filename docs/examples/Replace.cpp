// A plug-in for `plait-opt`. docs/plait-opt.md says how to build and load it.

#include "ir/graph/Builder.h"
#include "utils/driver/Plugin.h"

using namespace plait;

static void replaceTanh(Module &module, const PassContext &context) {
  for (Node *node : module.nodes()) {
    if (!node->is("tanh") ||
        !context.choose(node->result()->name, "replace", {0, 1}, 1))
      continue;
    Value *x = node->operand(0);
    DType dtype = x->type.dtype;
    if (dtype == DType::F64)
      fail(node->location, "a clamp is too coarse for {0}", dtype);
    Builder builder(module, *node->parent(), node);
    builder.location = node->location;
    Value *above = builder.op("max", {x, builder.scalar(dtype, -1)});
    Value *within = builder.op("min", {above, builder.scalar(dtype, 1)});
    node->result()->replaceAllUsesWith(within);
  }
  module.eraseUnused();
}

static constexpr Pass passes[] = {
    {"replace-tanh", "Approximate tanh by a clamp", replaceTanh},
};
const Plugin plaitPlugin{passes};
