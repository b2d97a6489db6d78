"""What ONNX's own tests leave out: symbolic and awkward sizes, old opsets and extreme values."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx_nodes import Named, Node, assert_close, between, fixed, floats

import plait
import plait.backend

END = np.iinfo(np.int64).max


def image(*shape):
    """An input whose batch and spatial sizes are symbols."""
    return Named("n." + "dhw"[5 - len(shape) :], floats(*shape))


def loose(*shape):
    """An input whose sizes are all symbols."""
    return Named("abcde"[: len(shape)], floats(*shape))


def weights(*shape):
    return fixed(floats(*shape))


def softmax(x, axis):
    grown = np.exp(x - x.max(axis, keepdims=True))
    return grown / grown.sum(axis, keepdims=True)


def transposed_conv(strides, dilations, pads, output_padding, group):
    """Adds each tap's product into the result, straight from the definition."""

    def compute(x, w, bias):
        rank, filters = x.ndim - 2, w.shape[1]
        spans = (np.array(x.shape[2:]) - 1) * strides + 1
        full = spans + (np.array(w.shape[2:]) - 1) * dilations + output_padding
        y = np.zeros((len(x), group, filters, *full), x.dtype)
        parts = x.reshape(len(x), group, -1, *x.shape[2:])
        for tap in np.ndindex(w.shape[2:]):
            first = np.multiply(tap, dilations)
            matrix = w[..., *tap].reshape(group, -1, filters)
            where = map(slice, first, first + spans, strides)
            y[..., *where] += np.einsum("ngc...,gcf->ngf...", parts, matrix)
        y = y.reshape(len(x), -1, *full)[..., *map(slice, pads[:rank], full - pads[rank:])]
        return y + bias.reshape(-1, *[1] * rank)

    return compute


def conv_transpose(x, w, **attributes):
    bias = weights(w.array.shape[1] * attributes["group"])
    return Node("ConvTranspose", x, w, bias, expect=transposed_conv(**attributes), **attributes)


def resize(x, scales=None, sizes=None, transformation="half_pixel", **attributes):
    given = [fixed(scales, np.float32)] if scales else [None, fixed(sizes)]
    return Node(
        "Resize", x, None, *given, coordinate_transformation_mode=transformation, **attributes
    )


def einsum(equation, *inputs):
    return Node("Einsum", *inputs, equation=equation, expect=lambda *xs: np.einsum(equation, *xs))


def fourier(length):
    def compute(x):
        spectrum = np.fft.fft(x.astype(np.float64) @ [1, 1j], axis=1)
        return np.stack([spectrum.real, spectrum.imag], -1).astype(x.dtype)

    return Node("DFT", Named("n..", floats(2, length, 2)), expect=compute)


def top(x, count, largest):
    def compute(x, _):
        order = np.argsort(-x if largest else x, 1, kind="stable")[:, :count]
        return np.take_along_axis(x, order, 1), order

    return Node("TopK", x, fixed([count]), axis=1, largest=largest, outputs=2, expect=compute)


