#include "frontend/Converter.h"
#include "frontend/Regions.h"
#include "ir/graph/Control.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::frontend {
namespace {

struct Activation {
  /// The standard operator that computes it.
  StringRef name;
  /// The parameters that it takes, at first with their defaults.
  std::optional<double> alpha, beta;

  bool operator==(const Activation &) const = default;
};

constexpr Activation knownActivations[] = {
    {"Relu"},
    {"Tanh"},
    {"Sigmoid"},
    {"Affine", 1, 0},
    {"LeakyRelu", 0.01},
    {"ThresholdedRelu", 1},
    {"ScaledTanh", 1, 1},
    {"HardSigmoid", 0.2, 0.5},
    {"Elu", 1},
    {"Softsign"},
    {"Softplus"},
};

/// What a step works with. The first axis of each value has the size 1, and
/// the last holds the gates one after another.
struct Cell {
  NodeView &node;
  ArrayRef<Activation> activations;
  std::optional<double> clip;
  Index hidden;
  /// The recurrent weights, transposed, and their bias.
  Val weights, bias;
  std::optional<Val> peepholes;

  Val gates(Val all, int64_t first, int64_t count = 1) const {
    return all.sliceAxis(2, hidden * first, hidden * count);
  }

  Val activate(size_t which, Val x) const {
    const auto &[name, alpha, beta] = activations[which];
    if (name == "ScaledTanh")
      return (x * *beta).op("tanh") * *alpha;
    OnnxAttributes attributes;
    if (alpha)
      attributes["alpha"] = *alpha;
    if (beta)
      attributes["beta"] = *beta;
    return node.standard(name, {x}, std::move(attributes));
  }

  Val gate(size_t activation, Val sum) const {
    return activate(activation, clip ? clamp(sum, -*clip, *clip) : sum);
  }
};

/// What sets RNN, GRU and LSTM apart.
struct CellKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  /// So many of the last gates add their recurrent bias themselves.
  int64_t unbiasedGates;
  /// Gives the next states, of which the first is the output. `input` is the
  /// projected input with the biases.
  std::function<ValList(const Cell &, Val input, const ValList &states)> step;
};

/// Runs a cell over the sequence, with the operands that the three share.
class Recurrence {
public:
  Recurrence(NodeView &node, const CellKind &kind)
      : node(node), kind(kind), isBatchFirst(node.flag("layout")),
        direction(
            node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions(direction == "bidirectional" ? 2 : 1),
        x(timeFirst(node.inputOfRank(0, 3)).widen()), length(x.dim(0)),
        batch(x.dim(1)), hidden(node.inputOfRank(2, 3).dim(2)) {
    node.floatInput(0);
    node.ignore({"output_sequence"});
    if (node.has("hidden_size"))
      hidden = node.positive("hidden_size");
    readActivations();
  }

  void convert() {
    ValList results = run(0);
    if (directions == 2)
      for (auto [result, backward] : llvm::zip(results, run(1)))
        result = concatenate({result, backward}, 0);

    DType dtype = node.input(0).dtype();
    Val outputs = results.back().cast(dtype);
    node.yield(isBatchFirst ? outputs.transpose({2, 1, 0, 3})
                            : outputs.transpose({1, 0, 2, 3}));
    for (const Val &state : ArrayRef(results).drop_back())
      node.yield(timeFirst(state).cast(dtype));
  }

private:
  Val timeFirst(Val value) const {
    return isBatchFirst ? value.transpose({1, 0, 2}) : value;
  }

  void readActivations() {
    std::vector<std::string> names;
    for (int64_t i = 0; i < directions; ++i)
      llvm::append_range(names, kind.activations);
    size_t count = names.size();
    if (node.has("activations"))
      names = node.texts("activations");
    // The default of RNN lists two, whatever the direction.
    if (names.size() != count && names.size() != 2 * kind.activations.size())
      fail({}, "the node needs {0} activations, but lists {1}", count,
           names.size());
    names.resize(count);
    auto parameters = [&](StringRef name) {
      return node.has(name) ? node.reals(name) : std::vector<double>();
    };
    std::vector<double> alphas = parameters("activation_alpha");
    std::vector<double> betas = parameters("activation_beta");
    auto take = [](std::optional<double> &wanted, std::vector<double> &given) {
      if (wanted && !given.empty()) {
        wanted = given.front();
        given.erase(given.begin());
      }
    };
    for (StringRef name : names) {
      const Activation *known =
          llvm::find_if(knownActivations, [&](const Activation &activation) {
            return activation.name.equals_insensitive(name);
          });
      if (known == std::end(knownActivations))
        fail({}, "there is no activation {0}", plait::quoted(name));
      activations.push_back(*known);
      take(activations.back().alpha, alphas);
      take(activations.back().beta, betas);
    }
  }

  /// `value`, which is the input at `position` and must have `shape`.
  Val expect(size_t position, Val value, const Shape &shape) const {
    auto differs = [](const auto &pair) {
      Index difference = std::get<0>(pair) - std::get<1>(pair);
      return difference.isConstant() && difference != 0;
    };
    if (value.rank() != shape.size() ||
        llvm::any_of(llvm::zip(value.shape(), shape), differs))
      fail({}, "input {0} must have the shape {1}, but is {2}", position,
           str(shape), value.type());
    Builder &builder = node.surroundings().builder;
    return {builder, conform(builder, value.value(), shape)};
  }

  /// The number of steps of each row, shaped as the states are.
  std::optional<Val> readLengths() const {
    std::optional<Val> given = node.optionalInput(4);
    if (!given)
      return std::nullopt;
    // The lookup refuses a length that exceeds the sequence.
    Val checked = node.iota(length + 1).take(0, expect(4, *given, {batch}));
    return checked.reshape({1, batch, 1});
  }

  /// Runs one direction. Gives the last states, and then the outputs as
  /// [1, time, batch, hidden].
  ValList run(int64_t which) {
    Index width = hidden * kind.gates;
    auto operand = [&](size_t position, const Index &rows,
                       const Index &columns) {
      Val given = node.input(position);
      if (position == 5 || position == 6)
        given = timeFirst(node.inputOfRank(position, 3));
      else if (position > 2)
        given = node.inputOfRank(position, 2).insertAxis(1);
      return expect(position, given, {directions, rows, columns})
          .sliceAxis(0, which, 1)
          .widen();
    };
    auto operandOrZeros = [&](size_t position, const Index &rows,
                              const Index &columns) {
      return node.optionalInput(position)
                 ? operand(position, rows, columns)
                 : x.like(0).expand({1, rows, columns});
    };

    Val biases = operandOrZeros(3, 1, 2 * width);
    Cell cell{node,
              ArrayRef(activations).drop_front(which * kind.activations.size()),
              node.has("clip") ? std::optional(node.real("clip"))
                               : std::nullopt,
              hidden,
              operand(2, width, hidden).transpose({0, 2, 1}),
              biases.sliceAxis(2, width, width)};
    if (kind.states == 2 && node.optionalInput(7))
      cell.peepholes = operand(7, 1, 3 * hidden);
    Val bias = biases.sliceAxis(2, 0, width) +
               cell.gates(cell.bias, 0, kind.gates - kind.unbiasedGates)
                   .fitAxis(2, width);
    Val weights = operand(1, width, x.dim(2)).transpose({0, 2, 1});
    Val rows = x.reshape({length * batch, x.dim(2)});
    Val projection = (rows.op("matmul", weights.at(0, 0)) + bias.at(0, 0))
                         .reshape({length, batch, width});
    ValList starts;
    for (size_t state = 0; state < kind.states; ++state)
      starts.push_back(operandOrZeros(5 + state, batch, hidden));
    return iterate(cell, which == 1 || direction == "reverse", projection,
                   starts);
  }

  ValList iterate(const Cell &cell, bool goesBack, Val projection,
                  const ValList &starts) {
    std::optional<Val> lengths = readLengths();
    ValList results = repeat(
        node, length, starts, [&](const Index &step, const ValList &states) {
          Val input = rowAt(projection, 0, step, goesBack).insertAxis(0);
          ValList nexts = kind.step(cell, input, states);
          nexts.push_back(nexts[0]);
          if (lengths) {
            Val isLive = node.sizes({goesBack ? length - 1 - step : step},
                                    {1, 1, 1}) < *lengths;
            for (auto [next, state] : llvm::zip(nexts, states))
              next = select(isLive, next, state);
            nexts.back() = select(isLive, nexts[0], 0);
          }
          return nexts;
        });

    // A row without steps has no last state, as in ONNX Runtime.
    for (size_t state = 0; lengths && state < starts.size(); ++state)
      results[state] = select(*lengths > 0, results[state], 0);
    Val steps = results.back().at(1, 0);
    results.back() = (goesBack ? steps.reverse(0) : steps).insertAxis(0);
    return results;
  }

  NodeView &node;
  const CellKind &kind;
  bool isBatchFirst;
  StringRef direction;
  int64_t directions;
  Val x;
  Index length, batch, hidden;
  std::vector<Activation> activations;
};

} // namespace

