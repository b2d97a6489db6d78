"""Layers as networks combine them, with the shape arithmetic that exporters write."""

import numpy as np
from graph_builder import require
from random_layers import (
    CHANNELS,
    activate,
    broadcastable,
    chance,
    divisor,
    fixed,
    kept,
    linear,
    normalize,
    reshaped,
    same_conv,
    scalar,
)

END = 2**63 - 1


def size_of(g, x, axis):
    return g.add("Gather", g.add("Shape", x), [axis])


def positions(g, x, axis):
    return g.add("Range", g.constant(0), g.add("Squeeze", size_of(g, x, axis), [0]), g.constant(1))


def halve(g, x):
    if chance(g, 0.5):
        return same_conv(g, x, 1, g.random.choice(CHANNELS), 3, 2)
    twos, ones = [2] * (x.rank - 2), [1] * (x.rank - 2)
    window = {"kernel_shape": twos, "strides": twos, "dilations": ones, "pads": [0] * 2 * len(ones)}
    return g.add("MaxPool", x, ceil_mode=int(chance(g, 0.3)), **window)


def pyramid(g, x):
    """Goes down in resolution, comes back up to the size of `x`, and joins the two."""
    require(3 <= x.rank <= 5 and not g.has_non_finite)
    y = conv_block(g, halve(g, x)) if chance(g, 0.3) else halve(g, x)
    y, kind = same_conv(g, y, 1, x.dims[1], g.random.choice([1, 3])), g.random.randrange(3)
    if kind == 0:
        sizes = g.add("Concat", g.add("Shape", y, end=2), g.add("Shape", x, start=2), axis=0)
        y = g.add("Resize", y, None, None, sizes, mode="linear")
    else:
        y = g.add("Resize", y, None, g.constant([1, 1] + [2] * (x.rank - 2), np.float32))
    if kind == 1:
        gap = g.add("Sub", g.add("Shape", x), g.add("Shape", y))
        before = g.add("Div", gap, [2])
        require(min(array.min() for array in gap.arrays) >= 0)
        y = g.add("Pad", y, g.add("Concat", before, g.add("Sub", gap, before), axis=0))
    elif kind == 2:
        y = g.add("Slice", y, [0] * x.rank, g.add("Shape", x))
    y = g.add("Add", x, y) if chance(g, 0.5) else g.add("Concat", x, y, axis=1)
    return same_conv(g, y, 1, g.random.choice(CHANNELS), 3)


def detect(g, x):
    """Lists the predictions at two resolutions as rows, and decodes some of their columns."""
    require(x.rank == 4)
    anchors, fields, heads = g.random.choice([1, 3]), g.random.choice([4, 6, 21]), []
    for level in x, halve(g, x):
        y = same_conv(g, level, 1, anchors * fields, g.random.choice([1, 3]))
        heads.append(g.add("Reshape", g.add("Transpose", y, perm=[0, 2, 3, 1]), [0, -1, fields]))
    boxes, scores = g.add(
        "Split", g.add("Concat", *heads, axis=1), [2, fields - 2], results=2, axis=2
    )
    return g.add("Concat", activate(g, boxes), g.add("Softmax", scores), axis=2)


def interleave(g, x):
    require(x.rank == 4)
    parts = [g.add("Slice", x, list(at), [END, END], [2, 3], [2, 2]) for at in np.ndindex(2, 2)]
    return same_conv(g, g.add("Concat", *parts, axis=1), 1, g.random.choice(CHANNELS), 3)


def roll(g, x):
    require(x.rank > 0)
    axis, shift = g.random.randrange(x.rank), g.random.choice([-3, -1, 2])
    parts = g.add("Slice", x, [shift], [END], [axis]), g.add("Slice", x, [0], [shift], [axis])
    return g.add("Concat", *parts, axis=axis)


