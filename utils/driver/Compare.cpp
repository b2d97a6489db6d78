#include "utils/driver/Compare.h"

#include "utils/driver/Outputs.h"

#include <cmath>

namespace plait {
namespace {

std::string indicesOf(int64_t position, const Tensor &tensor) {
  return str(unflatten(position, tensor.type().shape));
}

double distance(const Scalar &lhs, const Scalar &rhs) {
  double a = lhs.toDouble(), b = rhs.toDouble();
  // Distinct integers can round to one double.
  if (!isFloat(lhs.dtype()))
    return lhs == rhs ? 0 : std::max(std::abs(a - b), 1.0);
  if (a == b || (std::isnan(a) && std::isnan(b)))
    return 0;
  return std::isnan(a - b) ? INFINITY : std::abs(a - b);
}

double allowedShare(DType dtype, double tolerance) {
  constexpr double roundings = 8;
  if (dtype == DType::F16)
    return std::max(tolerance, roundings * 0x1p-11);
  if (dtype == DType::BF16)
    return std::max(tolerance, roundings * 0x1p-8);
  return isFloat(dtype) ? tolerance : 0;
}

} // namespace

Comparison compare(const Tensor &found, const Tensor &expected,
                   double tolerance) {
  if (found.type() != expected.type())
    return {false, format("it is {0}, not {1}", found.type(), expected.type())};
  double magnitude = 0, largest = 0;
  int64_t worst = 0;
  for (int64_t i = 0, end = found.elements(); i < end; ++i) {
    Scalar wanted = expected.at(i);
    if (std::isfinite(wanted.toDouble()))
      magnitude = std::max(magnitude, std::abs(wanted.toDouble()));
    if (double gap = distance(found.at(i), wanted); gap > largest) {
      largest = gap;
      worst = i;
    }
  }
  if (largest == 0)
    return {true, "they are equal"};
  if (largest <= magnitude * allowedShare(found.dtype(), tolerance))
    return {true, format("they differ by at most {0}, in values up to {1}",
                         rounded(largest), rounded(magnitude))};
  return {false, format("element {0} is {1}, not {2}", indicesOf(worst, found),
                        found.at(worst).str(), expected.at(worst).str())};
}

std::optional<std::string> findNan(const Tensor &tensor) {
  int64_t end = isFloat(tensor.dtype()) ? tensor.elements() : 0;
  for (int64_t i = 0; i < end; ++i)
    if (std::isnan(tensor.at(i).toDouble()))
      return indicesOf(i, tensor);
  return std::nullopt;
}

} // namespace plait
