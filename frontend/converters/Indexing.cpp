#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "ir/ops/Rule.h"

#include "llvm/ADT/STLExtras.h"

namespace plait::frontend {

static void convertGather(NodeView &node) {
  Val x = node.input(0);
  node.yield(
      x.gather(resolveAxis(node.integer("axis", 0), x.rank()), node.input(1)));
}

static void convertGatherElements(NodeView &node) {
  Val x = node.input(0), indices = node.inputOfRank(1, x.rank());
  size_t axis = resolveAxis(node.integer("axis", 0), x.rank());
  Val reached = x.slice(Shape(x.rank(), 0), Shape(x.rank(), 1),
                        replaced(indices.shape(), axis, x.dim(axis)));
  node.yield(reached.pick(axis, indices));
}

namespace {

/// Indices whose last axis holds points of the axes of `x` that follow its
/// `batch` axes. All points of a batch lie along the first of those axes.
struct Points {
  Points(Val x, Val indices, int64_t batch) {
    ArrayRef<Index> dims = x.shape(), listed = indices.shape();
    if (!listed.back().isConstant())
      unsupported({}, "the last dimension of the indices {0} must be constant",
                  indices.type());
    int64_t depth = listed.back().constantTerm();
    if (batch < 0 || batch >= std::ssize(listed) || depth < 1 ||
        depth > std::ssize(dims) - batch)
      fail({}, "the indices {0} with {1} batch axes hold no points of {2}",
           indices.type(), batch, x.type());
    listed = listed.drop_back();
    ArrayRef<Index> rest = dims.drop_front(batch + depth);

    slices = listed;
    llvm::append_range(slices, rest);
    lined = dims.take_front(batch);
    lined.push_back(product(listed.drop_front(batch)));
    lined.resize(dims.size(), 1);
    for (int64_t axis = 0; axis < depth; ++axis)
      tables.push_back(indices.at(listed.size(), axis).reshape(lined));
    llvm::copy(rest, lined.end() - rest.size());
  }

