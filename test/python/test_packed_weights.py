"""Weights of 8 bits and fewer, which stay packed, against their dequantized values."""

import math
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_nodes import Named, Node, assert_close, between, fixed, floats, parse

import plait

RANGES = {
    TensorProto.INT4: (-8, 7),
    TensorProto.UINT4: (0, 15),
    TensorProto.INT8: (-128, 127),
    TensorProto.UINT8: (0, 255),
}


def model_of(text, kind, shape, axis, block, scales=np.float32):
    """Gives a graph the dequantized matrix `w`, with zero points if `kind` is unsigned."""
    grid = [math.ceil(n / block) if i == axis else n for i, n in enumerate(shape) if block]
    grid = grid or [shape[axis]]
    dtype = helper.tensor_dtype_to_np_dtype(kind)
    constants = {"q": between(*RANGES[kind], *shape, dtype=dtype), "s": floats(*grid, dtype=scales)}
    if RANGES[kind][0] == 0:
        constants["z"] = between(*RANGES[kind], *grid, dtype=dtype)
    model = parse(text)
    node = helper.make_node("DequantizeLinear", list(constants), ["w"], axis=axis, block_size=block)
    model.graph.node.insert(0, node)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


def check(model, feeds, **options):
    expected = ReferenceEvaluator(model).run(None, feeds)
    assert_close(plait.compile(model, **options).run(feeds), expected)


@pytest.fixture
def stored_bits(tmp_path, shell):
    """The bits in the largest constant of the compiled model."""

    def measure(model, options=""):
        onnx.save(model, tmp_path / "model.onnx")
        text = shell(f"plait compile model.onnx --emit scheduled {options}")
        types = re.findall(r"^const .*: [a-z]+(\d+)\[(.+?)\]", text, re.MULTILINE)
        return max(int(bits) * math.prod(map(int, dims.split(","))) for bits, dims in types)

    return measure


@pytest.mark.parametrize("kind", RANGES)
@pytest.mark.parametrize(("rows", "axis", "block"), [(1, 0, 32), (3, 1, 0), (21, 0, 16)])
def test_product(kind, rows, axis, block):
    text = f"g (float[{rows}, 150] x) => (y) {{ y = MatMul(x, w) }}"
    check(model_of(text, kind, (150, 70), axis, block), {"x": floats(rows, 150)})


@pytest.mark.parametrize("rows", [1, 2, 13])
def test_transposed_weights_and_any_number_of_rows(rows):
    text = "g (float[n, 128] x, float[80] b) => (y) { y = Gemm <transB = 1> (x, w, b) }"
    model = model_of(text, TensorProto.UINT4, (80, 128), 1, 32)
    check(model, {"x": floats(rows, 128), "b": floats(80)})


@pytest.mark.parametrize(("axis", "block"), [(0, 0), (1, 8), (0, 6), (0, 4), (0, 512)])
def test_unusual_blocks(axis, block):
    text = "g (float[2, 120] x) => (y) { y = MatMul(x, w) }"
    check(model_of(text, TensorProto.INT4, (120, 72), axis, block), {"x": floats(2, 120)})


def test_difference_of_bytes_wraps():
    model = parse("""g (float[1, 128] x) => (y) <uint8 z = {9}, float s = {0.5}> {
      d = Sub(q, z)
      f = Cast <to = 1> (d)
      w = Mul(f, s)
      y = MatMul(x, w)
    }""")
    codes = between(0, 15, 128, 72, dtype=np.uint8)
    model.graph.initializer.append(numpy_helper.from_array(codes, "q"))
    check(model, {"x": floats(1, 128)})


@pytest.mark.parametrize("rows", [1, 20])
def test_symbolic_depth_is_checked(rows):
    text = f"g (float[{rows}, k] x) => (y) {{ y = MatMul(x, w) }}"
    model = model_of(text, TensorProto.INT4, (120, 72), 0, 32)
    check(model, {"x": floats(rows, 120)})
    with pytest.raises(plait.Error, match="inner sizes"):
        plait.compile(model).run({"x": floats(rows, 128)})


