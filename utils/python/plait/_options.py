"""The keywords that mirror the driver's options."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypedDict

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from plait._module import Module

Path: TypeAlias = str | os.PathLike[str]


class ModelProto(Protocol):
    """What plait needs of `onnx.ModelProto`, so that it need not import `onnx`."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


class PassOptions(TypedDict, total=False):
    """What passes heed. `None` stands for the default.

    Attributes:
        threads: How many threads a run uses. The default is all cores.
        cpu: LLVM's name of the CPU to compile for. The default is the host. Of several,
            with commas between them, a library picks one at load time.
        triple: `aarch64-linux-gnu`, for a model that can only be saved. The default is the host's.
        precise: Allows no change of algorithm, such as Winograd's.
        shuffle: A seed from which every heuristic is answered at random, for testing.
    """

    threads: int | None
    cpu: str | None
    triple: str | None
    precise: bool | None
    shuffle: int | None


class ReadOptions(TypedDict, total=False):
    """What reading a model heeds. A dimension that is not given stays symbolic.

    Attributes:
        shapes: Fixes the shapes of inputs.
        dims: Fixes named dimensions.
        bind: Makes inputs constants.
        ops: A file or module whose kernels and functions implement ONNX operators.
        schedule: A file of `schedule` scripts to apply, or one that `plait.tune` wrote.
    """

    shapes: Mapping[str, Sequence[int]] | None
    dims: Mapping[str, int] | None
    bind: Mapping[str, ArrayLike] | None
    ops: Path | Module | None
    schedule: Path | None


class Options(ReadOptions, PassOptions, total=False):
    """All that `plait.compile` heeds.

    Attributes:
        state: Feeds each of these inputs from an output of the call before.
    """

    state: Mapping[str, str] | None
