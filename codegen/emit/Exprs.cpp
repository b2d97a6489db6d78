#include "codegen/emit/Math.h"
#include "codegen/emit/Scalars.h"
#include "codegen/emit/Values.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/Support/SaveAndRestore.h"

namespace plait {
namespace {

/// The cost, in instructions, up to which both operands of a uniform `select`
/// are computed, since that is cheaper than a branch.
constexpr int branchCost = 12;
/// The size beyond which an expression is not searched.
constexpr int64_t largestSearch = 64;

/// Whether `value` is the constant whose bits are all zero.
bool isZero(const Expr &value) {
  return value.asConstant() == Scalar::fromInt(value.dtype(), 0);
}

} // namespace

Num ValueEmitter::expr(const Expr &value) {
  if (auto found = known.values.find(value); found != known.values.end())
    return {unit, found->second};
  Num result = compute(value);
  known.values.emplace(value, result.value);
  known.order.push_back(value);
  return result;
}

Num ValueEmitter::compute(const Expr &value) {
  switch (value.kind()) {
  case Expr::Kind::Constant:
    return emitConstant(unit, *value.asConstant());
  case Expr::Kind::Index:
    return sum(*value.asIndex(), bitsFor(*value.asIndex())).resize(64, true);
  case Expr::Kind::Parameter:
    return {unit, parameters.at(value.text())};
  case Expr::Kind::Load:
    return load(*value.asLoad(), /*prefersZeros=*/false).value;
  case Expr::Kind::Op:
    return operation(value);
  case Expr::Kind::Cast: {
    const Expr &operand = value.operands().front();
    if (const Index *source = operand.asIndex();
        source && bitsFor(*source) == 32)
      return emitCast(DType::I32, value.dtype(), sum(*source, 32));
    if (std::optional<Num> wide = quantize(value))
      return wide->resize(8, true);
    if (std::optional<Num> wide = quantize(operand))
      return emitCast(DType::I32, value.dtype(), *wide);
    return emitCast(operand.dtype(), value.dtype(), expr(operand));
  }
  case Expr::Kind::Fail:
    raise(value.text());
    return emitConstant(unit, Scalar::fromInt(value.dtype(), 0));
  }
  llvm_unreachable("every kind of expression is handled");
}

Num ValueEmitter::operation(const Expr &value) {
  ScalarOp op = *value.asOp();
  ArrayRef<Expr> operands = value.operands();
  if (op == ScalarOp::Select)
    return select(value, /*prefersZeros=*/false).value;
  if (std::optional<Num> fused = fuse(value))
    return *fused;
  if (std::optional<Num> sum = addDot(value))
    return *sum;
  if (op == ScalarOp::Mul && value.dtype() == DType::F32)
    for (size_t side : {1, 0})
      if (operands[side].asOp() == ScalarOp::Sigmoid) {
        Num factor = expr(operands[1 - side]);
        Num argument = expr(operands[side].operands().front());
        // A uniform sigmoid is better computed once.
        if (argument.lanes() >= factor.lanes())
          return math::timesSigmoid(factor, argument);
      }
  const Index *lhs = operands.front().asIndex();
  const Index *rhs = operands.back().asIndex();
  if (isComparison(op) && lhs && rhs && (varies(*lhs) || varies(*rhs))) {
    if (std::optional<Index> guard = asGuard(value))
      return signOf(withoutIdleLanes(*guard)) >= 0;
    Num sign = signOf(*lhs - *rhs);
    return emitOperation(op, DType::I64, {sign, sign.like(0)});
  }
  llvm::SmallVector<Num, 2> values;
  for (const Expr &operand : operands)
    values.push_back(expr(operand));
  return emitOperation(op, operands.front().dtype(), values);
}

std::optional<Num> ValueEmitter::fuse(const Expr &value) {
  bool isDifference = value.asOp() == ScalarOp::Sub;
  if ((value.asOp() != ScalarOp::Add && !isDifference) ||
      (value.dtype() != DType::F32 && value.dtype() != DType::F64))
    return std::nullopt;
  const Expr &lhs = value.operands()[0], &rhs = value.operands()[1];
  bool isRight = rhs.asOp() == ScalarOp::Mul;
  if (!isRight && lhs.asOp() != ScalarOp::Mul)
    return std::nullopt;
  ArrayRef<Expr> factors = (isRight ? rhs : lhs).operands();
  Num addend = expr(isRight ? lhs : rhs);
  Num first = expr(factors[0]), second = expr(factors[1]);
  // A negation folds into the instruction only if it follows the broadcast.
  unsigned count = std::max({addend.lanes(), first.lanes(), second.lanes()});
  if (isDifference) {
    Num &negated = isRight ? first : addend;
    negated = -negated.broadcast(count);
  }
  return math::multiplyAdd(first, second, addend);
}

std::optional<Num> ValueEmitter::quantize(const Expr &value) {
  DType dtype = value.dtype();
  if (value.kind() != Expr::Kind::Cast ||
      (dtype != DType::U8 && dtype != DType::I8))
    return std::nullopt;
  Expr steps = value.operands().front();
  double zero = 0;
  if (steps.asOp() == ScalarOp::Add && steps.operands()[1].asConstant()) {
    zero = steps.operands()[1].asConstant()->toDouble();
    steps = Expr(steps.operands()[0]);
  }
  if (steps.asOp() != ScalarOp::Round || steps.dtype() != DType::F32 ||
      Scalar::fromDouble(dtype, zero).toDouble() != zero)
    return std::nullopt;
  Num x = expr(steps.operands().front());
  // A NaN must give 0, which is also the lower bound of an unsigned byte.
  if (isSigned(dtype))
    x = x.isNan().choose(x.like(-zero), x);
  x = x.like(Scalar::lowest(dtype).toDouble() - zero).atLeast(x);
  x = x.atMost(Scalar::highest(dtype).toDouble() - zero);
  // The last bit of this number is worth 1, so adding it rounds.
  Num whole = x.like(0x1.8p23);
  return (x + whole).asBits() - (whole.asBits() - static_cast<int>(zero));
}

llvm::Value *ValueEmitter::both(llvm::Value *first, llvm::Value *second) {
  if (!first || !second)
    return first ? first : second;
  return (Num(unit, first) & Num(unit, second)).value;
}

std::optional<Num> ValueEmitter::testRange(ArrayRef<Expr> parts) {
  if (parts.size() != 2 || parts[0].asOp() != ScalarOp::Ge ||
      parts[1].asOp() != ScalarOp::Lt)
    return std::nullopt;
  const Expr &position = parts[0].operands()[0];
  const Index *size = parts[1].operands()[1].asIndex();
  if (parts[0].operands()[1] != Expr::index(0) ||
      parts[1].operands()[0] != position || (lanes && position.uses(lane)) ||
      !size || varies(*size) || !facts.proves(*size))
    return std::nullopt;
  return Num(unit,
             builder.CreateICmpULT(expr(position).value, index(*size).value));
}

Predicate ValueEmitter::test(const Expr &condition) {
  Predicate result{.hash = condition.hash()};
  std::vector<Expr> parts = conjuncts(condition);
  if (std::optional<Num> isInRange = testRange(parts)) {
    result.uniform = isInRange->value;
    parts.clear();
  }
  for (const Expr &part : parts) {
    Num value = expr(part);
    if (value.lanes()) {
      std::optional<Index> guard = asGuard(part);
      result.hasActiveLane =
          !result.mask && guard && facts.proves(guard->substitute({{lane, 0}}));
    }
    llvm::Value *&held = value.lanes() ? result.mask : result.uniform;
    held = both(held, value.value);
  }
  result.depth = preheaders.size();
  if (condition.size() <= largestSearch) {
    VarSet vars;
    condition.collectVars(vars);
    result.depth = depthOf(vars);
  }
  return result;
}

Predicate ValueEmitter::negate(const Predicate &condition) {
  Predicate result{.depth = condition.depth,
                   .hasActiveLane = !condition.mask,
                   .hash = ~condition.hash};
  (condition.mask ? result.mask : result.uniform) =
      builder.CreateNot(both(condition.uniform, condition.mask));
  return result;
}

Predicate ValueEmitter::intersect(const Predicate &first,
                                  const Predicate &second) {
  return {both(first.uniform, second.uniform), both(first.mask, second.mask),
          std::max(first.depth, second.depth),
          first.hasActiveLane && second.hasActiveLane &&
              !(first.mask && second.mask),
          llvm::hash_combine(first.hash, second.hash)};
}

llvm::Value *ValueEmitter::holdsAnywhere(const Predicate &condition) {
  if (condition.hasActiveLane)
    return condition.uniform;
  if (auto *constant = llvm::dyn_cast<llvm::Constant>(condition.mask))
    return constant->isNullValue() ? builder.getFalse() : condition.uniform;
  return both(condition.uniform, builder.CreateOrReduce(condition.mask));
}

void ValueEmitter::assume(const Expr &condition, bool truth) {
  std::vector<Expr> parts = conjuncts(condition);
  if (!truth && parts.size() > 1)
    return;
  for (const Expr &part : parts)
    if (std::optional<Index> guard = asGuard(part); guard && !varies(*guard))
      facts.assume(truth ? *guard : -*guard - 1);
}

bool ValueEmitter::isCheap(const Expr &value, int &budget) const {
  if (known.values.contains(value))
    return true;
  if (value.kind() == Expr::Kind::Fail)
    return false;
  if (std::optional<ScalarOp> op = value.asOp())
    budget -= std::max(infoOf(*op).cost, 1);
  else if (const Access *access = value.asLoad())
    budget -= locate(*access).isGather() ? branchCost + 1 : 1;
  return budget >= 0 && llvm::all_of(value.operands(), [&](const Expr &inner) {
           return isCheap(inner, budget);
         });
}

bool ValueEmitter::canBeZeroed(const Expr &value) const {
  if (value.asOp() == ScalarOp::Select)
    return !known.values.contains(value) && value.size() <= largestSearch &&
           canBeZeroed(value.operands()[1]) && canBeZeroed(value.operands()[2]);
  return isZero(value) || (value.asLoad() && !known.values.contains(value));
}

ValueEmitter::Guarded ValueEmitter::under(const Predicate &condition,
                                          const Expr &value,
                                          bool prefersZeros) {
  llvm::SaveAndRestore restore(predicate, intersect(predicate, condition));
  llvm::scope_exit forget(
      [&, mark = known.order.size()] { known.truncate(mark); });
  if (prefersZeros && value.asLoad())
    return load(*value.asLoad(), prefersZeros);
  if (prefersZeros && value.asOp())
    return select(value, prefersZeros);
  return {expr(value), isZero(value)};
}

ValueEmitter::Guarded ValueEmitter::select(const Expr &value,
                                           bool prefersZeros) {
  const Expr &ifTrue = value.operands()[1], &ifFalse = value.operands()[2];
  Predicate chosen = test(value.operands()[0]);
  int budget = branchCost;
  if (!chosen.mask && !(isCheap(ifTrue, budget) && isCheap(ifFalse, budget)))
    return {branch(chosen.uniform, ifTrue, ifFalse), false};

  // Operands that are zero where they are not chosen need no choosing.
  prefersZeros =
      (prefersZeros || !chosen.mask || isZero(ifTrue) || isZero(ifFalse)) &&
      canBeZeroed(ifTrue) && canBeZeroed(ifFalse);
  auto [first, isFirstZeroed] = under(chosen, ifTrue, prefersZeros);
  auto [second, isSecondZeroed] = under(negate(chosen), ifFalse, prefersZeros);
  if (isFirstZeroed && isSecondZeroed) {
    if (isZero(ifTrue) || isZero(ifFalse))
      return {isZero(ifTrue) ? second : first, true};
    return {(first.asBits() | second.asBits())
                .reinterpret(first.type()->getScalarType()),
            true};
  }
  // A scalar condition between vectors would become a branch.
  Num holds(unit, both(chosen.uniform, chosen.mask));
  return {holds.broadcast(std::max(first.lanes(), second.lanes()))
              .choose(first, second),
          false};
}

Num ValueEmitter::branch(llvm::Value *condition, const Expr &ifTrue,
                         const Expr &ifFalse) {
  llvm::BasicBlock *blocks[] = {unit.addBlock("true"), unit.addBlock("false")};
  llvm::BasicBlock *join = unit.addBlock("selected");
  builder.CreateCondBr(
      condition, blocks[0], blocks[1],
      ifFalse.kind() == Expr::Kind::Fail
          ? llvm::MDBuilder(builder.getContext()).createLikelyBranchWeights()
          : nullptr);
  auto emitArm = [&](llvm::BasicBlock *&block, const Expr &arm) {
    builder.SetInsertPoint(block);
    Num value = under({}, arm, /*prefersZeros=*/false).value;
    block = builder.GetInsertBlock();
    return value;
  };
  Num values[] = {emitArm(blocks[0], ifTrue), emitArm(blocks[1], ifFalse)};
  unsigned count = std::max(values[0].lanes(), values[1].lanes());
  for (auto [block, value] : llvm::zip(blocks, values)) {
    builder.SetInsertPoint(block);
    value = value.broadcast(count);
    builder.CreateBr(join);
  }
  builder.SetInsertPoint(join);
  llvm::PHINode *result = builder.CreatePHI(values[0].type(), 2);
  for (auto [block, value] : llvm::zip(blocks, values))
    result->addIncoming(value.value, block);
  return {unit, result};
}

void ValueEmitter::raise(StringRef message) {
  unit.when(holdsAnywhere(predicate), [&] {
    builder.CreateStore(unit.addString(message), context)
        ->setAtomic(llvm::AtomicOrdering::Unordered);
  });
}

} // namespace plait
