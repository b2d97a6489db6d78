"""Each engine, as a function from a model and its inputs to a call that gives the outputs.

An engine is imported when it is used, so only those that are asked for need be installed.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from accuracy import Array

Feeds = dict[str, Array]
Call = Callable[[], Sequence[Array]]


def load_plait(path: Path, feeds: Feeds, threads: int, **options: Any) -> Call:
    import plait

    shapes = {name: array.shape for name, array in feeds.items()}
    model = plait.compile(path, shapes=shapes, threads=threads, **options)
    return lambda: model.run(feeds)


def open_session(path: Path, threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def load_onnxruntime(path: Path, feeds: Feeds, threads: int) -> Call:
    session = open_session(path, threads)
    return lambda: session.run(None, feeds)


def load_openvino(path: Path, feeds: Feeds, threads: int) -> Call:
    # Without this module, importing OpenVINO sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feeds.items()})
    # Left alone, it computes in bfloat16 where the CPU has that.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()


def import_into_tvm(path: Path, feeds: Feeds, threads: int) -> tuple[Any, Any]:
    """Gives the module, and the host as a target."""
    os.environ["TVM_NUM_THREADS"] = str(threads)
    import onnx
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    shapes = {name: list(array.shape) for name, array in feeds.items()}
    module = relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(path), shapes))
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    return module, tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": threads})


def load_tvm(path: Path, feeds: Feeds, threads: int, records: Path | None = None) -> Call:
    """Compiles with TVM's default pipeline, after the best of MetaSchedule's `records`, if any."""
    module, target = import_into_tvm(path, feeds, threads)
    import tvm
    from tvm import relax

    if records:
        module = relax.get_pipeline(
            "static_shape_tuning", total_trials=0, target=target, work_dir=str(records)
        )(module)
    executable = tvm.compile(module, target, relax_pipeline=relax.get_default_pipeline(target))
    main = relax.VirtualMachine(executable, tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(array) for array in feeds.values()]

    def call() -> list[Array]:
        result = main(*inputs)
        return [part.numpy() for part in ([result] if hasattr(result, "numpy") else result)]

    return call


def load_iree(path: Path, feeds: Feeds, threads: int) -> Call:
    from iree import compiler, runtime
    from iree.compiler.tools.import_onnx import __main__ as importer

    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
    with tempfile.TemporaryDirectory() as folder:
        source = f"{folder}/model.mlir"
        importer.main(importer.parse_arguments([str(path.resolve()), "-o", source]))
        binary = compiler.compile_file(source, target_backends=["llvm-cpu"], extra_args=flags)
    runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    config = runtime.Config("local-task" if threads > 1 else "local-sync")
    module = runtime.VmModule.copy_buffer(config.vm_instance, binary)
    entry = next(name for name in module.function_names if "$" not in name and name != "__init")
    main = runtime.load_vm_module(module, config)[entry]
    inputs = [runtime.asdevicearray(config.device, array) for array in feeds.values()]

    def call() -> list[Array]:
        result = main(*inputs)
        return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]

    return call


@dataclass(frozen=True)
class Engine:
    title: str
    package: str
    # It takes the model, the inputs, the threads, and keywords of the engine's own.
    load: Callable[..., Call]


ENGINES = {
    "plait": Engine("plait", "plait", load_plait),
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", load_onnxruntime),
    "openvino": Engine("OpenVINO", "openvino", load_openvino),
    "tvm": Engine("TVM", "apache-tvm", load_tvm),
    "iree": Engine("IREE", "iree-base-compiler", load_iree),
}
