"""The search for faster schedules."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Unpack

from plait import _native
from plait._module import Module
from plait._options import ModelProto, Options, Path

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TunedKernel(NamedTuple):
    """A kernel of the tuned model, and the seconds of a run that its nodes took and take."""

    name: str
    calls: int
    before: float
    after: float
    choices: str


@dataclass(frozen=True)
class Tuning:
    """What a search found. It prints as a table.

    Attributes:
        before: The seconds of a run without the file.
        after: The same with the file.
        kernels: The slowest comes first.
        dropped: Each candidate that crashed, hung or was wrong, and what happened.
    """

    before: float
    after: float
    trials: int
    kernels: list[TunedKernel]
    dropped: list[str]
    table: str = field(repr=False)

    def __str__(self) -> str:
        return self.table


def tune(
    model: Path | bytes | ModelProto | Module,
    output: Path,
    *,
    budget: float = 60,
    trials: int | None = None,
    shard: tuple[int, int] = (1, 1),
    inputs: Mapping[str, ArrayLike] | None = None,
    at: Mapping[str, int] | None = None,
    **options: Unpack[Options],
) -> Tuning:
    """Searches for faster schedules, layouts and algorithms on this machine.

    Args:
        model: As `plait.compile` takes it.
        output: The file to write, for `plait.compile(schedule=...)`. It always holds the best
            result so far, and a search goes on from what an earlier one left there.
        budget: Seconds of wall time in all.
        trials: Also stops after this many trials.
        shard: `(i, n)` searches one of `n` parts of the model; see `merge`.
        inputs: What to measure on. The other inputs are made up.
        at: The sizes of symbolic dimensions, for the inputs that are made up.
        options: As `plait.compile` takes them.

    Raises:
        Error: If the model or an option is invalid, or `output` holds something else.
    """
    fields = _native.tune(
        model, options, output, budget, trials, shard, dict(inputs or {}), dict(at or {})
    )
    fields["kernels"] = [TunedKernel(*kernel) for kernel in fields["kernels"]]
    return Tuning(**fields)


def merge(files: Iterable[Path], output: Path) -> None:
    """Joins the files that the shards of one search wrote."""
    _native.merge(list(files), output)
