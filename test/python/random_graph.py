"""Chains random layers into a graph."""

import math
import warnings

import numpy as np
from graph_builder import MAX_ELEMENTS, Graph, UnsuitableError
from random_blocks import (
    add_positions,
    attention,
    conv_block,
    decode,
    densely,
    detect,
    excite,
    feed_forward,
    in_windows,
    interleave,
    mix_tokens,
    pyramid,
    roll,
    shuffle_channels,
    to_tokens,
)
from random_layers import (
    CHANNELS,
    DTYPES,
    LENGTHS,
    PIXELS,
    activate,
    arithmetic,
    cast,
    chance,
    concat,
    conv,
    conv_transpose,
    cumulate,
    einsum,
    gather,
    linear,
    look_up,
    matmul,
    move_blocks,
    normalize,
    order,
    pad,
    pool,
    quantize,
    reduce,
    repeat,
    reshape,
    resize,
    scatter,
    select,
    softmax,
    split,
    take_slice,
    transpose,
    triangle,
    variables,
)

MOVES = [transpose, reshape, pad, concat, split, take_slice, gather, repeat]
GENERAL = [
    *MOVES,
    activate,
    arithmetic,
    arithmetic,
    select,
    cast,
    reduce,
    order,
    softmax,
    normalize,
]
IMAGES = [*[conv] * 7, conv_block, conv_block, pool, pool, conv_transpose, resize, excite, concat]
IMAGES += [arithmetic, normalize, split, pad, shuffle_channels, move_blocks, to_tokens]
SEQUENCES = [
    linear,
    linear,
    matmul,
    matmul,
    feed_forward,
    attention,
    normalize,
    softmax,
    arithmetic,
]
SEQUENCES += [transpose, reshape, reduce]
IMAGE_BLOCKS = [conv_block, pyramid, pyramid, detect, interleave, in_windows, to_tokens, densely]
SEQUENCE_BLOCKS = [add_positions, decode, mix_tokens, attention, feed_forward, normalize]
RARE = [cumulate, roll, look_up, scatter, triangle, einsum, quantize]
STYLES = {
    "image": IMAGES * 3 + GENERAL,
    "sequence": SEQUENCES * 3 + GENERAL,
    "image blocks": IMAGE_BLOCKS * 5 + IMAGES,
    "sequence blocks": SEQUENCE_BLOCKS * 3 + SEQUENCES,
    "any": [*GENERAL * 3, *MOVES, *IMAGES, *SEQUENCES, *RARE * 2],
}


def first_input(g, style):
    def size(options, symbolic_share):
        if g.runs > 1 and chance(g, symbolic_share):
            return tuple(g.random.choices(options, k=g.runs))
        return g.random.choice(options)

    while True:
        dims = [size([1, 1, 1, 2, 3], 0.6)]
        if style.startswith("image"):
            rank = g.random.choice([1, 2, 2, 2, 2, 3])
            dims += [g.random.choice([3, *CHANNELS])]
            rank = 2 if style == "image blocks" else rank
            pixels = g.random.choice([PIXELS, [2 * n for n in PIXELS[:14]]])
            dims += [size(LENGTHS if rank == 1 else pixels, 0.7) for _ in range(rank)]
        elif style == "sequence blocks":
            dims += [size([*PIXELS, 128, 197], 0.9), g.random.choice(CHANNELS[5:])]
        elif style == "sequence":
            dims = [*dims[: g.random.choice([0, 1, 1])], size(LENGTHS, 0.8), size(LENGTHS, 0.1)]
        else:
            options = [1, 1, 1, *PIXELS, *LENGTHS, *[0] * 8 * chance(g, 0.1)]
            dims = [size(options, 0.4) for _ in range(g.random.choice([1, 2, 2, 3, 3, 4, 4, 5]))]
        if all(math.prod(max(n, 1) for n in shape) <= MAX_ELEMENTS / 3 for shape in g.shapes(dims)):
            break
    others = DTYPES if style == "any" else DTYPES[:3]
    x = g.input(dims, g.random.choice(others) if chance(g, 0.3) else "float32")
    if g.has_non_finite and x.dtype.kind == "f":
        for array in (array for array in x.arrays if array.size):
            array.flat[g.numbers.integers(array.size, size=2)] = g.random.sample(
                [np.nan, np.inf, -np.inf], 2
            )
    return x


def random_graph(seed):
    """Returns the graph and the names of its outputs."""
    g = Graph(seed)
    style = g.random.choice([*STYLES, "image", "any"])
    results, length = g.results, g.random.choice([3, 5, 8, 12, 20, 30])
    results.append(first_input(g, style))
    layers = STYLES[style]
    if chance(g, 0.5):
        # A few kinds of layer meet each other far more often than all kinds do.
        layers = g.random.sample(layers, 2) + g.random.sample(MOVES, 2)
    for _ in range(10 * length):
        if len(g.nodes) >= length:
            break
        x = results[-1] if chance(g, 0.8) else g.random.choice(results)
        node_count, result_count = len(g.nodes), len(results)
        try:
            with warnings.catch_warnings(action="ignore"):
                results.append(g.random.choice(layers)(g, x))
        except UnsuitableError:
            del g.nodes[node_count:], results[result_count:]
    read = {name for node in g.nodes for name in node.input}
    outputs = [x.name for x in results if x.name not in read]
    outputs += [x.name for x in results[1:] if chance(g, 0.15)]
    outputs += [x.name for x in variables(g) if chance(g, 0.03)]
    return g, list(dict.fromkeys(outputs))
