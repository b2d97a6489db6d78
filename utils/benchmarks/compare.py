"""Checks and times plait against ONNX Runtime on folders of ONNX test data, and prints a table.

Each data set runs in a model that is compiled for its shapes, and in one with symbolic sizes.
The engines take turns, and only one is loaded at a time. ONNX Runtime is tried with one thread
and with all, and keeps the better time.
"""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import data_sets
import report
from accuracy import TOLERANCE, relative_error
from arguments import make_parser, positive
from engines import Call, Feeds, load_onnxruntime

import plait


def load_plait(path: Path, feeds: Feeds, is_fixed: bool, options: argparse.Namespace) -> Call:
    shapes = {name: array.shape for name, array in feeds.items() if is_fixed}
    model = plait.compile(
        path, shapes=shapes, threads=options.threads, cache=options.cache / "compiled"
    )
    return lambda: model.run(feeds)


def seconds_for(call: Call, span: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + span
    while (start := time.perf_counter()) < end or len(times) < 2:
        call()
        times.append(time.perf_counter() - start)
    # The first half fills the caches and wakes the threads.
    return statistics.median(times[len(times) // 2 :])


def time_cells(
    ours: list[Callable[[], Call]], path: Path, feeds: Feeds, options: argparse.Namespace
) -> list[str]:
    theirs = [functools.partial(load_onnxruntime, path, feeds, n) for n in {1, options.threads}]
    rounds = [
        [seconds_for(load(), options.span / 1e3) for load in ours + theirs]
        for _ in range(options.rounds)
    ]
    times = [min(column) for column in zip(*rounds, strict=True)]
    peer = min(times[len(ours) :])
    cells = [f"{report.milliseconds(own)} ({peer / own:.2f}x)" for own in times[: len(ours)]]
    return [report.milliseconds(peer), *cells]


def compare(folder: Path, options: argparse.Namespace) -> bool:
    """Prints a row for each data set, and returns whether all results are right."""
    path, is_right = folder / "model.onnx", True
    for feeds, expected in data_sets.read(folder):
        cells = [
            report.printable(folder.name),
            "x".join(map(str, next(iter(feeds.values())).shape)),
        ]
        ours: list[Callable[[], Call]] = [
            functools.partial(load_plait, path, feeds, is_fixed, options)
            for is_fixed in (True, False)
        ]
        try:
            error = max(relative_error(load()(), expected) for load in ours)
            cells.append(f"{error:.0e}")
            if not options.check:
                cells += time_cells(ours, path, feeds, options)
        except plait.Error as refusal:
            error = float("inf")
            cells.append(report.printable(str(refusal)))
        is_right &= error <= options.tolerance
        print(f"| {' | '.join(cells)} |", flush=True)
    return is_right


def main() -> int:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, help="each holds model.onnx and its data sets")
    add("--check", action="store_true", help="only compile and check")
    add("--tolerance", type=float, default=TOLERANCE, help="(default: %(default)s)")
    add("--span", type=positive, default=200, help="milliseconds in a turn (default: %(default)s)")
    options = parser.parse_args()
    for folder in options.folders:
        if not (folder / "model.onnx").is_file():
            parser.error(f"{folder} holds no model.onnx")
    print("| Model | Input | Error | ONNX Runtime | Fixed | Symbolic |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    return sum(not compare(folder, options) for folder in options.folders) > 0


if __name__ == "__main__":
    sys.exit(main())
