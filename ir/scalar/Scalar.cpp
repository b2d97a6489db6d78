#include "ir/scalar/Scalar.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

namespace plait {

static_assert(std::endian::native == std::endian::little,
              "a narrow value is stored as the first bytes of a wide one");

static constexpr auto nearestEven = llvm::APFloat::rmNearestTiesToEven;
static constexpr double infinity = std::numeric_limits<double>::infinity();

static unsigned widthOf(DType dtype) { return 8 * bytesOf(dtype); }

/// The format of `f16` or `bf16`.
static const llvm::fltSemantics &halfSemantics(DType dtype) {
  return dtype == DType::F16 ? llvm::APFloat::IEEEhalf()
                             : llvm::APFloat::BFloat();
}

static llvm::APFloat toHalf(DType dtype, double value) {
  llvm::APFloat result(value);
  bool isInexact = false;
  result.convert(halfSemantics(dtype), nearestEven, &isInexact);
  return result;
}

/// Rounds once. Going by way of a double would round twice.
template <typename Integer>
static double roundInteger(DType dtype, Integer value) {
  if (dtype == DType::F64)
    return double(value);
  if (dtype == DType::F32)
    return float(value);
  llvm::APFloat result(halfSemantics(dtype));
  result.convertFromAPInt(llvm::APInt(64, uint64_t(value)),
                          std::is_signed_v<Integer>, nearestEven);
  return result.convertToDouble();
}

Scalar Scalar::fromDouble(DType dtype, double value) {
  if (dtype == DType::F32 && !std::isnan(value))
    return {dtype, std::bit_cast<int64_t>(double(float(value)))};
  if (isFloat(dtype)) {
    if (std::isnan(value))
      value = std::numeric_limits<double>::quiet_NaN();
    else if (dtype != DType::F64)
      value = toHalf(dtype, value).convertToDouble();
    return {dtype, std::bit_cast<int64_t>(value)};
  }
  if (dtype == DType::Bool)
    return {dtype, value != 0};
  if (std::isnan(value))
    return {dtype, 0};
  if (value <= lowest(dtype).toDouble())
    return lowest(dtype);
  if (value >= highest(dtype).toDouble())
    return highest(dtype);
  return {dtype, isSigned(dtype) ? int64_t(value) : int64_t(uint64_t(value))};
}

Scalar Scalar::fromInt(DType dtype, int64_t value) {
  if (dtype == DType::I64)
    return {dtype, value};
  if (isFloat(dtype))
    return fromDouble(dtype, roundInteger(dtype, value));
  if (dtype == DType::Bool)
    return {dtype, value != 0};
  if (isSigned(dtype))
    return {dtype, llvm::SignExtend64(value, widthOf(dtype))};
  return {dtype, int64_t(value & llvm::maxUIntN(widthOf(dtype)))};
}

Scalar Scalar::lowest(DType dtype) {
  if (isFloat(dtype))
    return {dtype, std::bit_cast<int64_t>(-infinity)};
  return {dtype, isSigned(dtype) ? llvm::minIntN(widthOf(dtype)) : 0};
}

Scalar Scalar::highest(DType dtype) {
  if (isFloat(dtype))
    return {dtype, std::bit_cast<int64_t>(infinity)};
  return fromInt(dtype, isSigned(dtype) ? llvm::maxIntN(widthOf(dtype)) : -1);
}

template <typename T>
static T loadAs(const void *address) {
  T value;
  std::memcpy(&value, address, sizeof(value));
  return value;
}

Scalar Scalar::load(DType dtype, const void *address) {
  if (dtype == DType::F32)
    return fromDouble(dtype, loadAs<float>(address));
  if (dtype == DType::F64)
    return fromDouble(dtype, loadAs<double>(address));
  int64_t raw = 0;
  std::memcpy(&raw, address, bytesOf(dtype));
  if (!isFloat(dtype))
    return fromInt(dtype, raw);
  llvm::APFloat half(halfSemantics(dtype), llvm::APInt(16, raw));
  return {dtype, fromDouble(DType::F64, half.convertToDouble()).bits};
}

void Scalar::store(void *address) const {
  if (type == DType::F32) {
    auto value = float(toDouble());
    std::memcpy(address, &value, sizeof(value));
    return;
  }
  uint64_t raw = bits;
  if (type == DType::F16 || type == DType::BF16)
    raw = toHalf(type, toDouble()).bitcastToAPInt().getZExtValue();
  std::memcpy(address, &raw, bytesOf(type));
}

double Scalar::toDouble() const {
  if (isFloat(type))
    return std::bit_cast<double>(bits);
  return type == DType::U64 ? double(uint64_t(bits)) : double(bits);
}

int64_t Scalar::toInt() const {
  return isFloat(type) ? fromDouble(DType::I64, toDouble()).bits : bits;
}

Scalar Scalar::cast(DType to) const {
  if (to == type)
    return *this;
  if (isFloat(type))
    return fromDouble(to, toDouble());
  if (type == DType::U64 && isFloat(to))
    return fromDouble(to, roundInteger(to, uint64_t(bits)));
  return fromInt(to, bits);
}

template <typename... Args>
static std::string toChars(Args... args) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), args...).ptr};
}

/// The double with the fewest decimal digits that rounds to `half`.
static double shortestRoundingTo(Scalar half) {
  for (int digits = 1;; ++digits) {
    std::string text =
        toChars(half.toDouble(), std::chars_format::general, digits);
    double candidate = 0;
    std::from_chars(text.data(), text.data() + text.size(), candidate);
    if (Scalar::fromDouble(half.dtype(), candidate) == half)
      return candidate;
  }
}

std::string Scalar::str() const {
  if (type == DType::Bool)
    return bits ? "true" : "false";
  if (!isFloat(type))
    return isSigned(type) ? toChars(bits) : toChars(uint64_t(bits));
  double value = toDouble();
  if (!std::isfinite(value))
    return toChars(value);
  std::string text = type == DType::F64   ? toChars(value)
                     : type == DType::F32 ? toChars(float(value))
                                          : toChars(shortestRoundingTo(*this));
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

} // namespace plait
