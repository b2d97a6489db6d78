"""Checks that ten times the steps of a loop take at most eleven times the time and memory.

The loop is a recurrent cell that emits its state. With --history it also returns a carried value
to which each step concatenates.
A sample of either length runs the same number of steps, and the lengths take turns. The memory
is the peak that calls add to a process which has loaded the library and made a call of one step.
"""

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnx
from accuracy import Array

import plait

WIDTH = 256
SHORT, LONG, LIMIT = 1_000, 10_000, 11

MODEL = f"""
<ir_version: 10, opset_import: ["": 18]>
cell (float[n, {WIDTH}] x, float[{WIDTH}, {WIDTH}] w, float[{WIDTH}] first, float[2, 0] none)
    => (float[n, {WIDTH}] states, float[2, ?] history) {{
  length = Shape<end = 1>(x)
  steps = Squeeze(length)
  last, history, states = Loop(steps, "", first, none) <
    body = step (int64 i, bool go, float[{WIDTH}] h, float[2, ?] seen)
        => (bool again, float[{WIDTH}] next, float[2, ?] longer, float[{WIDTH}] emitted) {{
      again = Identity(go)
      row = Gather(x, i)
      mixed = MatMul(h, w)
      sum = Add(mixed, row)
      next = Tanh(sum)
      emitted = Identity(next)
      halves = Constant<value_ints = [2, -1]>()
      column = Reshape(next, halves)
      longer = Concat<axis = 1>(seen, column)
    }}>
}}
"""


def resident_kib(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def feeds_for(steps: int) -> dict[str, Array]:
    return {"x": np.random.default_rng(1).standard_normal((steps, WIDTH), np.float32)}


def peak_kib(library: Path, steps: int) -> int:
    model, feeds = plait.load(library), feeds_for(steps)
    model.run(feeds_for(1))
    before = resident_kib("VmRSS")
    for _ in range(3):
        model.run(feeds)
    # The kernel's record of the peak may lag, so the count is also taken with a result alive.
    results = model.run(feeds)
    peak = max(resident_kib("VmHWM"), resident_kib("VmRSS"))
    assert len(results[0]) == steps
    return peak - before


def seconds_per_call(library: Path) -> list[float]:
    model = plait.load(library)

    def sample(steps: int) -> float:
        feeds, calls = feeds_for(steps), LONG // steps
        model.run(feeds)
        return timeit.timeit(lambda: model.run(feeds), number=calls) / calls

    rounds = [(sample(SHORT), sample(LONG)) for _ in range(15)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--history", action="store_true")
    model = onnx.parser.parse_model(MODEL)
    if not parser.parse_args().history:
        del model.graph.output[1]
    weights = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / WIDTH
    constants: dict[str, Array] = {
        "w": weights,
        "first": np.zeros(WIDTH, np.float32),
        "none": np.zeros((2, 0), np.float32),
    }
    results = []
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "cell.so")
        plait.compile(model, bind=constants).save(library)
        for steps, seconds in zip((SHORT, LONG), seconds_per_call(library), strict=True):
            with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
                kib = fresh_process.apply(peak_kib, (library, steps))
            print(f"{steps} steps: {seconds * 1e3:.2f} ms, {kib} KiB")
            results.append((seconds, kib))
    time_ratio, memory_ratio = (long / short for short, long in zip(*results, strict=True))
    print(f"{time_ratio:.1f} times the time, and {memory_ratio:.1f} times the memory")
    return int(max(time_ratio, memory_ratio) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
