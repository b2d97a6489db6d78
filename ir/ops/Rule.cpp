#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait {

static VarSet symbolsOf(ArrayRef<Type> operands, const Attributes &attributes) {
  VarSet symbols;
  for (const Type &type : operands)
    for (const Index &dim : type.shape)
      dim.collectVars(symbols);
  for (const auto &[name, value] : attributes) {
    if (const auto *index = std::get_if<Index>(&value))
      index->collectVars(symbols);
    if (const auto *list = std::get_if<std::vector<Index>>(&value))
      for (const Index &index : *list)
        index.collectVars(symbols);
  }
  return symbols;
}

static std::string operandName(size_t position, size_t count) {
  if (count == 1)
    return "X";
  if (count <= 4)
    return std::string(1, "ABCD"[position]);
  return format("X{0}", position);
}

static void checkRank(size_t rank) {
  if (rank > maxRank)
    unsupported({}, "a tensor has rank {0}, but the limit is {1}", rank,
                maxRank);
}

Rule::Rule(const OpDef &op, ArrayRef<Type> operands,
           const Attributes &attributes, const Location &location)
    : op(op), attributes(attributes), symbols(symbolsOf(operands, attributes)) {
  kernel.name = op.name.str();
  kernel.location = location;
  for (const std::string &symbol : symbols) {
    names.reserve(symbol);
    symbolFacts.addSize(symbol);
  }
  for (auto [position, type] : llvm::enumerate(operands)) {
    checkRank(type.rank());
    kernel.inputs.push_back(
        {names.fresh(operandName(position, operands.size())), type});
  }
}

Buffer Rule::operand(size_t position, StringRef name) {
  Buffer &buffer = kernel.inputs[position];
  if (!name.empty() && name != buffer.name)
    buffer.name = names.fresh(name);
  return buffer;
}

template <typename T>
const T &Rule::attribute(StringRef name, StringRef expected) const {
  const T *value = std::get_if<T>(&attributes.find(name)->second);
  if (!value)
    refuse("attribute '{0}' must be {1}", name, expected);
  return *value;
}

Index Rule::index(StringRef name) const {
  return attribute<Index>(name, "an integer");
}

int64_t Rule::integer(StringRef name) const {
  Index value = index(name);
  if (!value.isConstant())
    refuse("attribute '{0}' must be a constant, but is {1}", name, value);
  return value.constantTerm();
}

const std::string &Rule::text(StringRef name) const {
  return attribute<std::string>(name, "a string");
}

StringRef Rule::choice(StringRef name, ArrayRef<StringRef> choices) const {
  StringRef value = text(name);
  if (!llvm::is_contained(choices, value))
    refuse("attribute '{0}' is {1}, but must be one of: {2}", name,
           plait::quoted(value), llvm::join(choices, ", "));
  return value;
}

const std::vector<Index> &Rule::indices(StringRef name) const {
  return attribute<std::vector<Index>>(name, "a list of integers");
}

const std::vector<Index> &Rule::indices(StringRef name, size_t count) const {
  const std::vector<Index> &values = indices(name);
  if (values.size() != count)
    refuse("attribute '{0}' must have {1} entries, but is {2}", name, count,
           str(values));
  return values;
}

std::vector<int64_t> Rule::positives(StringRef name, size_t count) const {
  std::vector<int64_t> values;
  for (const Index &value : indices(name, count)) {
    if (!value.isConstant() || value.constantTerm() < 1)
      refuse("attribute '{0}' must hold positive constants, but is {1}", name,
             str(indices(name)));
    values.push_back(value.constantTerm());
  }
  return values;
}

Shape Rule::shape(StringRef name) {
  const Shape &dims = indices(name);
  checkRank(dims.size());
  for (const Index &dim : dims)
    require(holds(dim), "the size {0} is negative", dim);
  return dims;
}

static size_t checkAxis(const Rule &rule, const Index &axis, size_t rank) {
  if (!axis.isConstant() || static_cast<size_t>(axis.constantTerm()) >= rank)
    rule.refuse("there is no axis {0} in a tensor of rank {1}", axis, rank);
  return axis.constantTerm();
}

size_t Rule::axis(StringRef name, size_t rank) const {
  return checkAxis(*this, index(name), rank);
}

std::vector<size_t> Rule::axes(StringRef name, size_t rank) const {
  std::vector<size_t> result;
  for (const Index &value : indices(name)) {
    size_t axis = checkAxis(*this, value, rank);
    if (llvm::is_contained(result, axis))
      refuse("attribute '{0}' lists axis {1} twice", name, axis);
    result.push_back(axis);
  }
  return result;
}

void Rule::addRequirement(const Expr &condition,
                          function_ref<std::string()> message) {
  Expr open = symbolFacts.simplify(condition);
  if (std::optional<Scalar> decided = open.asConstant()) {
    if (!decided->toInt())
      refuse("{0}", message());
    return;
  }
  kernel.requirements.push_back({open, format("{0}: {1}", op.name, message())});
  symbolFacts.assume(open, true);
}

