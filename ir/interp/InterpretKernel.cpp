#include "ir/interp/Interpreter.h"
#include "ir/interp/Storage.h"
#include "ir/loop/Site.h"
#include "ir/ops/OpDef.h"
#include "ir/support/Locating.h"

#include <deque>

// A kernel is first translated into closures, in which every name has become a
// pointer. Running them then looks nothing up.

namespace plait {
namespace {

using IntegerFn = std::function<int64_t()>;
using ScalarFn = std::function<Scalar()>;
using Action = std::function<void()>;

/// An index. Most are sums of multiples of variables, which need no call.
struct Sum {
  // Unsigned arithmetic wraps, as compiled code does.
  uint64_t offset = 0;
  llvm::SmallVector<std::pair<uint64_t, const int64_t *>, 2> variables;
  std::vector<std::pair<uint64_t, std::vector<IntegerFn>>> products;

  int64_t operator()() const {
    uint64_t sum = offset;
    for (auto [coefficient, value] : variables)
      sum += coefficient * uint64_t(*value);
    for (const auto &[coefficient, factors] : products) {
      uint64_t term = coefficient;
      for (const IntegerFn &factor : factors)
        term *= uint64_t(factor());
      sum += term;
    }
    return int64_t(sum);
  }
};

/// A list of indices, such as those of an access.
struct Indices {
  std::vector<Sum> parts;

  llvm::SmallVector<int64_t, 8> operator()() const {
    llvm::SmallVector<int64_t, 8> values;
    for (const Sum &part : parts)
      values.push_back(part());
    return values;
  }
};

struct Element {
  Storage *storage;
  Indices indices;

  int64_t position() const { return storage->locate(indices()); }
};

struct BufferState {
  Storage storage;
  DType dtype;
  bool isInput = false;
};

/// Declarations, of which the later hide the earlier. Each outlives its scope.
template <typename T>
class Declarations {
public:
  T &add(StringRef name, T item) {
    visible.emplace_back(name.str(), &all.emplace_back(std::move(item)));
    return all.back();
  }
  T &find(StringRef name) const {
    for (const auto &[declared, item] : llvm::reverse(visible))
      if (declared == name)
        return *item;
    fail({}, "'{0}' is not in scope", name);
  }
  size_t mark() const { return visible.size(); }
  /// Hides what was added since `mark`.
  void leave(size_t mark) { visible.resize(mark); }

private:
  std::deque<T> all;
  std::vector<std::pair<std::string, T *>> visible;
};

class Machine {
public:
  Machine(const Kernel &kernel, ArrayRef<Tensor> inputs,
          const CallBinding &binding);

  std::vector<Tensor> run();

private:
  IntegerFn translate(const Atom &atom);
  Sum translate(const Index &index);
  Indices translate(ArrayRef<Index> indices);
  ScalarFn translate(const Expr &expr);
  ScalarFn operation(ScalarOp op, ArrayRef<Expr> operands);
  Element element(const Access &access);
  Element target(const Access &access, DType dtype);

  Action translate(const Body &body);
  Action statement(const For &loop);
  Action statement(const Block &block);
  Action statement(const Alloc &alloc);
  Action statement(const Store &store);
  Action statement(const If &branch);
  Action statement(const While &loop);
  Action statement(const Prefetch &) {
    return [] {};
  }
  Action assignment(const Block &block);
  ScalarFn combiner(const Reducer &reducer, size_t component, Scalar *tuples);
  void addStartOf(const Site &site);

  BufferState &declare(const Buffer &buffer);

