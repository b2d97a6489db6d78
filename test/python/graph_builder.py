"""Builds an ONNX graph and evaluates each node with the ONNX reference as it is added.

Every value is known at each of the graph's sizes, so a node that is invalid at one is dropped at
once. Every array also has a twin, computed with exaggerated rounding errors. Their distance gives
the tolerance, and shows which nodes are too ill-conditioned to compare.
"""

import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from reference_ops import REFERENCE_OPS

OPSET = 21
MAX_ELEMENTS = 800_000
NOISE = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-8}
EXACT = {
    *["Abs", "Ceil", "Clip", "Concat", "DepthToSpace", "Expand", "Flatten", "Floor", "Gather"],
    *["GatherElements", "Max", "MaxPool", "Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu"],
    *["Reshape", "Sign", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose"],
    *["TopK", "Trilu", "Unsqueeze", "Where"],
}


class UnsuitableError(Exception):
    """The node is invalid, too large or ill-conditioned."""


def require(condition):
    if not condition:
        raise UnsuitableError


def magnitude(array):
    return float(np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0))


@dataclass(eq=False)
class Value:
    name: str
    arrays: list
    twins: list

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def dims(self):
        """A dimension is a number, or the tuple of its sizes if they differ."""
        sizes = zip(*(array.shape for array in self.arrays), strict=True)
        return [size[0] if len(set(size)) == 1 else size for size in sizes]

    def tolerance(self, run):
        array = self.arrays[run]
        if array.dtype.kind != "f" or self.twins[run] is array:
            return 0
        distance = magnitude(self.twins[run].astype(np.float64) - array)
        return 4 * distance + NOISE[array.dtype.name] * magnitude(array)

    def declaration(self, prefix=None):
        """Names the symbols after `prefix`. Without one, it states the rank alone."""
        names = [d if isinstance(d, int) else "_".join(map(str, [prefix, *d])) for d in self.dims]
        shape = names if prefix else [None] * self.rank
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element, shape)


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.runs = self.random.choice([1, 3])
        self.has_non_finite = self.random.random() < 0.1
        # Exporters often leave it unsaid that the sizes of two inputs agree.
        self.shares_symbols = self.random.random() < 0.8
        self.nodes, self.results, self.values, self.constants = [], [], {}, set()

    def define(self, arrays, twins=None):
        value = Value(f"v{len(self.values)}", arrays, twins or arrays)
        self.values[value.name] = value
        return value

    def shapes(self, dims):
        return [[d if isinstance(d, int) else d[run] for d in dims] for run in range(self.runs)]

    def noise(self, shape, dtype, scale=1):
        require(np.prod(shape, dtype=float) <= 4 * MAX_ELEMENTS)
        if np.dtype(dtype).kind == "f":
            return np.array(scale * self.numbers.standard_normal(shape, np.float32), dtype)
        return np.array(self.numbers.integers(-5, 6, shape)).astype(dtype)

    def input(self, dims, dtype, scale=1):
        arrays = [self.noise(shape, dtype, scale) for shape in self.shapes(dims)]
        return self.define(arrays)

    def constant(self, array, dtype=None):
        value = self.define([np.array(array, dtype)] * self.runs)
        self.constants.add(value.name)
        return value

    def weights(self, dims, dtype, scale=1):
        """Returns a constant most of the time, and otherwise a new input."""
        if all(isinstance(d, int) for d in dims) and self.random.random() < 0.88:
            return self.constant(self.noise(dims, dtype, scale))
        return self.input(dims, dtype, scale)

    def add(self, op, *operands, results=None, **attributes):
        """A list of integers stands for a constant, and None for an absent operand."""
        operands = [self.constant(x, np.int64) if isinstance(x, list) else x for x in operands]
        names = [f"v{len(self.values) + i}" for i in range(results or 1)]
        node = helper.make_node(op, [x.name if x else "" for x in operands], names, **attributes)
        operands = [x for x in operands if x]
        dtypes = result_dtypes(node, operands)
        evaluator = ReferenceEvaluator(node, opsets={"": OPSET}, new_ops=REFERENCE_OPS)
        arrays, twins = [], []
        for run in range(self.runs):
            arrays.append(evaluate(evaluator, {x.name: x.arrays[run] for x in operands}, dtypes))
            twin = arrays[-1]
            if any(x.twins[run] is not x.arrays[run] for x in operands):
                twin = evaluate(evaluator, {x.name: x.twins[run] for x in operands}, dtypes)
            if op not in EXACT:
                twin = [self.disturb(array, operands[0].arrays[run]) for array in twin]
            twins.append(twin)
            for pair in zip(arrays[-1], twin, strict=True):
                require(self.is_comparable(*pair))
        pairs = zip(zip(*arrays, strict=True), zip(*twins, strict=True), strict=True)
        values = [self.define(list(array), list(twin)) for array, twin in pairs]
        self.nodes.append(node)
        return values if results else values[0]

    def disturb(self, array, operand):
        if array.dtype.kind != "f":
            return array
        size = NOISE[array.dtype.name] * max(magnitude(array), min(magnitude(operand), 1))
        signs = self.numbers.integers(0, 2, array.shape, np.int8) * 2 - 1
        return np.array(array + array.dtype.type(size) * signs, array.dtype)

    def is_comparable(self, array, twin):
        if array.dtype.kind != "f":
            return np.array_equal(array, twin) and magnitude(array) < 2**20
        finite = np.isfinite(array)
        if not finite.all() and not (self.has_non_finite and finite.mean() > 0.3):
            return False
        return (
            np.array_equal(array[~finite], twin[~finite], equal_nan=True)
            and np.isfinite(twin[finite]).all()
            and magnitude(array) < 1000
            and magnitude(twin - array) <= NOISE[array.dtype.name] ** 0.5 * magnitude(array)
        )

    def model(self, nodes, outputs):
        """Whatever `nodes` read and do not compute is a constant or an input."""
        computed = {name for node in nodes for name in node.output}
        read = dict.fromkeys([*(name for node in nodes for name in node.input if name), *outputs])
        leaves = [self.values[name] for name in read if name not in computed]
        inputs = [x for x in leaves if x.name not in self.constants]
        graph = helper.make_graph(
            nodes,
            "random",
            [x.declaration("n" if self.shares_symbols else x.name) for x in inputs],
            [self.values[name].declaration() for name in outputs],
            [
                numpy_helper.from_array(x.arrays[0], x.name)
                for x in leaves
                if x.name in self.constants
            ],
        )
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10
        )


def result_dtypes(node, operands):
    inputs = [x.declaration("n") for x in dict.fromkeys(operands)]
    graph = helper.make_graph([node], "node", inputs, [])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    try:
        model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        raise UnsuitableError from error
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    return [helper.tensor_dtype_to_np_dtype(types[name]) for name in node.output]


def evaluate(evaluator, feeds, dtypes):
    """Half precision is computed in single precision and rounded once."""
    feeds = {k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in feeds.items()}
    try:
        results = evaluator.run(None, feeds)
    except (ValueError, IndexError, RuntimeError, TypeError, ZeroDivisionError) as error:
        raise UnsuitableError from error
    require(all(np.size(array) <= MAX_ELEMENTS for array in results))
    return [np.array(array, dtype) for array, dtype in zip(results, dtypes, strict=True)]
