#include "ir/text/Parser.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Error.h"

namespace plait {

static const llvm::fltSemantics &semanticsOf(DType dtype) {
  switch (dtype) {
  case DType::F16:
    return llvm::APFloat::IEEEhalf();
  case DType::BF16:
    return llvm::APFloat::BFloat();
  case DType::F32:
    return llvm::APFloat::IEEEsingle();
  default:
    return llvm::APFloat::IEEEdouble();
  }
}

/// Rounds once, straight to `dtype`. Fails if a finite number overflows.
static std::optional<Scalar> readFloat(StringRef text, DType dtype) {
  llvm::APFloat value(semanticsOf(dtype));
  auto status = llvm::expectedToOptional(
      value.convertFromString(text, llvm::APFloat::rmNearestTiesToEven));
  if (!status || (*status & llvm::APFloat::opOverflow))
    return std::nullopt;
  return Scalar::fromDouble(dtype, value.convertToDouble());
}

static std::optional<Scalar> readInteger(StringRef text, DType dtype) {
  unsigned bits = 8 * bytesOf(dtype);
  int64_t value = 0;
  if (isSigned(dtype) && !text.getAsInteger(10, value) &&
      llvm::isIntN(bits, value))
    return Scalar::fromInt(dtype, value);
  uint64_t magnitude = 0;
  if (isUnsigned(dtype) && !text.getAsInteger(10, magnitude) &&
      llvm::isUIntN(bits, magnitude))
    return Scalar::fromInt(dtype, int64_t(magnitude));
  return std::nullopt;
}

Scalar Literal::as(DType dtype) const {
  if ((natural == DType::Bool) != (dtype == DType::Bool) ||
      (isFloat(natural) && !isFloat(dtype)))
    fail(location, "expected a value of type {0}, found {1}", dtype, text);
  if (dtype == DType::Bool)
    return Scalar::fromInt(dtype, text == "true");
  auto value =
      isFloat(dtype) ? readFloat(text, dtype) : readInteger(text, dtype);
  if (!value)
    fail(location, "{0} is out of range for {1}", text, dtype);
  return *value;
}

static bool isMagnitude(const Token &token) {
  return token.isNumber() || token.is("inf") || token.is("nan");
}

unsigned literalLength(const Lexer &lexer) {
  if (lexer.at("-"))
    return isMagnitude(lexer.lookAhead()) ? 2 : 0;
  return isMagnitude(lexer.peek()) || lexer.at("true") || lexer.at("false");
}

Literal parseLiteral(Lexer &lexer) {
  if (!literalLength(lexer))
    lexer.expected("a number, 'true' or 'false'");
  Location location = lexer.location();
  StringRef sign = lexer.accept("-") ? "-" : "";
  Token token = lexer.take();
  DType natural = token.kind == Token::Kind::Integer ? DType::I64
                  : isMagnitude(token)               ? DType::F32
                                                     : DType::Bool;
  return {location, (sign + token.text).str(), natural};
}

} // namespace plait