  const Kernel &kernel;
  const CallBinding &binding;
  /// The buffers that plain stores write, which start as zeros.
  VarSet storedTo;
  /// What starts reductions before each loop or block.
  std::map<const void *, Body> starts;
  Declarations<int64_t> variables;
  Declarations<const Scalar *> parameters;
  Declarations<BufferState> buffers;
  /// The values that `parameters` point to.
  std::deque<std::vector<Scalar>> scalars;
};

} // namespace

static ScalarOp operationOf(Atom::Kind kind) {
  switch (kind) {
  case Atom::Kind::Div:
    return ScalarOp::Div;
  case Atom::Kind::Mod:
    return ScalarOp::Mod;
  case Atom::Kind::Min:
    return ScalarOp::Min;
  default:
    return ScalarOp::Max;
  }
}

IntegerFn Machine::translate(const Atom &atom) {
  if (atom.kind() == Atom::Kind::Var)
    return [value = &variables.find(atom.name())] { return *value; };
  if (atom.kind() == Atom::Kind::Data)
    return [value = translate(atom.data())] { return value().toInt(); };
  return [op = operationOf(atom.kind()), lhs = translate(atom.lhs()),
          rhs = translate(atom.rhs())] {
    return evaluate(op, {Scalar::fromInt(DType::I64, lhs()),
                         Scalar::fromInt(DType::I64, rhs())})
        .toInt();
  };
}

Sum Machine::translate(const Index &index) {
  Sum sum{uint64_t(index.constantTerm())};
  for (const Term &term : index.terms()) {
    const Atom &first = term.factors.front();
    if (term.factors.size() == 1 && first.kind() == Atom::Kind::Var) {
      sum.variables.emplace_back(term.coefficient,
                                 &variables.find(first.name()));
      continue;
    }
    auto &factors =
        sum.products.emplace_back(term.coefficient, std::vector<IntegerFn>())
            .second;
    for (const Atom &atom : term.factors)
      factors.push_back(translate(atom));
  }
  return sum;
}

Indices Machine::translate(ArrayRef<Index> indices) {
  Indices result;
  for (const Index &index : indices)
    result.parts.push_back(translate(index));
  return result;
}

Element Machine::element(const Access &access) {
  return {&buffers.find(access.buffer).storage,
          translate(ArrayRef(access.indices))};
}

Element Machine::target(const Access &access, DType dtype) {
  const BufferState &buffer = buffers.find(access.buffer);
  if (buffer.isInput)
    fail({}, "the input '{0}' may not be written", access.buffer);
  if (buffer.dtype != dtype)
    fail({}, "'{0}' holds {1}, but is given {2}", access.buffer, buffer.dtype,
         dtype);
  return element(access);
}

ScalarFn Machine::operation(ScalarOp op, ArrayRef<Expr> operands) {
  ScalarFn first = translate(operands[0]);
  if (operands.size() == 1)
    return [op, first = std::move(first)] { return evaluate(op, {first()}); };
  ScalarFn second = translate(operands[1]);
  if (op != ScalarOp::Select)
    return [op, first = std::move(first), second = std::move(second)] {
      return evaluate(op, {first(), second()});
    };
  return [condition = std::move(first), ifTrue = std::move(second),
          ifFalse = translate(operands[2])] {
    return condition().toInt() ? ifTrue() : ifFalse();
  };
}

ScalarFn Machine::translate(const Expr &expr) {
  switch (expr.kind()) {
  case Expr::Kind::Constant:
    return [value = *expr.asConstant()] { return value; };
  case Expr::Kind::Index:
    return [index = translate(*expr.asIndex())] {
      return Scalar::fromInt(DType::I64, index());
    };
  case Expr::Kind::Parameter:
    return [value = parameters.find(expr.text())] { return *value; };
  case Expr::Kind::Load:
    return [source = element(*expr.asLoad())] {
      return source.storage->read(source.position());
    };
  case Expr::Kind::Op:
    return operation(*expr.asOp(), expr.operands());
  case Expr::Kind::Cast:
    return [dtype = expr.dtype(), value = translate(expr.operands().front())] {
      return value().cast(dtype);
    };
  case Expr::Kind::Fail:
    return [expr]() -> Scalar { fail({}, "{0}", expr.text()); };
  }
  llvm_unreachable("every kind of expression is handled");
}

Action Machine::translate(const Body &body) {
  size_t mark = buffers.mark();
  std::vector<std::pair<Action, const Location *>> actions;
  for (const Stmt &stmt : body) {
    auto translateNode = [&](const auto &node) {
      if (auto start = starts.find(&node); start != starts.end())
        actions.emplace_back(translate(start->second), &stmt.location());
      return statement(node);
    };
    actions.emplace_back(
        locating(stmt.location(),
                 [&] { return std::visit(translateNode, stmt.node()); }),
        &stmt.location());
  }
  buffers.leave(mark);
  return [actions = std::move(actions)] {
    for (const auto &[action, location] : actions)
      locating(*location, action);
  };
}

Action Machine::statement(const For &loop) {
  Sum extent = translate(loop.extent);
  size_t mark = variables.mark();
  int64_t &counter = variables.add(loop.var, 0);
  Action body = translate(loop.body);
  variables.leave(mark);
  return [&counter, extent = std::move(extent), body = std::move(body)] {
    int64_t end = extent();
    for (counter = 0; counter < end; ++counter)
      body();
  };
}

BufferState &Machine::declare(const Buffer &buffer) {
  using Unwritten = Storage::Unwritten;
  Unwritten unwritten = kernel.stage == Kernel::Stage::Lowered ? Unwritten::Junk
                        : storedTo.contains(buffer.name) ? Unwritten::Zero
                                                         : Unwritten::Error;
  return buffers.add(buffer.name,
                     {Storage(buffer.name, unwritten), buffer.type.dtype});
}

Action Machine::statement(const Alloc &alloc) {
  return [shape = translate(ArrayRef(alloc.buffer.type.shape)),
          &buffer = declare(alloc.buffer)] {
    auto dims = shape();
    buffer.storage.allocate(buffer.dtype, {dims.begin(), dims.end()});
  };
}

Action Machine::statement(const Store &store) {
  return [place = target(store.target, store.value.dtype()),
          value = translate(store.value)] {
    Scalar result = value();
    place.storage->write(place.position(), result);
  };
}

Action Machine::statement(const If &branch) {
  return [condition = translate(branch.condition),
          thenBody = translate(branch.thenBody),
          elseBody = translate(branch.elseBody)] {
    condition().toInt() ? thenBody() : elseBody();
  };
}

Action Machine::statement(const While &loop) {
  return [condition = translate(loop.condition), body = translate(loop.body)] {
    while (condition().toInt())
      body();
  };
}

Action Machine::statement(const Block &block) {
  Indices guards = translate(ArrayRef(block.guards));
  std::vector<Sum> bindings;
  bindings.reserve(block.axes.size());
  for (const Axis &axis : block.axes)
    bindings.push_back(translate(axis.binding));

  size_t mark = variables.mark();
  std::vector<int64_t *> axes;
  axes.reserve(block.axes.size());
  for (const Axis &axis : block.axes)
    axes.push_back(&variables.add(axis.name, 0));
  Action assign = assignment(block);
  variables.leave(mark);

  return [guards = std::move(guards), bindings = std::move(bindings),
          axes = std::move(axes), assign = std::move(assign)] {
    for (const Sum &guard : guards.parts)
      if (guard() < 0)
        return;
    for (size_t axis = 0; axis < axes.size(); ++axis)
      *axes[axis] = bindings[axis]();
    assign();
  };
}

/// One component of `reducer`, applied to the two tuples in `tuples`.
ScalarFn Machine::combiner(const Reducer &reducer, size_t component,
                           Scalar *tuples) {
  size_t mark = parameters.mark();
  for (const std::string &name :
       llvm::concat<const std::string>(reducer.left, reducer.right))
    parameters.add(name, tuples++);
  ScalarFn result = translate(reducer.results[component]);
  parameters.leave(mark);
  return result;
}

Action Machine::assignment(const Block &block) {
  const Reducer *reducer = block.reducer.get();
  size_t count = block.targets.size();
  if (block.values.size() != count ||
      (reducer && reducer->identity.size() != count))
    fail({}, "the targets and values of block '{0}' differ in number",
         block.name);

  // The first tuple is what has accumulated, and the second the new values.
  Scalar *tuples = scalars.emplace_back(2 * count).data();
  std::vector<Element> targets;
  std::vector<ScalarFn> values, combined;
  for (size_t i = 0; i < count; ++i) {
    targets.push_back(target(block.targets[i], block.values[i].dtype()));
    values.push_back(translate(block.values[i]));
    if (reducer)
      combined.push_back(combiner(*reducer, i, tuples));
  }

  return [=, targets = std::move(targets), values = std::move(values),
          combined = std::move(combined)] {
    llvm::SmallVector<int64_t, 4> positions;
    for (size_t i = 0; i < count; ++i) {
      tuples[count + i] = values[i]();
      positions.push_back(targets[i].position());
      if (reducer)
        tuples[i] = targets[i].storage->read(positions[i]);
    }
    for (size_t i = 0; i < count; ++i)
      targets[i].storage->write(positions[i],
                                reducer ? combined[i]() : tuples[count + i]);
  };
}

/// A reduction sets its targets to the identity before its outermost reduce
/// loop, at the spatial points inside that loop.
void Machine::addStartOf(const Site &site) {
  const Block &block = *site.block;
  VarSet reduceLoops;
  for (const For *loop : site.loops)
    if (site.isReduceLoop(loop->var))
      reduceLoops.insert(loop->var);

  Block start{block.name, block.axes, block.guards, block.targets};
  llvm::erase_if(start.axes, std::mem_fn(&Axis::isReduce));
  llvm::erase_if(start.guards, [&](const Index &guard) {
    return guard.usesAny(reduceLoops);
  });
  for (Scalar identity : block.reducer->identity)
    start.values.push_back(Expr::constant(identity));

  auto isSpatial = [&](const For *loop) {
    return !reduceLoops.contains(loop->var);
  };
  ArrayRef<const For *> loops = ArrayRef(site.loops).drop_while(isSpatial);
  Stmt nest = site.stmt->with(std::move(start));
  for (const For *loop : llvm::reverse(loops))
    if (isSpatial(loop))
      nest = nest.with(For{loop->var, loop->extent, LoopKind::Serial, {nest}});
  (loops.empty() ? starts[&block] : starts[loops.front()]).push_back(nest);
}

Machine::Machine(const Kernel &kernel, ArrayRef<Tensor> inputs,
                 const CallBinding &binding)
    : kernel(kernel), binding(binding) {
  walk(kernel.body, [&](const Stmt &stmt) {
    if (const auto *store = stmt.as<Store>())
      storedTo.insert(store->target.buffer);
  });
  for (const Site &site : sitesOf(kernel.body))
    if (site.block->reducer)
      addStartOf(site);
  for (const auto &[name, value] : binding.symbols)
    variables.add(name, translate(value)());
  for (const auto &[name, value] : binding.scalars)
    parameters.add(name, scalars.emplace_back(1, translate(value)()).data());
  for (auto [input, tensor] : llvm::zip(kernel.inputs, inputs)) {
    BufferState &buffer = declare(input);
    buffer.isInput = true;
    buffer.storage.bind(tensor);
  }
}

std::vector<Tensor> Machine::run() {
  for (const Requirement &requirement : binding.requirements)
    if (!translate(requirement.condition)().toInt())
      fail({}, "{0}", requirement.message);

  std::vector<Action> actions;
  actions.reserve(kernel.outputs.size() + 1);
  for (const Buffer &output : kernel.outputs)
    actions.push_back(statement(Alloc{output}));
  actions.push_back(translate(kernel.body));
  for (const Action &action : actions)
    action();

  std::vector<Tensor> results;
  results.reserve(kernel.outputs.size());
  for (const Buffer &output : kernel.outputs)
    results.push_back(buffers.find(output.name).storage.result());
  return results;
}

std::vector<Tensor> interpret(const Kernel &kernel, ArrayRef<Tensor> inputs,
                              const Attributes &attributes) {
  std::vector<Type> types;
  for (const Tensor &input : inputs)
    types.push_back(input.type());
  CallBinding binding = bindCall(kernel, types, attributes, kernel.location);
  return locating(kernel.location,
                  [&] { return Machine(kernel, inputs, binding).run(); });
}

} // namespace plait
