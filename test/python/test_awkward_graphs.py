"""Small graphs at the limits of the scheduler and the prover."""

import numpy as np
import onnx
import pytest

GRAPHS = {
    "window of padding": """
        g (float[1, 12, 1] x, float[36, 1, 3] w) => (y) {
          a = Tanh (x)
          b = Conv <group = 12, pads = [3, 2], strides = [4]> (a, w)
          y = Relu (b)
        }""",
    "size that may be empty": """
        g (float[b, n, 10, m] x) => (y) <int64[1] one = {1}, int64[1] end = {9223372036854775807}> {
          rest = Slice (x, one, end, one)
          y = GlobalAveragePool (rest)
        }""",
    "padded to windows": """
        g (float[1, h, w, 4] x) => (y)
        <int64[1] two = {2}, int64[5] none = {0, 0, 0, 0, 0}, int64[1] zero = {0},
         int64[3] tokens = {-1, 4, 4}, int64[2] last = {2, 4}> {
          size = Shape <start = 1, end = 3> (x)
          negated = Neg (size)
          extra = Mod (negated, two)
          pads = Concat <axis = 0> (none, extra, zero)
          padded = Pad (x, pads)
          whole = Shape <start = 1, end = 3> (padded)
          counts = Div (whole, two)
          rows, columns = Split <num_outputs = 2> (counts)
          shape = Concat <axis = 0> (rows, two, columns, last)
          cut = Reshape (padded, shape)
          windows = Transpose <perm = [0, 2, 1, 3, 4]> (cut)
          flat = Reshape (windows, tokens)
          y = Relu (flat)
        }""",
    "reflected volume": """
        g (float[3, 4, d, h, w] x) => (y)
        <int64[3] flat = {0, 1, -1}, int64[10] pads = {0, 0, 3, 1, 1, 0, 0, 1, 0, 1}> {
          a = Reshape (x, flat)
          b = Softmax (a)
          shape = Shape (x)
          c = Reshape (b, shape)
          y = Pad <mode = "reflect"> (c, pads)
        }""",
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("options", ["", "--shuffle 1"])
def test_agrees_with_the_interpreter(name, options, shell, tmp_path):
    text = f'<ir_version: 10, opset_import: ["" : 21]>{GRAPHS[name]}'
    model = onnx.parser.parse_model(text)
    onnx.save(model, tmp_path / "g.onnx")
    feeds = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value or 5 + axis for axis, dim in enumerate(tensor.shape.dim)]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[value.name] = np.random.default_rng(0).uniform(-9, 9, shape).astype(dtype)
    np.savez(tmp_path / "feeds.npz", **feeds)
    shell(f"plait check g.onnx --input feeds.npz --threads 7 {options}")
