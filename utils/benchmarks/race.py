"""Times plait beside other engines, and writes speed.md and speed.svg.

Each engine has a process of its own, which is stopped while another is timed. The engines take
turns over several rounds, and a time is the median of the rounds' medians. A peer is tried with
one thread and with all, and keeps the better time. Every result must match ONNX Runtime's.
"""

import argparse
import contextlib
import importlib.metadata
import multiprocessing
import os
import re
import signal
import statistics
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import report
from accuracy import TOLERANCE, Array, relative_error
from arguments import make_parser, positive
from engines import ENGINES, Feeds


class EngineError(Exception):
    """Why an engine has no time for a model: a few words, and the details."""


def serve(
    pipe: Connection, engine: str, path: Path, feeds: Feeds, threads: int, options: dict[str, Any]
) -> None:
    """Sends the outputs, and then the median time of the calls in each span that it receives."""
    # Signals to the group also reach a compiler that the engine starts.
    os.setpgid(0, 0)
    try:
        call = ENGINES[engine].load(path, feeds, threads, **options)
        pipe.send([np.array(output) for output in call()])
        while True:
            span = pipe.recv()
            times: list[float] = []
            end = time.perf_counter() + span
            while (start := time.perf_counter()) < end or not times:
                call()
                times.append(time.perf_counter() - start)
            # The first half refills the caches and wakes the threads.
            pipe.send(statistics.median(times[len(times) // 2 :]))
    except ModuleNotFoundError as error:
        pipe.send(EngineError("not installed", str(error)))
    except Exception as error:
        pipe.send(EngineError("fails", f"{type(error).__name__}: {str(error).strip()}"))


class Worker:
    """A process that holds one engine's form of a model, and runs only while it is asked."""

    def __init__(
        self, engine: str, path: Path, feeds: Feeds, threads: int, limit: float, **options: Any
    ) -> None:
        self.engine, self.limit = engine, limit
        self.times: list[float] = []
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(
            target=serve, args=(far_end, engine, path, feeds, threads, options)
        )
        self.process.start()
        far_end.close()

    def send_signal(self, number: int) -> None:
        assert self.process.pid is not None
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def receive(self) -> Any:
        if not self.pipe.poll(self.limit):
            raise EngineError("times out", f"no answer in {self.limit:g} s")
        try:
            answer = self.pipe.recv()
        except (EOFError, ConnectionError):
            raise EngineError("crashes", "the process died") from None
        if isinstance(answer, EngineError):
            raise answer
        self.send_signal(signal.SIGSTOP)
        return answer

    def time(self, span: float) -> None:
        self.send_signal(signal.SIGCONT)
        # If the process is gone, the missing answer says so.
        with contextlib.suppress(BrokenPipeError):
            self.pipe.send(span)
        self.times.append(self.receive())

    def close(self) -> None:
        if self.process.is_alive():
            self.send_signal(signal.SIGKILL)
            self.process.kill()
        self.process.join()


def make_feeds(path: Path) -> Feeds:
    """Seeded inputs. An unknown size is 1, and integers are ones, which suit a mask or an index."""
    graph = onnx.load(path, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    random = np.random.default_rng(0)
    feeds: Feeds = {}
    for port in graph.input:
        if port.name not in constants:
            shape = [max(dim.dim_value, 1) for dim in port.type.tensor_type.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
            values = random.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
            feeds[port.name] = values.astype(dtype)
    return feeds


def race(path: Path, engines: list[str], options: argparse.Namespace) -> report.Row:
    feeds = make_feeds(path)
    row: report.Row = dict.fromkeys(engines, "no reference")
    references: list[Array] = []
    workers: list[Worker] = []

    @contextlib.contextmanager
    def watching(worker: Worker) -> Iterator[None]:
        try:
            yield
        except EngineError as error:
            row[worker.engine], details = error.args
            print(f"{path.stem}: {worker.engine} {error.args[0]}: {details[:400]}", file=sys.stderr)
            worker.close()
            workers.remove(worker)

    try:
        for engine in sorted(engines, key=lambda name: name != "onnxruntime"):
            counts = {options.threads} if engine == "plait" else {options.threads, 1}
            for threads in sorted(counts, reverse=True):
                workers.append(worker := Worker(engine, path, feeds, threads, options.limit))
                with watching(worker):
                    outputs = worker.receive()
                    references = references or outputs
                    if (error := relative_error(outputs, references)) > options.tolerance:
                        raise EngineError("wrong", f"it is off by {error:.1e}")
                if worker not in workers:
                    break
            if not references:
                return row
        for _ in range(options.rounds):
            for worker in workers.copy():
                with watching(worker):
                    worker.time(options.span / 1e3)
            workers.reverse()
        for engine in {worker.engine for worker in workers}:
            row[engine] = min(statistics.median(w.times) for w in workers if w.engine == engine)
        return row
    finally:
        for worker in workers:
            worker.close()


def find_models(names: list[str] | None, folder: Path) -> dict[str, Path]:
    """Builds those that the folder lacks, which alone needs PyTorch."""
    if names is None or not all((folder / f"{name}.onnx").exists() for name in names):
        import networks

        names = names or list(networks.NETWORKS)
        if unknown := set(names) - set(networks.NETWORKS):
            sys.exit(f"no model is called {min(unknown)}; choose from {[*networks.NETWORKS]}")
        for name in names:
            if not (folder / f"{name}.onnx").exists():
                print(f"building {name}", file=sys.stderr)
                networks.build(name, folder / f"{name}.onnx")
    return {name: folder / f"{name}.onnx" for name in names}


def describe_run(engines: list[str], threads: int) -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [*cpu[:1], f"threads: {threads}"]
    for engine in (ENGINES[name] for name in engines):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            parts.append(f"{engine.title} {importlib.metadata.version(engine.package)}")
    return "; ".join(parts)


def parse_options() -> argparse.Namespace:
    peers = [name for name in ENGINES if name != "plait"]
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="further ONNX models")
    add("--models", nargs="*", metavar="NAME", help="the built-in models to time (default: all)")
    add("--peers", nargs="*", choices=peers, default=peers, help="ONNX Runtime always runs")
    add("--output", type=Path, default=Path(), help="the folder for the table and the chart")
    add("--span", type=positive, default=300, help="milliseconds in a turn (default: %(default)s)")
    add("--limit", type=positive, default=300, help="seconds for a compile (default: %(default)s)")
    add("--tolerance", type=float, default=TOLERANCE, help="for results (default: %(default)s)")
    options = parser.parse_args()
    for file in options.files:
        try:
            make_feeds(file)
        except Exception as error:
            parser.error(f"{file} is not an ONNX model with tensors as inputs: {error}")
    return options


def main() -> int:
    options = parse_options()
    engines = [name for name in ENGINES if name in {"plait", "onnxruntime", *options.peers}]
    models = find_models(options.models, options.cache) | {str(f): f for f in options.files}
    options.output.mkdir(parents=True, exist_ok=True)
    caption = describe_run(engines, options.threads)
    rows: dict[str, report.Row] = {}
    table = ""
    for name, path in models.items():
        print(f"timing {name}", file=sys.stderr)
        rows[name] = race(path, engines, options)
        # A run that is interrupted keeps the models that it finished.
        table = report.table(rows, caption)
        (options.output / "speed.md").write_text(table, encoding="utf-8")
        (options.output / "speed.svg").write_text(report.chart(rows, caption), encoding="utf-8")
    print(table, end="")
    return any(isinstance(row["plait"], str) for row in rows.values())


if __name__ == "__main__":
    sys.exit(main())
