"""Every algorithm that `choose-algorithms` can pick, against NumPy in double precision."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import plait

random = np.random.default_rng(0)


STRASSEN, TAP_BY_TAP, WINOGRAD, PHASES_AS_CHANNELS, PHASES_AS_BATCH = range(1, 6)


def winograd(tile, in_registers=False, kind=WINOGRAD):
    return (tile * 1000 + in_registers) * 1000 + kind


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def model_of(op, shape, weights, **attributes):
    graph = helper.make_graph(
        [helper.make_node(op, ["x", "w"], ["y"], **attributes)],
        "one",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@pytest.fixture
def algorithms(tmp_path, shell):
    """Compiles a model with each of some algorithms in turn, and gives its text too."""

    def compile_each(model, *choices):
        (tmp_path / "one.onnx").write_bytes(model.SerializeToString())
        for choice in choices:
            shell(
                "plait-opt one.onnx --cpu skylake-avx512 --choose-layouts "
                f"--choose-algorithms=algorithm={choice} -o one.plait"
            )
            yield (tmp_path / "one.plait").read_text(), plait.compile(tmp_path / "one.plait")

    return compile_each


def correlate(x, w, stride, pads):
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[0::2], pads[1::2]])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum("nchwab,kcab->nkhw", windows[:, :, ::stride, ::stride], w, optimize=True)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("channels", "window", "stride", "pads", "choices"),
    [
        (
            20,
            (3, 3),
            1,
            [1, 1, 1, 1],
            [winograd(2), winograd(3, True), winograd(5), winograd(6, True)],
        ),
        (8, (5, 2), 1, [0, 1, 2, 0], [winograd(2), winograd(3, True)]),
        (
            3,
            (7, 7),
            2,
            [3] * 4,
            [
                winograd(2),
                winograd(3),
                winograd(2, kind=PHASES_AS_CHANNELS),
                winograd(3, True, PHASES_AS_CHANNELS),
                winograd(5, kind=PHASES_AS_CHANNELS),
            ],
        ),
    ],
)
def test_winograd(algorithms, channels, window, stride, pads, choices):
    x, w = floats(2, channels, 17, 23), floats(40, channels, *window)
    model = model_of("Conv", x.shape, w, strides=[stride] * 2, pads=pads)
    for text, compiled in algorithms(model, *choices):
        assert "winograd(" in text
        assert_close(compiled.run({"x": x})[0], correlate(x, w, stride, pads))


def test_winograd_serves_every_size(algorithms):
    w = floats(24, 16, 3, 3)
    [(_, compiled)] = algorithms(
        model_of("Conv", ["n", 16, "h", "w"], w, pads=[1] * 4), winograd(2)
    )
    for shape in [(1, 16, 1, 1), (3, 16, 9, 14), (1, 16, 40, 33)]:
        x = floats(*shape)
        assert_close(compiled.run({"x": x})[0], correlate(x, w, 1, [1] * 4))


def test_strassen_keeps_samples_apart(algorithms):
    x, w = floats(3, 37, 96), floats(96, 128)
    [(text, compiled)] = algorithms(model_of("MatMul", x.shape, w), STRASSEN)
    assert "strassen(" in text
    assert_close(compiled.run({"x": x})[0], x.astype(np.float64) @ w)
    x[1] = np.nan
    assert_close(compiled.run({"x": x})[0][::2], x[::2].astype(np.float64) @ w)


def test_strassen_for_a_pointwise_convolution(algorithms):
    x, w = floats(2, 64, 7, 5), floats(128, 64, 1, 1)
    [(text, compiled)] = algorithms(model_of("Conv", x.shape, w), STRASSEN)
    assert "strassen(" in text
    assert_close(compiled.run({"x": x})[0], correlate(x, w, 1, [0] * 4))


@pytest.mark.parametrize(
    ("dilation", "last"), [(2, winograd(6, kind=PHASES_AS_BATCH)), (9, TAP_BY_TAP)]
)
def test_dilated_convolution(algorithms, dilation, last):
    x, w = floats(2, 12, 11, 14), floats(20, 12, 3, 3)
    spread = np.zeros((20, 12, 2 * dilation + 1, 2 * dilation + 1))
    spread[:, :, ::dilation, ::dilation] = w
    model = model_of("Conv", x.shape, w, dilations=[dilation] * 2, pads=[dilation] * 4)
    choices = [winograd(2, False, PHASES_AS_BATCH), winograd(4, True, PHASES_AS_BATCH), last]
    for text, compiled in algorithms(model, *choices):
        assert ("winograd(" in text) != (text.count("conv(") == 9)
        assert_close(compiled.run({"x": x})[0], correlate(x, spread, 1, [dilation] * 4))


def test_winograd_in_one_dimension(algorithms):
    x, w = floats(2, 20, 45), floats(24, 20, 3)
    model = model_of("Conv", x.shape, w, pads=[1, 1])
    for text, compiled in algorithms(model, *map(winograd, [2, 4, 6])):
        assert "winograd(" in text
        expected = correlate(x[:, :, None], w[:, :, None], 1, [0, 1, 0, 1])[:, :, 0]
        assert_close(compiled.run({"x": x})[0], expected)


@pytest.mark.parametrize(
    ("stride", "dilation", "group"), [(2, 1, 1), (2, 2, 2), (3, 2, 1), (4, 1, 2)]
)
def test_transposed_convolution_keeps_an_infinity_to_its_taps(stride, dilation, group):
    x, w = floats(1, 2, 5, 4), floats(2, 3, 3, 3)
    x[0, 0, 2, 1] = np.inf
    expected = np.zeros(
        (1, 3 * group, 4 * stride + 2 * dilation + 1, 3 * stride + 2 * dilation + 1)
    )
    for c, a, b in np.ndindex(2, 3, 3):
        first = 3 * c * (group - 1)
        reached = expected[0, first : first + 3, a * dilation :: stride, b * dilation :: stride]
        reached[:, :5, :4] += w[c, :, a, b, None, None] * x[0, c]
    attributes = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [1, 0, 0, 1]}
    model = model_of("ConvTranspose", ["n", 2, "h", 4], w, group=group, **attributes)
    [actual] = plait.compile(model).run({"x": x})
    np.testing.assert_allclose(actual, expected[:, :, 1:, :-1], atol=1e-5)
