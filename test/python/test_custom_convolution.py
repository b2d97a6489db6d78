"""A convolution that a user writes as a custom operator, with no schedule."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator

import plait

KERNEL = """
kernel @"com.example.Conv"(X: f32[{x}], W: f32[k, c, r, s], stride: size, pad: size)
    -> (Y: f32[{y}]) {{
  require stride > 0, "the stride must be positive"
  block conv({axes}, reduce ci: c, reduce ky: r, reduce kx: s) {{
    Y[{target}] = sum(W[co, ci, ky, kx] * select(
        {row} >= 0 && {row} < h && {column} >= 0 && {column} < w, X[{source}], 0.0))
  }}
}}
"""
ROW, COLUMN = "y * stride + ky - pad", "x * stride + kx - pad"
HEIGHT, WIDTH = "max((h + 2 * pad - r) / stride + 1, 0)", "max((w + 2 * pad - s) / stride + 1, 0)"


def operators(order):
    def arrange(*items):
        return ", ".join(items[axis] for axis in order)

    axes = "spatial b: n", "spatial co: k", f"spatial y: {HEIGHT}", f"spatial x: {WIDTH}"
    return plait.parse(
        KERNEL.format(
            x=arrange("n", "c", "h", "w"),
            y=arrange("n", "k", HEIGHT, WIDTH),
            axes=arrange(*axes),
            target=arrange("b", "co", "y", "x"),
            source=arrange("b", "ci", ROW, COLUMN),
            row=ROW,
            column=COLUMN,
        )
    )


def model(node, x, weights):
    graph = onnx.helper.make_graph(
        [node, onnx.helper.make_node("Relu", ["product"], ["y"])],
        "convolution",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    return onnx.helper.make_model(graph)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["first", "last"])
@pytest.mark.parametrize(("channels", "window", "stride"), [(20, 3, 1), (3, 7, 2)])
def test_matches_the_standard_operator(order, channels, window, stride):
    random = np.random.default_rng(0)
    x = random.standard_normal((2, channels, 13, 21), np.float32)
    weights = random.standard_normal((24, channels, window, window), np.float32)
    pad = window // 2
    operands = ["x", "w"], ["product"]
    standard = onnx.helper.make_node("Conv", *operands, strides=[stride] * 2, pads=[pad] * 4)
    (expected,) = ReferenceEvaluator(model(standard, x, weights)).run(None, {"x": x})

    x = x.transpose(order)
    custom = onnx.helper.make_node("Conv", *operands, domain="com.example", stride=stride, pad=pad)
    (y,) = plait.compile(model(custom, x, weights), ops=operators(order)).run({"x": x})
    assert_allclose(y, expected.transpose(order), rtol=1e-5, atol=1e-4)
