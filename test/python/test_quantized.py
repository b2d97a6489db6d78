"""Quantized models against the ONNX reference, on each instruction set that the host has."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_nodes import Named, Node, assert_close, between, fixed, floats, parse, random

import plait

FLAGS = Path("/proc/cpuinfo").read_text().split()
# One CPU for each way to multiply bytes, by the flag that the host needs to run its code.
INSTRUCTION_SETS = {
    "x86-64": "sse2",
    "nehalem": "sse4_2",
    "haswell": "avx2",
    "alderlake": "avx_vnni",
    "skylake-avx512": "avx512vl",
    "cascadelake": "avx512_vnni",
}
CPUS = ["", *(cpu for cpu, flag in INSTRUCTION_SETS.items() if flag in FLAGS)]
TYPES = list(itertools.product([np.uint8, np.int8], repeat=2))


def anything(dtype, *shape):
    return between(np.iinfo(dtype).min, np.iinfo(dtype).max, *shape, dtype=dtype)


def extremes(dtype, *shape):
    return random.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), shape)


def steps(*shape):
    """Powers of two, with which the reference's floats are exact too."""
    return 2 ** -between(6, 8, *shape, dtype=np.float32)


def model_of(text, **constants):
    model = parse(text)
    for name, array in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def check(model, feeds, **options):
    expected = ReferenceEvaluator(model).run(None, feeds)
    assert_close(plait.compile(model, **options).run(feeds), expected)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("weights", [(-128, 127), (-64, 64), (-65, 64), (-64, 65)], ids=str)
def test_extremes_do_not_saturate(cpu, weights):
    """Pairs of products fit 16 bits only with weights from -64 to 64."""
    text = """g (uint8[m, 256] a, uint8[1, 6, 5, 5] x) => (y, z) {
      y = MatMulInteger(a, b)
      z = ConvInteger <pads = [1, 1, 1, 1]> (x, w)
    }"""
    b, w = (random.choice(np.int8(weights), shape) for shape in [(256, 70), (40, 6, 3, 3)])
    feeds = {"a": extremes(np.uint8, 13, 256), "x": extremes(np.uint8, 1, 6, 5, 5)}
    check(model_of(text, b=b, w=w), feeds, cpu=cpu)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(7), np.int8(-3), np.int8(127)], ids=str)
def test_quantization_rounds_to_even_and_saturates(cpu, zero):
    text = """g (float[n] x) => (q, y) {
      q = QuantizeLinear(x, s, z)
      r = QuantizeLinear(x, t, z)
      y = DequantizeLinear(r, t, z)
    }"""
    x = np.append(np.arange(-600, 600) / 4, [-np.inf, np.inf, -3e38, 1e7, np.nan])

    def quantized(scale):
        bounds = np.iinfo(zero.dtype)
        return np.nan_to_num(np.clip(np.rint(x / scale) + zero, bounds.min, bounds.max))

    model = model_of(text, s=np.float32(0.5), t=np.float32(1), z=zero)
    q, y = plait.compile(model, cpu=cpu).run({"x": x.astype(np.float32)})
    np.testing.assert_array_equal(q, quantized(0.5))
    np.testing.assert_array_equal(y, quantized(1) - zero)


@pytest.mark.parametrize(("left", "right"), TYPES)
def test_product_with_zero_points(left, right):
    a, b = anything(left, 2, 5, 18), anything(right, 18, 20)
    zeros = anything(left, 2, 5, 1), anything(right, 20)
    Node("MatMulInteger", a, fixed(b), zeros[0], fixed(zeros[1])).check()


@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize(("depth", "groups"), [(3, 1), (8, 2), (3, 2), (1, 16)])
def test_convolution_pads_with_the_zero_point(left, right, depth, groups):
    x, w = anything(left, 1, depth * groups, 7, 6), anything(right, 16, depth, 3, 2)
    zeros = fixed(anything(left)), fixed(anything(right))
    window = {"pads": [1, 0, 2, 1], "strides": [2, 1], "group": groups}
    Node("ConvInteger", Named("..h.", x), fixed(w), *zeros, **window).check()


@pytest.mark.parametrize("cpu", CPUS)
def test_extremes_of_two_activations(cpu):
    a, b = Named(".m.", extremes(np.uint8, 2, 19, 64)), extremes(np.int8, 2, 64, 40)
    node = Node("MatMulInteger", a, b)
    check(node.model, node.feeds, cpu=cpu)


@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize("rows", [1, 33])
def test_attention_scores(left, right, rows):
    text = f"""g ({left.__name__}[2, 3, {rows}, 18] q, {right.__name__}[3, n, 18] k) => (y) {{
      qf = DequantizeLinear(q, s, qz)
      kf = DequantizeLinear(k, s, kz)
      kt = Transpose <perm = [0, 2, 1]> (kf)
      y = MatMul(qf, kt)
    }}"""
    model = model_of(text, s=steps(), qz=anything(left), kz=anything(right))
    check(model, {"q": anything(left, 2, 3, rows, 18), "k": anything(right, 3, 21, 18)})


def test_dynamic_quantization():
    text = """g (float[n, 24] x) => (y) {
      q, scale, zero = DynamicQuantizeLinear(x)
      y = MatMulInteger(q, w, zero)
    }"""
    check(model_of(text, w=anything(np.int8, 24, 33)), {"x": floats(7, 24)})