# fmt: off
SIZES = [
    Node("Conv", image(2, 4, 19), weights(6, 2, 3), weights(6), group=2, dilations=[2],
         pads=[3, 1]),
    Node("Conv", image(1, 3, 9, 8), weights(17, 3, 3, 2), auto_pad="SAME_LOWER", strides=[2, 1]),
    Node("Conv", Named("n...", floats(2, 5, 7, 7)), weights(10, 1, 3, 3), group=5,
         auto_pad="SAME_UPPER"),
    Node("Conv", image(1, 2, 4, 5, 6), floats(3, 2, 2, 3, 1), strides=[1, 2, 2]),
    conv_transpose(image(2, 4, 5), weights(4, 3, 4), strides=[3], dilations=[2], pads=[4, 1],
                   output_padding=[2], group=2),
    conv_transpose(image(1, 6, 3, 4), weights(6, 1, 3, 1), strides=[2, 2], dilations=[1, 1],
                   pads=[1, 0, 1, 0], output_padding=[1, 0], group=6),
    conv_transpose(image(1, 2, 2, 3, 3), weights(2, 3, 2, 2, 3), strides=[2, 1, 2],
                   dilations=[1, 2, 1], pads=[0] * 6, output_padding=[0] * 3, group=1),
    Node("Gemm", Named(".m", floats(7, 5)), weights(19, 7), weights(19), transA=1, transB=1,
         alpha=0.5, beta=2.0),
    Node("MatMul", Named("a.mk", floats(2, 1, 3, 5)), Named(".kn", floats(4, 5, 9))),
    Node("MatMul", floats(5), Named("a.n", floats(2, 5, 3))),
    Node("MatMul", Named("mk", floats(3, 0)), Named("kn", floats(0, 2))),
    Node("MaxPool", image(2, 3, 8, 7), kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    Node("MaxPool", image(2, 3, 6, 5), kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 1],
         outputs=2),
    Node("AveragePool", image(1, 3, 7, 9), kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 2]),
    Node("GlobalAveragePool", image(2, 5, 3, 7)),
    Node("InstanceNormalization", image(2, 3, 5, 4), weights(3), weights(3)),
    Node("LayerNormalization", Named("bs.", floats(2, 3, 37)), weights(37), weights(37), outputs=3),
    Node("Add", Named("ab", floats(1, 5)), Named("cd", floats(3, 1))),
    Node("Expand", loose(1, 0, 1), np.array([0, 1, 3])),
    Node("Where", Named("a.", floats(3, 1) > 0), Named("b", floats(19)), floats()),
    Node("ReduceMean", loose(3, 17, 5), fixed([0, -1]), keepdims=0),
    Node("ReduceMax", loose(2, 0), fixed([1])),
    Node("ArgMax", Named("ab", between(0, 2, 5, 37)), axis=1, select_last_index=1),
    Node("LogSoftmax", loose(3, 19, 2), axis=1),
    Node("CumSum", loose(3, 9, 4), fixed(1), exclusive=1, reverse=1),
    Node("CumSum", between(-9, 9, 2, 300, 70), fixed(2)),
    Node("BitShift", between(0, 2**63 - 1, 70, dtype="u8"), np.arange(70, dtype="u8"),
         direction="RIGHT"),
    Node("BitShift", between(0, 2**32 - 1, 40, dtype="u4"), np.arange(40, dtype="u4"),
         direction="RIGHT"),
    Node("BitShift", between(0, 255, 11, dtype="u1"), np.arange(11, dtype="u1"), direction="LEFT"),
    resize(image(1, 2, 5, 7), [1, 1, 2, 3], transformation="asymmetric", nearest_mode="floor"),
    resize(image(1, 2, 5, 7), [1, 1, 1.5, 0.75], mode="linear"),
    resize(image(1, 2, 5, 7), sizes=[1, 2, 9, 4], mode="cubic", transformation="align_corners"),
    Node("Pad", loose(3, 4), fixed([2, 1, 1, 3]), mode="reflect"),
    Node("Pad", loose(3, 4), fixed([0, 9, 1, 3]), mode="reflect"),
    Node("Col2Im", Named("n..", floats(2, 18, 20)), fixed([7, 9]), fixed([3, 2]), strides=[2, 2],
         pads=[1, 0, 1, 1]),
    Node("Col2Im", floats(1, 12, 12), fixed([9, 7]), fixed([3, 2]), strides=[2, 1],
         dilations=[2, 3]),
    Node("GridSample", image(2, 9, 4, 5), Named("nij.", floats(2, 3, 7, 2))),
    Node("Pad", loose(3, 4), fixed([-1, 2, 1, -2]), fixed(7, np.float32),
         expect=lambda x, *_: np.pad(x[1:, :-2], [(0, 1), (2, 0)], constant_values=7)),
    Node("Concat", Named("ab", floats(2, 3)), Named("ac", floats(2, 0)), Named("ad", floats(2, 18)),
         axis=-1),
    Node("Split", loose(2, 7), axis=1, num_outputs=3, outputs=3),
    Node("Slice", loose(5, 9), fixed([-2, 1]), fixed([-END, 100]), None, fixed([-2, 3])),
    Node("Gather", loose(3, 5, 2), Named("ij", between(-5, 4, 2, 7)), axis=1),
    Node("Reshape", loose(2, 3, 4), fixed([0, -1, 2])),
    Node("Tile", loose(2, 3), fixed([2, 3])),
    Node("DepthToSpace", image(2, 18, 2, 3), blocksize=3, mode="CRD"),
    Node("Trilu", loose(2, 4, 19), np.array(-1), upper=0),
    Node("OneHot", Named("ab", between(-4, 3, 2, 3)), fixed(4), fixed([2, 5], np.int32), axis=1),
    Node("GatherElements", loose(4, 6), Named("ij", between(-4, 3, 7, 5)),
         expect=lambda x, at: np.take_along_axis(x[:, :5], at, 0)),
    Node("ReverseSequence", loose(4, 3), fixed([4, 1, 2])),
    Node("GatherND", loose(2, 4, 3, 5), Named("ai.", between(-3, 2, 2, 6, 2)), batch_dims=1),
    Node("ScatterND", loose(4, 3, 5), Named("i.", between(-3, 2, 9, 2)), Named("ic", floats(9, 5)),
         reduction="add"),
    Node("ScatterElements", loose(3, 4), Named("ij", between(-4, 3, 2, 9)),
         Named("ij", floats(2, 9)), axis=1, reduction="max"),
    *(top(Named("abc", between(0, 9, 2, 41, 3)), *how)
      for how in [(1, 1), (7, 1), (41, 0), (0, 0)]),
    einsum("bhqd,bhkd->bhqk", Named("b.q.", floats(2, 3, 4, 5)), Named("b.k.", floats(2, 3, 7, 5))),
    einsum("...ij,jk,k...", floats(1, 3, 4, 5), floats(5, 2), floats(2, 6, 1)),
    einsum("iji,k->kj", floats(3, 4, 3), floats(2)),
    einsum("ab,ab,c->", loose(3, 4), loose(3, 4), floats(2)),
    *(Node("GridSample", image(2, 3, 4, 5), Named("nij.", floats(2, 3, 7, 2) * 1.5), mode=mode,
           padding_mode=padding, align_corners=corners)
      for mode, padding, corners in [("linear", "zeros", 0), ("linear", "reflection", 1),
                                     ("nearest", "border", 0), ("cubic", "reflection", 0)]),
    Node("DeformConv", image(2, 4, 5, 6), weights(6, 2, 2, 3), floats(2, 24, 3, 4), weights(6),
         floats(2, 12, 3, 4), group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 1, 0]),
    Node("Det", Named("n..", floats(3, 5, 5))),
    *(fourier(length) for length in [1, 120, 37 * 2, 263]),
    Node("Attention", Named("b.q.", floats(2, 4, 3, 8)), Named("b.k.", floats(2, 2, 5, 8)),
         Named("b.k.", floats(2, 2, 5, 6)), Named("qk", floats(3, 5)), is_causal=1),
    Node("RotaryEmbedding", Named("b.s.", floats(2, 3, 5, 8)), weights(9, 4), weights(9, 4),
         Named("bs", between(0, 8, 2, 5)), interleaved=1),
]

