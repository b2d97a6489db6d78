#include "frontend/Converter.h"
#include "frontend/Measure.h"
#include "ir/ops/Rule.h"

#include <cmath>

/// Queries, keys and values are `[batch, head, position, channel]` here, and
/// scores are `[batch, head, query, key]`.
namespace plait::frontend {

/// From `[batch, position, head * channel]`.
static Val splitHeads(Val x, const Index &heads) {
  if (x.rank() != 3)
    fail({}, "{0} must have the axes batch, position and channel", x.type());
  return x.rearrange({x.dim(0), x.dim(1), heads, divideEvenly(x.dim(2), heads)},
                     {{0}, {2}, {1}, {3}});
}

static Val mergeHeads(Val x) {
  return x.rearrange(x.shape(), {{0}, {2}, {1, 3}});
}

/// Multiplies by matrices of which each serves a group of heads.
static Val multiplyByGroup(Val x, Val shared) {
  const Index &groups = shared.dim(1);
  if (groups == x.dim(1))
    return x.op("matmul", shared);
  Index rows = divideEvenly(x.dim(1), groups) * x.dim(2);
  Val y = x.reshape({x.dim(0), groups, rows, x.dim(3)}).op("matmul", shared);
  return y.reshape(replaced(x.shape(), 3, shared.dim(3)));
}

static Val scoresOf(NodeView &node, Val queries, Val keys) {
  Val wide = queries.widen();
  Val scores = multiplyByGroup(wide, keys.widen().transpose({0, 1, 3, 2}));
  if (double scale = node.real("scale", 0); scale != 0)
    return scores * scale;
  return scores * (1 / scores.likeSize(queries.dim(3)).op("sqrt"));
}

static Val softmax(Val scores) {
  return scores.op("softmax", {}, {{"axis", Index(3)}});
}

static Val weighValues(Val weights, Val values) {
  Val wide = values.widen();
  return multiplyByGroup(weights.cast(wide.dtype()), wide).cast(values.dtype());
}

static void convertFlexAttention(NodeView &node) {
  auto modified = [&](StringRef graph, Val x) {
    if (!node.has(graph))
      return x;
    Vals results = node.applyGraph(graph, {x});
    if (results.size() != 1 || results[0]->dtype() != x.dtype())
      fail({}, "the graph '{0}' must have one output, {1}", graph, x.type());
    return results[0]->expand(x.shape());
  };
  Val scores = scoresOf(node, node.inputOfRank(0, 4), node.inputOfRank(1, 4));
  if (node.has("softmax_precision"))
    scores = scores.cast(dtypeOfCode(node.integer("softmax_precision")));
  Val weights = modified("prob_mod", softmax(modified("score_mod", scores)));
  node.yield(weighValues(weights, node.inputOfRank(2, 4)));
}

/// Which keys count, by a mask of ONNX Runtime: lengths, ends and then starts,
/// a flag for each key, or one for each query and key.
static Val visibleKeys(Val mask, Val scores) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    Val flags = mask.insertAxis(1) > 0;
    return mask.rank() == 2 ? flags.insertAxis(1) : flags;
  }
  const Index &batch = scores.dim(0);
  Index count = mask.type().elements();
  if (mask.rank() != 1 || (count != batch && count != 2 * batch))
    unsupported({}, "a mask of {0} is not supported for {1} rows", mask.type(),
                batch);
  auto bounds = [&](const Index &first) {
    return mask.sliceAxis(0, first, batch).cast(DType::I64).alignAt(0, 4);
  };
  Val keys = scores.positions(3), visible = keys < bounds(0);
  return count == batch ? visible : visible & (keys >= bounds(batch));
}

/// What `Attention` and `MultiHeadAttention` share. The queries follow `past`
/// keys.
static Val attendMasked(NodeView &node, Val queries, Val keys, Val values,
                        const Index &past, std::optional<Val> mask,
                        std::optional<Val> bias) {
  Val scores = scoresOf(node, queries, keys);
  double penalty = node.real("mask_filter_value", -10000);
  if (bias)
    scores = scores + bias->widen();
  if (mask)
    scores =
        scores + select(visibleKeys(*mask, scores), 0, scores.like(penalty));
  if (node.flag("unidirectional")) {
    Val latest = scores.positions(2);
    latest = latest + latest.likeSize(past);
    scores = select(scores.positions(3) <= latest, scores, -INFINITY);
  }
  return mergeHeads(weighValues(softmax(scores), values));
}