def in_windows(g, x):
    """Pads an image to whole windows, and applies a layer within each."""
    require(x.rank == 4)
    side, channels = g.random.choice([2, 4, 7]), fixed(x.dims[1])
    size = g.add("Shape", x, start=2)
    extra = g.add("Mod", g.add("Sub", [side], g.add("Mod", size, [side])), [side])
    y = g.add("Pad", x, g.add("Concat", [0] * 6, extra, axis=0))
    y = g.add("Transpose", roll(g, y) if chance(g, 0.3) else y, perm=[0, 2, 3, 1])
    whole = g.add("Shape", y)
    rows, columns = (g.add("Div", size_of(g, y, axis), [side]) for axis in (1, 2))
    cut = g.add("Concat", size_of(g, y, 0), rows, [side], columns, [side, channels], axis=0)
    y = g.add("Transpose", g.add("Reshape", y, cut), perm=[0, 1, 3, 2, 4, 5])
    tokens = g.add("Reshape", y, [-1, side * side, channels])
    y = g.add("Reshape", g.random.choice([attention, feed_forward])(g, tokens), g.add("Shape", y))
    y = g.add("Reshape", g.add("Transpose", y, perm=[0, 1, 3, 2, 4, 5]), whole)
    return g.add(
        "Add", x, g.add("Transpose", g.add("Slice", y, [0, 0], size, [1, 2]), perm=[0, 3, 1, 2])
    )


def add_positions(g, x):
    require(x.rank == 3)
    table = g.weights([1001, fixed(x.dims[2])], x.dtype)
    if chance(g, 0.3):
        shape = g.add("Concat", size_of(g, x, 0), [1, 1], axis=0)
        x = g.add("Concat", g.add("Expand", g.weights([x.dims[2]], x.dtype), shape), x, axis=1)
    if chance(g, 0.5):
        return g.add("Add", x, g.add("Gather", table, positions(g, x, 1)))
    return g.add("Add", x, g.add("Slice", table, [0], size_of(g, x, 1), [0]))


def rotate(g, x):
    first, second = g.add("Split", x, results=2, axis=-1, num_outputs=2)
    turned = g.add("Concat", g.add("Neg", second), first, axis=-1)
    cos, sin = (g.weights(x.dims[2:], x.dtype, 0.5) for _ in range(2))
    return g.add("Add", g.add("Mul", x, cos), g.add("Mul", turned, sin))


def decode(g, x):
    """Causal attention over a cache, with rotary positions and heads that share keys."""
    require(x.rank == 3 and np.max(x.dims[1]) <= 200)
    heads, sharing, depth = (
        g.random.choice([1, 2]),
        g.random.choice([1, 3]),
        g.random.choice([8, 32]),
    )
    q, k, v = (
        g.add(
            "Transpose",
            g.add("Reshape", linear(g, x, n * depth), [0, 0, n, depth]),
            perm=[0, 2, 1, 3],
        )
        for n in (heads * sharing, heads, heads)
    )
    past = (0, 5, 37) if g.runs > 1 else g.random.choice([0, 16, 37])

    def cached(y):
        y = g.add("Concat", g.input([*y.dims[:2], past, depth], x.dtype), y, axis=2)
        g.results.append(y)
        y = g.add("Expand", g.add("Unsqueeze", y, [2]), [sharing, 1, 1])
        return g.add("Reshape", y, [0, heads * sharing, -1, depth])

    k, v = cached(rotate(g, k)), cached(v)
    scores = g.add("MatMul", rotate(g, q), g.add("Transpose", k, perm=[0, 1, 3, 2]))
    lead = g.add("Sub", size_of(g, k, 2), size_of(g, q, 2))
    latest = g.add("Unsqueeze", g.add("Add", positions(g, q, 2), lead), [1])
    scores = g.add("Where", g.add("Greater", positions(g, k, 2), latest), scalar(g, x, -50), scores)
    y = g.add("Transpose", g.add("MatMul", g.add("Softmax", scores), v), perm=[0, 2, 1, 3])
    return linear(g, g.add("Reshape", y, [0, 0, -1]), fixed(x.dims[2]))


def mix_tokens(g, x):
    require(x.rank == 3)
    y = g.add("Transpose", x, perm=[0, 2, 1])
    y = g.random.choice([conv_block, feed_forward])(g, y)
    return g.add("Add", x, g.add("Transpose", y, perm=[0, 2, 1]))


