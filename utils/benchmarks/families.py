"""Writes a model of one node for each family of operators, with a small and a large input.

A dimension in which the two inputs differ is symbolic.
"""

import sys
from pathlib import Path
from typing import Any

import data_sets
import numpy as np
import onnx
from accuracy import Array
from engines import Feeds
from onnx import helper

random = np.random.default_rng(0)

# A size, or a small and a large one.
Dim = int | tuple[int, int]
# An input at both sizes.
Pair = tuple[Array, Array]


def shapes(dims: tuple[Dim, ...]) -> list[list[int]]:
    return [[dim if isinstance(dim, int) else dim[run] for dim in dims] for run in (0, 1)]


def floats(*dims: Dim, low: float = -1, high: float = 1, dtype: Any = np.float32) -> Pair:
    small, large = (random.uniform(low, high, shape).astype(dtype) for shape in shapes(dims))
    return small, large


def integers(limit: int, *dims: Dim, dtype: Any = np.int64) -> Pair:
    return floats(*dims, low=0, high=limit, dtype=dtype)


def flags(*dims: Dim) -> Pair:
    small, large = floats(*dims)
    return small > 0, large > 0


def weights(*shape: int) -> Array:
    return floats(*shape, low=-0.1, high=0.1)[0]


def boxes(*dims: Dim, reach: float) -> Pair:
    small, large = (
        np.concatenate([corner[..., :2], corner[..., :2] + corner[..., 2:] / 2], -1)
        for corner in floats(*dims, 4, low=1, high=reach)
    )
    return small, large


