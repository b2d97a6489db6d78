"""Small graphs at the limits of the scheduler and the prover, under many choices."""

import numpy as np
import onnx
import pytest

GRAPHS = {
    "reversed reduction": """
        g (int8[144, 16, 3, 19] x) => (y)
        <int64[1] start = {-1}, int64[1] end = {-99}, int64[1] axis = {1}, int64[1] step = {-3}> {
          best = ArgMax <axis = -1> (x)
          y = Slice (best, start, end, axis, step)
        }""",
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
@pytest.mark.parametrize("options", ["", *(f"--shuffle {seed}" for seed in range(3))])
def test_agrees_with_the_interpreter(name, options, shell, tmp_path):
    text = f'<ir_version: 10, opset_import: ["" : 21]>{GRAPHS[name]}'
    model = onnx.parser.parse_model(text)
    onnx.save(model, tmp_path / "g.onnx")
    x = model.graph.input[0].type.tensor_type
    shape = [dim.dim_value or 5 + axis for axis, dim in enumerate(x.shape.dim)]
    values = np.random.default_rng(0).uniform(-9, 9, shape)
    np.save(tmp_path / "x.npy", values.astype(onnx.helper.tensor_dtype_to_np_dtype(x.elem_type)))
    shell(f"plait check g.onnx --input x=x.npy --threads 7 {options}")
