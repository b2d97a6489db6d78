#include "frontend/Regions.h"

#include "frontend/Container.h"
#include "ir/graph/Control.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace plait::frontend {

static constexpr int64_t maxUnrolledSteps = 256;

static std::optional<bool> truthOf(const Val &condition) {
  const std::optional<Tensor> &known = condition.value()->constant;
  return known ? std::optional(known->at(0).toInt() != 0) : std::nullopt;
}

/// Runs `build` in `region`. What it learns of symbols holds only there.
static void inside(NodeView &node, Region &region, function_ref<void()> build) {
  llvm::SaveAndRestore outer(node.surroundings().symbols);
  node.surroundings().builder.inside(region, build);
}

static void finish(NodeView &node, Node &control) {
  finishControl(node.surroundings().builder, control);
  for (const std::string &symbol : control.symbols)
    node.surroundings().symbols.addSize(symbol);
}

static void checkRanks(const Val &lhs, const Val &rhs, const char *pattern) {
  if (!lhs.container && !rhs.container && lhs.rank() != rhs.rank())
    unsupported({}, pattern, lhs.type(), rhs.type());
}

ValList branch(NodeView &node, Val condition,
               function_ref<ValList(bool)> build) {
  if (std::optional<bool> truth = truthOf(condition))
    return build(*truth);
  Node &control = *beginIf(node.surroundings().builder, condition.value());
  ValList sides[2];
  for (size_t side : {0, 1})
    inside(node, control.region(side), [&] {
      for (const Val &value : build(side == 0))
        sides[side].push_back(generalize(node, value, value));
    });
  if (sides[0].size() != sides[1].size())
    fail({}, "the branches give {0} and {1} results", sides[0].size(),
         sides[1].size());
  for (size_t side : {0, 1})
    inside(node, control.region(side), [&] {
      std::vector<Value *> parts;
      for (auto [value, other] : llvm::zip(sides[side], sides[1 - side])) {
        checkRanks(value, other,
                   "the branches give {0} and {1}, but a rank must be known "
                   "when compiling; fix the sizes with --shape");
        value = generalize(node, value, other);
        llvm::append_range(parts, partsOf(value));
      }
      control.region(side).terminator().setOperands(std::move(parts));
    });
  finish(node, control);

  std::vector<Value *> all = control.results();
  ArrayRef<Value *> parts = all;
  for (Val &value : sides[0])
    value = assemble(node, value, parts);
  return sides[0];
}

Val rowAt(Val source, size_t axis, const Index &step, bool isBackward) {
  // A loop that never runs still needs a valid body.
  if (source.dim(axis) == 0)
    return source.fitAxis(axis, 1).at(axis, 0);
  return source.at(axis, isBackward ? source.dim(axis) - 1 - step : step);
}

/// A stack of steps would not say that it holds containers or a narrow type.
static bool canBeEmitted(const Val &value) {
  return !value.container && !value.element().narrow;
}

/// The value that `value` is a view of, or else itself.
static const Value *sourceOf(const Value *value) {
  while (value->producer() && value->producer()->is("reshape"))
    value = value->producer()->operand(0);
  return value;
}

static std::optional<Index> onlyElementOf(const Value *value) {
  std::optional<std::vector<Index>> contents = contentsOf(value);
  return contents && contents->size() == 1 ? std::optional(contents->front())
                                           : std::nullopt;
}

/// Adds guards that all hold exactly where `condition` does, if there are such.
static bool collectGuards(const Value *condition, Shape &guards) {
  condition = sourceOf(condition);
  if (condition->constant)
    return condition->constant->at(0).toInt();
  const Node *node = condition->producer();
  if (!node || node->operands().size() != 2)
    return false;
  if (node->is("and"))
    return collectGuards(node->operand(0), guards) &&
           collectGuards(node->operand(1), guards);
  std::optional<Index> lhs = onlyElementOf(node->operand(0));
  std::optional<Index> rhs = onlyElementOf(node->operand(1));
  if (node->is("gt") || node->is("ge"))
    std::swap(lhs, rhs);
  else if (!node->is("lt") && !node->is("le"))
    return false;
  // Arithmetic on the extremes, which stand for no limit, would overflow.
  auto isModest = [](const std::optional<Index> &side) {
    return side && side->constantTerm() > INT64_MIN / 4 &&
           side->constantTerm() < INT64_MAX / 4;
  };
  if (!isModest(lhs) || !isModest(rhs))
    return false;
  guards.push_back(*rhs - *lhs - (node->is("lt") || node->is("gt")));
  return true;
}

namespace {

/// What is known so far of a carried value.
struct Carried {
  enum class Mode : uint8_t {
    /// It passes through the loop as its parts.
    Stored,
    /// No step changes it.
    Fixed,
    /// Each step adds `stride` to an integer.
    Counter,
    /// A sequence that steps only append to, so that they can emit the items.
    Appended,
    /// A condition that the count has replaced.
    Implied,
  };

