"""The Python package: what it accepts, what it returns and what it refuses."""

import gc
import re
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait

AFFINE = """
<ir_version: 10, opset_import: ["" : 21]>
affine (float[n, 4] x, float[4] gain) => (float[n, 4] y, float[4] negated) {
  y = Mul (x, gain)
  negated = Neg (gain)
}
"""
X = np.arange(12, dtype=np.float32).reshape(3, 4)
GAIN = np.float32([1, -2, 3, 0.5])
FEEDS = {"x": X, "gain": GAIN}
LARGE = 1 << 20


def refused(message):
    return pytest.raises(plait.Error, match=re.escape(message))


def compile_affine(**options):
    return plait.compile(onnx.parser.parse_model(AFFINE), **options)


@pytest.fixture(scope="module")
def model():
    return compile_affine(threads=2)


@pytest.fixture(scope="module", params=["static", "symbolic"])
def large_model(request):
    return compile_affine(dims={"n": LARGE} if request.param == "static" else None)


def test_a_model_is_a_path_or_bytes(tmp_path):
    serialized = onnx.parser.parse_model(AFFINE).SerializeToString()
    (tmp_path / "net.onnx").write_bytes(serialized)
    (tmp_path / "net.onnxtxt").write_text(AFFINE)
    for source in tmp_path / "net.onnx", str(tmp_path / "net.onnxtxt"), serialized, AFFINE.encode():
        y, negated = plait.compile(source).run(FEEDS)
        assert_array_equal(y, X * GAIN, strict=True)
        assert_array_equal(negated, -GAIN, strict=True)


def test_ports(model):
    ports = [(port.name, port.dtype, port.shape) for port in model.inputs + model.outputs]
    assert ports == [
        ("x", np.float32, ("n", 4)),
        ("gain", np.float32, (4,)),
        ("y", np.float32, ("n", 4)),
        ("negated", np.float32, (4,)),
    ]
    assert repr(model.inputs[0]) == "<Port x: f32[n, 4]>"


@pytest.mark.parametrize("sizes", [{"shapes": {"x": np.array([3, 4])}}, {"dims": {"n": 3}}])
def test_options(sizes):
    model = compile_affine(**sizes, bind={"gain": GAIN}, threads=1, precise=True, shuffle=5)
    assert [(port.name, port.shape) for port in model.inputs] == [("x", (3, 4))]
    assert_array_equal(model.run({"x": X})[0], X * GAIN)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "x",
    [
        pytest.param(np.asfortranarray(X), id="column-major"),
        pytest.param(X[::-1, ::-1], id="reversed"),
        pytest.param(np.repeat(X, 2, axis=1)[:, ::2], id="strided"),
        pytest.param(np.broadcast_to(GAIN, (5, 4)), id="broadcast"),
        pytest.param(X.astype(">f4"), id="big-endian"),
        pytest.param(misaligned(X), id="misaligned"),
        pytest.param(memoryview(X), id="buffer"),
        pytest.param(X[:0], id="empty"),
    ],
)
def test_any_layout(model, x):
    assert_array_equal(model.run({"x": x, "gain": GAIN})[0], np.asarray(x) * GAIN, strict=True)


def test_any_mapping(model):
    assert_array_equal(model.run(MappingProxyType(FEEDS))[0], X * GAIN)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bool", bool), ("u8", np.uint8), ("i64", np.longlong), ("f16", np.float16),
     ("f64", np.float64), ("bf16", ml_dtypes.bfloat16)],
)  # fmt: skip
def test_element_types_and_scalars(name, dtype):
    text = f"func @main(%x: {name}[]) -> (y: {name}[]) {{ return %x }}"
    x = np.array(1, dtype)
    (y,) = plait.compile(text.encode()).run({"x": x[()]})
    assert_array_equal(y, x, strict=True)


def test_names_are_any_bytes():
    model = plait.compile(rb'func @main(%"a\FF": f32[4]) -> (y: f32[4]) { return %"a\FF" }')
    assert model.inputs[0].name == "a\udcff"
    assert_array_equal(model.run({"a\udcff": GAIN})[0], GAIN)


@pytest.mark.parametrize("rows", [3, 10_000])
@pytest.mark.parametrize("static", [True, False])
def test_outputs_belong_to_the_caller(rows, static):
    model = compile_affine(dims={"n": rows} if static else None)
    inputs = [np.full((rows, 4), i, np.float32) for i in range(8)]
    views = [model.run({"x": x, "gain": GAIN})[0][1:] for x in inputs]
    del model
    gc.collect()
    for view, x in zip(views, inputs, strict=True):
        view += 1
        assert_array_equal(view, x[1:] * GAIN + 1)