def node(op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> data_sets.Source:
    """An operand is a pair of inputs, None, or else a constant."""

    def write(path: Path) -> list[Feeds]:
        names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        results = [f"y{i}" for i in range(outputs)]
        declared = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph([helper.make_node(op, names, results, **attributes)], op, [], [])
        graph.output.extend(declared)
        pairs = {name: x for name, x in zip(names, operands, strict=True) if isinstance(x, tuple)}
        for name, x in zip(names, operands, strict=True):
            if name in pairs:
                sizes = zip(x[0].shape, x[1].shape, strict=True)
                shape = [a if a == b else f"n{a}_{b}" for a, b in sizes]
                code = helper.np_dtype_to_tensor_dtype(x[0].dtype)
                graph.input.append(helper.make_tensor_value_info(name, code, shape))
            elif name:
                graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(x), name))
        opsets = [helper.make_opsetid("", 23 if op == "Attention" else 21)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
        return [{name: pair[run] for name, pair in pairs.items()} for run in (0, 1)]

    return write


def recurrent(op: str, gates: int) -> data_sets.Source:
    matrices = weights(1, gates * 128, 128), weights(1, gates * 128, 128)
    return node(op, floats((8, 100), (1, 8), 128), *matrices, hidden_size=128)


ROWS, COLUMNS, SIDE, LENGTH = (8, 1024), (64, 1000), (8, 112), (16, 512)
MATRIX, IMAGE = floats(ROWS, COLUMNS), floats(1, 32, SIDE, SIDE)
HEADS = floats(1, 8, LENGTH, 64)
TWICE = np.array([1, 1, 2, 2], "f4")

# fmt: off
FAMILIES = {
    "Add": node("Add", MATRIX, floats(COLUMNS)),
    "ArgMax": node("ArgMax", MATRIX, axis=1),
    "Atan": node("Atan", MATRIX),
    "Attention": node("Attention", HEADS, HEADS, HEADS, is_causal=1),
    "AveragePool": node("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4),
    "BatchNormalization": node("BatchNormalization", IMAGE, *[weights(32) + 1] * 4),
    "BitShift": node("BitShift", *[integers(30, ROWS, COLUMNS, dtype=np.uint32)] * 2,
                     direction="RIGHT"),
    "Cast": node("Cast", MATRIX, to=onnx.TensorProto.FLOAT16),
    "Col2Im": node("Col2Im", floats((1, 32), 72, 900), [32, 32], [3, 3]),
    "Compress": node("Compress", MATRIX, flags(ROWS), axis=0),
    "Concat": node("Concat", MATRIX, MATRIX, MATRIX, axis=1),
    "Conv": node("Conv", IMAGE, weights(32, 32, 3, 3), pads=[1] * 4),
    "Conv-depthwise": node("Conv", IMAGE, weights(32, 1, 3, 3), pads=[1] * 4, group=32),
    "ConvTranspose": node("ConvTranspose", IMAGE, weights(32, 16, 4, 4), strides=[2, 2]),
    "CumSum": node("CumSum", MATRIX, 1),
    "DeformConv": node("DeformConv", IMAGE, weights(32, 32, 3, 3), floats(1, 18, SIDE, SIDE),
                       pads=[1] * 4),
    "DepthToSpace": node("DepthToSpace", IMAGE, blocksize=2, mode="CRD"),
    "DFT": node("DFT", floats((1, 256), 1024, 2)),
    "Einsum": node("Einsum", HEADS, HEADS, equation="bhqd,bhkd->bhqk"),
    "Exp": node("Exp", MATRIX),
    "Gather": node("Gather", weights(5000, 256), integers(5000, ROWS)),
    "GatherElements": node("GatherElements", MATRIX, integers(64, ROWS, COLUMNS), axis=1),
    "GatherND": node("GatherND", IMAGE, (np.zeros((4, 2), int), np.zeros((64, 2), int))),
    "Gelu": node("Gelu", MATRIX),
    "GlobalAveragePool": node("GlobalAveragePool", IMAGE),
    "GridSample": node("GridSample", IMAGE, floats(1, SIDE, SIDE, 2)),
    "GRU": recurrent("GRU", 3),
    "InstanceNormalization": node("InstanceNormalization", IMAGE, weights(32), weights(32)),
    "LayerNormalization": node("LayerNormalization", floats(ROWS, 768), weights(768)),
    "LRN": node("LRN", IMAGE, size=5),
    "LSTM": recurrent("LSTM", 4),
    "MatMul": node("MatMul", floats(LENGTH, LENGTH), floats(LENGTH, LENGTH)),
    "MaxPool": node("MaxPool", IMAGE, kernel_shape=[3, 3], strides=[2, 2]),
    "MaxPool-indices": node("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2], outputs=2),
    "Mod": node("Mod", integers(10**6, ROWS, COLUMNS), 97),
    "NonMaxSuppression": node("NonMaxSuppression", boxes(1, (50, 5000), reach=200),
                              floats(1, 4, (50, 5000)), [100], np.array([0.5], "f4")),
    "NonZero": node("NonZero", flags(ROWS, COLUMNS)),
    "OneHot": node("OneHot", integers(500, ROWS), 500, np.array([0, 1], "f4")),
    "Pad": node("Pad", IMAGE, [0, 0, 2, 2, 0, 0, 2, 2], mode="reflect"),
    "Pow": node("Pow", floats(ROWS, COLUMNS, low=0), np.float32(1.7)),
    "ReduceMax": node("ReduceMax", MATRIX, [0]),
    "ReduceSum": node("ReduceSum", MATRIX, [1]),
    "Resize-cubic": node("Resize", IMAGE, None, TWICE, mode="cubic"),
    "Resize-linear": node("Resize", IMAGE, None, TWICE, mode="linear"),
    "Resize-nearest": node("Resize", IMAGE, None, TWICE),
    "RoiAlign": node("RoiAlign", floats(1, 64, 56, 56), boxes((2, 200), reach=36),
                     integers(1, (2, 200)), output_height=7, output_width=7),
    "ScatterElements": node("ScatterElements", MATRIX, integers(64, ROWS, 32), floats(ROWS, 32),
                            axis=1, reduction="add"),
    "ScatterND": node("ScatterND", MATRIX, (np.c_[:4], np.c_[:512]), floats((4, 512), COLUMNS)),
    "Slice": node("Slice", MATRIX, [1, 1], [-1, -1], [0, 1], [1, 2]),
    "Softmax": node("Softmax", MATRIX),
    "SoftmaxCrossEntropyLoss": node("SoftmaxCrossEntropyLoss", MATRIX, integers(64, ROWS)),
    "Split": node("Split", MATRIX, axis=1, num_outputs=2, outputs=2),
    "STFT": node("STFT", floats(1, (1600, 160000), 1), 160, weights(400)),
    "Tile": node("Tile", MATRIX, [2, 2]),
    "TopK": node("TopK", MATRIX, [10], outputs=2),
    "TopK-long": node("TopK", floats((1000, 200000)), [300], outputs=2),
    "Transpose": node("Transpose", MATRIX),
    "Trilu": node("Trilu", MATRIX),
    "Unique": node("Unique", integers(1000, (100, 100000))),
    "Where": node("Where", flags(ROWS, COLUMNS), MATRIX, MATRIX),
}
# fmt: on

if __name__ == "__main__":
    sys.exit(data_sets.write_missing(FAMILIES, sys.argv[1:]))
