"""The operators that ONNX Runtime's optimizer writes, against their definitions in NumPy."""

import math

import numpy as np
import pytest
from onnx_nodes import Named, Node, between, fixed, floats


def node(op, *inputs, **keywords):
    return Node(f"com.microsoft.{op}", *inputs, opset=17, **keywords)


def tokens(*shape):
    return Named("bs.", floats(*shape))


def gelu(x):
    return x * (1 + np.vectorize(math.erf, [x.dtype])(x / math.sqrt(2))) / 2


def fast_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def rms_norm(x, scale):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale


def layer_norm(x, scale, shift):
    return rms_norm(x - x.mean(-1, keepdims=True), scale) + shift


def embed(ids, segments, words, places, kinds, scale, shift, mask):
    total = words[ids] + places[: ids.shape[1]] + kinds[segments]
    return layer_norm(total, scale, shift), mask.sum(1, np.int32), total


def split(x, heads):
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def attend(q, k, v, visible, bias=0):
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3]) + bias
    weights = np.exp(np.where(visible, scores, -np.inf))
    y = weights / weights.sum(3, keepdims=True) @ v
    return y.swapaxes(1, 2).reshape(len(y), y.shape[2], -1)


def causal(queries, keys):
    return np.tri(queries, keys, keys - queries, bool)


def attention_by_lengths(x, w, bias, lengths):
    q, k, v = (split(part, 2) for part in np.split(x @ w + bias, [8, 16], 2))
    return attend(q, k, v, np.arange(x.shape[1]) < lengths[:, None, None, None])


def attention_with_past(x, w, bias, mask, past):
    q, *fresh = (split(part, 2) for part in np.split(x @ w + bias, 3, 2))
    present = np.concatenate([past, fresh], 3)
    return attend(q, *present, causal(3, 5) & (mask[:, None, None] > 0)), present


def multi_head(q, k, v, bias, mask, extra, *past):
    q, *fresh = (split(x + b, 2) for x, b in zip((q, k, v), np.split(bias, 3), strict=True))
    k, v = np.concatenate([past, fresh], 3)
    return attend(q, k, v, mask[:, None, None] > 0, extra), k, v


def rotate(x, places, cos, sin):
    first, second, rest = np.split(x, [cos.shape[1], 2 * cos.shape[1]], 3)
    cos, sin = cos[places][:, None], sin[places][:, None]
    return np.concatenate([first * cos - second * sin, first * sin + second * cos, rest], 3)


def grouped_prompt(packed, _k, _v, _past_k, _past_v, _last, _total, cos, sin):
    q, k, v = np.split(split(packed, 8), [4, 6], 1)
    q, k = (rotate(x, np.arange(5)[None], cos, sin) for x in (q, k))
    return attend(q, k, v, causal(5, 5) & ~np.tri(5, 5, -3, bool)), k, v


def grouped_step(q, k, v, past_k, past_v, last, total):
    caches = np.zeros((2, len(q), 2, total, 8), q.dtype)
    for cache, past, fresh in zip(caches, (past_k, past_v), (k, v), strict=True):
        for row, count in enumerate(last):
            cache[row, :, :count] = past[row, :, :count]
            cache[row, :, count] = fresh[row].reshape(2, 8)
    return attend(split(q, 4), *caches, np.arange(total) <= last[:, None, None, None]), *caches


def four_bit_product(x, packed, scales, zeros):
    steps, zeros = (np.stack([b & 15, b >> 4], -1).reshape(5, -1) for b in (packed, zeros))
    blocks = steps.reshape(5, 3, 16).astype(np.float32) - zeros[:, :3, None]
    return x @ (blocks * scales[..., None]).reshape(5, 48)[:, :40].T


def ids(high, *shape):
    return between(0, high, *shape, dtype=np.int32)


MASK = np.int32([[1, 1, 1, 1, 1], [1, 0, 1, 1, 0]])

