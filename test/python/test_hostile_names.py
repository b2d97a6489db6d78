"""Names stay text wherever plait writes them."""

import json
import re

import onnx
import pytest
from onnx import helper

NAMES = ['"]; evil [x="', "*/\n#error evil\n/*", "../../evil", "\x1b[2J%n{0}\\"]


@pytest.fixture(params=NAMES, ids=["quotes", "comment", "path", "controls"])
def name(request, tmp_path):
    """Writes a model whose input, output, node and dimension all have the name."""
    name = request.param
    ports = [helper.make_tensor_value_info(name + end, 1, [name]) for end in "xy"]
    node = helper.make_node("Relu", [name + "x"], [name + "y"], name=name)
    graph = helper.make_graph([node], name, ports[:1], ports[1:])
    onnx.save(helper.make_model(graph), tmp_path / "net.onnx")
    (tmp_path / "size").write_text(f"{name}=2")
    return name


def test_header(name, shell):
    shell("plait compile net.onnx -o net.a && clang-22 -fsyntax-only -Wall -Werror -x c net.h")


def test_json(name, shell):
    text = shell('plait bench net.onnx --dim "$(cat size)" --seconds 0 --profile --json')
    assert json.dumps(name) in json.dumps(json.loads(text))


def test_dot(name, shell):
    outside_strings = re.sub(r'"(\\.|[^"\\\n])*"', "", shell("plait inspect net.onnx --dot"))
    assert "->" in outside_strings
    assert not re.search(r'evil|"|\x1b', outside_strings)


def test_files_and_terminal(name, shell, tmp_path):
    text = shell('plait run net.onnx --dim "$(cat size)" --random-inputs --output-dir out')
    assert [path.suffix for path in (tmp_path / "out").iterdir()] == [".npy"]
    text += shell('plait bench net.onnx --dim "$(cat size)" --seconds 0 --profile')
    text += shell("plait inspect net.onnx") + shell("plait run net.onnx", status=1)
    text += shell("plait run net.onnx --random-inputs", status=1)
    assert "\x1b" not in text
    assert "\n#error" not in text
