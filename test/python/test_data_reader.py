"""Calibration data that comes from ONNX Runtime's kind of reader."""

from types import SimpleNamespace

import numpy as np

import plait

MODEL = b"""<ir_version: 8, opset_import: ["" : 17]>
net (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {3, -1, 1, 2}> { y = MatMul(x, w) }"""


def test_a_reader_may_give_bare_arrays():
    stack = np.random.default_rng(0).standard_normal((3, 4, 2), np.float32)
    reader = SimpleNamespace(get_next=iter([*stack, None]).__next__)
    assert plait.quantize(MODEL, reader).to_onnx() == plait.quantize(MODEL, stack).to_onnx()