Index Rule::requireEqual(const Index &lhs, const Index &rhs, StringRef what) {
  if (lhs != rhs)
    require(isEqual(lhs, rhs), "{0} differ: {1} and {2}", what, lhs, rhs);
  return rhs.isConstant() ? rhs : lhs;
}

DType Rule::commonType() const {
  DType first = operands().front().type.dtype;
  for (const Buffer &operand : operands())
    if (operand.type.dtype != first)
      refuse("the operands must have one element type, but have {0} and {1}",
             first, operand.type.dtype);
  return first;
}

Index Rule::broadcast(const Index &lhs, const Index &rhs,
                      ArrayRef<Shape> shapes) {
  if (lhs == rhs || rhs == 1)
    return lhs;
  if (lhs == 1)
    return rhs;
  bool isKnown = lhs.isConstant() || rhs.isConstant();
  const Index &known = lhs.isConstant() ? lhs : rhs;
  const Index &other = lhs.isConstant() ? rhs : lhs;
  Index stretched = isKnown ? other : min(lhs, rhs);
  addRequirement(
      Expr::op(ScalarOp::Or, {isEqual(lhs, rhs), isEqual(stretched, 1)}), [&] {
        auto spell = [](const Shape &shape) { return str(shape); };
        return format("the shapes {0} do not broadcast",
                      llvm::join(llvm::map_range(shapes, spell), " and "));
      });
  return isKnown ? known : symbolFacts.simplify(max(lhs, rhs));
}

Shape Rule::broadcast(ArrayRef<Shape> shapes) {
  Shape result;
  for (const Shape &shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    size_t skipped = result.size() - shape.size();
    for (auto [axis, dim] : llvm::enumerate(shape))
      result[skipped + axis] = broadcast(result[skipped + axis], dim, shapes);
  }
  return result;
}

std::vector<Index> Rule::broadcastPoint(ArrayRef<Index> from,
                                        ArrayRef<Index> to, Point at) const {
  std::vector<Index> point;
  for (auto [dim, full, index] :
       llvm::zip(from, to.take_back(from.size()), at.take_back(from.size()))) {
    if (dim == full)
      point.push_back(index);
    else
      point.push_back(dim == 1 ? 0 : facts().simplify(min(index, dim - 1)));
  }
  return point;
}

Expr Rule::loadOr(const Buffer &buffer, Point at,
                  std::optional<Expr> outside) const {
  std::vector<Index> guards;
  for (auto [index, dim] : llvm::zip_equal(at, buffer.type.shape))
    for (const Index &guard : {index, guardLess(index, dim)})
      if (!index.dependsOnData() && !facts().proves(guard))
        guards.push_back(guard);
  if (guards.empty())
    return load(buffer, at);
  return select(holds(guards), load(buffer, at),
                outside ? *outside : Expr::constant(buffer.type.dtype, 0));
}

Buffer Rule::compute(StringRef name, ArrayRef<Range> axes,
                     function_ref<Expr(Point)> body) {
  return reduce(name, {}, axes, {}, [&](Point at, Point) { return body(at); });
}

Buffer Rule::reduce(StringRef name, StringRef reducer, ArrayRef<Range> axes,
                    ArrayRef<Range> reduced,
                    function_ref<Expr(Point, Point)> body) {
  std::string buffer = name.take_front().upper() + name.drop_front().str();
  return reduceTuple(name, {buffer}, reducer, axes, reduced,
                     [&](Point at, Point over) {
                       return std::vector<Expr>{body(at, over)};
                     })[0];
}

std::vector<Buffer>
Rule::reduceTuple(StringRef name, ArrayRef<StringRef> buffers,
                  StringRef reducer, ArrayRef<Range> axes,
                  ArrayRef<Range> reduced,
                  function_ref<std::vector<Expr>(Point, Point)> body) {
  Block block{.name = names.fresh(name)};
  NameSet axisNames;
  for (const std::string &symbol : symbols)
    axisNames.reserve(symbol);
  scope = symbolFacts;
  auto addAxis = [&](const Range &range, Axis::Kind kind) {
    std::string var = axisNames.fresh(range.var);
    scope->addLoop(var, range.extent);
    block.axes.push_back({var, kind, range.extent, Index::var(var)});
    return block.axes.back().binding;
  };

  std::vector<Index> at, over;
  Shape shape;
  for (const Range &range : axes) {
    at.push_back(addAxis(range, Axis::Kind::Spatial));
    shape.push_back(range.extent);
  }
  for (const Range &range : reduced)
    over.push_back(range.extent == 1 ? 0 : addAxis(range, Axis::Kind::Reduce));
  block.values = body(at, over);
  scope.reset();

  std::vector<Buffer> written;
  std::vector<DType> dtypes;
  for (auto [hint, value] : llvm::zip_equal(buffers, block.values)) {
    written.push_back(allocate(hint, {value.dtype(), shape}));
    dtypes.push_back(value.dtype());
    block.targets.push_back({written.back().name, at});
  }
  if (!reducer.empty())
    block.reducer = builtinReducer(reducer, dtypes);
  if (block.axes.size() == axes.size())
    block.reducer = nullptr;
  kernel.body.push_back(nestInLoops(std::move(block), kernel.location));
  return written;
}