def test_large_outputs_take_no_fresh_pages(large_model):
    feeds = {"x": np.ones((LARGE, 4), np.float32), "gain": GAIN}
    for _ in range(3):
        outputs = large_model.run(feeds)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(10):
        outputs = large_model.run(feeds)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    assert faults < outputs[0].nbytes / resource.getpagesize() / 10


def test_run_keeps_no_reference(model):
    x = X.copy()
    before = sys.getrefcount(x)
    model.run({"x": x, "gain": GAIN})
    with refused("gain"):
        model.run({"x": x, "gain": x})
    assert sys.getrefcount(x) == before


def test_threads_share_a_model(model):
    def work(seed):
        x = np.random.default_rng(seed).random((1 + 997 * seed, 4), np.float32)
        for _ in range(50):
            assert_array_equal(model.run({"x": x, "gain": GAIN})[0], x * GAIN)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(12)))


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x": X}, "input 'gain' is missing; expected f32[4]"),
        ({"x": X, "gian": GAIN}, "no input 'gian'; it takes 'x': f32[n, 4], 'gain': f32[4]"),
        ({**FEEDS, "extra": X}, "the model has no input 'extra'"),
        ({"x": X, 1: GAIN}, "expected a str, found 1"),
        ([X, GAIN], "expected a dict from input names to arrays, found list"),
        ({**FEEDS, "x": np.float64(X)}, "must be f32[n, 4], but is f64[3, 4]"),
        ({**FEEDS, "x": X.T}, "must be f32[n, 4], but is f32[4, 3]"),
        ({**FEEDS, "x": GAIN}, "must be f32[n, 4], but is f32[4]"),
        ({**FEEDS, "x": None}, "input 'x' has elements of type object"),
        ({**FEEDS, "x": np.complex64(X)}, "input 'x' has elements of type complex64"),
        ({**FEEDS, "x": [[1], [2, 3]]}, "input 'x' is not an array"),
    ],
)
def test_bad_inputs(model, feeds, message):
    with refused(message):
        model.run(feeds)
    assert_array_equal(model.run(FEEDS)[0], X * GAIN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"x": "3x4"}}, "the shape of 'x' is '3x4'; expected a sequence of integers"),
        ({"shapes": {"absent": (3, 4)}}, "absent"),
        ({"shapes": {"x": (-3, 4)}}, "-3"),
        ({"dims": {"n": 1.5}}, "dimension 'n' is 1.5; expected an integer"),
        ({"bind": {"gain": np.float64(GAIN)}}, "f64[4]"),
        ({"threads": -1}, "threads is -1; expected 0 to 1024"),
        ({"thread": 2}, "there is no option 'thread'"),
        ({"dims": [3]}, "dims is [3]; expected a dict"),
        ({"cpu": "abacus"}, "abacus"),
        ({"schedule": "absent.plait"}, "cannot read 'absent.plait'"),
    ],
)
def test_bad_options(options, message):
    with refused(message):
        compile_affine(**options)


def test_bad_models():
    with refused("absent.onnx"):
        plait.compile("absent.onnx")
    with refused("<bytes>:1:1: error:"):
        plait.compile(b"\xff is no model")
    with refused("the model is None; expected a path, bytes, an onnx.ModelProto or a plait.Module"):
        plait.compile(None)


def test_save_and_load(model, tmp_path):
    model.save(tmp_path / "net.so", prefix="affine")
    assert "affine_run(" in (tmp_path / "net.h").read_text()
    loaded = plait.load(tmp_path / "net.so", threads=1)
    assert repr(loaded.inputs + loaded.outputs) == repr(model.inputs + model.outputs)
    assert_array_equal(loaded.run(FEEDS)[0], X * GAIN)
    with refused("this model comes from a library"):
        loaded.save(tmp_path / "copy.so")
    with refused("net.h"):
        plait.load(tmp_path / "net.h")


def test_a_replaced_library_loads_anew(model, tmp_path):
    model.save(tmp_path / "net.so")
    old = plait.load(tmp_path / "net.so")
    compile_affine(bind={"gain": 2 * GAIN}).save(tmp_path / "net.so")
    assert_allclose(plait.load(tmp_path / "net.so").run({"x": X})[0], 2 * X * GAIN)
    assert_array_equal(old.run(FEEDS)[0], X * GAIN)


def test_onnx_symbols_are_hidden():
    (library,) = Path(plait.__file__).parent.glob("_native*.so")
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    assert "PyInit__native" in symbols
    assert not re.search("onnx|protobuf", symbols)
