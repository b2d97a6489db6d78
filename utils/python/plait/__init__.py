"""Compiles ONNX models to native code.

model = plait.compile("net.onnx", threads=2)
outputs = model.run({"x": array})
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from plait import _native
from plait._native import Error, Model, Port

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["Error", "Model", "Port", "compile", "load"]
__version__ = _native.version


@runtime_checkable
class _ModelProto(Protocol):
    """What plait needs of `onnx.ModelProto`, so that it need not import `onnx`."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


def compile(
    model: str | os.PathLike[str] | bytes | _ModelProto,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    bind: Mapping[str, ArrayLike] | None = None,
    threads: int | None = None,
    cpu: str | None = None,
    schedule: str | os.PathLike[str] | None = None,
    precise: bool = False,
    shuffle: int | None = None,
) -> Model:
    """Compiles a model. A dimension that is not given stays symbolic.

    Args:
        model: The path of a `.onnx`, `.onnxtxt` or `.plait` file, the bytes of such a
            file, or an `onnx.ModelProto`.
        shapes: Fixes the shapes of inputs.
        dims: Fixes named dimensions.
        bind: Makes inputs constants.
        threads: How many threads a run uses. The default is all cores.
        cpu: LLVM's name of the CPU to compile for. The default is the host.
        schedule: A file of `schedule` scripts to apply.
        precise: Allows no change of algorithm, such as Winograd's.
        shuffle: A seed from which every heuristic is answered at random, for testing.

    Raises:
        Error: If the model or an option is invalid or unsupported.
    """
    return _native.compile(
        model.SerializeToString() if isinstance(model, _ModelProto) else model,
        shapes=dict(shapes or {}),
        dims=dict(dims or {}),
        bind=dict(bind or {}),
        threads=threads or 0,
        cpu=cpu or "",
        schedule=schedule,
        precise=precise,
        shuffle=shuffle,
    )


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Model:
    """Loads a library that `Model.save` or `plait compile` wrote.

    A library is native code, so load only one that you trust.
    """
    return _native.load(path, threads or 0)
