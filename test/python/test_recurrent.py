"""RNN, GRU and LSTM against the equations of the standard, one row at a time."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import plait

HIDDEN, WIDTH = 5, 3
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Tanh": np.tanh,
    "Softsign": lambda x: x / (1 + abs(x)),
    "LeakyRelu": lambda x: np.where(x < 0, 0.25 * x, x),
    "ScaledTanh": lambda x: 0.5 * np.tanh(2 * x),
}
DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def step(op, options, functions, x, h, c, w, r, b, p):
    def gate(which, value):
        limit = options.get("clip", np.inf)
        return ACTIVATIONS[functions[which]](np.clip(value, -limit, limit))

    wb, rb = np.split(b, 2)
    inner, outer = np.split(w @ x + wb, GATES[op]), np.split(r @ h + rb, GATES[op])
    sums = np.add(inner, outer)
    if op == "RNN":
        return gate(0, sums[0]), c
    if op == "GRU":
        z, reset = gate(0, sums[0]), gate(0, sums[1])
        if options.get("linear_before_reset"):
            recurrent = reset * outer[2]
        else:
            recurrent = r[-HIDDEN:] @ (reset * h) + rb[-HIDDEN:]
        return (1 - z) * gate(1, inner[2] + recurrent) + z * h, c
    peep = np.split(p, 3)
    i = gate(0, sums[0] + peep[0] * c)
    f = 1 - i if options.get("input_forget") else gate(0, sums[2] + peep[2] * c)
    c = f * c + i * gate(1, sums[3])
    return gate(0, sums[1] + peep[1] * c) * ACTIVATIONS[functions[2]](c), c


def reference(op, options, weights, x, lengths, h0, c0):
    y = np.zeros((len(x), *h0.shape))
    last = np.zeros((2, *h0.shape))
    count = len(DEFAULTS[op])
    for d, row in np.ndindex(h0.shape[:2]):
        functions = options.get("activations", DEFAULTS[op] * 2)[d * count :]
        times = range(lengths[row])
        state = h0[d, row], c0[d, row]
        for t in reversed(times) if d or options.get("direction") == "reverse" else times:
            state = step(op, options, functions, x[t, row], *state, *(w[d] for w in weights))
            y[t, d, row], last[:, d, row] = state[0], state
    return y, *last


def make_model(op, options, weights, directions):
    order = slice(None, None, -1 if options.get("layout") else 1)
    state = [*[directions, "batch"][order], HIDDEN]
    shapes = {"x": [*["time", "batch"][order], WIDTH], "h0": state, "c0": state}
    inputs = [helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in shapes.items()]
    inputs.append(helper.make_tensor_value_info("lengths", TensorProto.INT32, ["batch"]))
    operands = ["x", "w", "r", "b", "lengths", "h0", "c0", "p"][: 8 if op == "LSTM" else 6]
    results = ["y", "h", "c"][: 3 if op == "LSTM" else 2]
    graph = helper.make_graph(
        [helper.make_node(op, operands, results, hidden_size=HIDDEN, **options)],
        op,
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(w, name) for name, w in zip("wrbp", weights, strict=True)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)])


CASES = [
    ("RNN", {"direction": "reverse", "clip": 0.5}),
    (
        "RNN",
        {
            "direction": "bidirectional",
            "activations": ["LeakyRelu", "ScaledTanh"],
            "activation_alpha": [0.25, 0.5],
            "activation_beta": [2.0],
        },
    ),
    ("GRU", {"direction": "bidirectional", "layout": 1}),
    ("GRU", {"linear_before_reset": 1, "activations": ["Sigmoid", "Softsign"]}),
    ("LSTM", {"direction": "bidirectional"}),
    ("LSTM", {"input_forget": 1, "clip": 1.0, "layout": 1}),
]


@pytest.mark.parametrize(("op", "options"), CASES)
def test_against_the_equations(op, options):
    random = np.random.default_rng(0)

    def floats(*shape):
        return (random.standard_normal(shape) / 2).astype(np.float32)

    directions = 2 if options.get("direction") == "bidirectional" else 1
    rows = GATES[op] * HIDDEN
    shapes = [(rows, WIDTH), (rows, HIDDEN), (2 * rows,), (3 * HIDDEN,)]
    weights = [floats(directions, *shape) for shape in shapes]
    model = plait.compile(make_model(op, options, weights, directions))
    for time, lengths in [(4, [4, 0, 2]), (1, [1]), (0, [0, 0])]:
        x = floats(time, len(lengths), WIDTH)
        h0, c0 = floats(2, directions, len(lengths), HIDDEN)
        y, *states = reference(op, options, weights, x, lengths, h0, c0)
        feeds = {"x": x, "h0": h0, "c0": c0}
        if options.get("layout"):
            feeds = {name: value.swapaxes(0, 1) for name, value in feeds.items()}
            y, states = y.transpose(2, 0, 1, 3), [state.swapaxes(0, 1) for state in states]
        feeds["lengths"] = np.int32(lengths)
        for got, want in zip(model.run(feeds), [y, *states], strict=False):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, atol=1e-5)

    fixed = plait.compile(make_model(op, options, weights, directions), dims={"time": 0})
    np.testing.assert_equal(fixed.run(feeds), model.run(feeds))

    feeds["lengths"] = np.int32([0, 1])
    with pytest.raises(plait.Error, match=op):
        model.run(feeds)
