"""Checks that ten times the steps of a loop take at most eleven times the time and memory.

The loop is a recurrent cell that carries its state and emits it. Its memory is the peak that
calls add to a process which has loaded the library and made a call of one step.
"""

import multiprocessing
import re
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
cell (float[n, {WIDTH}] x, float[{WIDTH}, {WIDTH}] w, float[{WIDTH}] first)
    => (float[n, {WIDTH}] states) {{
  length = Shape<end = 1>(x)
  steps = Squeeze(length)
  last, states = Loop(steps, "", first) <
    body = step (int64 i, bool go, float[{WIDTH}] h)
        => (bool again, float[{WIDTH}] next, float[{WIDTH}] emitted) {{
      again = Identity(go)
      row = Gather(x, i)
      mixed = MatMul(h, w)
      sum = Add(mixed, row)
      next = Tanh(sum)
      emitted = Identity(next)
    }}>
}}
"""


def resident_kib(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(library: Path, steps: int) -> tuple[float, int]:
    """Gives the seconds of the fastest call, and the peak memory in KiB."""
    model = plait.load(library)
    x = np.random.default_rng(1).standard_normal((steps, WIDTH), np.float32)
    model.run({"x": x[:1]})
    before = resident_kib("VmRSS")
    seconds = min(timeit.repeat(lambda: model.run({"x": x}), number=1, repeat=30))
    # The kernel's record of the peak may lag, so the count is also taken with a result alive.
    results = model.run({"x": x})
    peak = max(resident_kib("VmHWM"), resident_kib("VmRSS"))
    assert results[0].shape == x.shape
    return seconds, peak - before


def main() -> int:
    weights = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / WIDTH
    constants: dict[str, Array] = {"w": weights, "first": np.zeros(WIDTH, np.float32)}
    results = []
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "cell.so")
        plait.compile(onnx.parser.parse_model(MODEL), bind=constants).save(library)
        for steps in (SHORT, LONG):
            with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
                seconds, kib = fresh_process.apply(measure, (library, steps))
            print(f"{steps} steps: {seconds * 1e3:.2f} ms, {kib} KiB")
            results.append((seconds, kib))
    time_ratio, memory_ratio = (long / short for short, long in zip(*results, strict=True))
    print(f"{time_ratio:.1f} times the time, and {memory_ratio:.1f} times the memory")
    return int(max(time_ratio, memory_ratio) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