/// Refuses any value of an attribute but the one that changes nothing.
static void requireDefault(NodeView &node, StringRef name, int64_t value = 0) {
  if (node.integer(name, value) != value)
    unsupported({}, "the attribute '{0}' must be {1}", name, value);
}

static void convertAttention(NodeView &node) {
  requireDefault(node, "do_rotary");
  requireDefault(node, "past_present_share_buffer");
  node.ignore({"rotary_embedding_dim"});
  Val weights = node.inputOfRank(1, 2);
  Val projected = node.inputOfRank(0, 3).op("matmul", weights);
  if (std::optional<Val> bias = node.optionalInput(2))
    projected = projected + *bias;
  Shape widths = node.has("qkv_hidden_sizes")
                     ? toShape(node.integers("qkv_hidden_sizes", 3, 1))
                     : Shape(3, divideEvenly(weights.dim(1), 3));
  std::vector<Val> parts;
  Index start, past;
  for (const Index &width : widths) {
    parts.push_back(splitHeads(projected.sliceAxis(2, start, width),
                               node.positive("num_heads")));
    start = start + width;
  }
  if (node.optionalInput(4)) {
    Val cache = node.inputOfRank(4, 5);
    past = cache.dim(3);
    for (int64_t part : {1, 2})
      parts[part] = concatenate({cache.at(0, part - 1), parts[part]}, 2);
  }
  node.yield(attendMasked(node, parts[0], parts[1], parts[2], past,
                          node.optionalInput(3), node.optionalInput(5)));
  if (node.wantsOutput(1))
    node.yield(stack({parts[1], parts[2]}, 0));
}

/// The queries, keys and values of `MultiHeadAttention`, with their biases.
static std::vector<Val> headsOf(NodeView &node) {
  Index heads = node.positive("num_heads"), start;
  std::optional<Val> bias = node.optionalInput(3);
  std::vector<Val> parts;
  for (size_t part = 0; part < 3; ++part) {
    // An input of rank 5 packs its own part and the later ones.
    size_t source = part;
    while (source > 0 && !node.optionalInput(source))
      --source;
    Val x = node.input(source, 3);
    if (source != part || x.rank() == 5) {
      x = node.inputOfRank(source, 5).at(3, part - source);
      x = x.rearrange(x.shape(), {{0}, {1}, {2, 3}});
    }
    if (x.rank() == 3 && bias)
      x = x + node.inputOfRank(3, 1).sliceAxis(0, start, x.dim(2));
    parts.push_back(x.rank() == 4 && part > 0 ? x : splitHeads(x, heads));
    start = start + heads * parts.back().dim(3);
  }
  return parts;
}

static void convertMultiHeadAttention(NodeView &node) {
  std::vector<Val> parts = headsOf(node);
  Index past;
  if (node.optionalInput(6)) {
    past = node.inputOfRank(6, 4).dim(2);
    for (int64_t part : {1, 2})
      parts[part] = concatenate({node.input(5 + part), parts[part]}, 2);
  }
  node.yield(attendMasked(node, parts[0], parts[1], parts[2], past,
                          node.optionalInput(4), node.optionalInput(5)));
  node.yield(parts[1]);
  node.yield(parts[2]);
}

/// Rotates the first channels of `x`, by the angles of `places`, which is
/// `[batch, position]`.
static Val rotate(NodeView &node, Val x, Val places, Val cosines, Val sines,
                  bool isInterleaved) {
  if (!cosines.dim(1).isConstant())
    unsupported({}, "the last dimension of {0} must be constant",
                cosines.type());
  return node.standard(
      "RotaryEmbedding",
      {x, cosines, sines, places.cast(DType::I64).expand({x.dim(0), x.dim(2)})},
      {{"interleaved", int64_t{isInterleaved}},
       {"rotary_embedding_dim", (2 * cosines.dim(1)).constantTerm()}});
}

