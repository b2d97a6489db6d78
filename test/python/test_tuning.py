"""The tuner and its files. Which candidate wins depends on timing, so no test does."""

import re
import subprocess
import time

import numpy as np
import onnx
import pytest

import plait

HEADER = '<ir_version: 10, opset_import: ["": 18]>\n'
GATED = """gated (float[batch, 8, 6, 6] x) => (float[batch, 8, 6, 6] y, float[batch, 8, 1, 1] g) {
  [conv] c = Conv<pads = [1, 1, 1, 1]>(x, w)
  [squeeze] s = GlobalAveragePool(c)
  [gate] g = Sigmoid(s)
  [scale] e = Mul(c, g)
  [skip] y = Add(e, x)
}"""
PRODUCT = """product (float[24, 40] a, float[40, 48] b) => (float[24, 48] NAME_y) {
  [NAME] NAME_y = MatMul(a, b)
}"""
FIXED = "gated.onnx --dim batch=1"
UNTIMED = "--budget 600 --trials"
random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model(HEADER + GATED)
    weights = random.standard_normal((8, 8, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "gated.onnx")
    for name in ["first", "second"]:
        (tmp_path / f"{name}.onnxtxt").write_text(HEADER + PRODUCT.replace("NAME", name))


@pytest.fixture
def tuned(tmp_path, shell):
    """Writes the file of a search that has tried nothing. Shuffled, it holds every script."""

    def write(model, output="tuned.plait", options="--shuffle 3"):
        shell(f"plait tune {model} {options} {UNTIMED} 0 -o {output}")
        return (tmp_path / output).read_text()

    return write


@pytest.mark.parametrize("shuffle", [None, 1])
def test_a_symbolic_model_stays_right_at_other_sizes(shuffle, capfd):
    result = plait.tune(
        "gated.onnx", "t.plait", budget=600, trials=3, at={"batch": 2}, shuffle=shuffle
    )
    assert result.dropped == []
    assert all(kernel.name in str(result) for kernel in result.kernels)
    model = plait.compile("gated.onnx", schedule="t.plait", shuffle=shuffle)
    module = plait.read("gated.onnx")
    for batch in [1, 5]:
        feeds = {"x": random.standard_normal((batch, 8, 6, 6), np.float32)}
        for actual, expected in zip(model.run(feeds), module.interpret(feeds), strict=True):
            assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max()
    assert capfd.readouterr().err == ""


def test_the_file_gives_the_code_in_any_model_with_the_kernel(tuned, shell):
    tuned("first.onnxtxt")
    emit = "plait compile second.onnxtxt --emit schedule"
    assert shell(f"{emit} --schedule tuned.plait") == shell(f"{emit} --shuffle 3") != shell(emit)


def test_a_run_goes_on_from_its_file(tuned, tmp_path):
    """A budget of nothing leaves no time for the comparison that could empty the file."""
    text = re.sub(r"\{\n.*\}", "{\n  unroll(j)\n}", tuned("first.onnxtxt"), flags=re.DOTALL)
    (tmp_path / "tuned.plait").write_text(text)
    plait.tune("first.onnxtxt", "tuned.plait", budget=0, shuffle=3)
    assert (tmp_path / "tuned.plait").read_text() == text


def test_a_killed_run_leaves_a_valid_file(tmp_path, shell):
    command = f"plait tune {FIXED} --shuffle 2 -o t.plait --budget 600"
    with subprocess.Popen(command.split()) as process:
        while process.poll() is None and not (tmp_path / "t.plait").exists():
            time.sleep(0.01)
        process.kill()
    shell(f"plait check {FIXED} --shuffle 2 --schedule t.plait")
    assert "warning" not in shell(f"{command} --trials 1")


def test_shards_merge_into_the_whole(tuned, shell, tmp_path):
    whole = tuned(FIXED)
    parts = [tuned(FIXED, f"{i}.plait", f"--shuffle 3 --shard {i}/2") for i in [1, 2]]
    assert all(0 < part.count("hash") < whole.count("hash") for part in parts)
    shell("plait merge 1.plait 2.plait -o merged.plait")
    assert (tmp_path / "merged.plait").read_text() == whole
    tuned("first.onnxtxt", "other.plait")
    with pytest.raises(plait.Error, match="are not shards of one search"):
        plait.merge(["1.plait", "other.plait"], "merged.plait")


def test_a_plan_decides_the_graph(shell, tmp_path):
    for answer in [0, 2000003]:
        (tmp_path / "plan.plait").write_text(f'plan {{ "conv" algorithm = {answer} }}')
        graph = shell(f"plait compile {FIXED} --schedule plan.plait --emit graph")
        assert ("winograd(" in graph) == bool(answer)
    shell(f"plait compile {FIXED} --schedule plan.plait --emit schedule -o replay.plait")
    emit = f"plait compile {FIXED} --emit scheduled --schedule"
    assert shell(f"{emit} replay.plait") == shell(f"{emit} plan.plait")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'plan { "conv" algorithm = 7 }',
            '1:8: error: the choice algorithm of "conv" is one of 0,',
        ),
        ('plan { "absent" layout = 0 }', 'this model has no choice layout of "absent"'),
        ('plan { "conv" chain = 0 "conv" chain = 1 }', 'decides chain of "conv" twice'),
        ('plan { "conv" chain', "expected '='"),
        ('schedule @k hash "0" {} schedule @l hash "0" {}', 'script has the hash "0" too'),
        ("version 99", "this text has format version 99"),
    ],
)
def test_a_bad_file_is_refused(text, message, tmp_path):
    (tmp_path / "bad.plait").write_text(text)
    with pytest.raises(plait.Error, match=re.escape(message)):
        plait.compile("gated.onnx", dims={"batch": 1}, schedule="bad.plait")


def test_a_file_that_does_not_fit_names_its_entry(tuned, shell, tmp_path):
    text = tuned("first.onnxtxt")
    run = "plait run --random-inputs --schedule tuned.plait"
    assert "error: the script @matmul fits no kernel" in shell(f"{run} {FIXED}", 1)
    assert "warning: the script @matmul fits no" in shell(f"{run} first.onnxtxt --shape a=7x40")
    assert "was tuned for --cpu" in shell(f"{run} first.onnxtxt --threads 1023")
    (tmp_path / "tuned.plait").write_text(text.replace("{\n", "{\n  parallel(k)\n"))
    assert "error: cannot apply parallel(k)" in shell(f"{run} first.onnxtxt", 1)
    assert "error: cannot apply" in shell("plait check first.onnxtxt --schedule tuned.plait", 1)


def test_the_cache_tells_tuned_files_apart(tuned, tmp_path):
    tuned("first.onnxtxt")
    for schedule in [None, "tuned.plait"]:
        plait.compile("first.onnxtxt", schedule=schedule, cache="cache")
    assert len(list((tmp_path / "cache").glob("*.so"))) == 2


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-o first.onnxtxt --dim batch=1", 1, "remove the file, or give the output another name"),
        ("-o absent/t.plait --dim batch=1", 1, "cannot write 'absent/t.plait'"),
        ("-o - --dim batch=1", 1, "a search rewrites its file"),
        ("-o t.plait", 1, "cannot make up input 'x'"),
        ("-o t.plait --at time=3", 1, 'no input has a symbolic dimension "time"'),
        ("-o t.plait --cpu haswell,x86-64", 1, "a search measures one CPU"),
        ("-o t.plait --shard 3/2", 2, "expected I/N"),
    ],
)
def test_a_bad_command_is_refused(options, status, message, shell):
    assert message in shell(f"plait tune gated.onnx {options}", status)