  std::vector<Val> tables;
  /// The shape of the addressed elements as ONNX has it, and as `pick` has.
  Shape slices, lined;
};

} // namespace

static void convertGatherND(NodeView &node) {
  Val x = node.input(0, 1);
  int64_t batch = node.integer("batch_dims", 0);
  Points points(x, node.input(1, 1), batch);
  node.yield(x.pick(batch, points.tables).reshape(points.slices));
}

static StringRef reducerOf(NodeView &node) {
  static const std::map<StringRef, StringRef> reducers = {{"none", "none"},
                                                          {"add", "sum"},
                                                          {"mul", "product"},
                                                          {"max", "maximum"},
                                                          {"min", "minimum"}};
  return reducers.at(
      node.choice("reduction", {"none", "add", "mul", "max", "min"}));
}

static void convertScatterElements(NodeView &node) {
  Val x = node.input(0);
  node.yield(x.scatter(resolveAxis(node.integer("axis", 0), x.rank()),
                       node.input(1), node.input(2), reducerOf(node)));
}

static void convertScatterND(NodeView &node) {
  Val x = node.input(0, 1);
  Points points(x, node.input(1, 1), 0);
  Val updates = node.inputOfRank(2, points.slices.size()).expand(points.slices);
  node.yield(x.scatter(0, points.tables, updates.reshape(points.lined),
                       reducerOf(node)));
}

static void convertTensorScatter(NodeView &node) {
  Val cache = node.input(0, 2), update = node.inputOfRank(1, cache.rank());
  size_t axis = resolveAxis(node.integer("axis", -2), cache.rank());
  if (axis == 0)
    fail({}, "the attribute 'axis' cannot name the batch axis");
  Val places = update.positions(axis);
  if (node.optionalInput(2))
    places = places + node.inputOfRank(2, 1).alignAt(0, cache.rank());
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    places = places.op("mod", places.likeSize(cache.dim(axis)));
  node.yield(cache.scatter(axis, places, update));
}

static void convertReverseSequence(NodeView &node) {
  Val x = node.input(0, 2);
  int64_t batch = node.integer("batch_axis", 1);
  int64_t time = node.integer("time_axis", 0);
  if ((batch != 0 && batch != 1) || time != 1 - batch)
    fail({}, "the batch and time axes must be 0 and 1, but are {0} and {1}",
         batch, time);
  Val lengths = node.inputOfRank(1, 1).alignAt(batch, x.rank());
  Val steps = x.positions(time), mirrored = lengths - 1 - steps;
  node.yield(x.pick(time, select(steps < lengths, mirrored, steps)));
}

static void convertTopK(NodeView &node) {
  Val x = node.input(0);
  size_t axis = resolveAxis(node.integer("axis", -1), x.rank());
  node.ignore({"sorted"});
  Index count = node.opset < 10 ? node.integer("k") : measureInput(node, 1);
  Val positions = x.op("arg_sort", {},
                       {{"axis", Index(axis)},
                        {"count", count},
                        {"largest", Index(node.flag("largest", true))}});
  node.yield(x.pick(axis, positions));
  node.yield(positions);
}

static void convertOneHot(NodeView &node) {
  Val indices = node.input(0).cast(DType::I64), values = node.inputOfRank(2, 1);
  Index depth = measureSizes(node, node.scalarInput(1).cast(DType::I64))[0];
  size_t axis = resolveAxis(node.integer("axis", -1), indices.rank() + 1);
  Val fromEnd = indices + indices.likeSize(depth);
  Val classes = select(indices < 0, fromEnd, indices).insertAxis(axis);
  Val isHot = equals(classes, node.iota(depth).alignAt(axis, classes.rank()));
  Val off = values.reshape({2}).at(0, 0);
  node.yield(select(isHot, values.at(0, 1), off));
}

/// The number of the diagonal that each element of the matrices `x` is on.
static Val diagonalsOf(Val x) {
  Val rows = x.positions(x.rank() - 2);
  return x.positions(x.rank() - 1) - rows;
}

static void convertTrilu(NodeView &node) {
  Val x = node.input(0, 2), diagonals = diagonalsOf(x);
  Val edge = node.optionalInput(1) ? node.scalarInput(1) : diagonals.like(0);
  node.yield(select(
      node.flag("upper", true) ? diagonals >= edge : diagonals <= edge, x, 0));
}

static void convertEyeLike(NodeView &node) {
  Val x = node.inputOfRank(0, 2), diagonals = diagonalsOf(x);
  DType dtype =
      node.has("dtype") ? dtypeOfCode(node.integer("dtype")) : x.dtype();
  node.yield(
      equals(diagonals, diagonals.likeSize(node.integer("k", 0))).cast(dtype));
}

/// How often each row of `grams` occurs in each row of `words`, at every
/// `step`th place.
static Val countGrams(const Facts &facts, Val words, Val grams, int64_t step) {
  int64_t length = grams.dim(1).constantTerm();
  Index starts = facts.simplify(max(words.dim(1) - (length - 1) * step, 0));
  std::optional<Val> matches;
  for (int64_t place = 0; place < length; ++place) {
    Val seen = words.sliceAxis(1, place * step, starts).insertAxis(2);
    accumulate(matches, "and", equals(seen, grams.at(1, place)));
  }
  return matches->cast(DType::F32).reduce("sum", 1).at(1, 0);
}

/// The count of each entry of the pool in each row of `words`.
static Val countPool(NodeView &node, Val words) {
  constexpr int64_t limit = 64;
  if (node.has("pool_strings"))
    unsupported({}, "strings are not supported");
  Val pool = node.constant(Tensor::fromInts(node.integers("pool_int64s")));
  std::vector<int64_t> bounds = node.integers("ngram_counts");
  bounds.push_back(pool.dim(0).constantTerm());
  int64_t shortest = node.positive("min_gram_length");
  int64_t longest = node.positive("max_gram_length");
  int64_t skips = node.integer("max_skip_count");
  if (bounds.size() < 2 || bounds.size() > limit + 1 || skips > limit)
    unsupported({},
                "there must be 1 to {0} lengths of n-gram, and at most as "
                "many skips",
                limit);

  std::vector<Val> counts;
  for (int64_t length = 1; length < std::ssize(bounds); ++length) {
    Index size = Index(bounds[length]) - bounds[length - 1];
    Val grams = pool.sliceAxis(0, bounds[length - 1], size)
                    .reshape({divideEvenly(size, length), length});
    Val sum = node.sizes({0}, {})
                  .cast(DType::F32)
                  .expand({words.dim(0), grams.dim(0)});
    if (length >= shortest && length <= longest)
      for (int64_t skip = 0; skip <= (length == 1 ? 0 : skips); ++skip)
        sum = sum + countGrams(node.facts(), words, grams, skip + 1);
    counts.push_back(sum);
  }
  return concatenate(counts, 1);
}

static void convertTfIdfVectorizer(NodeView &node) {
  Val x = node.input(0, 1).cast(DType::I64);
  Val words = x.rank() == 1 ? x.insertAxis(0) : node.inputOfRank(0, 2);
  Val counts = countPool(node, words.cast(DType::I64));
  std::vector<int64_t> places = node.integers("ngram_indexes");
  Index width = places.empty() ? 0 : Index(*llvm::max_element(places)) + 1;
  Val y = counts.like(0)
              .expand({counts.dim(0), width})
              .scatter(1, node.constant(Tensor::fromInts(places)).insertAxis(0),
                       counts, "sum");
  StringRef mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF")
    y = apply("min", y, 1);
  if (mode != "TF" && node.has("weights"))
    y = y * y.likeList(node.reals("weights"));
  node.ignore({"weights"});
  node.yield(x.rank() == 1 ? y.at(0, 0) : y);
}

std::vector<Converter> indexingConverters() {
  using enum Converter::Narrow;
  return {
      {"EyeLike", 9, convertEyeLike},
      {"Gather", 1, convertGather, Moved},
      {"GatherElements", 11, convertGatherElements},
      {"GatherND", 11, convertGatherND},
      {"NegativeLogLikelihoodLoss", 12},
      {"OneHot", 9, convertOneHot},
      {"ReverseSequence", 10, convertReverseSequence},
      {"Scatter", 9, convertScatterElements},
      {"ScatterElements", 11, convertScatterElements},
      {"ScatterND", 11, convertScatterND},
      {"SoftmaxCrossEntropyLoss", 12},
      {"TensorScatter", 24, convertTensorScatter, Moved},
      {"TfIdfVectorizer", 9, convertTfIdfVectorizer},
      {"TopK", 1, convertTopK},
      {"Trilu", 14, convertTrilu},
  };
}

} // namespace plait::frontend
