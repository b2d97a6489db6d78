"""Measures what tuning gains over the defaults, and prints a Markdown table.

Each model is tuned afresh, at fixed sizes. Its forms then take turns, as in race.py, and every
result must match ONNX Runtime's. The status is 1 if a search runs more than 10% over its budget,
drops a candidate, is wrong, or falls short of 97% of the defaults' speed (95% with --shuffle).
"""

import argparse
import contextlib
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import onnx
from accuracy import TOLERANCE, relative_error
from arguments import make_parser, positive
from engines import Feeds, import_into_tvm, load_onnxruntime
from race import EngineError, Worker, describe_run, find_models, make_feeds

import plait

LIMIT, SPAN = 600, 0.2
# Every layer of a quantized model rounds, so engines differ by a few steps of the output.
QUANTIZED_TOLERANCE = 3e-2


def run_metaschedule(
    path: Path, feeds: Feeds, threads: int, records: Path, batch: int, ready: Event
) -> None:
    """Tunes until it is killed. Each measurement is in `records` as soon as its batch is."""
    # Signals to the group also reach its builders and runners.
    os.setpgid(0, 0)
    os.dup2(os.open(records / "log", os.O_WRONLY | os.O_CREAT), sys.stdout.fileno())
    os.environ["TVM_NUM_THREADS"] = str(threads)
    # The first import takes some twenty seconds, which are not counted against TVM.
    import tvm.s_tir.tensor_intrin  # noqa: F401
    from tvm import relax
    from tvm.s_tir.meta_schedule.builder import LocalBuilder
    from tvm.s_tir.meta_schedule.relax_integration import tune_relax

    def build(kernel: Any, target: Any, _: Any) -> Any:
        """TVM's own function, less that import, which its workers would repeat for each batch."""
        from tvm.driver import build
        from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

        return build(
            RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(kernel), target=target
        )

    ready.set()
    module, target = import_into_tvm(path, feeds, threads)
    # With no trials, the pipeline only makes the kernels that it will later look up.
    module = relax.get_pipeline(
        "static_shape_tuning", total_trials=0, target=target, work_dir=str(records)
    )(module)
    tune_relax(
        module, {}, target, str(records), max_trials_global=10**9, num_trials_per_iter=batch,
        builder=LocalBuilder(f_build=build),
    )  # fmt: skip


def tune_tvm(path: Path, feeds: Feeds, records: Path, options: argparse.Namespace) -> int:
    """Gives MetaSchedule the budget, and returns how many schedules it measured."""
    context = multiprocessing.get_context("spawn")
    ready = context.Event()
    arguments = (path, feeds, options.threads, records, options.metaschedule, ready)
    process = context.Process(target=run_metaschedule, args=arguments)
    process.start()
    assert process.pid is not None
    try:
        while process.is_alive() and not ready.wait(1):
            pass
        process.join(options.budget)
        if process.exitcode:
            raise EngineError("fails", f"MetaSchedule stopped with status {process.exitcode}")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.join()
    whole = {}
    for file in records.glob("*.json"):
        # The kill may have cut the last line short.
        text = file.read_text()
        file.write_text(text := text[: text.rfind("\n") + 1])
        whole[file.stem] = text.count("\n")
    return whole.get("database_tuning_record", 0)


def inputs_of(path: Path) -> Feeds:
    """Those of the ONNX test data beside the model, or else made-up ones."""
    feeds = make_feeds(path)
    for position, name in enumerate(feeds):
        if (file := path.parent / f"test_data_set_0/input_{position}.pb").exists():
            feeds[name] = onnx.numpy_helper.to_array(onnx.load_tensor(str(file)))
    return feeds


def take_turns(path: Path, feeds: Feeds, workers: list[Worker], rounds: int) -> list[float]:
    """Checks each worker's result, and gives its median time."""
    nodes = onnx.load(path, load_external_data=False).graph.node
    is_quantized = any(node.op_type == "QuantizeLinear" for node in nodes)
    references = load_onnxruntime(path, feeds, 1)()
    for worker in workers:
        error = relative_error(worker.receive(), references)
        if error > (QUANTIZED_TOLERANCE if is_quantized else TOLERANCE):
            raise EngineError("wrong", f"{worker.engine} is off by {error:.1e}")
    for turn in range(rounds):
        for worker in workers[:: -1 if turn % 2 else 1]:
            worker.time(SPAN)
    return [statistics.median(worker.times) for worker in workers]


def measure(path: Path, folder: Path, options: argparse.Namespace) -> tuple[list[str], bool]:
    """Gives the cells of a row, and whether the search did as it should."""
    feeds, file, threads = inputs_of(path), folder / "tuned.plait", options.threads
    shapes = {name: array.shape for name, array in feeds.items()}
    start = time.monotonic()
    result = plait.tune(
        path, file, budget=options.budget, inputs=feeds, shapes=shapes, threads=threads,
        shuffle=options.shuffle,
    )  # fmt: skip
    seconds = time.monotonic() - start
    print(result, *result.dropped, sep="\n", file=sys.stderr)
    measured = tune_tvm(path, feeds, folder, options) if options.metaschedule else 0

    workers = [
        Worker("plait", path, feeds, threads, LIMIT),
        Worker("plait", path, feeds, threads, LIMIT, schedule=file, shuffle=options.shuffle),
    ]
    if options.metaschedule:
        workers += [Worker("tvm", path, feeds, threads, LIMIT, records=r) for r in (None, folder)]
    try:
        times = take_turns(path, feeds, workers, options.rounds)
    finally:
        for worker in workers:
            worker.close()
    pairs = zip(workers[0].times, workers[1].times, strict=True)
    gain = statistics.median(default / tuned for default, tuned in pairs)
    default, tuned, *peer = (f"{each * 1e3:.4g}" for each in times)
    cells = [f"{seconds:.1f}", str(result.trials), default, tuned, f"{gain:.3f}x", *peer]
    cells += [str(measured)] if peer else []
    is_fast = gain >= (0.97 if options.shuffle is None else 0.95)
    return cells, is_fast and seconds <= 1.1 * options.budget and not result.dropped


def main() -> int:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="ONNX models, perhaps with test data beside them")
    add("--models", nargs="*", metavar="NAME", help="built-in models (default: all, or none)")
    add("--budget", type=positive, default=60, help="seconds for a search (default: %(default)s)")
    add("--shuffle", type=int, metavar="SEED", help="start from random answers")
    add(
        "--metaschedule", type=positive, nargs="?", const=8, metavar="BATCH",
        help="give TVM's tuner the same time, with this many trials of a kernel at once (8)",
    )  # fmt: skip
    options = parser.parse_args()
    models = {str(file): file for file in options.files}
    if options.models or not models:
        models |= find_models(options.models, options.cache)

    titles = ["Search, s", "Trials", "Default, ms", "Tuned, ms", "Speed-up"]
    titles += ["TVM, ms", "MetaSchedule, ms", "Its trials"] if options.metaschedule else []
    print(describe_run(["tvm"] if options.metaschedule else [], options.threads), end="\n\n")
    print("| Model |", " | ".join(titles), "|\n| --- |" + " ---: |" * len(titles), flush=True)
    status = 0
    for name, path in models.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                cells, passes = measure(path, Path(folder), options)
            except (EngineError, plait.Error) as error:
                cells, passes = [": ".join(error.args)], False
        print("|", " | ".join([name, *cells]), "|", flush=True)
        status |= not passes
    return status


if __name__ == "__main__":
    sys.exit(main())
