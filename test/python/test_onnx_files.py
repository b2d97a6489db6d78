"""How ONNX files are read: their versions, their tensors and their damage."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_nodes import floats, parse

import plait
import plait.backend

X = floats(2, 3)
W = floats(2, 3)


def scaling(opset=21):
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Mul(x, w) }", opset)
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def run(model):
    return plait.compile(model).run({"x": X})[0]


@pytest.fixture
def external(tmp_path):
    """The path of a model whose weights are in `w.bin`, in a folder of its own."""
    path = tmp_path / "model" / "net.onnx"
    path.parent.mkdir()
    onnx.save(scaling(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def change_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(e for e in model.graph.initializer[0].external_data if e.key == key).value = value
    path.write_bytes(model.SerializeToString())


def test_external_data(external):
    np.testing.assert_array_equal(run(external), X * W)


def test_external_data_at_an_odd_offset(external):
    external.with_name("w.bin").write_bytes(b"abc" + W.tobytes())
    change_entry(external, "offset", "3")
    np.testing.assert_array_equal(run(external), X * W)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "gone.bin", 'cannot read its data file "gone.bin"'),
        ("location", "../outside.bin", "is outside the model's folder"),
        ("location", "link.bin", "links outside the model's folder"),
        ("offset", "8", "24 bytes at offset 8, but .* has only 24"),
        ("offset", "-1", "is no number of bytes"),
        ("length", "20", "takes 24 bytes, but there are 20"),
    ],
)
def test_bad_external_data(external, tmp_path, key, value, message):
    (tmp_path / "outside.bin").write_bytes(W.tobytes())
    external.with_name("link.bin").symlink_to(tmp_path / "outside.bin")
    change_entry(external, key, value)
    with pytest.raises(plait.Error, match=f'tensor "w": .*{message}'):
        plait.compile(external)


def test_an_initializer_among_the_inputs_is_a_constant():
    model = scaling()
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [2, 3]))
    assert [port.name for port in plait.compile(model).inputs] == ["x"]


def test_a_file_of_the_first_exporters():
    model = parse("""g (float[2, 3] x) => (float[3, 2] y) {
        t = Transpose <perm = [1, 0]> (x)
        y = LeakyRelu <alpha = 0.5> (t) }""")
    model.ir_version = 1
    model.ClearField("opset_import")
    for node in model.graph.node:
        node.attribute[0].ClearField("type")
    np.testing.assert_array_equal(run(model), np.maximum(X, X / 2).T)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(indices):
    model = scaling()
    model.graph.ClearField("initializer")
    values = numpy_helper.from_array(np.float32([2, 3]), "w")
    places = numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    np.testing.assert_array_equal(run(model), X * np.float32([[0, 2, 0], [0, 0, 3]]))
    model.graph.sparse_initializer[0].dims[1] = 2
    with pytest.raises(plait.Error, match=r"is outside f32\[2, 2\]"):
        plait.compile(model)


def test_packed_weights_keep_their_type_as_they_move():
    model = parse("""g (float[2, 3] x) => (float[2, 3] y) <float step = {0.5}> {
        moved = Transpose(packed)
        w = DequantizeLinear(moved, step)
        y = Mul(x, w) }""")
    steps = np.float32([[-8, 7], [-1, 0], [3, -4]])
    model.graph.initializer.append(numpy_helper.from_array(steps.astype(ml_dtypes.int4), "packed"))
    np.testing.assert_array_equal(run(model), X * steps.T / 2)


def test_every_truncation_is_refused(tmp_path):
    data, path = scaling().SerializeToString(), tmp_path / "cut.onnx"
    # The last operator set is one that no node uses.
    for length in range(data.rindex(b"local") - 4):
        path.write_bytes(data[:length])
        with pytest.raises(plait.Error, match=r"cut\.onnx.* is not an ONNX model, or is truncated"):
            plait.compile(path)


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "net.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(plait.Error, match="git lfs pull"):
        plait.compile(tmp_path / "net.onnx")


def test_the_backend_compiles_again_for_another_shape():
    text = r'g (float[2, 3] x, int64[2] "a \"b\"") => (y) { y = Reshape(x, "a \"b\"") }'
    prepared = plait.backend.prepare(parse(text))
    for shape in [(3, 2), (3, 2), (1, 6)]:
        np.testing.assert_array_equal(prepared.run([X, np.array(shape)])["y"], X.reshape(shape))
    with pytest.raises(plait.Error, match="expected the inputs"):
        prepared.run(X)
