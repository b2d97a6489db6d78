"""The part of ONNX Runtime's interface that programs use to run a model on a CPU."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from plait import _native
from plait._options import Options, Path

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    """plait always optimizes fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """It has no effect: plait decides how its threads share the work."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """The thread count and the dimensions matter. Other settings are kept and have no effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.enable_profiling = False
        self.log_severity_level = -1
        self._dims: dict[str, int] = {}
        self._entries: dict[str, str] = {}

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return self._entries[key]


class RunOptions:
    """Its settings have no effect."""


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dimension is a number, or the text of a symbolic expression."""

    name: str
    type: str
    shape: list[int | str]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(port: _native.Port) -> NodeArg:
    element = {"float32": "float", "float64": "double"}.get(port.dtype.name, port.dtype.name)
    return NodeArg(port.name, f"tensor({element})", list(port.shape))


def _default_cache() -> _native.Cache | None:
    try:
        return _native.Cache(None)
    except _native.Error as error:
        warnings.warn(f"{error}; the model is compiled at every start", stacklevel=3)
        return None


class InferenceSession:
    """Compiles a model, or loads it from the cache on disk. Every provider stands for the CPU."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: object,
    ) -> None:
        # These names are mangled, since subclasses have attributes of their own.
        self.__source = path_or_bytes
        self.__options = sess_options or SessionOptions()
        options: Options = {
            "threads": max(self.__options.intra_op_num_threads, 0),
            "dims": self.__options._dims,
        }
        self.__model = _native.compile(path_or_bytes, options, _default_cache())
        self.__positions = {port.name: i for i, port in enumerate(self.__model.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or all of them. A list for a tensor takes its element type."""
        if list in map(type, input_feed.values()):
            input_feed = self.__convert_lists(input_feed)
        outputs = self.__model.run(input_feed)
        if not output_names:
            return outputs
        try:
            return [outputs[self.__positions[name]] for name in output_names]
        except KeyError as name:
            known = ", ".join(map(repr, self.__positions))
            raise _native.Error(f"the model has no output {name}; it has {known}") from None

    def __convert_lists(self, input_feed: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
        feeds = dict(input_feed)
        sequences = self.__model._sequence_inputs
        for port in self.__model.inputs:
            if isinstance(feeds.get(port.name), list) and port.name not in sequences:
                try:
                    feeds[port.name] = np.array(feeds[port.name], port.dtype)
                except (OverflowError, TypeError, ValueError) as error:
                    message = f"input '{port.name}' is not an array of {port.dtype}: {error}"
                    raise _native.Error(message) from None
        return feeds

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.__model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.__model.outputs]

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """Has no effect."""

    def get_session_options(self) -> SessionOptions:
        return self.__options

    def get_modelmeta(self) -> ModelMetadata:
        """Reads the model's file again."""
        return ModelMetadata(**_native.read_metadata(self.__source))


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int, /) -> None:
    """Has no effect: plait logs nothing."""


def disable_telemetry_events() -> None:
    """Has no effect: plait sends nothing."""
