"""`plait.quantize`: what it decides, and that its two outputs compute the same."""

import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import plait

random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def noise(*shape):
    return random.standard_normal(shape).astype(np.float32)


def weights(*shape, dtype=np.float32):
    return (noise(*shape) / np.prod(shape) ** 0.25).astype(dtype)


def model_of(text, opset=21, **constants):
    imports = f'"" : {opset}, "test" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    for name, array in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def error(found, expected):
    pairs = zip(found, expected, strict=True)
    return max(np.abs(np.float64(a) - b).max() / np.abs(b).max() for a, b in pairs)


def qdq(quantized):
    model = onnx.load_from_string(quantized.to_onnx())
    onnx.checker.check_model(model, full_check=True)
    return model


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def operators(model):
    short = {"QuantizeLinear": "Q", "DequantizeLinear": "DQ"}
    constants = {tensor.name for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.input and node.input[0] not in constants]
    return " ".join(short.get(node.op_type, node.op_type) for node in nodes)


def constants_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def product_types(model, **options):
    module = plait.read(model, **options)
    module.run_passes("fold", "use-integers")
    return re.findall(r"= (?:conv|matmul)\(.* : (\w+)\[", str(module))


def reasons(quantized):
    return {layer.name: layer.reason for layer in quantized.layers if layer.reason}


def check(model, *samples, within=0.05, in_float=0, **options):
    """Quantizes, and compares both forms with the model and with each other."""
    shared = {"ops": options["ops"]} if "ops" in options else {}
    quantized = plait.quantize(model, samples, **{"weight_bits": 8, **options})
    written = qdq(quantized)
    forms = [(quantized, {}), (written, shared)]
    for form, given in forms:
        assert sum(dtype != "i32" for dtype in product_types(form, **given)) == in_float
    exact, direct, imported = (
        plait.compile(form, **given).run(samples[0]) for form, given in [(model, shared), *forms]
    )
    assert error(direct, exact) <= quantized.error * 1.001 <= within
    assert error(imported, direct) < 0.01
    if not shared and written.opset_import[0].version >= 19:
        assert error(ReferenceEvaluator(written).run(None, samples[0]), direct) < 0.01
    return quantized, written


def dense(opset=21, **changed):
    text = "g (float[n, 16] x) => (float[n, 8] y) { [only] y = Gemm(x, w, b) }"
    return model_of(text, opset, **{"w": weights(16, 8), "b": noise(8), **changed})


def test_residual_block_rounds_only_before_its_convolutions():
    text = """g (float[n, 3, 8, 8] x) => (float[n, 8, 4, 4] y) {
      a = Conv <pads = [1, 1, 1, 1]> (x, w0, b)
      r = Relu(a)
      p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
      c = Conv(p, w1)
      h = HardSwish(c)
      d = Conv(h, w1)
      y = Add(d, p)
    }"""
    model = model_of(text, w0=weights(8, 3, 3, 3), w1=weights(8, 8, 1, 1), b=noise(8))
    _, written = check(model, {"x": noise(2, 3, 8, 8)}, {"x": noise(1, 3, 8, 8)})
    assert operators(written) == "Q DQ Conv Relu Q DQ MaxPool Q DQ Conv HardSwish Q DQ Conv Add"
    assert written.graph.node[-1].input[1] == "p_dequantized"
    constants = constants_of(written)
    assert constants["r_scale"] == constants["p_scale"]
    assert constants["w1_scale"].shape == (8,)
    assert sum(array.shape == (8, 8, 1, 1) for array in constants.values()) == 1


@pytest.mark.parametrize(
    ("opset", "resize"),
    [
        (9, 'Upsample <mode = "linear"> (r, s)'),
        (10, "Resize(r, s)"),
        (21, 'Resize <mode = "cubic"> (r, , s)'),
    ],
)
def test_resize_and_concat_lie_between_integers(opset, resize):
    text = f"""g (float[1, 4, 6, 6] x) => (float[1, 4, 12, 12] y) {{
      r = Conv(x, w0)
      u = {resize}
      t = ConvTranspose <strides = [2, 2]> (x, w1, b)
      j = Concat <axis = 1> (u, t)
      y = Conv(j, w2)
    }}"""
    constants = {"w0": weights(4, 4, 1, 1), "w1": weights(4, 4, 2, 2), "w2": weights(4, 8, 1, 1)}
    model = model_of(text, opset, b=noise(4), s=np.float32([1, 1, 2, 2]), **constants)
    _, written = check(model, {"x": noise(1, 4, 6, 6)})
    assert operators(written) == "Q DQ Conv Q DQ Resize Q DQ ConvTranspose Q DQ Concat Q DQ Conv"
    assert written.opset_import[0].version == max(opset, 13)


