#include "transforms/defaults/Editor.h"

#include "transforms/schedule/Motion.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace plait::defaults {

Site Editor::site(StringRef block) const {
  std::vector<Site> sites = sitesOf(kernel().body);
  return *llvm::find_if(sites,
                        [&](auto &site) { return site.block->name == block; });
}

std::vector<Site> Editor::readersOf(const Block &block) const {
  return schedule::readersOf(kernel(), site(block.name));
}

Names Editor::axisLoops(StringRef block) const {
  Site found = site(block);
  Names names;
  for (const For *loop :
       ArrayRef(found.loops).take_back(found.block->axes.size()))
    names.push_back(loop->var);
  // After an rfactor, the loops are not in the order of the axes.
  Names bound;
  for (const Axis &axis : found.block->axes)
    if (const std::string *var = axis.binding.asVar())
      bound.push_back(*var);
  return std::ranges::is_permutation(bound, names) ? bound : names;
}

int64_t Editor::choose(StringRef block, StringRef name,
                       ArrayRef<int64_t> candidates) const {
  if (candidates.size() == 1)
    return candidates.front();
  return context->choose(kernel().name, format("{0}.{1}", block, name),
                         candidates, candidates.front());
}

Names Editor::apply(StringRef primitive, std::vector<Attribute> arguments) {
  return schedule.apply({primitive.str(), std::move(arguments)});
}

bool Editor::attempt(StringRef primitive,
                     std::vector<Attribute> arguments) try {
  apply(primitive, std::move(arguments));
  return true;
} catch (const Error &) {
  return false;
}

std::pair<std::string, std::string>
Editor::split(StringRef block, StringRef var, int64_t factor) {
  Names parts = apply("split", {loop(block, var), Index(factor)});
  return {parts[0], parts[1]};
}

std::pair<std::string, std::string> Editor::splitEvenly(StringRef block,
                                                        StringRef var,
                                                        int64_t limit,
                                                        Index parts) {
  Names loops = apply("split", {loop(block, var), Index(limit),
                                name("balanced"), std::move(parts)});
  return {loops[0], loops[1]};
}

static std::vector<Attribute> qualified(StringRef block, const Names &loops) {
  std::vector<Attribute> arguments;
  for (const std::string &var : loops)
    arguments.push_back(Editor::loop(block, var));
  return arguments;
}

std::string Editor::fuse(StringRef block, const Names &loops) {
  return loops.size() == 1 ? loops[0]
                           : apply("fuse", qualified(block, loops))[0];
}

void Editor::reorder(StringRef block, const Names &loops) {
  Site found = site(block);
  if (!llvm::is_sorted(loops, [&](auto &lhs, auto &rhs) {
        return found.depthOf(lhs) < found.depthOf(rhs);
      }))
    apply("reorder", qualified(block, loops));
}

void Editor::unroll(StringRef block, StringRef var) {
  apply("unroll", {loop(block, var)});
}

void Editor::vectorize(StringRef block, StringRef var) {
  apply("vectorize", {loop(block, var)});
}

void Editor::parallel(StringRef block, StringRef var) {
  apply("parallel", {loop(block, var)});
}

void Editor::computeAt(StringRef producer, StringRef block, StringRef var) {
  apply("compute_at", {name(producer), loop(block, var)});
}

std::vector<Index> Editor::dimensionsOf(StringRef buffer) const {
  NameSet taken;
  for (const std::string &symbol : kernel().symbols())
    taken.reserve(symbol);
  std::vector<Index> vars;
  for (size_t dim : llvm::seq(kernel().findBuffer(buffer)->type.rank()))
    vars.push_back(Index::var(taken.fresh(format("d{0}", dim))));
  return vars;
}

Names Editor::transformLayout(StringRef buffer, std::vector<Index> map) {
  return apply("transform_layout",
               {name(buffer), dimensionsOf(buffer), std::move(map)});
}

void Editor::moveLast(StringRef buffer, size_t dimension) {
  std::vector<Index> order = dimensionsOf(buffer);
  if (dimension + 1 == order.size())
    return;
  std::rotate(order.begin() + dimension, order.begin() + dimension + 1,
              order.end());
  transformLayout(buffer, order);
}

} // namespace plait::defaults
