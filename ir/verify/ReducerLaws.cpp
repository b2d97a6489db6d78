#include "ir/verify/Rules.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <random>

namespace plait::verifier {
namespace {

using Tuple = std::vector<Scalar>;

/// The simplest come first, so that counterexamples are simple too.
constexpr int64_t smallIntegers[] = {0, 1, -1, 2, -2, 3};
constexpr size_t maxCases = 600;

/// Floats that differ by no more than rounding count as equal.
bool agree(const Scalar &lhs, const Scalar &rhs) {
  if (!isFloat(lhs.dtype()))
    return lhs == rhs;
  double a = lhs.toDouble(), b = rhs.toDouble();
  if (!std::isfinite(a) || !std::isfinite(b))
    return a == b || (std::isnan(a) && std::isnan(b));
  double tolerance = bytesOf(lhs.dtype()) == 2 ? 3e-2 : 1e-4;
  return std::abs(a - b) <=
         tolerance * std::max({1.0, std::abs(a), std::abs(b)});
}

bool isFinite(const Tuple &tuple) {
  return llvm::all_of(
      tuple, [](const Scalar &part) { return std::isfinite(part.toDouble()); });
}

std::string str(const Tuple &tuple) {
  std::string parts =
      llvm::join(llvm::map_range(tuple, std::mem_fn(&Scalar::str)), ", ");
  return tuple.size() == 1 ? parts : "(" + parts + ")";
}

/// Integers wrap here as they do at run time, where folding would refuse them.
Scalar valueOf(const Expr &expr, const llvm::StringMap<Scalar> &parameters) {
  if (std::optional<Scalar> constant = expr.asConstant())
    return *constant;
  if (expr.kind() == Expr::Kind::Parameter)
    return parameters.at(expr.text());
  llvm::SmallVector<Scalar, 3> operands;
  for (const Expr &operand : expr.operands())
    operands.push_back(valueOf(operand, parameters));
  return expr.asOp() ? evaluate(*expr.asOp(), operands)
                     : operands.front().cast(expr.dtype());
}

/// Looks for values that refute the laws of one reducer.
class LawChecker {
public:
  explicit LawChecker(const Reducer &reducer) : reducer(reducer) {}

  void checkIdentity() const {
    forEachCase(1, [&](ArrayRef<Tuple> values) {
      const Tuple &x = values[0], &unit = reducer.identity;
      for (auto [lhs, rhs] : {std::tie(unit, x), std::tie(x, unit)})
        if (Tuple result = apply(lhs, rhs); !llvm::equal(result, x, agree))
          refuseLaw(format("does not have the identity {0}", str(unit)),
                    format("{0} is {1}, not {2}", call(str(lhs), str(rhs)),
                           str(result), str(x)));
    });
  }

  void checkCommutativity() const {
    forEachCase(2, [&](ArrayRef<Tuple> values) {
      const Tuple &x = values[0], &y = values[1];
      Tuple forward = apply(x, y), backward = apply(y, x);
      if (!llvm::equal(forward, backward, agree))
        refuseLaw("is not commutative",
                  format("{0} is {1}, but {2} is {3}", call(str(x), str(y)),
                         str(forward), call(str(y), str(x)), str(backward)));
    });
  }

  /// A case that divides by zero on the way, as a weighted mean does when the
  /// weights cancel, refutes nothing.
  void checkAssociativity() const {
    forEachCase(3, [&](ArrayRef<Tuple> values) {
      const Tuple &x = values[0], &y = values[1], &z = values[2];
      Tuple xy = apply(x, y), yz = apply(y, z);
      Tuple left = apply(xy, z), right = apply(x, yz);
      if (isFinite(xy) && isFinite(yz) && isFinite(left) && isFinite(right) &&
          !llvm::equal(left, right, agree))
        refuseLaw("is not associative",
                  format("{0} is {1}, but {2} is {3}",
                         call(call(str(x), str(y)), str(z)), str(left),
                         call(str(x), call(str(y), str(z))), str(right)));
    });
  }

private:
  /// Visits all lists of `count` tuples, or a fixed sample if they are many.
  void forEachCase(size_t count,
                   function_ref<void(ArrayRef<Tuple>)> visit) const {
    constexpr size_t radix = std::size(smallIntegers);
    double all = std::pow(radix, count * reducer.identity.size());
    std::minstd_rand random;
    for (size_t number = 0; number < std::min<double>(all, maxCases);
         ++number) {
      std::vector<Tuple> values(count);
      size_t digits = number;
      for (Tuple &tuple : values) {
        for (const Scalar &unit : reducer.identity) {
          size_t choice = (all > maxCases ? random() : digits) % radix;
          tuple.push_back(Scalar::fromInt(DType::I64, smallIntegers[choice])
                              .cast(unit.dtype()));
          digits /= radix;
        }
      }
      visit(values);
    }
  }

  Tuple apply(const Tuple &lhs, const Tuple &rhs) const {
    llvm::StringMap<Scalar> operands;
    for (auto [name, value] : llvm::zip_equal(reducer.left, lhs))
      operands[name] = value;
    for (auto [name, value] : llvm::zip_equal(reducer.right, rhs))
      operands[name] = value;
    Tuple result;
    for (const Expr &part : reducer.results)
      result.push_back(valueOf(part, operands));
    return result;
  }

  std::string call(StringRef lhs, StringRef rhs) const {
    return format("{0}({1}, {2})", reducer.name, lhs, rhs);
  }

  [[noreturn]] void refuseLaw(StringRef claim, StringRef example) const {
    refuse(reducer.location, "reducers obey their laws",
           format("reducer '{0}' {1}", reducer.name, claim), example,
           "a reducer must be associative and commutative, and its identity "
           "must change nothing");
  }

  const Reducer &reducer;
};

} // namespace

void checkReducerObeysItsLaws(const Reducer &reducer) {
  LawChecker checker(reducer);
  checker.checkIdentity();
  checker.checkCommutativity();
  checker.checkAssociativity();
}

} // namespace plait::verifier