SIZES_FROM_DATA = [
    *(Node("Slice", loose(5, 9), np.array(starts), np.array(ends), None, np.array(steps))
      for starts, ends, steps in [([-2, 1], [-END, END], [-2, 3]), ([9, 4], [0, 4], [-END, 1])]),
    *(Node("Resize", image(1, 2, 10, 7), None, np.float32([1, 1, 0.75, 2.5]), mode=mode,
           antialias=antialias)
      for mode, antialias in [("nearest", 0), ("linear", 0), ("cubic", 1)]),
    Node("Resize", np.float32([[2, 4], [np.nan] * 2]), None, np.float32([1, 2]), mode="linear",
         expect=lambda *_: np.float32([[2, 2.5, 3.5, 4], [np.nan] * 4])),
    Node("Resize", floats(10), None, np.float32([0.7]),
         expect=lambda x, *_: x[[0, 2, 3, 4, 6, 7, 9]]),
    Node("Resize", loose(3, 150), None, None, np.array([3, 2]), mode="linear", antialias=1),
    Node("Resize", loose(6, 9), None, None, np.array([4, 5]),
         keep_aspect_ratio_policy="not_smaller"),
    Node("STFT", Named(".n.", floats(1, 50, 1)), np.array(7), floats(16)),
]

OLD_OPSETS = [
    Node("Add", floats(2, 3, 4), floats(3), broadcast=1, axis=1, consumed_inputs=[0], opset=1,
         expect=lambda a, b: a + b[:, None]),
    Node("Cast", floats(5) * 9, to="INT32", opset=1, expect=lambda x: x.astype(np.int32)),
    Node("Clip", floats(9), min=-0.5, opset=6, expect=lambda x: np.maximum(x, -0.5)),
    Node("Concat", floats(2, 1), floats(2, 3), opset=1, expect=lambda *xs: np.hstack(xs)),
    Node("Dropout", floats(3), ratio=0.5, opset=7, expect=lambda x: x),
    Node("Gemm", floats(2, 3, 2), floats(6, 4), floats(4), broadcast=1, opset=1,
         expect=lambda a, b, c: a.reshape(2, 6) @ b + c),
    Node("ImageScaler", floats(1, 2, 3, 3), scale=0.5, bias=[1.0, 2.0], opset=7,
         expect=lambda x: x / 2 + np.float32([1, 2])[:, None, None]),
    Node("Pad", floats(2, 3), paddings=[0, 1, 2, 0], value=3.0, opset=1,
         expect=lambda x: np.pad(x, [(0, 2), (1, 0)], constant_values=3)),
    Node("PRelu", floats(2, 3, 3), floats(3), opset=6,
         expect=lambda x, slope: np.where(x < 0, x * slope[:, None], x)),
    Node("ReduceSum", floats(2, 3), axes=[1], opset=11, expect=lambda x: x.sum(1, keepdims=True)),
    Node("ReduceMin", floats(2, 3), axes=[0], keepdims=0, opset=17, expect=lambda x: x.min(0)),
    Node("Reshape", floats(2, 6), shape=[0, 3, -1], opset=1, expect=lambda x: x.reshape(2, 3, 2)),
    Node("Resize", floats(1, 1, 2, 3), fixed([1, 1, 2, 1], np.float32), opset=10,
         expect=lambda x, _: x.repeat(2, 2)),
    Node("Slice", floats(4, 5), starts=[1], ends=[-1], axes=[1], opset=1,
         expect=lambda x: x[:, 1:-1]),
    Node("Softmax", floats(2, 3, 4), opset=11,
         expect=lambda x: softmax(x.reshape(2, 12), 1).reshape(x.shape)),
    Node("Split", floats(5), split=[2, 3], opset=2, outputs=2, expect=lambda x: (x[:2], x[2:])),
    Node("Squeeze", floats(1, 3, 1), axes=[-1], opset=11, expect=lambda x: x[..., 0]),
    Node("Tile", floats(2, 3), fixed(2), fixed(1), opset=1, expect=lambda x, *_: np.tile(x, 2)),
    Node("TopK", floats(9), k=1, opset=1, outputs=2,
         expect=lambda x: (x.max(keepdims=True), x.argmax(keepdims=True))),
    Node("Unsqueeze", floats(3), axes=[2, 0], opset=1, expect=lambda x: x[None, :, None]),
    Node("Upsample", floats(1, 2, 2, 2), height_scale=2.0, width_scale=3.0, opset=1,
         expect=lambda x: x.repeat(2, 2).repeat(3, 3)),
    Node("Upsample", floats(2), scales=[2.0], mode="linear", opset=7,
         expect=lambda x: np.float32([x[0], x.mean(), x[1], x[1]])),
]
# fmt: on


