"""Builds and checks models of one ONNX node."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import plait.backend

random = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def between(low, high, *shape, dtype=np.int64):
    return random.integers(low, high, shape, endpoint=True).astype(dtype)


@dataclass
class Fixed:
    """An input that is an initializer."""

    array: np.ndarray


def fixed(values, dtype=None):
    return Fixed(np.asarray(values, dtype))


@dataclass
class Named:
    """An input whose dimensions are symbols wherever `dims` has a letter, and fixed at a dot."""

    dims: str
    array: np.ndarray


class Node:
    """Inputs are arrays, `Fixed`, `Named` or None. Without `expect`, which maps the arrays to the
    outputs, the ONNX reference gives them."""

    def __init__(self, op, *inputs, opset=24, outputs=1, expect=None, **attributes):
        domain, _, self.op = op.rpartition(".")
        self.expect = expect
        self.arrays = [x.array if isinstance(x, Fixed | Named) else x for x in inputs]
        self.feeds = {}
        names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
        results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
        node = helper.make_node(self.op, names, results, domain=domain, **attributes)
        declared = [helper.make_empty_tensor_value_info(name) for name in results if name]
        graph = helper.make_graph([node], self.op, [], declared)
        for name, given, array in zip(names, inputs, self.arrays, strict=True):
            if isinstance(given, Fixed):
                graph.initializer.append(numpy_helper.from_array(array, name))
            elif given is not None:
                dims = given.dims if isinstance(given, Named) else "." * array.ndim
                shape = [n if dim == "." else dim for dim, n in zip(dims, array.shape, strict=True)]
                code = helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.input.append(helper.make_tensor_value_info(name, code, shape))
                self.feeds[name] = array
        opsets = [helper.make_opsetid(name, 1 if name else opset) for name in {"", domain}]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def __repr__(self):
        return self.op

    def run(self):
        return plait.backend.run_model(self.model, self.feeds)

    def expected(self):
        if not self.expect:
            return ReferenceEvaluator(self.model).run(None, self.feeds)
        results = self.expect(*self.arrays)
        return results if isinstance(results, tuple) else [results]

    def check(self):
        assert_close(self.run(), self.expected())


def assert_close(actual, expected):
    """Floats may differ by 200 roundings of the largest finite value, or 2 if they have 16 bits."""
    for got, want in zip(actual, map(np.asarray, expected), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
            continue
        peak = np.abs(want[np.isfinite(want)]).max(initial=0)
        roundings = 2 if want.dtype.itemsize == 2 else 200
        np.testing.assert_allclose(got, want, 0, roundings * np.finfo(want.dtype).eps * peak)


def parse(text, opset=21):
    imports = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(imports + text)