static void convertRotaryEmbedding(NodeView &node) {
  requireDefault(node, "is_packed_batching");
  if (node.real("scale", 1) != 1)
    unsupported({}, "the attribute 'scale' must be 1");
  // The tables' width tells how many channels turn.
  node.ignore({"rotary_embedding_dim"});
  Val input = node.input(0, 3), cosines = node.inputOfRank(2, 2);
  Index heads = node.integer("num_heads", 0);
  if (heads == 0)
    heads =
        divideEvenly(input.dim(2), input.rank() == 3 ? 2 * cosines.dim(1) : 1);
  Val x = input.rank() == 4 ? input : splitHeads(input, heads);
  Val places = node.input(1);
  if (places.rank() < 2)
    places = node.scalarInput(1) + node.iota(x.dim(2));
  Val y =
      rotate(node, x, places, cosines, node.input(3), node.flag("interleaved"));
  node.yield(input.rank() == 4 ? y : mergeHeads(y));
}

/// A cache of `size` positions: in each row `counts` of `past`, then `fresh`.
static Val extendCache(Val past, Val counts, Val fresh, const Index &size) {
  Val cache = past.fitAxis(2, size);
  Val steps = cache.positions(2) - counts;
  Val held = clamp(steps, 0, steps.likeSize(fresh.dim(2) - 1));
  Val appended = select(equals(steps, held), fresh.pick(2, held), 0);
  return select(steps < 0, cache, appended);
}

static void convertGroupQueryAttention(NodeView &node) {
  requireDefault(node, "qk_output");
  if (node.integer("smooth_softmax", 0) > 0)
    unsupported({}, "the attribute 'smooth_softmax' is not supported");
  Index heads = node.positive("num_heads");
  Index groups = node.positive("kv_num_heads");
  bool isPacked = !node.optionalInput(1);
  Val packed = splitHeads(node.input(0), isPacked ? heads + 2 * groups : heads);
  Val queries = packed.sliceAxis(1, 0, heads);
  Val keys = isPacked ? packed.sliceAxis(1, heads, groups)
                      : splitHeads(node.input(1), groups);
  Val values = isPacked ? packed.sliceAxis(1, heads + groups, groups)
                        : splitHeads(node.input(2), groups);

  // Input 5 holds each row's last position. A prompt may be padded beyond it.
  Val last = node.input(5).cast(DType::I64).reshape({queries.dim(0), 1, 1, 1});
  Val counts = (last - last.likeSize(queries.dim(2) - 1)).op("relu");
  Val places = counts + queries.positions(2);
  if (node.flag("do_rotary"))
    for (Val *x : {&queries, &keys})
      *x = rotate(node, *x, places.reshape({x->dim(0), x->dim(2)}),
                  node.inputOfRank(7, 2), node.input(8),
                  node.flag("rotary_interleaved"));
  node.ignore({"rotary_interleaved"});

  Index size = measureInput(node, 6);
  bool hasPast = node.optionalInput(3).has_value();
  if (hasPast)
    size = max(size, node.inputOfRank(3, 4).dim(2));
  keys = extendCache(hasPast ? node.input(3) : keys, counts, keys, size);
  values = extendCache(hasPast ? node.inputOfRank(4, 4) : values, counts,
                       values, size);

  Val scores = scoresOf(node, queries, keys);
  if (double cap = node.real("softcap", 0); cap > 0)
    scores = (scores / cap).op("tanh") * cap;
  Val age = places - scores.positions(3), visible = age >= 0;
  if (int64_t window = node.integer("local_window_size", -1); window > 0)
    visible = visible & (age < age.likeSize(window));
  Val weights = softmax(select(visible, scores, -INFINITY));
  node.yield(mergeHeads(weighValues(weights, values)));
  node.yield(keys);
  node.yield(values);
}

std::vector<Converter> attentionConverters() {
  return {
      {"Attention", 23},
      {"RotaryEmbedding", 23},
      {"ai.onnx.preview.FlexAttention", 1, convertFlexAttention},
      {"com.microsoft.Attention", 1, convertAttention},
      {"com.microsoft.GroupQueryAttention", 1, convertGroupQueryAttention},
      {"com.microsoft.MultiHeadAttention", 1, convertMultiHeadAttention},
      {"com.microsoft.RotaryEmbedding", 1, convertRotaryEmbedding},
  };
}

} // namespace plait::frontend