@pytest.mark.parametrize("node", SIZES, ids=repr)
def test_symbolic_and_awkward_sizes(node):
    node.check()


@pytest.mark.parametrize("node", SIZES_FROM_DATA, ids=repr)
def test_sizes_from_data_need_no_binding(node):
    assert_close(plait.compile(node.model).run(node.feeds), node.expected())


def regions(count):
    """Some are tiny or lie outside an image of 9 by 13, once they are halved."""
    return (
        np.sort(between(-6, 32, count, 2, 2) + floats(count, 2, 2) / 8, 1)
        .reshape(-1, 4)
        .astype("f4")
    )


@pytest.mark.parametrize(
    "node",
    [
        Node("MaxRoiPool", image(2, 3, 9, 13), np.c_[np.float32([0, 1] * 20), regions(40)],
             pooled_shape=[2, 3], spatial_scale=0.5, opset=16),
        *(Node("RoiAlign", image(2, 3, 9, 13), Named("r.", regions(40)),
               Named("r", between(0, 1, 40)), output_height=2, output_width=3, spatial_scale=0.5,
               sampling_ratio=ratio, coordinate_transformation_mode=transformation, mode=mode,
               opset=16)
          for ratio, transformation, mode in [(0, "half_pixel", "avg"), (2, "half_pixel", "avg"),
                                              (0, "output_half_pixel", "max")]),
    ],
    ids=repr,
)  # fmt: skip
def test_regions_of_interest(node):
    session = onnxruntime.InferenceSession(node.model.SerializeToString())
    assert_close(node.run(), session.run(None, node.feeds))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_bit_cast_of_floats(dtype):
    size = np.dtype(dtype).itemsize
    powers = np.arange(4096, dtype=f"u{size}") << (8 * size - 12)
    noise = np.frombuffer(np.random.default_rng(0).bytes(4096 * size), powers.dtype)
    bits = np.concatenate([powers, powers - 1, powers + 1, noise])
    with np.errstate(invalid="ignore"):
        bits[np.isnan(bits.view(dtype))] = np.array(np.nan, dtype).view(bits.dtype)
    for source, target in (dtype, f"i{size}"), (f"i{size}", dtype):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        (y,) = Node("BitCast", bits.view(source), to=code, opset=26).run()
        assert y.dtype == target
        np.testing.assert_array_equal(y.view(bits.dtype), bits)


