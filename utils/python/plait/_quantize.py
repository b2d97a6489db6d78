"""Post-training quantization."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import IO, Any, Literal, NamedTuple, Protocol, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plait import _native
from plait._module import Module
from plait._native import Error
from plait._options import ModelProto, PassOptions, Path, ReadOptions

Sample: TypeAlias = Mapping[str, ArrayLike] | NDArray[Any]


class DataReader(Protocol):
    """ONNX Runtime's `CalibrationDataReader`."""

    def get_next(self) -> Sample | None: ...


Data: TypeAlias = Path | Mapping[str, ArrayLike] | Iterable[Sample] | DataReader


class _Options(ReadOptions, PassOptions, total=False):
    pass


class LayerReport(NamedTuple):
    """What became of one convolution or matrix product.

    Attributes:
        weight_bits: 0 if it stays in float, for `reason`.
        error: The root mean square of what it adds to its result, relative to that.
    """

    name: str
    operator: str
    weight_bits: int
    error: float | None
    reason: str


class Quantized(Module):
    """A quantized module, which `plait.compile` takes as any other.

    Attributes:
        report: What `plait quantize` prints.
        layers: The rows of that.
        error: The largest difference of an output on the samples, relative to that output's
            largest magnitude. It is `None` without samples.
    """

    def __init__(self, result: _native.Quantized) -> None:
        self._result = result
        self._handle = result.module()
        self.report = result.report()
        self.layers = [LayerReport(*row) for row in result.layers()]
        self.error = result.error()

    def save(self, path: Path) -> None:
        """Writes `X.plait`, or `X.onnx` in QDQ form, which shows no later edit of the module."""
        if os.fspath(path).endswith(".plait"):
            super().save(path)
        else:
            self._result.save(path)

    def to_onnx(self) -> bytes:
        """The serialized model in QDQ form."""
        return self._result.to_onnx()


def _feeds(sample: object) -> dict[str, Any]:
    """A bare array feeds a model's only input."""
    if isinstance(sample, Mapping):
        return dict(sample)
    if hasattr(sample, "__array__"):
        return {"": sample}
    raise Error(f"a calibration sample is {type(sample).__name__}; expected a dict of arrays")


class _Listed:
    def __init__(self, samples: Sequence[Sample] | NDArray[Any]) -> None:
        self._samples = samples

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return _feeds(self._samples[index])


class _Stacked:
    def __init__(self, stacks: Mapping[str, ArrayLike]) -> None:
        self._stacks = {name: np.asarray(stack) for name, stack in stacks.items()}
        if len({stack.shape[:1] for stack in self._stacks.values()} - {()}) > 1 or any(
            stack.ndim == 0 for stack in self._stacks.values()
        ):
            shapes = {name: stack.shape for name, stack in self._stacks.items()}
            raise Error(f"the calibration arrays must stack equally many samples, but are {shapes}")

    def __len__(self) -> int:
        return min(map(len, self._stacks.values()), default=0)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: stack[index, ...] for name, stack in self._stacks.items()}


class _Spooled:
    """Keeps in a file the samples that come only once, since calibration takes several passes."""

    def __init__(self, samples: Iterable[object], file: IO[bytes]) -> None:
        self._file = file
        self._offsets = []
        for sample in samples:
            self._offsets.append(file.tell())
            pickle.dump({name: np.asarray(value) for name, value in _feeds(sample).items()}, file)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> Any:
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)


def _drain(get_next: Callable[[], Sample | None]) -> Iterator[Sample]:
    # `iter(get_next, None)` would compare an array with `None` element by element.
    while (sample := get_next()) is not None:
        yield sample


def _samples(data: Data | None, files: ExitStack) -> object:
    """A path as a `str`, or else something that gives a dict for each index."""
    if data is None:
        return None
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, Mapping):
        return _Stacked(data)
    if isinstance(data, np.ndarray):
        return _Stacked({"": data})
    if isinstance(data, list | tuple):
        return _Listed(data)
    if hasattr(data, "get_next"):
        data = _drain(data.get_next)
    if not isinstance(data, Iterable):
        raise Error(f"calibration is {data!r}; expected a path, a dict of arrays or samples")
    return _Spooled(data, files.enter_context(tempfile.TemporaryFile()))


def quantize(
    model: Path | bytes | ModelProto | Module,
    calibration: Data | None = None,
    output: Path | None = None,
    *,
    method: Literal["minmax", "percentile", "mse"] = "mse",
    percentile: float = 99.999,
    keep_float: str | Sequence[str] = (),
    max_error: float | None = None,
    weights_only: Literal[8, 4] | None = None,
    block_size: int | None = None,
    weight_bits: Literal[8, 7] | None = None,
    **options: Unpack[_Options],
) -> Quantized:
    """Quantizes a model. The keywords mirror the options of `plait quantize`.

    Args:
        model: Whatever `compile` takes.
        calibration: The path of a `.npz` file or a folder, a dict of arrays that stack the
            samples on a new first axis, or any iterable with a dict of arrays for each sample.
        output: A `.onnx` or `.plait` file to save the result in.
        method: How each tensor's range follows from the samples.
        percentile: The share of the values that the method `percentile` keeps, at each end.
        keep_float: RE2 patterns for the whole names, or the operators, of nodes.
        max_error: Keeps layers in float until `Quantized.error` is at most this.
        weights_only: Quantizes only the weights, to so many bits. It needs no data.
        block_size: How many such weights share a scale, or 0 for a whole channel.
        weight_bits: The bits of the weights of integer products.

    Raises:
        Error: If the model, the data or an option is invalid or unsupported.
    """
    own = {
        "method": method,
        "percentile": percentile,
        "keep_float": [keep_float] if isinstance(keep_float, str) else keep_float,
        "max_error": max_error,
        "weights_only": weights_only,
        "block_size": block_size,
        "weight_bits": weight_bits,
    }
    with ExitStack() as files:
        samples = _samples(calibration, files)
        return Quantized(_native.quantize(model, samples, output, own, dict(options)))