static void convertRnn(NodeView &node) {
  auto step = [](const Cell &cell, Val input, const ValList &states) {
    return ValList{cell.gate(0, states[0].op("matmul", cell.weights) + input)};
  };
  Recurrence(node, {1, 1, {"Tanh"}, 0, step}).convert();
}

static void convertGru(NodeView &node) {
  bool resetsProduct = node.flag("linear_before_reset");
  auto step = [&](const Cell &cell, Val input, const ValList &states) {
    Val h = states[0];
    Val sums =
        h.op("matmul", cell.gates(cell.weights, 0, resetsProduct ? 3 : 2));
    Val both = cell.gate(0, cell.gates(sums, 0, 2) + cell.gates(input, 0, 2));
    Val update = cell.gates(both, 0), reset = cell.gates(both, 1);
    Val recurrent =
        resetsProduct ? reset * (cell.gates(sums, 2) + cell.gates(cell.bias, 2))
                      : (reset * h).op("matmul", cell.gates(cell.weights, 2));
    Val candidate = cell.gate(1, recurrent + cell.gates(input, 2));
    return ValList{(1 - update) * candidate + update * h};
  };
  Recurrence(node, {3, 1, {"Sigmoid", "Tanh"}, resetsProduct, step}).convert();
}

static void convertLstm(NodeView &node) {
  bool isCoupled = node.flag("input_forget");
  auto step = [&](const Cell &cell, Val input, const ValList &states) {
    Val sums = states[0].op("matmul", cell.weights) + input;
    auto gate = [&](int64_t which, Val memory) {
      Val sum = cell.gates(sums, which);
      return cell.gate(
          0, cell.peepholes ? sum + cell.gates(*cell.peepholes, which) * memory
                            : sum);
    };
    Val admit = gate(0, states[1]);
    Val keep = isCoupled ? 1 - admit : gate(2, states[1]);
    Val memory = keep * states[1] + admit * cell.gate(1, cell.gates(sums, 3));
    return ValList{gate(1, memory) * cell.activate(2, memory), memory};
  };
  Recurrence(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, 0, step}).convert();
}

std::vector<Converter> recurrentConverters() {
  return {
      {"GRU", 1, convertGru},
      {"LSTM", 1, convertLstm},
      {"LinearAttention", 27},
      {"RNN", 1, convertRnn},
  };
}

} // namespace plait::frontend
