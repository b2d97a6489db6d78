"""`import plait as ort`, and the cache on disk behind it."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import plait
import plait as ort

X = np.float32([[1, 2], [3, 4]])


def save_model(path, gain, **options):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21], producer_name: "tests", model_version: 3,
         metadata_props: ["labels" : "a b"]>
        scale (float[n, 2] x) => (float[n, 2] y, int64[2] size) {
          y = Mul (x, gain)
          size = Shape (x)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([gain] * 2), "gain"))
    onnx.save(model, path, **options)
    return path


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def path(tmp_path):
    return save_model(tmp_path / "net.onnx", 2)


def entries(cache):
    """A file that is written again has another inode."""
    return {entry.name: entry.stat().st_ino for entry in cache.iterdir()}


def check(source, gain, **options):
    assert_array_equal(plait.compile(source, cache=True, **options).run({"x": X})[0], X * gain)


def test_a_session(cache, path):
    class Session(ort.InferenceSession):
        def __call__(self, x):
            return self.run(["size", "y"], {self.get_inputs()[0].name: x})

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = Session(str(path), sess_options=options, providers=ort.get_available_providers())
    size, y = session(X)
    assert_array_equal(size, [2, 2])
    assert_array_equal(y, X * 2)
    assert_array_equal(session.run(None, {"x": X.tolist()})[0], X * 2, strict=True)
    with pytest.raises(plait.Error, match="input 'x' is not an array of float32"):
        session.run(None, {"x": [[1], [2, 3]]})
    assert [(port.name, port.type, port.shape) for port in session.get_outputs()] == [
        ("y", "tensor(float)", ["n", 2]),
        ("size", "tensor(int64)", [2]),
    ]
    assert session.get_providers() == ["CPUExecutionProvider"]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.version) == ("tests", "scale", 3)
    assert meta.custom_metadata_map == {"labels": "a b"}
    with pytest.raises(plait.Error, match="the model has no output 'z'; it has 'y', 'size'"):
        session.run(["z"], {"x": X})

    options.add_free_dimension_override_by_name("n", 5)
    assert ort.InferenceSession(path.read_bytes(), options).get_inputs()[0].shape == [5, 2]


def test_a_list_for_a_sequence_stays_a_list(cache):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (seq(float[2]) items, float[1] gain) => (float[2] y) <int64 one = {1}> {
          second = SequenceAt (items, one)
          y = Mul (second, gain)
        }""")
    session = ort.InferenceSession(model.SerializeToString())
    assert_array_equal(session.run(None, {"items": list(X), "gain": [2]})[0], [6, 8])


def test_a_second_start_loads_the_first_one(cache, path):
    ort.InferenceSession(path)
    before = entries(cache)
    assert len(before) == 1
    assert cache.stat().st_mode & 0o077 == 0
    check(path.read_bytes(), 2)
    assert entries(cache) == before


def test_whatever_changes_the_code_changes_the_entry(cache, path, tmp_path):
    check(path, 2)
    variants = [{"dims": {"n": 2}}, {"precise": True}, {"threads": 77}, {"shuffle": 0}]
    for options in [*variants, {"cpu": "x86-64"}]:
        check(path, 2, **options)
    assert len(entries(cache)) == 6

    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    check(save_model(path, 3, **external), 3)
    (tmp_path / "weights").write_bytes(np.float32([5, 5]).tobytes())
    check(path, 5)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(np.float32([2, 2]).tobytes(), np.float32([7, 7]).tobytes()),
    ],
    ids=["empty", "cut", "weights"],
)
def test_a_damaged_entry_is_rebuilt(cache, path, damage):
    check(path, 2)
    (entry,) = cache.iterdir()
    sound = entry.read_bytes()
    assert damage(sound) != sound
    entry.write_bytes(damage(sound))
    check(path, 2)
    assert entry.read_bytes() == sound


def test_the_size_is_bounded(cache, path, monkeypatch):
    check(path, 2)
    (old,) = cache.iterdir()
    (cache / "notes.txt").write_text("mine")
    monkeypatch.setenv("PLAIT_CACHE_MB", "0")
    check(save_model(path, 3), 3)
    assert len(entries(cache)) == 2
    assert not old.exists()
    assert (cache / "notes.txt").exists()


def test_a_folder_that_others_can_write_is_not_used(cache, path):
    cache.mkdir()
    cache.chmod(0o777)
    with pytest.raises(plait.Error, match="in which nobody else can write"):
        plait.compile(path, cache=cache)
    with pytest.warns(UserWarning, match="the model is compiled at every start"):
        assert_array_equal(ort.InferenceSession(path).run(None, {"x": X})[0], X * 2)
    assert not entries(cache)


def test_processes_start_together(cache, path):
    script = f"""
import numpy, plait
y, _ = plait.InferenceSession({str(path)!r}).run(None, {{"x": numpy.float32([[1, 2]])}})
assert y.tolist() == [[2, 4]]
"""
    workers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert len(entries(cache)) == 1