@pytest.mark.parametrize(
    ("body", "shapes"),
    [
        ("y = Gemm <transA = 1, transB = 1, alpha = 0.5, beta = 2.0> (x, w, b)", [(5, 8), (5,)]),
        ("y = Gemm(x, w, b)", [(8, 5), (8, 1)]),
        ("y = Gemm(x, w, x)", [(8, 8), ()]),
        ("y = Gemm <transA = 1> (w, x, b)", [(8, 5), (5, 1)]),
        ("p = MatMul(x, w)  y = Flatten(p)", [(2, 8, 5), ()]),
        ("t = Transpose(w)  p = MatMul(x, t)  q = MatMul(p, w)  y = Add(q, b)", [(12, 8), (8,)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_matrix_products(body, shapes, dtype):
    kind = "float" if dtype == np.float32 else "float16"
    w, b = (np.asarray(random.standard_normal(shape), dtype) for shape in shapes)
    model = model_of(f"g ({kind}[8, 8] x) => ({kind}[?, ?] y) {{ {body} }}", w=w, b=b)
    check(model, {"x": (noise(8, 8) + 1).astype(dtype)})


def test_vector_of_weights():
    model = model_of("g (float[8, 8] x) => (float[8] y) { y = MatMul(x, w) }", w=noise(8))
    feeds = {"x": noise(8, 8)}
    written = qdq(plait.quantize(model, [feeds]))
    assert operators(written) == "Q DQ MatMul"
    assert error(plait.compile(written).run(feeds), plait.compile(model).run(feeds)) < 0.05


def test_uneven_transposed_convolution():
    text = """g (float[1, 4, n] x) => (float[1, 6, ?] y) {
      y = ConvTranspose <strides = [2], pads = [1, 0]> (x, w)
    }"""
    check(model_of(text, w=weights(4, 6, 3)), {"x": noise(1, 4, 9)})


def test_layers_inside_loops_and_branches():
    text = """g (float[t, 2, 8] x, int64 steps, bool flag) => (float[2, 8] y) {
      first = Constant <value = int64 {0}> ()
      start = Gather(x, first)
      y = Loop(steps, , start) <body = b (int64 i, bool c, float[2, 8] h)
                                         => (bool d, float[2, 8] next) {
        d = Identity(c)
        row = Gather(x, i)
        sum = Add(row, h)
        z = If(flag) <
          then_branch = t () => (float[2, 8] p) { [taken] p = MatMul(sum, w) },
          else_branch = e () => (float[2, 8] q) { m = Neg(sum)  [skipped] q = Gemm(m, w) }>
        next = Tanh(z)
      }>
    }"""
    model = model_of(text, opset=17, w=weights(8, 8))
    feeds = [{"x": noise(n, 2, 8), "steps": np.array(n), "flag": np.array(True)} for n in (3, 5)]
    quantized, written = check(model, *feeds, within=0.1, in_float=1)
    assert reasons(quantized) == {"skipped": "no sample reaches it"}
    assert sum(node.op_type == "QuantizeLinear" for node in nodes_of(written.graph)) == 1


def test_sequences_are_not_rounded():
    text = """g (seq(float[2, 8]) items, float[2, 8] x, int64 i) => (float[2, 8] y) {
      given = SequenceAt(items, i)
      n = Neg(x)
      e = Erf(x)
      made = SequenceConstruct(n, e)
      taken = SequenceAt(made, i)
      a = MatMul(given, w)
      b = MatMul(taken, w)
      y = Add(a, b)
    }"""
    model = model_of(text, w=weights(8, 8))
    sample = {"items": noise(1, 2, 8), "items#sizes": np.array([[2, 8]])}
    written = qdq(plait.quantize(model, [{**sample, "x": noise(2, 8), "i": np.array(0)}]))
    assert operators(written).count("Q DQ MatMul") == 2


def test_custom_operator_and_local_function():
    ops = plait.parse("""
      kernel @"test.Shift"(X: f32[n, w]) -> (Y: f32[n, w]) {
        block shift(spatial i: n, spatial j: w) { Y[i, j] = X[i, (j + 1) % w] }
      }""")
    text = """g (float[4, 8] x) => (float[4, 8] y) {
      a = test.Layer(x, w)
      s = test.Shift(a)
      y = test.Layer(s, w)
    }
    <domain: "test", opset_import: ["" : 21]>
    Layer (x, w) => (y) { p = MatMul(x, w)  y = Relu(p) }"""
    quantized, _ = check(model_of(text, w=weights(8, 8)), {"x": noise(4, 8)}, ops=ops)
    assert "no integer form: 2 Relu, 1 test.Shift" in quantized.report


def test_what_stays_in_float_says_why():
    text = """g (int64[6] ids) => (float[6, 8] y, float[6, 6] z, float[6, 1, 6, 2] h) {
      x = Gather(table, ids)
      t = Transpose(x)
      [scores] s = MatMul(x, t)
      masked = Add(s, mask)
      p = Softmax(masked)
      [fine] y = MatMul(p, table)
      [infinite] z = MatMul(masked, ones)
      rows = Expand(x, shape)
      [cell] h = LSTM <hidden_size = 2> (rows, w, r)
    }"""
    constants = {"table": noise(6, 8) / 2, "ones": np.ones((6, 6), np.float32)}
    constants |= {"mask": np.triu(np.full((6, 6), -np.inf, np.float32), 5), "shape": [6, 6, 8]}
    model = model_of(text, w=weights(1, 8, 8), r=weights(1, 8, 2), **constants)
    quantized = plait.quantize(model, [{"ids": np.arange(6)}])
    assert reasons(quantized) == {
        "scores": "it has no constant weights",
        "infinite": "its input is not always finite",
        "cell": "LSTM has no integer form",
    }
    assert quantized.error < 0.05
    again = plait.quantize(quantized.to_onnx(), [{"ids": np.arange(6)}])
    assert reasons(again)["fine"] == "it is already quantized"
    assert again.error == 0


def test_model_without_layers_is_unchanged():
    text = "g (float[1, 1, 4, 4] x) => (float[1, 1, 8, 8] y) { y = Resize(x, , s) }"
    quantized, written = check(model_of(text, s=np.float32([1, 1, 2, 2])), {"x": noise(1, 1, 4, 4)})
    assert (operators(written), quantized.error) == ("Resize", 0)


@pytest.mark.parametrize("value", [0, 3, -1e-30])
def test_constant_tensors_get_valid_scales(value):
    w = weights(16, 8)
    w[:, 0], w[:, 1] = 0, 1e-40
    _, written = check(dense(w=w), {"x": np.full((2, 16), value, np.float32)})
    for name in ("x_scale", "w_scale"):
        assert (constants_of(written)[name] > 1e-30).all()
    # A runtime would overflow if it rounded this bias to steps of the sum.
    assert operators(written) == "Q DQ Gemm Add"


def test_methods_differ_in_what_they_clip():
    x = noise(20000, 16)
    x[0, 0] = 40

    def top(**options):
        constants = constants_of(qdq(plait.quantize(dense(), [x], **options)))
        return (255 - int(constants["x_zero_point"])) * constants["x_scale"]

    assert top(method="minmax") == pytest.approx(40, abs=0.1)
    assert top(method="percentile", percentile=99) == pytest.approx(2.33, abs=0.05)
    assert 10 < top(method="mse") < 30


def test_bias_correction_removes_the_mean_error():
    model = dense()
    quantized = plait.quantize(model, [noise(500, 16) / 8 + 3], weights_only=4)
    plain = plait.quantize(model, weights_only=4)
    unseen = {"x": noise(500, 16) / 8 + 3}
    exact, *others = (plait.compile(form).run(unseen)[0] for form in (model, quantized, plain))
    corrected, uncorrected = (np.abs((found - exact).mean(axis=0)).max() for found in others)
    assert corrected < uncorrected / 20
    measured = np.linalg.norm(others[0] - exact) / np.linalg.norm(exact)
    assert quantized.layers[0].error == pytest.approx(measured, rel=0.1)


def test_one_row_corrects_no_bias():
    model = dense()
    written = qdq(plait.quantize(model, [noise(1, 16)]))
    constants = constants_of(written)
    steps = np.float64(constants["x_scale"] * constants["w_scale"])
    whole = np.rint(constants_of(model)["b"] / steps) * steps
    np.testing.assert_array_equal(constants["y_bias"], np.float32(whole))


def with_outlier():
    """The input of `middle` has a channel that dwarfs the others, and that it ignores."""
    text = """g (float[n, 16] x) => (float[n, 16] y) {
      [first] a = Gemm(x, w, b)
      [middle] c = MatMul(a, v)
      [last] y = MatMul(c, w)
    }"""
    v, b = weights(16, 16), np.zeros(16, np.float32)
    v[0], b[0] = 0, 500
    return model_of(text, w=weights(16, 16), v=v, b=b), [{"x": noise(32, 16)}]


def test_max_error_keeps_the_harmful_layer():
    model, samples = with_outlier()
    assert plait.quantize(model, samples).error > 0.1
    quantized, _ = check(model, *samples, max_error=0.04, within=0.04, in_float=1)
    assert list(reasons(quantized)) == ["middle"]
    assert len(reasons(plait.quantize(model, samples, max_error=0))) == 3


def test_patterns_match_names_and_operators():
    model, samples = with_outlier()
    assert list(reasons(plait.quantize(model, samples, keep_float="mid.*"))) == ["middle"]
    quantized = plait.quantize(model, samples, keep_float=["Gemm", "last"])
    assert list(reasons(quantized)) == ["first", "last"]


@pytest.mark.parametrize(
    ("bits", "block", "within"), [(8, None, 0.02), (8, 64, 0.02), (4, None, 0.2), (4, 0, 0.25)]
)
def test_weights_only(bits, block, within):
    text = """g (float[1, 4, 3, 50] x) => (float[1, 72] y) {
      c = Conv(x, k)
      f = Flatten(c)
      a = MatMul(f, v)
      y = Gemm <transB = 1> (a, w)
    }"""
    model = model_of(text, 17, k=weights(4, 4, 3, 1), v=weights(200, 128), w=weights(72, 128))
    quantized = plait.quantize(model, weights_only=bits, block_size=block)
    written = qdq(quantized)
    assert operators(written) == "Conv Flatten MatMul Gemm"
    assert len(quantized.to_onnx()) < model.ByteSize() * (bits + 2) / 32
    feeds = {"x": noise(1, 4, 3, 50)}
    exact, direct = (plait.compile(form).run(feeds) for form in (model, quantized))
    assert error(direct, exact) < within
    assert error(plait.compile(written).run(feeds), direct) < 1e-5
    written.opset_import[0].version = 21
    assert error(ReferenceEvaluator(written).run(None, feeds), direct) < 1e-5
    for module in (quantized, plait.read(written)):
        module.lower("graph")
        assert str(module).count("packed_matmul(") == 2


def test_weights_fit_the_cpu():
    def largest(cpu):
        written = qdq(plait.quantize(dense(), [noise(4, 16)], cpu=cpu))
        return np.abs(constants_of(written)["w_quantized"]).max()

    assert (largest("haswell"), largest("cascadelake")) == (63, 127)


def test_every_form_of_data_gives_one_model(tmp_path):
    model, stack = dense(), noise(3, 2, 16)
    np.savez(tmp_path / "stored.npz", x=stack)
    np.savez_compressed(tmp_path / "deflated.npz", x=np.asfortranarray(stack))
    np.save(tmp_path / "bare.npy", stack)
    (tmp_path / "folder").mkdir()
    for number, x in enumerate(stack):
        np.savez(tmp_path / f"folder/{number}.npz", x=x)
    forms = [*tmp_path.iterdir(), {"x": stack}, stack, list(stack), ({"x": x} for x in stack)]
    assert len({plait.quantize(model, data).to_onnx() for data in forms}) == 1


def test_memory_does_not_grow_with_the_samples(tmp_path):
    onnx.save(dense(), tmp_path / "net.onnx")
    script = """import plait
plait.quantize("net.onnx", "data.npz", method="minmax")
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))"""

    def kilobytes(count):
        np.savez(tmp_path / "data.npz", x=np.ones((count, 4096, 16), np.float32))
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))

    assert kilobytes(160) - kilobytes(2) < 20_000


def test_saves_external_data_and_fixed_inputs(tmp_path):
    text = "g (float[n, 16] x, float[8] b) => (float[n, 8] y) { p = Gemm(x, w)  y = Sum(p, b, c) }"
    model = model_of(text, 11, w=weights(16, 8), c=noise(8))
    (tmp_path / "source").mkdir()
    source = tmp_path / "source/net.onnx"
    onnx.save(model, source, save_as_external_data=True, size_threshold=0)
    feeds, given = {"x": noise(2, 16)}, {"dims": {"n": 2}, "bind": {"b": noise(8)}}
    quantized = plait.quantize(source, [feeds], tmp_path / "out.onnx", **given)
    quantized.save(tmp_path / "out.plait")
    exact = plait.compile(source, **given).run(feeds)
    for name in ("out.onnx", "out.plait"):
        compiled = plait.compile(tmp_path / name)
        assert [port.shape for port in compiled.inputs] == [(2, 16)]
        assert error(compiled.run(feeds), exact) < 0.05


def test_unnamed_dimension_is_fixed_in_the_output():
    model = model_of("g (float[?, 16] x) => (float[?, 8] y) { y = MatMul(x, w) }", w=weights(16, 8))
    quantized = plait.quantize(model, [{"x": noise(2, 16)}], dims={"x_0": 2})
    assert [port.shape for port in plait.compile(quantized.to_onnx()).inputs] == [(2, 16)]


def test_output_without_a_shape_gets_none():
    model = model_of("g (float[n, 16] x) => (float[] y) { y = MatMul(x, w) }", w=weights(16, 8))
    quantized = plait.quantize(model, [{"x": noise(2, 16)}], shapes={"x": (2, 16)})
    (output,) = onnx.load_from_string(quantized.to_onnx()).graph.output
    assert not output.type.tensor_type.HasField("shape")


def test_faulty_conversion_is_refused(tmp_path):
    """From opset 13 on, Hardmax no longer flattens, and ONNX's converter overlooks that."""
    text = "g (float[2, 3, 4] x) => (float[2, 3, 4] y) { p = MatMul(x, w)  y = Hardmax(p) }"
    quantized = plait.quantize(model_of(text, 11, w=weights(4, 4)), [noise(2, 3, 4)])
    with pytest.raises(plait.Error, match="to opset 13 changes its results"):
        quantized.save(tmp_path / "out.onnx")
    assert plait.compile(quantized).run({"x": noise(2, 3, 4)})[0].sum() == 2


def test_onnx_runtime_agrees():
    model, samples = with_outlier()
    quantized = plait.quantize(model, samples, keep_float="middle")
    found = onnxruntime.InferenceSession(quantized.to_onnx()).run(None, samples[0])
    assert error(found, plait.compile(quantized).run(samples[0])) < 0.01


GOOD = {"x": noise(2, 16)}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (None, {}, "needs calibration data"),
        ([], {}, "it has no sample"),
        ({"x": noise(0, 2, 16)}, {}, "it has no sample"),
        ({"x": noise(2, 2, 16), "z": noise(3)}, {}, "equally many samples"),
        ([GOOD, {"x": noise(0, 16)}], {}, "sample 1: it is empty"),
        ([GOOD, {"z": noise(2, 16)}], {}, "sample 1: the model has no input 'z'"),
        ([GOOD, {}], {}, "sample 1: input 'x' is missing"),
        ([GOOD, {"x": noise(2, 15)}], {}, r"sample 1: input 'x' is f32\[2, 15\]; expected f32\[n"),
        ([{"x": np.ones((2, 16))}], {}, r"sample 0: input 'x' is f64"),
        ([GOOD, GOOD, {"x": GOOD["x"] * np.inf}], {}, "sample 2: input 'x' holds -?inf"),
        ([GOOD, {"x": GOOD["x"] * np.nan}], {}, "sample 1: input 'x' holds nan"),
        ([GOOD], {"keep_float": "("}, "is no RE2 pattern"),
        ([GOOD], {"keep_float": "on"}, 'of no node; one is called "only"'),
        ([GOOD], {"method": "entropy"}, "expected one of minmax, mse, percentile"),
        ([GOOD], {"max_error": -1}, "expected 0 or more"),
        (None, {"weights_only": 3}, "8 or 4 bits, not 3"),
        (None, {"weights_only": 4, "block_size": 24}, "expected a power of two"),
        (None, {"weights_only": 8, "max_error": 0.1}, "needs calibration data"),
    ],
)
def test_refusals_leave_the_source(tmp_path, data, options, message):
    path, content = tmp_path / "net.onnx", dense().SerializeToString()
    path.write_bytes(content)
    with pytest.raises(plait.Error, match=message):
        plait.quantize(path, data, path, **options)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)
