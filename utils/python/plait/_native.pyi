import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

version: str

class Error(Exception):
    """Something is wrong with a model, an option or an input."""

class Port:
    """An input or output of a model."""

    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int | str, ...]:
        """Each dimension is a number, or the text of a symbolic expression."""

class Model:
    """A compiled model."""

    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    def run(self, inputs: Mapping[str, ArrayLike], /) -> list[NDArray[Any]]:
        """Returns new arrays, in the order of `outputs`. Several threads may call at once."""

    def save(self, path: str | os.PathLike[str], *, prefix: str = "") -> None:
        """Writes a shared library with the weights inside, and its C header beside it."""

def compile(
    model: str | os.PathLike[str] | bytes,
    shapes: dict[str, Sequence[int]],
    dims: dict[str, int],
    bind: dict[str, ArrayLike],
    threads: int,
    cpu: str,
    schedule: str | os.PathLike[str] | None,
    precise: bool,
    shuffle: int | None,
) -> Model: ...
def load(path: str | os.PathLike[str], threads: int) -> Model: ...