def test_half_precision():
    text = "g (float16[1, 128] x) => (y) { y = MatMul(x, w) }"
    model = model_of(text, TensorProto.INT4, (128, 72), 0, 32, np.float16)
    check(model, {"x": floats(1, 128, dtype=np.float16)})


@pytest.mark.parametrize("kind", RANGES)
@pytest.mark.parametrize(("axis", "block"), [(1, 16), (0, 0), (1, 0)])
def test_embedding(kind, axis, block):
    text = "g (int64[2, n] ids) => (y) { y = Gather(w, ids) }"
    check(model_of(text, kind, (300, 42), axis, block), {"ids": between(-300, 299, 2, 5)})


def test_embedding_refuses_a_missing_row():
    text = "g (int64[1] ids) => (y) { y = Gather(w, ids) }"
    model = plait.compile(model_of(text, TensorProto.INT4, (300, 64), 1, 32))
    with pytest.raises(plait.Error, match="out of"):
        model.run({"ids": np.array([300])})


@pytest.mark.parametrize("is_packed", [False, True])
def test_gather_block_quantized(is_packed, stored_bits):
    codes, zeros = between(0, 15, 200, 64), between(0, 15, 200, 2)
    scales = floats(200, 2)
    table = (codes - zeros.repeat(32, 1)).astype(np.float32) * scales.repeat(32, 1)

    def stored(fields):
        if is_packed:
            return fixed(fields[:, ::2] + 16 * fields[:, 1::2], np.uint8)
        return fixed(fields, helper.tensor_dtype_to_np_dtype(TensorProto.UINT4))

    node = Node(
        "com.microsoft.GatherBlockQuantized",
        *(stored(codes), np.array([[3, -200], [200, -201]]), fixed(scales), stored(zeros)),
        block_size=32,
        expect=lambda *_: np.stack([table[[3, 0]], np.zeros((2, 64), np.float32)]),
    )
    node.check()
    assert stored_bits(node.model) == 200 * 64 * 4


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_float_zeros", [False, True])
def test_matmul_nbits(bits, has_float_zeros):
    x, scales = floats(1, 3, 170), floats(64, 6)
    codes = between(0, 2**bits - 1, 64, 6, 32)
    zeros = floats(64, 6) if has_float_zeros else np.full((64, 6), 2 ** (bits - 1))
    weights = ((codes - zeros[..., None]) * scales[..., None]).reshape(64, -1)[:, :170]
    packed = codes.reshape(64, 6, -1, 8 // bits) @ (1 << np.arange(0, 8, bits))
    inputs = [fixed(packed, np.uint8), fixed(scales), fixed(zeros)][: 2 + has_float_zeros]
    for rows in (x, Named(".n.", x)):
        Node(
            "com.microsoft.MatMulNBits",
            *(rows, *inputs),
            **{"K": 170, "N": 64, "bits": bits, "block_size": 32},
            expect=lambda x, *_: (x @ weights.T).astype(np.float32),
        ).check()


@pytest.mark.parametrize("rows", [1, 20, 2000, "n"])
@pytest.mark.parametrize("threads", [1, 16])
def test_weights_stay_packed(stored_bits, rows, threads):
    text = f"g (float[{rows}, 256] x) => (y) {{ y = MatMul(x, w) }}"
    model = model_of(text, TensorProto.INT4, (256, 192), 0, 32)
    assert stored_bits(model, f"--threads {threads}") < 256 * 192 * 6


def test_tied_embedding_stays_packed(stored_bits):
    text = """g (int64[1] ids) => (y) {
      x = Gather(w, ids)
      t = Transpose(w)
      y = MatMul(x, t)
    }"""
    model = model_of(text, TensorProto.INT8, (384, 64), 0, 0)
    assert stored_bits(model) == 384 * 64 * 8
    check(model, {"ids": np.array([7])})
