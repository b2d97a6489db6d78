#include "frontend/Converter.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::frontend {

/// The label of each axis: a letter, or for an axis of the ellipsis a negative
/// number that counts from its end.
using Labels = std::vector<int>;

static bool holds(const Labels &labels, int label) {
  return llvm::is_contained(labels, label);
}

static Labels filtered(const Labels &labels, function_ref<bool(int)> keeps) {
  Labels kept;
  llvm::copy_if(labels, std::back_inserter(kept), keeps);
  return kept;
}

static Labels joined(Labels first, const Labels &second) {
  llvm::append_range(first, second);
  return first;
}

/// The labels of `term`, whose ellipsis stands for `hidden` axes.
static Labels parseTerm(StringRef term, int64_t hidden) {
  auto [front, back] = term.split("...");
  if (!llvm::all_of(front, llvm::isAlpha) || !llvm::all_of(back, llvm::isAlpha))
    fail({}, "the term {0} must hold letters and one '...' at most",
         plait::quoted(term));
  Labels labels(front.begin(), front.end());
  for (int64_t axis = term.contains("...") ? -hidden : 0; axis < 0; ++axis)
    labels.push_back(static_cast<int>(axis));
  llvm::append_range(labels, back);
  return labels;
}

namespace {

struct Factor {
  Val value;
  Labels labels;
};

/// Multiplies the operands from left to right, each time as one `matmul`.
class Einsum {
public:
  Einsum(ArrayRef<Val> inputs, StringRef equation) {
    llvm::SmallVector<StringRef> terms;
    equation.split("->").first.split(terms, ',');
    if (terms.size() != inputs.size())
      fail({}, "the equation has {0} terms, but there are {1} inputs",
           terms.size(), inputs.size());
    for (auto [term, input] : llvm::zip(terms, inputs))
      addFactor(term, input);
    if (equation.contains("->"))
      stateOutput(equation.split("->").second);
    else
      inferOutput();
  }

  Val run() {
    for (Factor &factor : factors)
      factor = takeDiagonals(dropUnitAxes(factor));
    Factor result = sumUnneeded(factors[0], 1, {});
    for (size_t next = 1; next < factors.size(); ++next)
      result =
          multiply(result, sumUnneeded(factors[next], next + 1, result.labels),
                   next + 1);
    std::vector<Labels> axes;
    for (int label : output)
      axes.push_back(holds(result.labels, label) ? Labels{label} : Labels{});
    return arrange(result, axes);
  }

private:
  void addFactor(StringRef term, Val input) {
    Labels labels =
        parseTerm(term, std::ssize(input.shape()) + 3 - std::ssize(term));
    if (labels.size() != input.rank())
      fail({}, "the term {0} does not fit {1}", plait::quoted(term),
           input.type());
    for (auto [label, dim] : llvm::zip(labels, input.shape())) {
      Index &size = sizes.try_emplace(label, dim).first->second;
      if (size == 1 || (dim != 1 && !size.isConstant() && dim.isConstant()))
        size = dim;
      ++uses[label];
    }
    factors.push_back({input.widen(), labels});
  }

  void stateOutput(StringRef term) {
    output = parseTerm(term, sizes.empty() ? 0 : -sizes.begin()->first);
    for (int label : output)
      if (!sizes.contains(label) || llvm::count(output, label) > 1)
        fail({}, "the result {0} must hold distinct letters of the inputs",
             plait::quoted(term));
  }

  void inferOutput() {
    for (auto [label, count] : uses)
      if (label < 0 || count == 1)
        output.push_back(label);
  }

  /// An axis of 1 broadcasts, as if the operand lacked its label. The others
  /// must have their label's size.
  Factor dropUnitAxes(const Factor &factor) const {
    Labels labels;
    Shape shape, stated;
    for (auto [label, dim] : llvm::zip(factor.labels, factor.value.shape()))
      if (dim != 1) {
        labels.push_back(label);
        shape.push_back(dim);
        stated.push_back(sizes.at(label));
      }
    return {factor.value.reshape(shape).expand(stated), labels};
  }

  static Factor takeDiagonals(Factor factor) {
    auto &[value, labels] = factor;
    for (size_t axis = labels.size(); axis-- > 0;) {
      size_t first = llvm::find(labels, labels[axis]) - labels.begin();
      if (first == axis)
        continue;
      value = value.pick(axis, value.positions(first)).at(axis, 0);
      labels.erase(labels.begin() + axis);
    }
    return factor;
  }

  /// Whether the output or a factor from `next` on has `label`.
  bool isNeeded(int label, size_t next) const {
    return holds(output, label) ||
           llvm::any_of(
               llvm::drop_begin(factors, next),
               [&](const Factor &other) { return holds(other.labels, label); });
  }

  Factor sumUnneeded(const Factor &factor, size_t next,
                     const Labels &partner) const {
    Labels kept;
    std::vector<int64_t> summed;
    for (auto [axis, label] : llvm::enumerate(factor.labels))
      if (isNeeded(label, next) || holds(partner, label))
        kept.push_back(label);
      else
        summed.push_back(axis);
    return {factor.value.reduce("sum", summed).reshape(shapeOf(kept)), kept};
  }

  Factor multiply(const Factor &lhs, const Factor &rhs, size_t next) const {
    Labels rows, batch, inner;
    for (int label : lhs.labels)
      (!holds(rhs.labels, label) ? rows
       : isNeeded(label, next)   ? batch
                                 : inner)
          .push_back(label);
    Labels columns = filtered(
        rhs.labels, [&](int label) { return !holds(lhs.labels, label); });
    auto matrices = [&](const Factor &factor, Labels first, Labels second) {
      std::vector<Labels> axes;
      for (int label : batch)
        axes.push_back({label});
      axes.push_back(std::move(first));
      axes.push_back(std::move(second));
      return arrange(factor, axes);
    };
    Val left = matrices(lhs, rows, inner),
        right = matrices(rhs, inner, columns);
    Labels labels = joined(joined(batch, rows), columns);
    return {left.op(inner.empty() ? "mul" : "matmul", right)
                .reshape(shapeOf(labels)),
            labels};
  }

  /// `factor` with one axis for each group of its labels.
  static Val arrange(const Factor &factor, ArrayRef<Labels> groups) {
    std::vector<std::vector<int64_t>> axes;
    for (const Labels &group : groups) {
      axes.emplace_back();
      for (int label : group)
        axes.back().push_back(llvm::find(factor.labels, label) -
                              factor.labels.begin());
    }
    return factor.value.rearrange(factor.value.shape(), axes);
  }

  Shape shapeOf(const Labels &labels) const {
    Shape shape;
    for (int label : labels)
      shape.push_back(sizes.at(label));
    return shape;
  }

  std::vector<Factor> factors;
  std::map<int, Index> sizes;
  std::map<int, int> uses;
  Labels output;
};

} // namespace

static void convertEinsum(NodeView &node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  node.yield(Einsum(node.inputs(), equation).run().cast(node.input(0).dtype()));
}

std::vector<Converter> einsumConverters() {
  return {{"Einsum", 12, convertEinsum}};
}

} // namespace plait::frontend
