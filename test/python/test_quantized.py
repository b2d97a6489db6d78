"""Quantized models against the ONNX reference, on each instruction set that the host has."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_nodes import Named, Node, assert_close, between, fixed, floats, parse, random

import plait

FLAGS = Path("/proc/cpuinfo").read_text().split()
CPUS = ["", "x86-64"] + [
    cpu for cpu, flag in [("haswell", "avx2"), ("skylake-avx512", "avx512vl")] if flag in FLAGS
]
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
def test_extremes_do_not_saturate(cpu):
    a, b = Named("m.", extremes(np.uint8, 13, 256)), fixed(extremes(np.int8, 256, 70))
    node = Node("MatMulInteger", a, b)
    check(node.model, node.feeds, cpu=cpu)


@pytest.mark.parametrize(("left", "right"), TYPES)
def test_product_with_zero_points(left, right):
    a, b = anything(left, 2, 5, 18), anything(right, 18, 20)
    zeros = anything(left, 2, 5, 1), anything(right, 20)
    Node("MatMulInteger", a, fixed(b), zeros[0], fixed(zeros[1])).check()


@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize(("depth", "groups"), [(3, 1), (8, 2), (1, 4)])
def test_convolution_pads_with_the_zero_point(left, right, depth, groups):
    x, w = anything(left, 1, depth * groups, 7, 6), anything(right, 16, depth, 3, 2)
    zeros = fixed(anything(left)), fixed(anything(right))
    window = {"pads": [1, 0, 2, 1], "strides": [2, 1], "group": groups}
    Node("ConvInteger", Named("..h.", x), fixed(w), *zeros, **window).check()


def test_dynamic_quantization():
    text = """g (float[n, 24] x) => (y) {
      q, scale, zero = DynamicQuantizeLinear(x)
      y = MatMulInteger(q, w, zero)
    }"""
    check(model_of(text, w=anything(np.int8, 24, 33)), {"x": floats(7, 24)})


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
