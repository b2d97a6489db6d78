"""Compiles seeded random graphs and compares them with the ONNX reference.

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


def compare(compiled, graph):
    for run in range(graph.runs):
        feeds = {port.name: graph.values[port.name].arrays[run] for port in compiled.inputs}
        for port, got in zip(compiled.outputs, compiled.run(feeds), strict=True):
            value = graph.values[port.name]
            with np.errstate(invalid="ignore"):
                tolerance = value.tolerance(run)
            np.testing.assert_allclose(
                got, value.arrays[run], rtol=0, atol=tolerance, err_msg=port.name, strict=True
            )


def check(model, graph, options):
    resource.setrlimit(resource.RLIMIT_CPU, (HANG_CPU_SECONDS, HANG_CPU_SECONDS))
    compare(plait.compile(model, **options), graph)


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