  Val start;
  Mode mode;
  Index stride;
  /// For each part of a stored value, a number for each dimension. It is 0
  /// for one that never changes, and equal for those that change alike.
  std::vector<std::vector<size_t>> classes;
  /// Set once a mode other than `Stored` has proved wrong.
  bool mustBeStored = false;
};

/// Builds a loop under the best assumptions, and again whenever its body shows
/// that one is wrong or that a better one holds.
class LoopBuilder {
public:
  LoopBuilder(NodeView &node, std::optional<Index> count, const ValList &starts,
              LoopBody body, bool hasCondition)
      : node(node), builder(node.surroundings().builder),
        count(std::move(count)), body(body), hasCondition(hasCondition),
        step(builder.module.freshSymbol("step")) {
    for (const Val &start : starts) {
      carried.push_back({start, Mode::Appended});
      if (asSequence(start))
        readSequence(start);
      else
        store(carried.back(), start);
    }
  }

  ValList run() {
    while (!attemptOrErase())
      builder.place().erase(loop);
    return collectResults();
  }

  /// Whether the loop depends on nothing but integers that are known.
  bool isShapeArithmetic() const {
    return llvm::all_of(loop->usedValues(), contentsOf);
  }

private:
  using Mode = Carried::Mode;

  void store(Carried &value, const Val &model) {
    value.mode = Mode::Stored;
    value.start = generalize(node, value.start, model);
    value.classes.clear();
    for (const Value *part : partsOf(value.start))
      value.classes.emplace_back(part->type.rank());
  }

  void begin() {
    std::vector<Value *> starts;
    std::vector<Type> types;
    for (const Carried &value : carried) {
      if (value.mode != Mode::Stored)
        continue;
      for (auto [part, classes] :
           llvm::zip(partsOf(value.start), value.classes)) {
        starts.push_back(part);
        types.push_back(part->type);
        for (auto [dim, number] : llvm::zip(types.back().shape, classes))
          if (number)
            dim = Index::var(classSymbols[number - 1]);
      }
    }
    loop = beginLoop(builder, step, count,
                     hasCondition ? std::optional<size_t>(0) : std::nullopt,
                     std::move(starts), types);
  }

  /// The carried values after `steps`, where the stored ones are `parts`.
  ValList valuesAt(const Index &steps, ArrayRef<Value *> parts) {
    ValList values;
    for (const Carried &value : carried) {
      const Val &start = value.start;
      if (value.mode == Mode::Stored) {
        values.push_back(assemble(node, start, parts));
      } else if (value.mode == Mode::Counter) {
        Index sum = *onlyElementOf(start.value()) + steps * value.stride;
        values.push_back(node.sizes({sum}, start.shape()).cast(start.dtype()));
      } else {
        values.push_back(start);
      }
    }
    return values;
  }

  bool attemptOrErase() {
    begin();
    try {
      return attempt();
    } catch (const Error &) {
      builder.place().erase(loop);
      throw;
    }
  }

  /// Returns whether the assumptions hold.
  bool attempt() {
    ValList nexts;
    inside(node, loop->region(), [&] {
      Facts &facts = node.surroundings().symbols;
      for (const std::string &symbol : classSymbols)
        facts.addSize(symbol);
      count ? facts.addLoop(step, *count) : facts.addSize(step);
      currents = valuesAt(Index::var(step), loop->region().parameters());
      for (auto [value, current] : llvm::zip(carried, currents))
        if (value.mode == Mode::Appended) {
          Sequence watched = *asSequence(current);
          watched.isRead = std::make_shared<bool>();
          current = watched.asValue(node);
        }
      nexts = body(Index::var(step), currents);
      for (auto [value, next] : llvm::zip(carried, nexts))
        if (value.mode == Mode::Stored)
          next = generalize(node, next, value.start);
    });
    // The condition is judged only under assumptions that hold.
    if (reviseModes(nexts) || reviseShapes(nexts) || reviseCondition(nexts))
      return false;
    inside(node, loop->region(), [&] { terminate(nexts); });
    finish(node, *loop);
    return true;
  }

  VarSet varyingSymbols() const {
    VarSet symbols = Loop(*loop).varyingSymbols();
    symbols.insert(classSymbols.begin(), classSymbols.end());
    return symbols;
  }