Buffer Rule::allocate(StringRef name, Type type) {
  Buffer buffer{names.fresh(name), std::move(type)};
  kernel.body.emplace_back(Alloc{buffer}, kernel.location);
  return buffer;
}

void Rule::store(const Buffer &buffer, Point at, Expr value) {
  kernel.body.emplace_back(Store{{buffer.name, at.vec()}, std::move(value)},
                           kernel.location);
}

Body Rule::nested(function_ref<void()> body) {
  Body outer = std::exchange(kernel.body, {});
  body();
  return std::exchange(kernel.body, std::move(outer));
}

void Rule::loop(ArrayRef<Range> ranges, function_ref<void(Point)> body,
                LoopKind innermost) {
  std::vector<Index> at;
  for (const Range &range : ranges) {
    if (range.extent == 0)
      return;
    at.push_back(range.extent == 1 ? 0 : Index::var(names.fresh(range.var)));
  }
  Body nest = nested([&] { body(at); });
  for (auto [index, range] : llvm::reverse(llvm::zip(at, ranges)))
    if (const std::string *var = index.asVar())
      nest = {
          Stmt(For{*var, range.extent,
                   std::exchange(innermost, LoopKind::Serial), std::move(nest)},
               kernel.location)};
  llvm::append_range(kernel.body, nest);
}

void Rule::shareOut(ArrayRef<Range> ranges, const Index &cycles,
                    function_ref<void(Point)> body) {
  static constexpr int64_t briefCycles = 20'000;
  auto guess = [](const Index &size) {
    return static_cast<double>(size.asConstant().value_or(briefCycles));
  };
  double total = guess(cycles);
  size_t longest = 0;
  for (auto [position, range] : llvm::enumerate(ranges)) {
    total *= guess(range.extent);
    // The later wins a tie, since a symbolic batch is often 1.
    if (guess(range.extent) >= guess(ranges[longest].extent))
      longest = position;
  }
  if (ranges.empty() || total < briefCycles)
    return loop(ranges, body);
  std::vector<Range> rest = ranges.vec();
  rest[longest].extent = 1;
  auto task = [&](Point shared) {
    loop(rest, [&](Point at) { body(replaced(at, longest, shared[0])); });
  };
  loop(ranges[longest], task, LoopKind::Parallel);
}

void Rule::when(const Expr &condition, function_ref<void()> body) {
  std::optional<Scalar> decided = condition.asConstant();
  if (!decided)
    kernel.body.emplace_back(If{condition, nested(body)}, kernel.location);
  else if (decided->toInt())
    body();
}

void Rule::repeatWhile(const Expr &condition, function_ref<void()> body) {
  kernel.body.emplace_back(While{condition, nested(body)}, kernel.location);
}

void Rule::yield(const Buffer &buffer) {
  kernel.outputs.push_back(buffer);
  llvm::erase_if(kernel.body, [&](const Stmt &stmt) {
    const Alloc *alloc = stmt.as<Alloc>();
    return alloc && alloc->buffer.name == buffer.name;
  });
}

void Rule::yieldAs(DType dtype, const Buffer &buffer) {
  if (buffer.type.dtype == dtype)
    return yield(buffer);
  yield(compute("narrow", axesOf(buffer.type.shape),
                [&](Point at) { return Expr::cast(dtype, load(buffer, at)); }));
}

Kernel Rule::finish() && {
  if (!symbols.empty())
    kernel.declareFreeSymbols();
  return std::move(kernel);
}

Expr load(const Buffer &buffer, Point at) {
  return Expr::load(buffer.type.dtype, {buffer.name, at.vec()});
}

DType accumulatorOf(DType dtype) {
  return isFloat(dtype) && bytesOf(dtype) < 4 ? DType::F32 : dtype;
}

Expr widen(const Expr &value) {
  return Expr::cast(accumulatorOf(value.dtype()), value);
}

std::vector<Range> axesOf(ArrayRef<Index> shape, StringRef prefix) {
  std::vector<Range> axes;
  for (auto [axis, dim] : llvm::enumerate(shape))
    axes.push_back({shape.size() <= 4 ? prefix.str() + "ijkl"[axis]
                                      : format("{0}i{1}", prefix, axis),
                    dim});
  return axes;
}

std::vector<Index> replaced(ArrayRef<Index> values, size_t position,
                            Index value) {
  std::vector<Index> copy = values.vec();
  copy[position] = std::move(value);
  return copy;
}

Index countWindows(Rule &rule, const Index &padded, const Index &window,
                   int64_t stride, int64_t dilation) {
  if (window == 1 && stride == 1)
    return padded;
  Index span = (window - 1) * dilation + 1;
  rule.require(holds(padded - span),
               "a window that spans {0} does not fit in a padded size of {1}",
               span, padded);
  return (padded - span) / stride + 1;
}

} // namespace plait
