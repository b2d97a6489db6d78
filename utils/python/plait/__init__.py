"""Compiles ONNX models to native code.

model = plait.compile("net.onnx", threads=2)
outputs = model.run({"x": array})
"""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Unpack

from plait import _native, fn, ir
from plait._graphs import FuncBuilder, Tensor
from plait._kernels import Buffer, KernelBuilder
from plait._module import Module, Schedule, parse, read
from plait._native import Error, Expr, Model, Port, passes, primitives, symbol
from plait._options import ModelProto, Options, Path
from plait._quantize import LayerReport, Quantized, quantize
from plait._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from plait._tuning import TunedKernel, Tuning, merge, tune

__all__ = [
    "Buffer", "Error", "ExecutionMode", "Expr", "FuncBuilder", "GraphOptimizationLevel",
    "InferenceSession", "KernelBuilder", "LayerReport", "Model", "ModelMetadata", "Module",
    "NodeArg", "Options", "Port", "Quantized", "RunOptions", "Schedule", "SessionOptions", "Tensor",
    "TunedKernel", "Tuning", "compile", "disable_telemetry_events", "fn", "get_available_providers",
    "get_device", "ir", "load", "merge", "parse", "passes", "primitives", "quantize", "read",
    "set_default_logger_severity", "symbol", "tune",
]  # fmt: skip
__version__ = _native.version


def compile(
    model: Path | bytes | ModelProto | Module,
    *,
    cache: bool | Path | None = False,
    **options: Unpack[Options],
) -> Model:
    """Compiles a model. A dimension that is not given stays symbolic.

    Args:
        model: The path of a `.onnx`, `.onnxtxt` or `.plait` file, the bytes of such a
            file, an `onnx.ModelProto`, or a `Module`, which stays as it is.
        cache: Keeps the result on disk, and takes it from there if it can: in the user's
            cache for `True`, or in this folder.
        options: `shapes`, `dims`, `bind`, `state`, `ops`, `schedule`, `threads`, `cpu`,
            `triple`, `precise` and `shuffle`, as the driver has them.

    Raises:
        Error: If the model or an option is invalid or unsupported.
    """
    folder = None if isinstance(cache, bool) else cache
    return _native.compile(model, options, _native.Cache(folder) if cache else None)


def load(path: Path, *, threads: int | None = None) -> Model:
    """Loads a library that `Model.save` or `plait compile` wrote.

    A library is native code, so load only one that you trust.
    """
    return _native.load(path, threads)


def __getattr__(name: str) -> ModuleType:
    # Only this module needs the onnx package, so it is imported on first use.
    if name == "backend":
        return importlib.import_module("plait.backend")
    raise AttributeError(f"module 'plait' has no attribute '{name}'")