  /// The items that a step has appended, if it did no more and they can stack.
  std::optional<ValList> appendedTo(const Val &current, const Val &next) const {
    const Sequence *before = asSequence(current), *after = asSequence(next);
    if (!after || after->isRead != before->isRead || *before->isRead)
      return std::nullopt;
    ValList items(after->tail.begin() + std::ssize(before->tail),
                  after->tail.end());
    VarSet varying = varyingSymbols();
    for (const Val &item : items)
      if (item.shape() != items[0].shape() ||
          llvm::any_of(item.shape(),
                       [&](const Index &dim) { return dim.usesAny(varying); }))
        return std::nullopt;
    return items;
  }

  /// What a step adds to `current`, if that is a constant.
  static std::optional<Index> strideOf(const Val &current, const Val &next) {
    const Node *sum = next.value()->producer();
    if (!sum || next.type() != current.type() || !isSigned(next.dtype()) ||
        bytesOf(next.dtype()) < 4 || (!sum->is("add") && !sum->is("sub")))
      return std::nullopt;
    bool isSwapped = sum->is("add") && sum->operand(1) == current.value();
    std::optional<Index> term = onlyElementOf(sum->operand(!isSwapped));
    if (sum->operand(isSwapped) != current.value() || !term ||
        !term->isConstant() || !llvm::isInt<16>(term->constantTerm()))
      return std::nullopt;
    return sum->is("add") ? *term : -*term;
  }

  bool keepsMode(const Carried &value, const Val &current,
                 const Val &next) const {
    if (value.mode == Mode::Appended)
      return appendedTo(current, next).has_value();
    if (value.mode == Mode::Counter)
      return next.type() == current.type() &&
             onlyElementOf(next.value()) ==
                 *onlyElementOf(current.value()) + value.stride;
    return value.mode != Mode::Fixed || next.value() == current.value();
  }

  bool reviseModes(const ValList &nexts) {
    bool changed = false;
    for (auto [position, value, current, next] : llvm::enumerate(
             carried, currents, ArrayRef(nexts).take_front(carried.size()))) {
      if (!keepsMode(value, current, next)) {
        value.mustBeStored = true;
        store(value, value.start);
        changed = true;
      } else if (value.mode == Mode::Stored &&
                 !(hasCondition && position == 0)) {
        changed |= reviseStored(value, current, next);
      }
    }
    return changed;
  }

  bool reviseStored(Carried &value, const Val &current, const Val &next) {
    checkRanks(current, next,
               "a carried value changes from {0} to {1}, but its rank may "
               "change only in a loop of a small constant count");
    if (!haveOneForm(current, next)) {
      store(value, next);
      return true;
    }
    if (current.container || value.mustBeStored)
      return false;
    if (next.value() == current.value() ||
        next.value() == value.start.value()) {
      value.mode = Mode::Fixed;
    } else if (std::optional<Index> stride = strideOf(current, next);
               stride && onlyElementOf(value.start.value())) {
      value.mode = Mode::Counter;
      value.stride = *stride;
    }
    return value.mode != Mode::Stored;
  }

  /// Turns a condition that only bounds the step into a count.
  bool reviseCondition(const ValList &nexts) {
    if (!hasCondition)
      return false;
    Shape first, later;
    if (!collectGuards(carried[0].start.value(), first) ||
        (sourceOf(nexts[0].value()) != currents[0].value() &&
         !collectGuards(nexts[0].value(), later)))
      return false;

    // Each of `needed` holds exactly if its own limit allows a first step.
    const Facts &facts = node.surroundings().symbols;
    Shape limits, needed;
    for (const Index &guard : later) {
      limits.push_back(guard + Index::var(step) + 2);
      if (limits.back().usesAny(varyingSymbols()))
        return false;
      needed.push_back(limits.back() - 1);
    }
    auto implies = [&](const Shape &given, const Shape &wanted) {
      return llvm::all_of(wanted, [&](const Index &guard) {
        return llvm::is_contained(given, guard) || facts.proves(guard);
      });
    };
    bool alwaysStarts = implies({}, first);
    if ((!alwaysStarts &&
         !(implies(first, needed) && implies(needed, first))) ||
        (limits.empty() && !count))
      return false;
    for (const Index &limit : limits)
      count = facts.simplify(min(count.value_or(max(limit, alwaysStarts)),
                                 max(limit, alwaysStarts)));
    // The body runs only where the condition holds.
    carried[0] = {carried[0].start.like(1), Mode::Implied};
    hasCondition = false;
    return true;
  }

