"""Compiles seeded random graphs and compares them with the ONNX reference.

At its smallest sizes a graph is also compared with the interpreter, unless that would take long.
PLAIT_SEEDS=START:STOP replaces the quick slice.
"""

import math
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
# Long chains of borders, an empty transpose, a missing proof, and loops out of their axes' order.
HARD_SEEDS = [100371, 104023, 101341, 104212, 105976, 104466]
HANG_CPU_SECONDS = 60
# The interpreter takes seconds for this many steps.
MAX_INTERPRETED_STEPS = 4e6
PRODUCTS = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}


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


def steps_of(graph, run):
    """Roughly. A matrix product takes the root of the product of its three sizes."""
    total = 0
    for node in graph.nodes:
        names = [node.output[0], *(node.input[:2] if node.op_type in PRODUCTS else [])]
        sizes = math.prod(graph.values[name].arrays[run].size for name in names)
        total += math.sqrt(sizes) if len(names) == 3 else sizes
    return total


def compare(compiled, graph, unoptimised=None, interpreted_run=None):
    for run in range(graph.runs):
        feeds = {port.name: graph.values[port.name].arrays[run] for port in compiled.inputs}
        values = [graph.values[port.name] for port in compiled.outputs]
        references = [[value.arrays[run] for value in values]]
        if run == interpreted_run:
            references.append(unoptimised.interpret(feeds))
        for value, got, *expected in zip(values, compiled.run(feeds), *references, strict=True):
            with np.errstate(invalid="ignore"):
                tolerance = value.tolerance(run)
            for wanted in expected:
                np.testing.assert_allclose(
                    got, wanted, rtol=0, atol=tolerance, err_msg=value.name, strict=True
                )


def check(model, graph, options):
    resource.setrlimit(resource.RLIMIT_CPU, (HANG_CPU_SECONDS, HANG_CPU_SECONDS))
    steps, smallest = min((steps_of(graph, run), run) for run in range(graph.runs))
    interpreted_run = smallest if steps <= MAX_INTERPRETED_STEPS else None
    compare(plait.compile(model, **options), graph, plait.read(model), interpreted_run)


@pytest.mark.parametrize("seed", [*SEEDS, *HARD_SEEDS])
def test_random_graph(seed, tmp_path):
    graph, outputs = random_graph(seed)
    model, options = graph.model(graph.nodes, outputs), options_for(seed, graph)
    child = multiprocessing.get_context("fork").Process(target=check, args=(model, graph, options))
    child.start()
    child.join()
    if child.exitcode != 0:
        onnx.save(model, tmp_path / "model.onnx")
        pytest.fail(f"{tmp_path / 'model.onnx'} with {options} ends with {child.exitcode}")
