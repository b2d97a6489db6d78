#include "ir/ops/Packed.h"

#include "ir/ops/Rule.h"

#include <cmath>

namespace plait {
namespace {

class PackedProduct {
public:
  explicit PackedProduct(Rule &rule)
      : rule(rule), a(rule.operand(0, "A")), words(rule.operand(1, "Words")),
        scale(rule.operand(2, "Scale")), zero(rule.operand(3, "Zero")),
        bits(rule.integer("bits")), block(rule.integer("block")) {
    if (a.type.dtype != DType::F32 || a.type.rank() == 0 ||
        words.type.dtype != DType::U32 || words.type.rank() != 2)
      rule.refuse("the operands must be f32[..., depth] and u32[words, "
                  "columns], but are {0} and {1}",
                  a.type, words.type);
    if (bits != 2 && bits != 4 && bits != 8)
      rule.refuse("attribute 'bits' must be 2, 4 or 8, but is {0}", bits);
    fields = packedWordBits / bits;
    if (block < 1 || block % fields != 0)
      rule.refuse("attribute 'block' must be a positive multiple of {0}, but "
                  "is {1}",
                  fields, block);
    w = {"w", words.type.shape[0]};
    j = {"j", words.type.shape[1]};
    f = {"f", fields};
    rule.requireEqual(a.type.shape.back(), w.extent * fields,
                      "the inner sizes");
    grid = {ceilDiv(w.extent, block / fields), j.extent};
    for (const Type &type : {scale.type, zero.type})
      if (type.rank() != 2 || rule.broadcast({type.shape, grid}) != grid)
        rule.refuse("the parameter {0} does not fit {1} blocks", type,
                    str(grid));
  }

  Buffer defineStored() {
    Buffer weights = rule.compute("weights", {w, f, j}, [&](Point at) {
      Expr word = load(words, {at[0], at[2]}), chosen = lowered(word, 0);
      for (int64_t field = 1; field < fields; ++field)
        chosen = select(isEqual(at[1], field), lowered(word, field), chosen);
      return (toFloat(chosen) - parameter(zero, at[0], at[2])) *
             parameter(scale, at[0], at[2]);
    });
    return rule.reduce("matmul", "sum", withRows(j), {w, f},
                       [&](Point at, Point over) {
                         return factor(a, at, over[0], over[1]) *
                                load(weights, {over[0], over[1], at.back()});
                       });
  }

  /// The parameters apply once to the sum of a word's products. A field is
  /// converted where it stands, and its activation is divided to match, so a
  /// weight costs a mask, a conversion and a multiply-add.
  Buffer defineInline() {
    Buffer shrunk = rule.compute(
        "shrunk", withRows({"k", w.extent * fields}), [&](Point at) {
          Expr inverse = Expr::constant(DType::F32, 1);
          for (int64_t field = fields - 1; field-- > 0;)
            inverse =
                select(isLess(at.back() % fields, field + 1),
                       Expr::constant(DType::F32, 1 / placeOf(field)), inverse);
          return rule.loadOr(a, at) * inverse;
        });
    Buffer totals =
        rule.reduce("totals", "sum", withRows(w), f, [&](Point at, Point over) {
          return factor(a, at, at.back(), over[0]);
        });
    return rule.reduce(
        "matmul", "sum", withRows(j), w, [&](Point at, Point over) {
          Expr word = load(words, {over[0], at.back()});
          Expr sum = factor(shrunk, at, over[0], fields - 1) *
                     toFloat(lowered(word, fields - 1));
          for (int64_t field = 0; field < fields - 1; ++field)
            sum = sum + factor(shrunk, at, over[0], field) *
                            toFloat(masked(word, placeOf(field)));
          Expr total = load(totals, replaced(at, at.size() - 1, over[0]));
          return (sum - total * parameter(zero, over[0], at.back())) *
                 parameter(scale, over[0], at.back());
        });
  }

private:
  std::vector<Range> withRows(const Range &last) const {
    std::vector<Range> axes = axesOf(ArrayRef(a.type.shape).drop_back(), "r");
    axes.push_back(last);
    return axes;
  }

  /// The element of `source` in the row of `at` that goes with a field.
  Expr factor(const Buffer &source, Point at, const Index &word,
              const Index &field) const {
    return rule.loadOr(source,
                       replaced(at, at.size() - 1, word * fields + field));
  }

  Expr parameter(const Buffer &source, const Index &word,
                 const Index &column) const {
    std::vector<Index> point = rule.broadcastPoint(
        source.type.shape, grid, {word / (block / fields), column});
    return Expr::cast(DType::F32, rule.loadOr(source, point));
  }

  double placeOf(int64_t field) const { return std::ldexp(1, field * bits); }

  Expr masked(const Expr &word, double place) const {
    return Expr::op(
        ScalarOp::And,
        {word, Expr::constant(DType::U32, place * ((1 << bits) - 1))});
  }

  /// A field in the lowest bits.
  Expr lowered(const Expr &word, int64_t field) const {
    Expr shifted = word / Expr::constant(DType::U32, placeOf(field));
    return field == fields - 1 ? shifted : masked(shifted, 1);
  }

  /// Not every processor converts unsigned integers.
  static Expr toFloat(const Expr &field) {
    return Expr::cast(DType::F32, Expr::cast(DType::I32, field));
  }

  Rule &rule;
  Buffer a, words, scale, zero;
  int64_t bits, block, fields = 0;
  /// The words of a column, the fields of a word, and the columns.
  Range w, f, j;
  /// The shape that the parameters broadcast to.
  Shape grid;
};

void definePackedMatmul(Rule &rule) {
  PackedProduct product(rule);
  rule.yield(rule.choice("expand", {"stored", "inline"}) == "inline"
                 ? product.defineInline()
                 : product.defineStored());
}

} // namespace

std::vector<OpDef> packedOps() {
  return {{"packed_matmul",
           OpDef::Kind::Other,
           4,
           4,
           {{"bits"}, {"block"}, {"expand"}},
           definePackedMatmul}};
}

} // namespace plait