  /// Dimensions keep sharing a symbol for as long as they change alike.
  bool reviseShapes(const ValList &nexts) {
    struct Change {
      Index from, to;
      size_t number;
    };
    std::vector<Change> changes;
    bool changed = false;
    auto classify = [&](const Index &from, const Index &to, size_t &number) {
      if (!number && from == to)
        return;
      auto same = llvm::find_if(changes, [&](const Change &change) {
        return change.from == from && change.to == to;
      });
      size_t old = number;
      if (same != changes.end()) {
        number = same->number;
      } else {
        if (!number ||
            llvm::is_contained(
                llvm::map_range(changes, std::mem_fn(&Change::number)),
                number)) {
          classSymbols.push_back(builder.module.freshSymbol("size"));
          number = classSymbols.size();
        }
        changes.push_back({from, to, number});
      }
      changed |= number != old;
    };
    std::vector<Value *> all = loop->region().parameters();
    ArrayRef<Value *> parameters = all;
    for (auto [value, next] : llvm::zip(carried, nexts))
      if (value.mode == Mode::Stored)
        for (auto [part, classes] : llvm::zip(partsOf(next), value.classes))
          for (auto [from, to, number] :
               llvm::zip(parameters.consume_front()->type.shape,
                         part->type.shape, classes))
            classify(from, to, number);
    return changed;
  }

  void terminate(const ValList &nexts) {
    std::vector<Value *> results, items;
    appended.clear();
    for (auto [value, current, next] : llvm::zip(carried, currents, nexts)) {
      if (value.mode == Mode::Stored)
        llvm::append_range(results, partsOf(next));
      appended.push_back(value.mode == Mode::Appended &&
                         !appendedTo(current, next)->empty());
      if (appended.back())
        items.push_back(stack(*appendedTo(current, next), 0).value());
    }
    llvm::append_range(results, items);
    for (const Val &value : llvm::drop_begin(nexts, carried.size())) {
      if (!canBeEmitted(value))
        unsupported({}, "a loop can emit only tensors of the ordinary types");
      results.push_back(value.value());
    }
    loop->region().terminator().setOperands(std::move(results));
  }

  ValList collectResults() {
    std::vector<Value *> all = loop->results();
    ValList values = valuesAt(hasCondition ? Index::var(step) : *count, all);
    ArrayRef<Value *> stacks =
        ArrayRef(all).drop_front(loop->operands().size());
    for (auto [value, hasItems] : llvm::zip(values, appended)) {
      if (!hasItems)
        continue;
      Val steps(builder, stacks.consume_front());
      Shape shape(steps.shape().begin() + 1, steps.shape().end());
      shape[0] = shape[0] * steps.dim(0);
      Stack items = Stack::uniform(steps.reshape(shape));
      Sequence before = *asSequence(value);
      if (before.count() != 0)
        items = before.stacked().followedBy(items);
      value = Sequence{before.dtype, items}.asValue(node);
    }
    for (Value *emitted : stacks)
      values.emplace_back(builder, emitted);
    return values;
  }

  NodeView &node;
  Builder &builder;
  std::optional<Index> count;
  LoopBody body;
  bool hasCondition;
  std::string step;
  std::vector<Carried> carried;
  std::vector<std::string> classSymbols;

  /// These are of the latest attempt.
  Node *loop = nullptr;
  ValList currents;
  std::vector<bool> appended;
};

} // namespace

/// Gives nothing unless the loop is known to end after a few steps, one at
/// least.
static std::optional<ValList> unroll(const std::optional<Index> &count,
                                     ValList values, LoopBody body,
                                     bool hasCondition) {
  std::optional<int64_t> limit = count.value_or(INT64_MAX).asConstant();
  if (!limit || (!hasCondition && *limit > maxUnrolledSteps))
    return std::nullopt;
  std::vector<ValList> emitted;
  int64_t step = 0;
  for (; step < *limit; ++step) {
    std::optional<bool> goesOn = hasCondition ? truthOf(values[0]) : true;
    if (goesOn == false)
      break;
    if (!goesOn || step == maxUnrolledSteps)
      return std::nullopt;
    ValList nexts = body(step, values);
    if (!llvm::all_of(llvm::drop_begin(nexts, values.size()), canBeEmitted))
      return std::nullopt;
    emitted.resize(nexts.size() - values.size());
    for (auto [position, rows] : llvm::enumerate(emitted))
      rows.push_back(nexts[values.size() + position]);
    std::copy_n(nexts.begin(), values.size(), values.begin());
  }
  for (const ValList &rows : emitted)
    values.push_back(stack(rows, 0));
  return step ? std::optional(values) : std::nullopt;
}

ValList repeat(NodeView &node, const std::optional<Index> &count,
               const ValList &starts, LoopBody body, bool hasCondition) {
  LoopBuilder loop(node, count, starts, body, hasCondition);
  ValList results;
  try {
    results = loop.run();
  } catch (const Error &error) {
    if (error.kind != Error::Kind::Unsupported)
      throw;
    if (std::optional<ValList> values =
            unroll(count, starts, body, hasCondition))
      return *values;
    throw;
  }
  // Shapes may be computed by a loop, and later nodes need their values.
  if (loop.isShapeArithmetic())
    return unroll(count, starts, body, hasCondition).value_or(results);
  return results;
}

} // namespace plait::frontend