@pytest.mark.parametrize("node", OLD_OPSETS, ids=repr)
def test_old_opsets(node):
    node.check()


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
}


@pytest.mark.parametrize(("op", "dtype"), list(itertools.product(FUNCTIONS, ["f4", "f8"])))
def test_composed_functions_are_accurate_everywhere(op, dtype):
    small = np.logspace(-7, 0, 60)
    sizes = [0, np.inf, np.nan, *np.logspace(-30, 38, 400), *(1 - small), *(1 + small), 89]
    x = np.array(sizes, dtype)
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    limits = np.finfo(dtype)
    np.testing.assert_allclose(Node(op, x).run()[0], expected, 8 * limits.eps, limits.tiny)


def test_dft_of_symbolic_length():
    model = plait.compile(Node("DFT", Named(".n.", floats(2, 1, 2))).model)
    for length in 1, 12, 513, 1024, 100_003:
        x = floats(2, length, 2)
        spectrum = np.fft.fft(x.astype(np.float64) @ [1, 1j], axis=1)
        expected = np.stack([spectrum.real, spectrum.imag], -1).astype(x.dtype)
        assert_close(model.run({"x0": x}), [expected])


def test_top_k_takes_nan_as_largest():
    x = np.float32([1, np.nan, np.inf, -np.inf, np.nan])
    for largest, order in [(1, [1, 4, 2, 0, 3]), (0, [3, 0, 2, 1, 4])]:
        assert list(Node("TopK", x, fixed([5]), largest=largest, outputs=2).run()[1]) == order


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_any_length_and_count(dtype, largest):
    node = Node("TopK", Named("ab", np.zeros((1, 1), dtype)), np.array([1]), largest=largest,
                outputs=2)  # fmt: skip
    model = plait.compile(node.model)
    choices = np.array([-np.inf, 0, 1, np.inf, np.nan] if dtype != np.int32 else [-1, 0, 1], dtype)
    for length in 1, 33, 257, 700, 5000:
        lines = [floats(length) * 99, np.arange(length), np.full(length, choices[-1])]
        lines += [choices[between(low, len(choices) - 1, length)] for low in (0, -2)]
        # Whole chunks hold nothing but the last of the choices.
        lines += [np.where(np.arange(length) % 600 < 590, choices[-1], choices[-2])]
        x = np.array(lines, dtype)
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        order = np.argsort(-ranks if largest else ranks, kind="stable")
        for count in {0, 1, min(length, 9), min(length, 70), length // 2, length}:
            found = model.run({"x0": x, "x1": np.array([count])})[1]
            np.testing.assert_array_equal(found, order[:, :count])


@pytest.mark.parametrize("limit", [3, 1000])
def test_suppression_of_many_boxes(limit):
    corners = between(0, 60, 2, 300, 2, dtype=np.float32)
    boxes = np.concatenate([corners, corners + between(1, 25, 2, 300, 2, dtype=np.float32)], 2)
    node = Node("NonMaxSuppression", Named(".n.", boxes), Named("..n", floats(2, 3, 300)),
                fixed([limit]), fixed([0.3], np.float32), fixed([-1.5], np.float32),
                opset=16)  # fmt: skip
    session = onnxruntime.InferenceSession(node.model.SerializeToString())
    assert_close(node.run(), session.run(None, node.feeds))


def test_grid_sample_ignores_what_lies_outside():
    x = np.full((1, 1, 2, 2), np.nan, np.float32)
    grid = np.float32([[[[9, 0], [0, -np.inf], [1e30, 1e30]]]])
    assert not Node("GridSample", x, grid).run()[0].any()


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_every_half_rounds_to_the_nearest_float8(name):
    dtype = np.dtype(getattr(ml_dtypes, f"float8_{name}"))
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[~np.isnan(x)]
    code = helper.np_dtype_to_tensor_dtype(dtype)
    (narrow,) = plait.backend.run_node(helper.make_node("Cast", "x", "y", to=code, saturate=0), [x])
    np.testing.assert_array_equal(narrow.view(np.uint8), x.astype(dtype).view(np.uint8))
    widen = helper.make_node("Cast", "x", "y", to=onnx.TensorProto.FLOAT)
    np.testing.assert_array_equal(plait.backend.run_node(widen, [narrow])[0], narrow.astype("f4"))


@pytest.mark.parametrize(
    "node",
    [
        Node("Gather", floats(3, 2), np.array([0, 3])),
        Node("GatherElements", floats(3, 2), np.array([[0, -4]])),
        Node("GatherND", floats(3, 2), np.array([[0, 2]])),
        Node("ScatterElements", floats(3), np.array([2**40]), floats(1)),
        Node("ScatterND", floats(3, 2), np.array([[-4]]), floats(1, 2)),
        Node("Slice", floats(3), np.array([0]), np.array([2]), None, np.array([0])),
        Node("Resize", floats(3), None, np.float32([np.nan])),
        Node("STFT", floats(1, 9, 1), np.array(0), floats(4)),
        Node("TopK", loose(2), fixed([3]), outputs=2),
        Node("Add", Named("a", floats(2)), Named("b", floats(3))),
        Node("Reshape", loose(5), fixed([2, -1])),
        Node("Conv", image(1, 1, 2, 2), weights(1, 1, 3, 3)),
    ],
    ids=repr,
)
def test_a_run_that_cannot_go_on_names_the_node(node):
    with pytest.raises(plait.Error, match=f"y0.*{node.op}"):
        node.run()
