"""Compiles seeded random graphs and compares them with the ONNX reference and the interpreter.

PLAIT_SEEDS=START:STOP replaces the quick slice.
"""

import multiprocessing
import os
import random
import resource

import numpy as np
import onnx
import pytest
from random_graph import random_graph

import plait

SEEDS = range(*map(int, os.environ.get("PLAIT_SEEDS", "0:60").split(":")))
HANG_CPU_SECONDS = 60


def options_for(seed, graph):
    choose = random.Random(-seed - 1).choice
    runs_avx2 = np._core._multiarray_umath.__cpu_features__.get("AVX2")
    return {
        "threads": choose([1, 2, 7]),
        "cpu": choose([None, None, "haswell" if runs_avx2 else None]),
        "shuffle": choose([None, None, seed]),
        # Winograd's algorithm spreads a value that is not finite over its tile.
        "precise": graph.has_non_finite,
    }


def compare(graph, run, names, found, expected):
    for name, got, wanted in zip(names, found, expected, strict=True):
        with np.errstate(invalid="ignore"):
            tolerance = graph.values[name].tolerance(run)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=name, strict=True)


def check(model, graph, options):
    resource.setrlimit(resource.RLIMIT_CPU, (HANG_CPU_SECONDS, HANG_CPU_SECONDS))
    compiled = plait.compile(model, **options)
    names = [port.name for port in compiled.outputs]
    runs = [
        {port.name: graph.values[port.name].arrays[run] for port in compiled.inputs}
        for run in range(graph.runs)
    ]
    # The interpreter is slow, so it gets only the smallest sizes.
    smallest = min(runs, key=lambda feeds: sum(array.size for array in feeds.values()))
    for run, feeds in enumerate(runs):
        found = compiled.run(feeds)
        compare(graph, run, names, found, [graph.values[name].arrays[run] for name in names])
        if feeds is smallest:
            compare(graph, run, names, found, plait.read(model).interpret(feeds))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, tmp_path):
    graph, outputs = random_graph(seed)
    model, options = graph.model(graph.nodes, outputs), options_for(seed, graph)
    child = multiprocessing.get_context("fork").Process(target=check, args=(model, graph, options))
    child.start()
    child.join()
    if child.exitcode != 0:
        onnx.save(model, tmp_path / "model.onnx")
        pytest.fail(f"{tmp_path / 'model.onnx'} with {options} ends with {child.exitcode}")
