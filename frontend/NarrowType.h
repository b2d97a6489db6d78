#pragma once

#include "ir/Type.h"

namespace plait::frontend {

/// An ONNX element type that the IR lacks. Each element takes one byte: an
/// integer as its value, and a float as its bits.
struct NarrowType {
  enum class Kind : uint8_t {
    Signed,
    Unsigned,
    /// Floats whose greatest exponent holds the infinities and the NaNs.
    Ieee,
    /// Floats without infinities, in which all ones is NaN.
    OnesAreNan,
    /// Floats without infinities, in which the bits of -0 are NaN.
    MinusZeroIsNan,
    /// Floats with neither infinities nor NaN.
    Finite,
    /// Only an exponent, in which all ones is NaN.
    PowerOfTwo,
  };

  int64_t code;
  StringRef name;
  Kind kind;
  int bits, mantissaBits = 0, bias = 0;

  bool isInteger() const { return kind <= Kind::Unsigned; }
  DType storage() const { return kind == Kind::Signed ? DType::I8 : DType::U8; }
  /// The bits of the greatest finite value, which for an integer is that value.
  int greatest() const;
  /// The number that these bits stand for.
  double valueOf(int pattern) const;
};

/// An element type of the IR, or a narrow one and the type that stores it.
struct ElementType {
  ElementType(DType dtype) : dtype(dtype) {}
  ElementType(const NarrowType &narrow)
      : dtype(narrow.storage()), narrow(&narrow) {}

  StringRef name() const { return narrow ? narrow->name : nameOf(dtype); }
  bool operator==(const ElementType &) const = default;

  DType dtype;
  const NarrowType *narrow = nullptr;
};

/// The element type with an ONNX type code, if plait has it.
std::optional<ElementType> findElementType(int64_t code);

} // namespace plait::frontend
