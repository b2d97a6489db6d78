#include "ir/text/Printer.h"
#include "ir/text/Spelling.h"
#include "ir/text/Text.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {

void ReducerTable::add(const ReducerRef &reducer) {
  if (!reducer || reducer->isBuiltin || names.contains(reducer.get()))
    return;
  names[reducer.get()] = taken.fresh(reducer->name);
  ordered.push_back(reducer.get());
}

void ReducerTable::addThoseOf(const Kernel &kernel) {
  walk(kernel.body, [&](const Stmt &stmt) {
    if (const auto *block = stmt.as<Block>())
      add(block->reducer);
  });
}

std::string ReducerTable::spelling(const Reducer &reducer) const {
  return reducer.isBuiltin ? reducer.name : "@" + spelled(names.at(&reducer));
}

void printSourceNodes(const Location &location, llvm::raw_ostream &os) {
  if (location.nodes.empty())
    return;
  os << " from(";
  llvm::interleaveComma(location.nodes, os, [&](const Location::Node &node) {
    os << quoted(node.name) << ' ' << spelled(node.type);
  });
  os << ')';
}

/// The one statement inside `loop`, if it is a `T`.
template <typename T>
static const T *onlyChild(const For &loop) {
  return loop.body.size() == 1 ? loop.body.front().as<T>() : nullptr;
}

/// The block for which `outermost` is what `nestInLoops` gives, or null.
static const Block *shortFormOf(const For &outermost) {
  std::vector<const For *> loops = {&outermost};
  while (const For *inner = onlyChild<For>(*loops.back()))
    loops.push_back(inner);
  const Block *block = onlyChild<Block>(*loops.back());
  if (!block || block->axes.size() != loops.size())
    return nullptr;
  for (auto [loop, axis] : llvm::zip(loops, block->axes))
    if (loop->kind != LoopKind::Serial || loop->var != axis.name ||
        loop->extent != axis.extent || axis.binding != Index::var(loop->var))
      return nullptr;
  return block;
}

namespace {

class BodyPrinter {
public:
  BodyPrinter(const ReducerTable &table, llvm::raw_ostream &os)
      : table(table), os(os) {}

  void statements(const Body &body) {
    for (const Stmt &stmt : body) {
      os.indent(indent);
      std::visit([&](const auto &node) { print(node); }, stmt.node());
      os << '\n';
    }
  }

private:
  void braced(const Body &body);
  void print(const For &loop);
  void print(const Block &block, bool withBindings = true);
  void assignment(const Block &block);

  void print(const Alloc &alloc) {
    os << (alloc.isRolling ? "rolling alloc " : "alloc ")
       << spelled(alloc.buffer.name) << ": " << alloc.buffer.type;
  }
  void print(const Store &store) { os << store.target << " = " << store.value; }
  void print(const If &branch) {
    os << "if " << branch.condition;
    braced(branch.thenBody);
    if (branch.elseBody.empty())
      return;
    os << " else";
    braced(branch.elseBody);
  }
  void print(const While &loop) {
    os << "while " << loop.condition;
    braced(loop.body);
  }
  void print(const Prefetch &prefetch) {
    os << (prefetch.isStreaming ? "streaming prefetch " : "prefetch ")
       << prefetch.address << " + " << prefetch.distance;
  }

  const ReducerTable &table;
  llvm::raw_ostream &os;
  unsigned indent = 2;
};

} // namespace

void BodyPrinter::braced(const Body &body) {
  os << " {\n";
  indent += 2;
  statements(body);
  indent -= 2;
  os.indent(indent) << '}';
}

void BodyPrinter::print(const For &loop) {
  if (const Block *block = shortFormOf(loop))
    return print(*block, /*withBindings=*/false);
  for (auto [kind, word] : loopKindWords)
    if (loop.kind == kind)
      os << word << ' ';
  os << "for " << spelled(loop.var) << " in " << loop.extent;

  const For *last = &loop;
  while (last->kind == LoopKind::Serial) {
    const For *next = onlyChild<For>(*last);
    if (!next || next->kind != LoopKind::Serial || shortFormOf(*next))
      break;
    os << ", " << spelled(next->var) << " in " << next->extent;
    last = next;
  }
  braced(last->body);
}

void BodyPrinter::print(const Block &block, bool withBindings) {
  os << "block " << spelled(block.name) << '(';
  llvm::interleaveComma(block.axes, os, [&](const Axis &axis) {
    os << (axis.isReduce() ? "reduce " : "spatial ") << spelled(axis.name)
       << ": " << axis.extent;
    if (withBindings)
      os << " = " << axis.binding;
  });
  os << ')';
  StringRef joint = " where ";
  for (const Index &guard : block.guards) {
    auto [lhs, rhs] = guardSides(guard);
    os << std::exchange(joint, " && ") << lhs << " < " << rhs;
  }
  os << " {\n";
  os.indent(indent + 2);
  assignment(block);
  os << '\n';
  os.indent(indent) << '}';
}

void BodyPrinter::assignment(const Block &block) {
  llvm::interleaveComma(block.targets, os);
  os << " = ";
  if (block.reducer)
    os << table.spelling(*block.reducer) << '(';
  llvm::interleaveComma(block.values, os);
  if (block.reducer)
    os << ')';
}

void printReducer(const Reducer &reducer, const ReducerTable &table,
                  llvm::raw_ostream &os) {
  auto printTuple = [&](ArrayRef<std::string> names) {
    llvm::ListSeparator comma;
    for (auto [name, identity] : llvm::zip(names, reducer.identity))
      os << comma << spelled(name) << ": " << identity.dtype();
  };
  os << "reducer " << table.spelling(reducer) << '(';
  printTuple(reducer.left);
  os << "; ";
  printTuple(reducer.right);
  os << ") identity (";
  llvm::interleaveComma(reducer.identity, os,
                        [&](const Scalar &value) { os << value.str(); });
  os << ") {\n  ";
  llvm::interleaveComma(reducer.results, os);
  os << "\n}\n";
}

static void printSignature(const Kernel &kernel, llvm::raw_ostream &os) {
  for (auto [stage, word] : stageWords)
    if (kernel.stage == stage)
      os << word << ' ';
  os << "kernel @" << spelled(kernel.name) << '(';
  llvm::ListSeparator comma;
  for (const Buffer &input : kernel.inputs)
    os << comma << spelled(input.name) << ": " << input.type;
  for (const std::string &size : kernel.sizes)
    os << comma << spelled(size) << ": size";
  for (const ScalarParameter &scalar : kernel.scalars)
    os << comma << spelled(scalar.name) << ": " << scalar.dtype;
  os << ") -> (";
  llvm::interleaveComma(kernel.outputs, os, [&](const Buffer &output) {
    os << spelled(output.name) << ": " << output.type;
  });
  os << ')';
}

void printKernel(const Kernel &kernel, const ReducerTable &table,
                 llvm::raw_ostream &os) {
  printSignature(kernel, os);
  os << " {\n";
  for (const Requirement &requirement : kernel.requirements)
    os << "  require " << requirement.condition << ", "
       << quoted(requirement.message) << '\n';
  BodyPrinter(table, os).statements(kernel.body);
  os << '}';
  printSourceNodes(kernel.location, os);
  os << '\n';
}

void print(const Kernel &kernel, llvm::raw_ostream &os) {
  ReducerTable table;
  table.addThoseOf(kernel);
  for (const Reducer *reducer : table.reducers()) {
    printReducer(*reducer, table, os);
    os << '\n';
  }
  printKernel(kernel, table, os);
}

} // namespace plait