# fmt: off
NODES = [
    node("Gelu", floats(19), expect=gelu),
    node("BiasGelu", tokens(2, 3, 5), floats(5), expect=lambda x, b: gelu(x + b)),
    node("FastGelu", tokens(2, 3, 5), floats(5), expect=lambda x, b: fast_gelu(x + b)),
    node("QuickGelu", floats(19), expect=lambda x: x / (1 + np.exp(-1.702 * x))),
    node("FusedMatMul", floats(4, 2, 3), floats(2, 5, 3), transBatchA=1, transB=1, alpha=0.5,
         expect=lambda a, b: np.einsum("mbk,bnk->bmn", a, b) / 2),
    node("FusedGemm", floats(3, 4), floats(5, 4), floats(5), transB=1, activation="LeakyRelu",
         activation_alpha=0.5, expect=lambda a, b, c: np.maximum(a @ b.T + c, (a @ b.T + c) / 2)),
    node("FusedConv", floats(1, 3, 4, 4), floats(2, 3, 1, 1), None, floats(1, 2, 2, 2),
         strides=[2, 2], activation="Clip", activation_params=[-1.0, 2.0],
         expect=lambda x, w, _, z:
         (np.einsum("nchw,kcij->nkhw", x[..., ::2, ::2], w) + z).clip(-1, 2)),
    node("SkipLayerNormalization", tokens(2, 3, 8), tokens(2, 3, 8), floats(8), floats(8),
         floats(8), epsilon=1e-5, outputs=["y", "", "", "sum"],
         expect=lambda x, z, g, b, c: (layer_norm(x + z + c, g, b), x + z + c)),
    node("SkipSimplifiedLayerNormalization", tokens(2, 3, 8), tokens(2, 3, 8), floats(8),
         epsilon=1e-5, expect=lambda x, z, g: rms_norm(x + z, g)),
    Node("SimplifiedLayerNormalization", tokens(2, 3, 8), floats(8), opset=17, expect=rms_norm),
    node("EmbedLayerNormalization", Named("bs", ids(8, 2, 5)), Named("bs", ids(1, 2, 5)),
         floats(9, 4), floats(7, 4), floats(2, 4), floats(4), floats(4), Named("bs", MASK),
         epsilon=1e-5, outputs=3, expect=embed),
    node("Attention", tokens(2, 5, 6), floats(6, 20) / 3, floats(20), Named("b", np.int32([5, 2])),
         num_heads=2, qkv_hidden_sizes=[8, 8, 4], expect=attention_by_lengths),
    node("Attention", floats(2, 3, 6), floats(6, 24) / 3, floats(24), Named(".t", MASK),
         Named("...p.", floats(2, 2, 2, 2, 4)), num_heads=2, unidirectional=1, outputs=2,
         expect=attention_with_past),
    node("MultiHeadAttention", *(tokens(2, 3, 8) for _ in "qkv"), floats(24), MASK,
         floats(1, 2, 3, 5), floats(2, 2, 2, 4), floats(2, 2, 2, 4), num_heads=2, outputs=3,
         expect=multi_head),
    node("MultiHeadAttention", tokens(2, 3, 8), floats(2, 2, 5, 4), floats(2, 2, 5, 4), num_heads=2,
         expect=lambda q, k, v: attend(split(q, 2), k, v, True)),
    node("MultiHeadAttention", floats(2, 3, 2, 3, 4), num_heads=2, unidirectional=1,
         expect=lambda x: attend(*x.transpose(3, 0, 2, 1, 4), causal(3, 3))),
    node("RotaryEmbedding", Named("b.s.", floats(2, 3, 4, 8)), np.array([2]), floats(9, 2),
         floats(9, 2), rotary_embedding_dim=4, num_heads=3,
         expect=lambda x, _, cos, sin: rotate(x, np.arange(2, 6)[None], cos, sin)),
    node("GroupQueryAttention", tokens(1, 5, 128), None, None, None, None, np.int32([4]),
         fixed(5, np.int32), floats(9, 8) / 2, floats(9, 8) / 2, num_heads=4, kv_num_heads=2,
         do_rotary=1, local_window_size=3, outputs=3, expect=grouped_prompt),
    node("GroupQueryAttention", floats(2, 1, 32), floats(2, 1, 16), floats(2, 1, 16),
         Named("..p.", floats(2, 2, 4, 8)), Named("..p.", floats(2, 2, 4, 8)), np.int32([4, 2]),
         fixed(5, np.int32), num_heads=4, kv_num_heads=2, outputs=3, expect=grouped_step),
    node("MatMulNBits", tokens(2, 3, 40), fixed(ids(255, 5, 3, 8), np.uint8), fixed(floats(5, 3)),
         fixed(ids(255, 5, 2), np.uint8), K=40, N=5, bits=4, block_size=16,
         expect=four_bit_product),
]
# fmt: on


@pytest.mark.parametrize("node", NODES, ids=repr)
def test_matches_its_definition(node):
    node.check()
