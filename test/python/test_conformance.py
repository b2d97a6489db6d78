"""Runs the test models that the onnx package ships through `plait.backend`."""

import fnmatch
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import plait
import plait.backend

CASES = {
    case.name: case
    for kind in ["node", "simple", "pytorch-converted", "pytorch-operator"]
    for case in load_model_tests(kind=kind)
}
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("conformance.toml").read_text())["exception"]


def mark(name):
    """A listed case must fail, and by a refusal unless the list says that its values differ."""
    for exception in EXCEPTIONS:
        if any(fnmatch.fnmatchcase(name, f"test_{pattern}") for pattern in exception["tests"]):
            raises = AssertionError if exception.get("differs") else plait.Error
            xfail = pytest.mark.xfail(reason=exception["reason"], raises=raises, strict=True)
            return pytest.param(name, marks=xfail)
    return name


def read_value(path, declared):
    data = path.read_bytes()
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def data_sets(model, folder):
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    folders = sorted(folder.glob("test_data_set_*"))
    assert folders
    for data in folders:
        yield (
            {v.name: read_value(data / f"input_{i}.pb", v) for i, v in enumerate(inputs)},
            [read_value(data / f"output_{i}.pb", v) for i, v in enumerate(model.graph.output)],
        )


def compare(actual, expected, case):
    for got, want in zip(actual, expected, strict=True):
        if isinstance(want, list):
            compare(got, want, case)
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            got, want = got.astype(np.float64), want.astype(np.float64)
            np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("name", [mark(name) for name in CASES])
def test_with_inputs(name):
    folder = Path(CASES[name].model_dir)
    model = onnx.load(folder / "model.onnx")
    prepared = plait.backend.prepare(model)
    for feeds, expected in data_sets(model, folder):
        compare(prepared.run(feeds), expected, CASES[name])
    # ONNX's body of AffineGrid takes the ranks of its values from the input `size`.
    ranks = {"size"} if fnmatch.fnmatchcase(name, "test_affine_grid_*_expanded") else set()
    assert set(prepared.bound_inputs) <= {"axes", "axis", *ranks}


@pytest.mark.parametrize("name", [mark(name) for name in CASES])
def test_with_constants(name):
    folder = Path(CASES[name].model_dir)
    for feeds, expected in data_sets(onnx.load(folder / "model.onnx"), folder):
        model = onnx.load(folder / "model.onnx")
        tensors = {value.name for value in model.graph.input if value.type.HasField("tensor_type")}
        for key in tensors & feeds.keys():
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(key), key))
        compare(plait.backend.run_model(model, feeds), expected, CASES[name])


def test_every_pattern_names_a_case():
    patterns = [pattern for exception in EXCEPTIONS for pattern in exception["tests"]]
    assert [pattern for pattern in patterns if not fnmatch.filter(CASES, f"test_{pattern}")] == []