SCALE, ZERO = np.float32(1 / 16), np.uint8(100)
GRID = fixed(SCALE), fixed(ZERO)


def on_bytes(op, function, *shapes, **attributes):
    """An operator of ONNX Runtime whose operands and result all have the same parameters."""
    operands = [anything(np.uint8, *shape) for shape in shapes]
    inputs = [part for operand in operands for part in (operand, *GRID)]
    inputs = [*GRID, *inputs] if op == "Concat" else [*inputs, *GRID]
    if op == "Where":
        inputs.insert(0, np.array([True, False, True]))
    y = function(*((operand - np.float32(ZERO)) * SCALE for operand in operands))
    expected = np.clip(np.rint(y / SCALE) + ZERO, 0, 255).astype(np.uint8)
    return Node(f"com.microsoft.QLinear{op}", *inputs, expect=lambda *_: expected, **attributes)


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def scaled_product(a, a_scale, a_zero, b, b_scale, b_zero, bias=0):
    sums = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero) + bias
    return (sums * a_scale * b_scale).astype(np.float32)


# fmt: off
OPERATORS = [
    on_bytes("Add", np.add, (4, 9), (9,)),
    on_bytes("Mul", np.multiply, (4, 9), (4, 1)),
    on_bytes("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), (40,)),
    on_bytes("LeakyRelu", lambda x: np.maximum(x, x / 4), (40,), alpha=0.25),
    on_bytes("Concat", lambda *parts: np.hstack(parts), (2, 3), (2, 5), axis=1),
    on_bytes("Where", lambda x, y: np.where([True, False, True], x, y), (2, 3), (3,)),
    on_bytes("GlobalAveragePool", lambda x: x.mean((1, 2), keepdims=True), (1, 4, 4, 5),
             channels_last=1),
    on_bytes("AveragePool", lambda x: x.reshape(1, 3, 4, 2).mean(3), (1, 3, 8), kernel_shape=[2],
             strides=[2]),
    Node("com.microsoft.QGemm", anything(np.uint8, 3, 10), *GRID, fixed(anything(np.int8, 6, 10)),
         fixed(steps(6)), fixed(anything(np.int8, 6)), between(-99, 99, 6, dtype=np.int32),
         transB=1, alpha=2.0,
         expect=lambda a, s, z, b, *rest: 2 * scaled_product(a, s, z, b.T, *rest)),
    Node("com.microsoft.MatMulIntegerToFloat", anything(np.uint8, 3, 10),
         fixed(anything(np.int8, 10, 6)), steps(), steps(6), anything(np.uint8),
         anything(np.int8, 6), floats(6),
         expect=lambda a, b, s, t, y, z, bias: scaled_product(a, s, y, b, t, z) + bias),
]
# fmt: on
for version, axes in [(12, (1, 2)), (13, 1)]:
    node = on_bytes("Softmax", partial(softmax, axes=axes), (2, 3, 4), axis=1)
    node.model.graph.node[0].attribute.append(helper.make_attribute("opset", version))
    OPERATORS.append(node)


@pytest.mark.parametrize("node", OPERATORS, ids=repr)
def test_operators_of_onnx_runtime(node):
    node.check()


RESIDUAL = """g (float[1, 8, 6, 6] x) => (y) {
  xq = QuantizeLinear(x, s, z)
  xf = DequantizeLinear(xq, s, z)
  wf = DequantizeLinear <axis = 0> (w, ws, wz)
  c = Conv <pads = [1, 1, 1, 1]> (xf, wf, bias)
  cq = QuantizeLinear(c, t, z)
  cf = DequantizeLinear(cq, t, z)
  a = Add(cf, xf)
  r = Relu(a)
  rq = QuantizeLinear(r, t, z)
  rf = DequantizeLinear(rq, t, z)
  p = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (rf)
  pq = QuantizeLinear(p, t, z)
  pf = DequantizeLinear(pq, t, z)
  f = Flatten(pf)
  vf = DequantizeLinear <axis = 0> (v, ws, wz)
  y = Gemm <transB = 1> (f, vf)
}"""


@pytest.mark.parametrize(("left", "right"), TYPES)
def test_residual_block(left, right):
    model = model_of(
        RESIDUAL,
        s=np.float32(1 / 32),
        t=np.float32(1 / 8),
        z=left(100),
        w=anything(right, 8, 8, 3, 3),
        v=anything(right, 8, 72),
        ws=steps(8),
        wz=anything(right, 8),
        bias=steps(8) * 50,
    )
    check(model, {"x": floats(1, 8, 6, 6)}, precise=left == right)


@pytest.mark.parametrize("axes", [(0, 1), (1, 1), (0, 0)])
def test_scales_along_either_axis(axes):
    text = f"""g (uint8[8, 8] x) => (y) {{
      xf = DequantizeLinear <axis = {axes[0]}> (x, s, z)
      wf = DequantizeLinear <axis = {axes[1]}> (w, s)
      y = MatMul(xf, wf)
    }}"""
    model = model_of(text, s=steps(8), z=anything(np.uint8, 8), w=anything(np.int8, 8, 8))
    check(model, {"x": anything(np.uint8, 8, 8)})