def densely(g, x):
    require(3 <= x.rank <= 5)
    for _ in range(g.random.randint(1, 3)):
        y = same_conv(g, activate(g, normalize(g, x)), 1, g.random.choice([8, 12, 32]), 3)
        x = g.add("Concat", x, y, axis=1)
    return x


def conv_block(g, x):
    """A plain, a bottleneck or an inverted residual block."""
    require(3 <= x.rank <= 5)
    width, stride = g.random.choice(CHANNELS[5:]), g.random.choice([1, 1, 2])
    y = same_conv(g, x, 1, width, g.random.choice([1, 1, 3]))
    if chance(g, 0.5):
        y = same_conv(g, y, width, 1, g.random.choice([3, 3, 5, 7]), stride)
    elif chance(g, 0.6):
        y = same_conv(g, y, 1, width, 3, stride)
    y = excite(g, y) if chance(g, 0.2) else y
    y = same_conv(g, y, 1, x.dims[1], g.random.choice([1, 1, 3]))
    return g.add("Add", y, x if y.dims == x.dims else same_conv(g, x, 1, x.dims[1], 1, stride))


def excite(g, x):
    require(3 <= x.rank <= 5)
    y = same_conv(g, g.add("GlobalAveragePool", x), 1, g.random.choice(CHANNELS[:10]), 1)
    return g.add("Mul", x, g.add("Sigmoid", same_conv(g, y, 1, x.dims[1], 1)))


def feed_forward(g, x):
    require(x.rank > 0)
    y = activate(g, linear(g, x))
    if chance(g, 0.3):
        y = g.add("Mul", y, linear(g, x, y.dims[-1]))
    return g.add("Add", x, linear(g, y, fixed(x.dims[-1])))


def attention(g, x):
    require(x.rank == 3 and np.max(x.dims[1]) <= 300)
    heads, depth = g.random.choice([1, 2, 3, 4]), g.random.choice([4, 8, 16, 26, 32, 64])
    if chance(g, 0.5):
        parts = g.add("Split", linear(g, x, 3 * heads * depth), results=3, axis=-1, num_outputs=3)
    else:
        parts = [linear(g, x, heads * depth) for _ in range(3)]
    q, k, v = (
        g.add("Transpose", g.add("Reshape", part, [0, 0, heads, depth]), perm=perm)
        for part, perm in zip(parts, [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]], strict=True)
    )
    scores = g.add("Mul", g.add("MatMul", q, k), scalar(g, x, depth**-0.5))
    if chance(g, 0.3):
        scores = g.add("Add", scores, g.weights(broadcastable(g, scores.dims), x.dtype))
    elif chance(g, 0.4):
        mask = g.weights(broadcastable(g, scores.dims), bool)
        scores = g.add("Where", mask, scores, scalar(g, x, -30))
    y = g.add("Transpose", g.add("MatMul", g.add("Softmax", scores), v), perm=[0, 2, 1, 3])
    return g.add("Add", x, linear(g, g.add("Reshape", y, [0, 0, -1]), fixed(x.dims[2])))


def to_tokens(g, x):
    """Turns an image into a sequence, applies a layer, and perhaps turns it back."""
    require(x.rank == 4)
    y = g.add("Transpose", reshaped(g, x, [*kept(0, 2), range(2, 4)]), perm=[0, 2, 1])
    y = g.random.choice([attention, feed_forward, normalize])(g, y)
    if chance(g, 0.3):
        return y
    return g.add("Reshape", g.add("Transpose", y, perm=[0, 2, 1]), g.add("Shape", x))


def shuffle_channels(g, x):
    require(3 <= x.rank <= 5)
    groups = divisor(g, x.dims[1])
    y = reshaped(g, x, [range(1), groups, x.dims[1] // groups, *kept(2, x.rank)])
    y = g.add("Transpose", y, perm=[0, 2, 1, *range(3, y.rank)])
    return g.add("Reshape", y, g.add("Shape", x))
