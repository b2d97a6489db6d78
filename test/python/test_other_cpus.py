"""Libraries for CPUs other than the host's, under QEMU.

PLAIT_SEEDS=START:STOP replaces the quick slice of random graphs.
"""

import os

import numpy as np
import pytest
from emulated import Emulated
from onnx_nodes import Named, Node, assert_close, fixed, floats
from random_graph import random_graph
from test_quantized import extremes
from test_random_graphs import compare

import plait

SEEDS = range(*map(int, os.environ.get("PLAIT_SEEDS", "0:8").split(":")))
OLDEST = {"aarch64": ("generic", "cortex-a53"), "x86_64": ("x86-64", "qemu64")}

LEFT, RIGHT = floats(5, 24), floats(24, 40)
PRODUCT = Node("MatMul", Named("m.", LEFT), fixed(RIGHT))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("architecture", OLDEST)
def test_random_graph_on_the_oldest_cpu(architecture, seed, tmp_path):
    graph, outputs = random_graph(seed)
    cpu, machine = OLDEST[architecture]
    model, options = graph.model(graph.nodes, outputs), {"precise": graph.has_non_finite}
    compare(Emulated(model, tmp_path, architecture, machine, cpu=cpu, **options), graph)


@pytest.mark.parametrize(
    ("architecture", "cpus", "picks"),
    [
        (
            "x86_64",
            "x86-64,x86-64-v4,haswell,nehalem,znver2",
            {"qemu64": "x86-64", "Westmere": "nehalem", "IvyBridge": "nehalem", "EPYC": "haswell"},
        ),
        (
            "aarch64",
            "generic,neoverse-v1,neoverse-n1",
            {"cortex-a72": "generic", "cortex-a76": "neoverse-n1", "max": "neoverse-v1"},
        ),
    ],
)
def test_library_picks_the_most_capable_cpu(architecture, cpus, picks, tmp_path):
    library = Emulated(PRODUCT.model, tmp_path, architecture, None, cpu=cpus)
    for library.machine, expected in picks.items():
        assert_close(library.run(PRODUCT.feeds), [LEFT @ RIGHT])
        assert library.picked == expected


@pytest.mark.parametrize(
    ("architecture", "cpus", "machine", "message"),
    [
        ("x86_64", "x86-64-v4,haswell", "Nehalem", "for haswell, and this CPU lacks avx f16c fma"),
        ("aarch64", "neoverse-n1", "cortex-a53", "for neoverse-n1, and this CPU lacks dotprod\n"),
    ],
)
def test_cpu_that_lacks_a_feature(architecture, cpus, machine, message, tmp_path):
    library = Emulated(PRODUCT.model, tmp_path, architecture, machine, cpu=cpus)
    with pytest.raises(RuntimeError, match=f"(?s)status 1: .*{message}"):
        library.run(PRODUCT.feeds)
    assert library.picked == ""


@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize("right", [np.uint8, np.int8])
def test_integer_products_on_aarch64(left, right, tmp_path):
    a, b = extremes(left, 13, 256), extremes(right, 256, 70)
    node = Node("MatMulInteger", Named("m.", a), fixed(b))
    library = Emulated(node.model, tmp_path, "aarch64", None, cpu="generic,neoverse-n1,neoverse-v1")
    for library.machine in ["cortex-a53", "cortex-a76", "max"]:
        np.testing.assert_array_equal(library.run(node.feeds)[0], a.astype(int) @ b.astype(int))


def test_short_products_on_aarch64(tmp_path):
    a, b = extremes(np.int16, 4, 32) // 16, extremes(np.int16, 32, 8)
    module = plait.parse("""
    kernel @dot(A: i16[4, 32], B: i16[32, 8]) -> (Y: i32[4, 8]) {
      block y(spatial i: 4, spatial j: 8, reduce k: 32) {
        Y[i, j] = sum(i32(A[i, k]) * i32(B[k, j]))
      }
    }
    func @main(%a: i16[4, 32], %b: i16[32, 8]) -> (y: i32[4, 8]) {
      %y = call @dot(%a, %b)
      return %y
    }""")
    library = Emulated(module, tmp_path, "aarch64", "cortex-a53", bind={"b": b})
    np.testing.assert_array_equal(library.run({"a": a})[0], a.astype(np.int32) @ b.astype(np.int32))


def test_several_cpus_in_this_process(tmp_path):
    model = plait.compile(PRODUCT.model, cpu="x86-64,x86-64-v4,haswell")
    model.save(tmp_path / "net.so")
    (result,) = model.run(PRODUCT.feeds)
    assert_close([result], [LEFT @ RIGHT])
    np.testing.assert_array_equal(plait.load(tmp_path / "net.so").run(PRODUCT.feeds)[0], result)


def test_variants_share_equal_weights(tmp_path):
    table = floats(4096, 64)
    node = Node("Gather", fixed(table), np.array([3, 4000]))
    plait.compile(node.model, cpu="x86-64,haswell,x86-64-v4").save(tmp_path / "net.so")
    assert (tmp_path / "net.so").read_bytes().count(table.tobytes()) == 1
    assert_close(plait.load(tmp_path / "net.so").run(node.feeds), [table[[3, 4000]]])


def test_foreign_model_can_only_be_saved(tmp_path):
    model = plait.compile(PRODUCT.model, triple="aarch64-linux-gnu")
    with pytest.raises(plait.Error, match="for aarch64-unknown-linux-gnu, so it cannot run here"):
        model.run(PRODUCT.feeds)
    model.save(tmp_path / "net.so")
    with pytest.raises(plait.Error, match="is compiled for aarch64, so it cannot run here"):
        plait.load(tmp_path / "net.so")
    with pytest.raises(plait.Error, match="the cache holds only models that can run"):
        plait.compile(PRODUCT.model, triple="aarch64-linux-gnu", cache=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"triple": "aarch64-apple-darwin"}, "the triples are x86_64-linux-gnu and aarch64"),
        ({"triple": "x86_64-linux-musl"}, "the triples are x86_64-linux-gnu and aarch64"),
        ({"triple": "aarch64-linux-gnu", "cpu": "haswell"}, 'unknown CPU "haswell".*cortex-a76'),
        ({"cpu": "haswell,"}, "a name is missing among the CPUs"),
    ],
)
def test_unknown_target(options, message):
    with pytest.raises(plait.Error, match=message):
        plait.compile(PRODUCT.model, **options)
